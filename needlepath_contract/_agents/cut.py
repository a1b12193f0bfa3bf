"""Cut a tool result so that what is left does not mislead.

A cut keeps whole units (see `split`), in their order and in their own blocks. Each gap gets a mark
with its size, its offset and the identifiers that it held, since those are what an agent most
often needs later:

    <returncode>1</returncode>
    [5210 characters cut at offset=27, mentioning: 0.41 test_refund tests/test_api.py]
    FAILED tests/test_db.py::test_close
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from needlepath_contract import estimate_tokens
from needlepath_contract._agents.history import BETWEEN_BLOCKS
from needlepath_contract._agents.split import json_items, split

EMPTIED = "\u2026"
"""Stands for a block's text when a mark in an earlier block covers it. Providers refuse an empty
block, and dropping one would drop its `cache_control`."""

_MARK_TOKENS = 12
_SHORTEST_UNIT_LIMIT = 30
_MOST_SECTION_ENDS = 16

_LETTER = r"[^\W\u3040-\u9fff]"  # Chinese and Japanese have no spaces around an identifier.
_THOUSANDS = r"(?<=\d),\d{3}(?!\d)"
_PATH_START = r"(?<![\w<])[~.]{0,2}[/#]"
_CANDIDATE = re.compile(
    r"\\[nrt]"  # An escape in a JSON string is not part of the next word.
    r"|(?P<url>https?://[^\s\"'<>()\[\]\\*]*[\w/])"
    r"|(?P<name>[A-Z][a-z]+(?: [A-Z][a-z]+){1,5}\b|[\u3040-\u30ff\u4e00-\u9fff]{4,})"
    rf"|(?P<word>(?:{_PATH_START})?{_LETTER}(?:[./@:-]{{0,2}}{_LETTER}|{_THOUSANDS})*+)"
)
_CODE_LIKE = re.compile(r"\d|\w[_./@:]+\w|[a-z][A-Z]")
_IDENTIFIER_LENGTHS = range(3, 200)


class Unit(NamedTuple):
    block: int
    start: int
    """Its offset in the result's text."""
    text: str
    tokens: int


