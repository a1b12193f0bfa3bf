"""Ask the service about one tool result, and turn its reply into what the model gets.

A large result is sent as many records, or *pieces*, because the engine selects by comparing
records. The reply only says which parts matter: the cut itself is made from the original. The
exception is a flagged result, of which the model gets nothing but the service's own text.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from needlepath_contract import Outcome, Reason, Record, RequestTooLargeError, Selection
from needlepath_contract._agents.cut import EMPTIED, Cutter, size
from needlepath_contract._agents.history import BETWEEN_BLOCKS
from needlepath_contract._agents.question import sendable
from needlepath_contract._contract.tokens import fits

NOTICE = "[This tool result was withheld because it did not pass security screening.]"

# The shares of the budget in a cut. They leave some unused, since on recorded runs the rest
# added to the cost and kept hardly any more of what the agent needed.
_SELECTED_SHARE = 0.25
_TEXT_SHARE = 0.35
_IDENTIFIER_SHARE = 0.3
# With no selection to go by, the start and the end fill most of the ceiling.
_TEXT_SHARE_OF_CEILING = 0.9
_FOOTER_TOKENS = 40

_PIECES_IN_A_SELECTION = 6
_MAX_PIECES = 200  # The service's cap is not published. The vendor's own tools send up to this.
# A piece that starts inside a sentence repeats the text before it, so that screening sees a
# planted instruction whole.
_OVERLAP = 80
_ENDS_IN_A_WORD = re.compile(r"(?<!\\)[^\W\d],?\s{0,2}\Z")
# Indentation, and the escapes of JSON inside JSON, would be a fifth of the bill and say nothing.
_PADDING = re.compile(r'(?<= ) +|(?<!\\)\\++(?=")')

_GAP_IN_SCREENED_TEXT = "[Text was cut here.]"
_LEFT_WHOLE = (Reason.STOOD_DOWN, Reason.NO_SAVING)
_FAILED = (
    Reason.CALL_FAILED,
    Reason.SELECTION_ERROR,
    Reason.FOREIGN_TEXT,
    Reason.UNKNOWN_RECORD,
    Reason.UNREADABLE,
)

Select = Callable[[list[Record], int], Selection]
"""Sends records with a budget, for the question at hand."""


class Answer(NamedTuple):
    """What takes the place of one tool result. As JSON, this is a cache entry."""

    blocks: tuple[str, ...] = ()
    """The new text of each block, or none if the result stays as it is."""
    footer_room: int = 0
    """The tokens left for a line that names the recall tool. It is 0 if nothing was cut."""
    flagged: bool = False
    """Whether the service has flagged the original, of which `blocks` then hold nothing."""
    checked: bool = False
    """Whether the service saw all of the original, and selected from it or left it whole."""
    failed: bool = False
    """Whether this stands in for a reply that we did not get, or could not use."""
    version: int = 2

    def to_entry(self) -> str:
        return json.dumps(self._asdict(), separators=(",", ":"))

    @classmethod
    def from_entry(cls, entry: object) -> "Answer | None":
        """The answer in a cache entry, or None if it is missing or is not one of ours."""
        match read_entry(entry):
            case {
                "blocks": list(blocks),
                "footer_room": int(footer_room),
                "flagged": bool(flagged),
                "checked": bool(checked),
                "failed": bool(failed),
                "version": int(version),
            } if all(isinstance(block, str) for block in blocks):
                return cls(tuple(blocks), footer_room, flagged, checked, failed, version)
        return None


def read_entry(entry: object) -> object:
    try:
        return json.loads(entry) if isinstance(entry, str | bytes) else None
    except ValueError:
        return None


def withheld(blocks: Sequence[str], *, failed: bool = False) -> Answer:
    """Our own notice, for a flagged result of which the service gave no usable text."""
    return Answer((NOTICE, *[EMPTIED] * (len(blocks) - 1)), flagged=True, failed=failed)


def ask(blocks: Sequence[str], budget: int, ceiling: int, select: Select) -> Answer:
    """The answer for a result. One that fits the budget is only screened."""
    text = BETWEEN_BLOCKS.join(blocks)
    if fits(text, budget):
        return screen(blocks, max(budget, ceiling), select)

    cutter = Cutter(blocks, _without_footer(budget))
    room = max(int(budget * _SELECTED_SHARE), 1)
    pieces = _pieces(cutter, room)
    selection = select([_record(number, piece.sent) for number, piece in enumerate(pieces)], room)
    if selection.screened:
        return _screened(blocks, pieces, selection, budget, ceiling)
    if selection.applied:
        chosen = list(_chosen_units(cutter, pieces, selection))
        return _as_answer(_cut_to_budget(cutter, chosen, budget), budget)._replace(checked=True)

    answer = Answer() if fits(text, ceiling) else _start_and_end(blocks, ceiling)
    if answer.blocks and isinstance(selection.error, RequestTooLargeError):
        # The service cannot take it all, but it can screen the part that the model is to get.
        part = screen(answer.blocks, ceiling, select)
        return part if part.flagged else answer._replace(failed=part.failed)
    reason = selection.reason
    return answer._replace(checked=reason in _LEFT_WHOLE, failed=reason in _FAILED)


def screen(blocks: Sequence[str], ceiling: int, select: Select) -> Answer:
    """Send a text with a budget that holds all of it. It changes only if it is flagged."""
    text = BETWEEN_BLOCKS.join(blocks)
    if len(blocks) > _MAX_PIECES:
        pieces = [_Piece(0, range(0), text, text)]
    else:
        pieces = [_Piece(number, range(0), block, block) for number, block in enumerate(blocks)]
    room = sum(size(piece.sent) for piece in pieces)
    selection = select([_record(number, piece.sent) for number, piece in enumerate(pieces)], room)
    if selection.screened:
        return _screened(blocks, pieces, selection, ceiling, ceiling)
    is_checked = selection.applied or selection.reason in _LEFT_WHOLE
    return Answer(checked=is_checked, failed=selection.reason in _FAILED)


def cut_without_service(blocks: Sequence[str], budget: int) -> Answer:
    """A cut of the usual size, with the start and the end in place of the service's choice."""
    if fits(BETWEEN_BLOCKS.join(blocks), budget):
        return Answer()
    return _as_answer(_cut_to_budget(Cutter(blocks, _without_footer(budget)), [], budget), budget)


