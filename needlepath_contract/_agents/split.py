"""Where a text may be cut: between lines, or between the items of a JSON value.

A *unit* is a line or a JSON item, which a cut keeps or drops whole. One that is too long by itself
is split further: an item into its members, and a line into sentences, and at last into words.
The units of a text, joined, are that text again.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from needlepath_contract import estimate_tokens

# Each level of JSON reads its text again, so deeper levels are split as plain text.
_MAX_JSON_DEPTH = 8
_LONGEST_RUN_OF_WORDS = 200

_JSON_START = re.compile(r'[\[{](?=\s*["\[{])[ \r]*\n?')
_NEXT_ITEM = re.compile(r"\s*+(?=[^\]}])")
_AFTER_KEY = re.compile(r"\s*:\s*")
_AFTER_ITEM = re.compile(r"\s*,[ \r]*\n?|[ \r]*\n")
_read_json = json.JSONDecoder(strict=False).raw_decode

_LINE_END = r"(?:\n\s*)?\n"  # Blank lines stay with the line above.
# A JSON value that is printed over several lines among other text, as in the output of jq.
_INDENTED_VALUE = r'(?m:^)([ \t]*+).*[\[{]\r?\n(?=\s*["\[{])(?:\1[ \t].*+\n)++\1[\]}].*+'
# The places where a text that is not one JSON value is split, from the best to the worst.
_BREAKS = (
    re.compile(f"{_INDENTED_VALUE}(?:{_LINE_END})?|{_LINE_END}"),
    re.compile(_LINE_END),
    re.compile(r"\\n|\r(?!\n)"),  # A line break inside a JSON string, or in a progress bar.
    re.compile(r"[}\]], ?"),  # The end of an item in data that is not quite JSON.
    re.compile(r"[.!?] +|[\u3002\uff01\uff1f]"),
)


def fits(text: str, tokens: int) -> bool:
    return len(text) // 4 <= tokens and estimate_tokens(text) <= tokens  # The first test is quick.


def split(text: str, limit: int, depth: int = 0) -> Iterator[str]:
    """The units of `text`, each of at most `limit` tokens."""
    for part in _lines(text) if fits(text, limit) else _parts(text, limit, depth):
        yield from [part] if fits(part, limit) else split(part, limit, depth + 1)


def _parts(text: str, limit: int, depth: int) -> list[str]:
    if depth < _MAX_JSON_DEPTH and (parts := json_items(text, limit)):
        before, *items, after = parts
        return [*_lines(before), *items, *_lines(after)]
    return _split_at_breaks(text) or _runs_of_words(text, limit)


def json_items(text: str, limit: int) -> list[str]:
    """The text before the first JSON array or object, each of its items, and the text after it.

    The list is empty unless that value is too long by itself. A value that breaks off, as when
    the tool has cut its own output, gives the items that it has whole.
    """
    opening = _JSON_START.search(text)
    if not opening:
        return []
    ends = [opening.end()]
    with suppress(ValueError, RecursionError):
        while item := _NEXT_ITEM.match(text, ends[-1]):
            _, end = _read_json(text, item.end())
            if colon := _AFTER_KEY.match(text, end):
                _, end = _read_json(text, colon.end())
            after = _AFTER_ITEM.match(text, end)
            ends.append(after.end() if after else end)

    value = text[opening.start() : ends[-1]]
    is_on_one_of_many_lines = "\n" not in value.strip() and "\n" in text.strip()
    if is_on_one_of_many_lines or len(ends) < 2 or fits(value, limit):
        return []
    return [text[start:end] for start, end in pairwise([0, *ends, len(text)])]


def _lines(text: str) -> list[str]:
    return _split_at_breaks(text, _BREAKS[:1]) or ([text] if text else [])


def _split_at_breaks(text: str, breaks: Sequence[re.Pattern[str]] = _BREAKS) -> list[str]:
    """`text` in parts, at the best kind of break that it has, or nothing if it has none."""
    first, last = len(text) - len(text.lstrip()), len(text.rstrip())
    for pattern in breaks:
        if ends := [match.end() for match in pattern.finditer(text) if first < match.end() < last]:
            return [text[start:end] for start, end in pairwise([0, *ends, len(text)])]
    return []


def _runs_of_words(text: str, limit: int) -> list[str]:
    """Runs that end at a space, or else at a comma, which may be that of a number."""
    run = f".{{1,{min(limit, _LONGEST_RUN_OF_WORDS) - 1}}}"
    return re.findall(rf"(?s){run}(?:\s|\Z)|{run},|{run}", text)
