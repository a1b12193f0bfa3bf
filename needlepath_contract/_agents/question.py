"""What the service is asked about one tool result, and the cache key of that question.

The task is billed with every result, so each part of it has a limit, in characters.
"""

import hashlib
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from needlepath_contract import Record, Task, estimate_tokens

CACHE_FORMAT = 1
"""Goes up when an entry changes its form, or the same messages lead to a different request."""

_PROMPT_LENGTH = 2000
_RECENT_PROMPTS = 3
_RECENT_PROMPT_LENGTH = 200
_KEYWORDS = 16
_KEYWORD_LENGTH = 200


class Turn(NamedTuple):
    """What the user has asked so far."""

    prompt: str = ""
    recent_prompts: tuple[str, ...] = ()

    def followed_by(self, text: str) -> "Turn":
        """The next turn, in which the user says `text`."""
        recent = self.recent_prompts
        if self.prompt:
            recent = (*recent, _shorten(self.prompt, _RECENT_PROMPT_LENGTH))
        return Turn(_shorten(text, _PROMPT_LENGTH), recent[-_RECENT_PROMPTS:])

    def extended(self, text: str) -> "Turn":
        """The same turn, with `text` added to it."""
        prompt = f"{self.prompt}\n{text}" if self.prompt else text
        return Turn(_shorten(prompt, _PROMPT_LENGTH), self.recent_prompts)

    def is_remainder_of(self, other: "Turn") -> bool:
        """Whether this is what remains of `other` once its oldest messages are dropped."""
        if not self.prompt:
            return True
        remaining = (*self.recent_prompts, self.prompt)
        return (*other.recent_prompts, other.prompt)[-len(remaining) :] == remaining


class Question(NamedTuple):
    """Which part of `text`, the result of this tool call, does this turn need?"""

    text: str
    turn: Turn
    tool_name: str
    arguments: str

    def key(self, settings: str) -> str:
        """A hash of everything that the answer depends on."""
        prompt, recent_prompts = self.turn
        parts = (settings, prompt, *recent_prompts, self.tool_name, self.arguments, self.text)
        # The lengths come first, so that no two lists of parts are hashed as the same string.
        content = "".join((str(list(map(len, parts))), *parts))
        digest = hashlib.sha256(content.encode("utf-8", "surrogatepass")).hexdigest()
        return f"needlepath:{CACHE_FORMAT}:{digest}"

    def has_more_tokens_than(self, limit: int) -> bool:
        # The estimate is at least a token for every four characters, so the rest cannot matter.
        return estimate_tokens(self.text[: 4 * (limit + 1)]) > limit

    def record(self) -> Record:
        return Record(text=sendable(self.text), kind="tool_result")

    def task(self) -> Task:
        task = Task(prompt=sendable(self.turn.prompt))
        if self.turn.recent_prompts:
            task.recent_prompts = [sendable(prompt) for prompt in self.turn.recent_prompts]
        if self.tool_name:
            task.tool_name = sendable(_shorten(self.tool_name, _KEYWORD_LENGTH))
        if self.arguments:
            task.keywords = _keywords(self.arguments)
        return task


def sendable(text: str) -> str:
    """`text` without lone surrogates. One would fail the call, and so leave the text unscreened."""
    return text.encode("utf-8", "replace").decode()


def _shorten(text: str, length: int) -> str:
    """The start and the end of a long text, which is where people put their question."""
    if len(text) <= length:
        return text
    half = (length - 1) // 2
    return f"{text[:half]}\n{text[-half:]}"


def _keywords(arguments: str) -> list[str]:
    """The values among a call's arguments. Their names say nothing about what is wanted."""
    try:
        values = list(islice(_values(json.loads(arguments)), _KEYWORDS))
    except (ValueError, RecursionError):  # Models write broken JSON, and some tools take text.
        values = [arguments]
    return [sendable(_shorten(value, _KEYWORD_LENGTH)) for value in values]


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from _values(item)
    elif data not in (None, "") and not isinstance(data, bool):
        yield str(data)