# The request


class _Piece(NamedTuple):
    """A run of units that is sent as one record."""

    block: int
    units: range
    text: str
    sent: str
    """`text` without padding, after any overlap with the piece before it."""


def _record(number: int, text: str) -> Record:
    return Record(id=f"piece-{number}", text=sendable(text), kind="tool_result")


def _pieces(cutter: Cutter, room: int) -> list[_Piece]:
    """Pieces of which several fit `room`, or longer ones if there would be too many of those."""
    # Each block starts a piece, unless that alone would make too many.
    starts = set(cutter.block_starts if len(cutter.block_starts) <= _MAX_PIECES // 2 else [0])
    shortest = len(cutter.text) // (_MAX_PIECES - len(starts)) + 1
    longest = 4 * room // _PIECES_IN_A_SELECTION

    firsts = [0]
    for index, unit in enumerate(cutter.units[1:], start=1):
        start = cutter.units[firsts[-1]].start
        if unit.start in starts or (unit.start - start >= shortest and unit.end - start > longest):
            firsts.append(index)
    return [_piece(cutter, range(*ends)) for ends in pairwise([*firsts, len(cutter.units)])]


def _piece(cutter: Cutter, units: range) -> _Piece:
    start, end = cutter.units[units[0]].start, cutter.units[units[-1]].end
    block, text = cutter.block_at(start), cutter.text[start:end]
    before = cutter.text[max(start - _OVERLAP, cutter.block_starts[block]) : start]
    is_inside_sentence = text.lstrip()[:1].isalpha() and _ENDS_IN_A_WORD.search(before)
    return _Piece(
        block, units, text, _PADDING.sub("", before + text if is_inside_sentence else text)
    )


# A reply that flags nothing


def _chosen_units(cutter: Cutter, pieces: list[_Piece], selection: Selection) -> Iterator[int]:
    for excerpt in selection.excerpts:
        units = range(len(cutter.units)) if excerpt.index is None else pieces[excerpt.index].units
        yield from cutter.quoted_in(excerpt.text, units)


def _cut_to_budget(cutter: Cutter, chosen: list[int], budget: int) -> list[str]:
    return cutter.cut(chosen, int(budget * _TEXT_SHARE), int(budget * _IDENTIFIER_SHARE))


def _start_and_end(blocks: Sequence[str], limit: int, *, offsets: bool = True) -> Answer:
    room = _without_footer(limit)
    cut = Cutter(blocks, room).cut([], int(room * _TEXT_SHARE_OF_CEILING), room, offsets=offsets)
    return _as_answer(cut, limit)


def _without_footer(limit: int) -> int:
    return limit - min(_FOOTER_TOKENS, limit // 4)


def _as_answer(cut: list[str], limit: int) -> Answer:
    return Answer(tuple(cut), footer_room=max(limit - size(BETWEEN_BLOCKS.join(cut)), 0))


# A reply that flags something


def _screened(
    blocks: Sequence[str], pieces: list[_Piece], selection: Selection, budget: int, ceiling: int
) -> Answer:
    """The service's own text, put back in order and in the blocks that it came from."""
    if selection.reason == Reason.WITHHELD or selection.outcome == Outcome.BLOCKED:
        return withheld(blocks)
    is_whole = selection.outcome == Outcome.SANITIZED_FALLBACK
    placed = (
        _place_whole_text(pieces, selection) if is_whole else _place_excerpts(pieces, selection)
    )
    texts = [""] * len(blocks)
    for block, text in placed:
        texts[block] += text
    texts = [text if text.strip() else EMPTIED for text in texts]

    limit = ceiling if is_whole else budget
    if not fits(BETWEEN_BLOCKS.join(texts), limit if is_whole else _without_footer(limit)):
        answer = _start_and_end(texts, limit, offsets=False)
    else:
        answer = Answer(tuple(texts)) if is_whole else _as_answer(texts, limit)
    return answer._replace(flagged=True)


def _place_whole_text(pieces: list[_Piece], selection: Selection) -> Iterator[tuple[int, str]]:
    """Find the pieces that came back unchanged. The text between them is the screened ones'."""
    screened, position = selection.context, 0
    following = 0
    for index, piece in enumerate(pieces):
        start = screened.find(piece.sent, position)
        if start < 0:
            continue
        if between := screened[position:start].strip("\n"):
            yield pieces[following].block, f"{between}\n"
        yield piece.block, piece.text
        position, following = start + len(piece.sent), index + 1
    yield pieces[min(following, len(pieces) - 1)].block, screened[position:].lstrip("\n")


def _place_excerpts(pieces: list[_Piece], selection: Selection) -> Iterator[tuple[int, str]]:
    """The excerpts in the order of their pieces, with a mark wherever pieces were left out."""
    following = 0
    for excerpt in sorted(selection.excerpts, key=lambda excerpt: excerpt.index or 0):
        index = excerpt.index or 0
        if index > following:
            yield pieces[following].block, f"{_GAP_IN_SCREENED_TEXT}\n"
        piece = pieces[index]
        text = piece.text if excerpt.text == piece.sent else excerpt.text
        yield piece.block, text.rstrip("\n") + "\n"
        following = index + 1
    if following < len(pieces):
        yield pieces[following].block, _GAP_IN_SCREENED_TEXT
