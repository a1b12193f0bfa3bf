"""The task that goes to the service with a tool result.

It is made only of the messages before the result, so every worker asks the same question. It is
billed with every result, so each part of it has a limit, in characters.
"""

import hashlib
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from needlepath_contract import Task

_PROMPT_LENGTH = 2000
_RECENT_PROMPTS = 3
_RECENT_PROMPT_LENGTH = 200
_KEYWORDS = 16
_KEYWORD_LENGTH = 200
_DEFAULT_PROMPT = "What does this result say?"


class Turn(NamedTuple):
    """What the user has asked so far."""

    prompt: str = ""
    recent_prompts: tuple[str, ...] = ()

    def followed_by(self, text: str, is_remark: bool = False) -> Turn:
        """The turn after the user says `text`. A remark adds to this turn, and starts no other."""
        if not text:
            return self
        prompt, recent = text, self.recent_prompts
        if self.prompt and is_remark:
            prompt = f"{self.prompt}\n{text}"
        elif self.prompt:
            recent = (*recent, _shorten(self.prompt, _RECENT_PROMPT_LENGTH))
        return Turn(_shorten(prompt, _PROMPT_LENGTH), recent[-_RECENT_PROMPTS:])


class Question(NamedTuple):
    """Which part of this tool call's result does this turn need?"""

    turn: Turn
    tool_name: str = ""
    arguments: str = ""

    def task(self) -> Task:
        task = Task(prompt=sendable(self.turn.prompt) or _DEFAULT_PROMPT)
        if self.turn.recent_prompts:
            task.recent_prompts = [sendable(prompt) for prompt in self.turn.recent_prompts]
        if self.tool_name:
            task.tool_name = sendable(_shorten(self.tool_name, _KEYWORD_LENGTH))
        if self.arguments:
            values = islice(values_in(read_json(self.arguments)), _KEYWORDS)
            task.keywords = [sendable(_shorten(value, _KEYWORD_LENGTH)) for value in values]
        return task

    def parts(self) -> tuple[str, ...]:
        """All of its text, for a cache key."""
        return (self.turn.prompt, *self.turn.recent_prompts, self.tool_name, self.arguments)


def digest(*parts: str) -> str:
    # The lengths come first, so that no two lists of parts are hashed as the same string.
    content = "".join((str(list(map(len, parts))), *parts))
    return hashlib.sha256(content.encode("utf-8", "surrogatepass")).hexdigest()


def without_reminders(text: str) -> str:
    """What the user wrote, without the long blocks that coding agents put around it."""
    written, *reminders = text.split("<system-reminder>")
    after_each = (reminder.split("</system-reminder>", 1)[-1] for reminder in reminders)
    return "".join((written, *after_each)).strip()


def sendable(text: str) -> str:
    """`text` without lone surrogates. One would fail the call, and so leave the text unscreened."""
    return text.encode("utf-8", "replace").decode()


def _shorten(text: str, length: int) -> str:
    """The start and the end of a long text, which is where people put their question."""
    if len(text) <= length:
        return text
    half = (length - 1) // 2
    return f"{text[:half]}\n{text[-half:]}"


def read_json(text: object) -> Any:
    """The value of a JSON text. Anything else, such as a model's broken JSON, stays as it is."""
    try:
        return json.loads(text) if isinstance(text, str | bytes) else text
    except ValueError, RecursionError:
        return text


def json_text(data: object) -> str:
    return json.dumps(data, ensure_ascii=False, default=str)


def values_in(data: Any) -> Iterator[str]:
    """The strings and numbers in JSON data, in order."""
    waiting = [data]
    while waiting:
        match waiting.pop():
            case dict(fields):
                waiting += reversed(fields.values())
            case list(items):
                waiting += reversed(items)
            case value if value not in (None, "") and not isinstance(value, bool):
                yield str(value)
