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
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from needlepath_contract import estimate_tokens
from needlepath_contract._agents.history import BETWEEN_BLOCKS
from needlepath_contract._agents.split import json_items, split

EMPTIED = "\u2026"
"""Stands for a block's text when a mark in an earlier block covers it. Providers refuse an empty
block, and dropping one would drop its `cache_control`."""

_MARK_TOKENS = 12
_SHORTEST_UNIT_LIMIT = 30
_FEW_SECTIONS = 12

_WORD = re.compile(r"\w+")
_CANDIDATE = re.compile(
    r"\\[nrt]"  # An escape in a JSON string is not part of the next word.
    r"|(?P<url>https?://[^\s\"'<>()\[\]\\*]*[\w/])"
    r"|(?P<name>[A-Z][a-z]+(?: [A-Z][a-z]+){1,5}\b|[\u3040-\u30ff\u4e00-\u9fff]{4,})"
    r"|(?P<word>[^\W\u3040-\u9fff](?:[./@:-]{0,2}[^\W\u3040-\u9fff])*)"
)
_CODE_LIKE = re.compile(r"\d|\w[_./@:]+\w|[a-z][A-Z]")
_SHORTEST_IDENTIFIER = 3
_LONGEST_IDENTIFIER = 200


class Span(NamedTuple):
    start: int
    end: int