def size(text: str) -> int:
    """Tokens, rounded up, so that texts never take more when joined than their sizes add up to."""
    return max(estimate_tokens(text), (len(text) + 3) // 4)


class Cutter:
    """One result, split into units for a cut of at most `limit` tokens."""

    def __init__(self, blocks: Sequence[str], limit: int) -> None:
        self.text = BETWEEN_BLOCKS.join(blocks)
        self._blocks, self._limit = blocks, limit
        # There has to be room for the first unit, the last, and whichever one matters most.
        # Only if whole lines and items do not allow that are the long ones split further.
        room = max(limit - 2 * _MARK_TOKENS, 3 * _SHORTEST_UNIT_LIMIT)
        self.units = list(_units(blocks, room))
        sizes = [unit.tokens for unit in self.units]
        if sizes[0] + max(sizes) + sizes[-1] > room:
            self.units = list(_units(blocks, max(room - sizes[0] - sizes[-1], room // 3)))

    def text_of(self, run: Sequence[int]) -> str:
        first, last = self.units[run[0]], self.units[run[-1]]
        return self.text[first.start : last.start + len(last.text)]

    def cut(
        self, chosen: Sequence[int], text_room: int, identifier_room: int, *, offsets: bool = True
    ) -> list[str]:
        """The new text of each block. Without `offsets`, the marks say only how much was cut."""
        kept, used = self._keep(chosen, text_room)
        runs = [list(run) for _, run in groupby(range(len(self.units)), kept.__contains__)]
        gaps = {run[0]: self.text_of(run) for run in runs if run[0] not in kept}
        shown = " ".join(self.units[index].text for index in kept)
        mentions = _mentions(gaps, shown, min(identifier_room, self._limit - used))

        blocks: list[list[str]] = [[] for _ in self._blocks]
        for index in sorted([*kept, *gaps]):
            unit = self.units[index]
            parts = blocks[unit.block]
            if index in gaps:
                place = f" at offset={unit.start}" if offsets else ""
                mark = f"[{len(gaps[index])} characters cut{place}{mentions[index]}]\n"
                parts.append(mark if not parts or parts[-1].endswith("\n") else f"\n{mark}")
            else:
                lacks_start = not parts and index > 0 and self.units[index - 1].block == unit.block
                parts.append(f"{EMPTIED}\n{unit.text}" if lacks_start else unit.text)
        return ["".join(parts) or EMPTIED for parts in blocks]

    def _keep(self, chosen: Sequence[int], text_room: int) -> tuple[set[int], int]:
        """The units to keep, and the tokens that they and the marks between them take.

        `chosen` has the most important unit first. After those units, the start, which gets two
        thirds, and the end make the text up to `text_room` tokens.
        """
        every, kept = range(len(self.units)), set[int]()
        used = _MARK_TOKENS + min(2 * len(self._blocks) - 2, self._limit // 2)

        def add(index: int, room: int) -> bool:
            nonlocal used
            # A unit inside a gap makes two gaps of it, and one that fills a gap saves its mark.
            gaps = sum(each in every and each not in kept for each in (index - 1, index + 1))
            cost = self.units[index].tokens + _MARK_TOKENS * (gaps - 1)
            if index not in kept and used + cost <= room:
                kept.add(index)
                used += cost
            return index in kept

        for index in (*chosen[:1], every[0], every[-1]):
            add(index, self._limit)
        for index in self._section_ends():
            add(index, self._limit // 2)
        for index in chosen:
            # Of a unit this long the service quoted only a part, which is not worth the whole.
            if self.units[index].tokens <= self._limit // 4 + _MARK_TOKENS:
                add(index, self._limit)
        start_room = used + (text_room - used) * 2 // 3
        for run, room in ((every, start_room), (every[::-1], text_room), (every, text_room)):
            for index in run:
                if not add(index, room):
                    break
        for index in sorted(kept - {every[-1]}):
            add(index + 1, used)  # What takes less room than its mark would is kept too.
        return kept, used

    def _section_ends(self) -> list[int]:
        """The first and last units of each block, or the first of each member of a JSON object.

        That is where a command's exit status and its standard error stand. A result with many
        blocks or members is a list, and has no such places.
        """
        if len(self._blocks) > 1:
            starts = accumulate(len(block + BETWEEN_BLOCKS) for block in self._blocks[:-1])
            offsets = [start + step for start in starts for step in (-1, 0)]
        else:
            members = json_items(self.text, 0) if self.text.startswith("{") else []
            offsets = list(accumulate(map(len, members[:-2])))
        if len(offsets) > _MOST_SECTION_ENDS:
            return []
        return [bisect_right(self.units, at, key=lambda unit: unit.start) - 1 for at in offsets]


def _units(blocks: Sequence[str], limit: int) -> Iterator[Unit]:
    start = 0
    for number, block in enumerate(blocks):
        for text in split(block, limit):
            yield Unit(number, start, text, size(text))
            start += len(text)
        start += len(BETWEEN_BLOCKS)


def _mentions(gaps: dict[int, str], shown: str, room: int) -> dict[int, str]:
    """For each gap, the end of its mark, which lists identifiers. They all take `room` tokens.

    The shortest come first, so that as many fit as can. Each list is then sorted, because in their
    own order, with some left out, a price would seem to belong to the id before it.
    """
    already_shown = set(_find_identifiers(shown))
    gap_of: dict[str, int] = {}
    for gap, text in gaps.items():
        for identifier in _find_identifiers(text):
            if identifier not in already_shown:
                gap_of.setdefault(identifier, gap)
    shortest_first = sorted(gap_of, key=len)[: max(room, 0)]

    def listed(count: int) -> dict[int, str]:
        lists = dict.fromkeys(gaps, "")
        for identifier in sorted(shortest_first[:count]):
            gap = gap_of[identifier]
            lists[gap] = f"{lists[gap] or ', mentioning:'} {identifier}"
        return lists

    counts = range(1, len(shortest_first) + 1)
    return listed(bisect_right(counts, room, key=lambda n: size("".join(listed(n).values()))))


def _find_identifiers(text: str) -> Iterator[str]:
    """The ids, paths, URLs, numbers and names in `text`."""
    for match in _CANDIDATE.finditer(text):
        is_identifier = _CODE_LIKE.search(match[0]) if match["word"] else match.lastgroup
        if is_identifier and len(match[0]) in _IDENTIFIER_LENGTHS:
            yield match[0]
