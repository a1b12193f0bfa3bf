"""Where a text may be cut: between lines, or between the items of a JSON value.

A *unit* is a line or a JSON item, which a cut keeps or drops whole. One that is too long by itself
is split further: an item into its members, and a line into sentences, and at last into words.
The units of a text, joined, are that text again.
"""

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from needlepath_contract._contract.tokens import fits

# Each level of JSON reads its text again, so deeper levels are split as plain text.
_MAX_JSON_DEPTH = 8
_LONGEST_RUN_OF_WORDS = 200

_JSON_START = re.compile(r'[\[{](?=\s*["\[{])[ \r]*\n?')
_BEFORE_ITEM = re.compile(r"\s*")
_AFTER_KEY = re.compile(r"\s*:\s*")
_AFTER_ITEM = re.compile(r"(\s*,)?[ \r]*\n?")
_read_json = json.JSONDecoder(strict=False).raw_decode

_BREAKS = (
    re.compile(r"\n(?=[^\S\n]*\S)"),  # Blank lines stay with the line above.
    re.compile(r"\\n"),  # A line break inside a JSON string.
    re.compile(r"[}\]], ?"),  # The end of an item in data that is not quite JSON.
    re.compile(r"[.!?] +|[\u3002\uff01\uff1f]"),
)


def split(text: str, limit: int, depth: int = 0) -> Iterator[str]:
    """The units of `text`, each of at most `limit` tokens."""
    if (_is_one_line(text) or _JSON_START.match(text)) and fits(text, limit):
        yield text
    elif depth < _MAX_JSON_DEPTH and (parts := json_items(text, limit)):
        before, *items, after = parts
        yield from split(before, limit, depth + 1)
        for item in items:
            yield from [item] if fits(item, limit) else split(item, limit, depth + 1)
        yield from split(after, limit, depth + 1) if after else []
    elif parts := _split_at_breaks(text):
        for part in parts:
            yield from split(part, limit, depth)
    else:
        length = min(limit, _LONGEST_RUN_OF_WORDS) - 1
        yield from re.findall(rf"(?s).{{1,{length}}}(?:[\s,]|\Z)|.{{1,{length}}}", text)


def json_items(text: str, limit: int) -> list[str]:
    """The text before the first JSON array or object, each of its items, and the text after it.

    The list is empty unless that value is too long by itself. A value that breaks off, as when
    the tool has cut its own output, gives the items that it has whole.
    """
    opening = _JSON_START.search(text)
    if not opening:
        return []
    ends = [opening.end()]
    has_more = True
    while has_more:
        try:
            end, has_more = _end_of_item(text, ends[-1])
        except (ValueError, RecursionError):
            break
        ends.append(end)

    value = text[opening.start() : ends[-1]]
    is_on_one_of_many_lines = _is_one_line(value) and not _is_one_line(text)
    if is_on_one_of_many_lines or len(ends) < 2 or fits(value, limit):
        return []
    return [text[start:end] for start, end in pairwise([0, *ends, len(text)])]


def _is_one_line(text: str) -> bool:
    return "\n" not in text.strip()


def _end_of_item(text: str, start: int) -> tuple[int, bool]:
    """Where the item or member at `start` ends, and whether a comma says that more follow."""
    _, end = _read_json(text, _skip(_BEFORE_ITEM, text, start).end())
    if colon := _AFTER_KEY.match(text, end):
        _, end = _read_json(text, colon.end())
    after = _skip(_AFTER_ITEM, text, end)
    return after.end(), bool(after[1])


def _skip(optional: re.Pattern[str], text: str, start: int) -> re.Match[str]:
    match = optional.match(text, start)
    assert match
    return match


def _split_at_breaks(text: str) -> list[str]:
    """`text` in parts, at the strongest kind of break that it has, or nothing if it has none."""
    first, last = len(text) - len(text.lstrip()), len(text.rstrip())
    for pattern in _BREAKS:
        ends = [match.end() for match in pattern.finditer(text, first) if match.end() < last]
        if ends:
            return [text[start:end] for start, end in pairwise([0, *ends, len(text)])]
    return []