def size(text: str) -> int:
    """Tokens, rounded up, so that texts never take more when joined than their sizes add up to."""
    return max(estimate_tokens(text), (len(text) + 3) // 4)


class Cutter:
    """One result, split into units for a cut of at most `limit` tokens."""

    def __init__(self, blocks: Sequence[str], limit: int) -> None:
        self.text = BETWEEN_BLOCKS.join(blocks)
        self.units: list[Span] = []
        self._limit = limit
        self._blocks = blocks
        # There is always room for the first unit, the last, and the one that matters most.
        self._unit_limit = max((limit - 2 * _MARK_TOKENS) // 3, _SHORTEST_UNIT_LIMIT)
        lengths = (len(block) + len(BETWEEN_BLOCKS) for block in blocks[:-1])
        self.block_starts = list(accumulate(lengths, initial=0))
        for block, start in zip(blocks, self.block_starts, strict=True):
            ends = accumulate(map(len, split(block, self._unit_limit)), initial=start)
            self.units += map(Span._make, pairwise(ends))

    def block_at(self, offset: int) -> int:
        return bisect_right(self.block_starts, offset) - 1

    def unit_text(self, index: int) -> str:
        start, end = self.units[index]
        return self.text[start:end]

    def quoted_in(self, excerpt: str, candidates: Iterable[int]) -> Iterator[int]:
        """The units that an excerpt was taken from, the closest first.

        The service may skip text and change spaces, so units are compared by their words.
        """
        quoted = _words_and_pairs(excerpt)

        def share_quoted(index: int) -> float:
            own = _words_and_pairs(self.unit_text(index))
            return len(own & quoted) / len(own) if own else 0.0

        words_left = len(_WORD.findall(excerpt))
        for index in sorted(candidates, key=share_quoted, reverse=True):
            if words_left <= 0:
                return
            words_left -= len(_WORD.findall(self.unit_text(index)))
            yield index

    def cut(
        self, chosen: Sequence[int], text_room: int, identifier_room: int, *, offsets: bool = True
    ) -> list[str]:
        """The new text of each block.

        `chosen` are the units to keep, the most important first. The start, which gets
        two thirds, and the end make the text up to `text_room` tokens. Without `offsets`, the
        marks say only how much was cut.
        """
        kept = _Kept(self, used=_MARK_TOKENS + min(2 * len(self._blocks) - 2, self._limit // 2))
        for index in (*chosen[:1], 0, len(self.units) - 1):
            kept.add(index, self._limit)
        for index in self._section_ends():
            kept.add(index, self._limit // 2)
        for index in chosen:
            kept.add(index, self._limit)
        kept.add_run(range(len(self.units)), kept.used + (text_room - kept.used) * 2 // 3)
        kept.add_run(reversed(range(len(self.units))), text_room)
        kept.add_run(range(len(self.units)), text_room)

        kept.close_small_gaps()

        gaps = [Span(self.units[run[0]].start, self.units[run[-1]].end) for run in kept.gaps()]
        shown = " ".join(map(self.unit_text, kept.indexes))
        room = min(identifier_room, self._limit - kept.used)
        mentions = _identifiers([self.text[start:end] for start, end in gaps], shown, room)
        marks = {gap: _mark(gap, found, offsets) for gap, found in zip(gaps, mentions, strict=True)}
        return self._render([self.units[index] for index in kept.indexes], marks)

    def _section_ends(self) -> Iterator[int]:
        """The first and last units of each block, or the first of each member of a JSON object.

        That is where a command's exit status and its standard error stand. A result with many
        blocks or members is a list, and has no such places.
        """
        members = json_items(self.text, self._unit_limit) if self.text.startswith("{") else []
        if len(self._blocks) > 1:
            offsets = [start + step for start in self.block_starts[1:] for step in (-1, 0)]
        else:
            offsets = list(accumulate(map(len, members[:-2])))
        if max(len(self._blocks), len(members)) <= _FEW_SECTIONS:
            for offset in offsets:
                yield bisect_right(self.units, offset, key=lambda unit: unit.start) - 1

    def _render(self, kept: list[Span], marks: dict[Span, str]) -> list[str]:
        blocks: list[list[str]] = [[] for _ in self._blocks]
        for span in sorted([*kept, *marks]):
            number = self.block_at(span.start)
            parts = blocks[number]
            if span in marks:
                is_on_new_line = not parts or parts[-1].endswith("\n")
                parts += ["" if is_on_new_line else "\n", marks[span], "\n"]
            else:
                if not parts and span.start > self.block_starts[number]:
                    parts.append(f"{EMPTIED}\n")
                parts.append(self.text[span.start : span.end])
        return ["".join(parts) or EMPTIED for parts in blocks]


class _Kept:
    """The units that a cut keeps, and the tokens that they and the marks between them take."""

    def __init__(self, cutter: Cutter, used: int) -> None:
        self.indexes: set[int] = set()
        self.used = used
        self._cutter = cutter
        self._last = len(cutter.units) - 1

    def add(self, index: int, room: int) -> bool:
        """Keep a unit, if the whole then takes no more than `room`."""
        if index in self.indexes:
            return True
        # A unit inside a gap makes two gaps of it, and one that fills a gap saves its mark.
        gap_before = index > 0 and index - 1 not in self.indexes
        gap_after = index < self._last and index + 1 not in self.indexes
        cost = size(self._cutter.unit_text(index)) + _MARK_TOKENS * (gap_before + gap_after - 1)
        if self.used + cost > room:
            return False
        self.indexes.add(index)
        self.used += cost
        return True

    def add_run(self, indexes: Iterable[int], room: int) -> None:
        for index in indexes:
            if not self.add(index, room):
                return

    def close_small_gaps(self) -> None:
        """Keep what takes less room than its mark would."""
        for run in self.gaps():
            if len(run) <= _MARK_TOKENS:
                tokens = size("".join(map(self._cutter.unit_text, run)))
                if tokens <= _MARK_TOKENS:
                    self.indexes.update(run)

    def gaps(self) -> list[list[int]]:
        runs = groupby(range(self._last + 1), key=self.indexes.__contains__)
        return [list(run) for is_kept, run in runs if not is_kept]


def _mark(gap: Span, identifiers: list[str], with_offset: bool) -> str:
    place = f" at offset={gap.start}" if with_offset else ""
    return f"[{gap.end - gap.start} characters cut{place}{_mentions(identifiers)}]"


def _mentions(identifiers: list[str]) -> str:
    return ", mentioning: " + " ".join(identifiers) if identifiers else ""


def _words_and_pairs(text: str) -> set[object]:
    words = _WORD.findall(text)
    return {*words, *pairwise(words)}


def _identifiers(gaps: list[str], shown: str, room: int) -> list[list[str]]:
    """For each gap, the identifiers to list, in `room` tokens for them all.

    The shortest come first, so that as many fit as can. Each list is then sorted, because in their
    own order, with some left out, a price would seem to belong to the id before it.
    """
    already_shown = set(_find_identifiers(shown))
    gap_of: dict[str, int] = {}
    for number, gap in enumerate(gaps):
        for identifier in _find_identifiers(gap):
            if identifier not in already_shown:
                gap_of.setdefault(identifier, number)
    shortest_first = sorted(gap_of, key=len)[: max(room, 0)]

    def listed(count: int) -> list[list[str]]:
        lists: list[list[str]] = [[] for _ in gaps]
        for identifier in sorted(shortest_first[:count]):
            lists[gap_of[identifier]].append(identifier)
        return lists

    def tokens(count: int) -> int:
        return size("".join(map(_mentions, listed(count))))

    return listed(bisect_right(range(1, len(shortest_first) + 1), room, key=tokens))


def _find_identifiers(text: str) -> Iterator[str]:
    """The ids, paths, URLs, numbers and names in `text`."""
    for match in _CANDIDATE.finditer(text):
        is_identifier = _CODE_LIKE.search(match[0]) if match["word"] else match.lastgroup
        if is_identifier and _SHORTEST_IDENTIFIER <= len(match[0]) <= _LONGEST_IDENTIFIER:
            yield match[0]
