"""Ask the service about one tool result, and turn its reply into what the model gets.

A large result is sent as many records, or *pieces*, because the engine selects by comparing
records. The reply only says which parts matter: the cut itself is made from the original. The
exception is a flagged result, of which the model gets nothing but the service's own text.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from needlepath_contract import Outcome, Reason, RequestTooLargeError, Selection
from needlepath_contract._agents.cut import EMPTIED, Cutter, size
from needlepath_contract._agents.history import BETWEEN_BLOCKS
from needlepath_contract._agents.question import read_json
from needlepath_contract._agents.split import fits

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
_WORD = re.compile(r"\w+")

_CHECKED = (Reason.SELECTED, Reason.STOOD_DOWN, Reason.NO_SAVING)
_UNUSABLE = (Reason.FOREIGN_TEXT, Reason.UNKNOWN_RECORD, Reason.UNREADABLE)
FAILED = (Reason.CALL_FAILED, Reason.SELECTION_ERROR, *_UNUSABLE)

type Select = Callable[[list[str], int], Selection]
"""Sends texts with a budget, for the question at hand."""


class Answer(NamedTuple):
    """What takes the place of one tool result. As JSON, this is a cache entry."""

    blocks: Sequence[str] = ()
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
    def from_entry(cls, entry: object) -> Answer | None:
        """The answer in a cache entry, or None if it is missing or is not one of ours."""
        match read_json(entry):
            case {"blocks": list(blocks), "footer_room": int(), "version": 2} as fields:
                if fields.keys() == set(cls._fields) and all(type(b) is str for b in blocks):
                    return cls(**fields)._replace(blocks=tuple(blocks))
        return None


class _Piece(NamedTuple):
    """A run of units that is sent as one record."""

    block: int
    text: str
    sent: str
    """`text` without padding, after any overlap with the piece before it."""
    units: range = range(0)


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
    selection = select([piece.sent for piece in pieces], room)
    if selection.screened:
        return _screened(blocks, pieces, selection, budget, ceiling)
    if selection.applied:
        chosen = list(_chosen_units(cutter, pieces, selection))
        cut = cutter.cut(chosen, int(budget * _TEXT_SHARE), int(budget * _IDENTIFIER_SHARE))
        answer = _as_answer(cut, budget)
    else:
        answer = Answer() if fits(text, ceiling) else _start_and_end(blocks, ceiling)
    if answer.blocks and isinstance(selection.error, RequestTooLargeError):
        # The service cannot take it all, but it can screen the part that the model is to get.
        part = screen(answer.blocks, ceiling, select)
        return part if part.flagged else answer._replace(failed=part.failed)
    return answer._replace(checked=selection.reason in _CHECKED, failed=selection.reason in FAILED)


def screen(blocks: Sequence[str], ceiling: int, select: Select) -> Answer:
    """Send a text with a budget that holds all of it. It changes only if it is flagged."""
    texts = [BETWEEN_BLOCKS.join(blocks)] if len(blocks) > _MAX_PIECES else list(blocks)
    selection = select(texts, sum(map(size, texts)))
    if selection.screened:
        pieces = [_Piece(number, text, text) for number, text in enumerate(texts)]
        return _screened(blocks, pieces, selection, ceiling, ceiling)
    return Answer(checked=selection.reason in _CHECKED, failed=selection.reason in FAILED)


def _pieces(cutter: Cutter, room: int) -> list[_Piece]:
    """Pieces of which several fit `room`, or longer ones if there would be too many of those."""
    units = cutter.units
    # Each block starts a piece, unless that alone would make too many.
    block_breaks = units[-1].block if units[-1].block < _MAX_PIECES // 2 else 0
    shortest = len(cutter.text) // (_MAX_PIECES - block_breaks - 1) + 1
    longest = 4 * room // _PIECES_IN_A_SELECTION

    firsts = [0]
    for index, unit in enumerate(units):
        first = units[firsts[-1]]
        length = unit.start - first.start
        is_full = length >= shortest and length + len(unit.text) > longest
        if is_full or (block_breaks and unit.block != first.block):
            firsts.append(index)
    return [_piece(cutter, range(*ends)) for ends in pairwise([*firsts, len(units)])]


def _piece(cutter: Cutter, units: range) -> _Piece:
    first, text = cutter.units[units[0]], cutter.text_of(units)
    before = cutter.text[max(first.start - _OVERLAP, 0) : first.start].split(BETWEEN_BLOCKS)[-1]
    is_inside_sentence = text.lstrip()[:1].isalpha() and _ENDS_IN_A_WORD.search(before)
    sent = _PADDING.sub("", before + text if is_inside_sentence else text)
    return _Piece(first.block, text, sent, units)


def _chosen_units(cutter: Cutter, pieces: list[_Piece], selection: Selection) -> Iterator[int]:
    """The units that each excerpt was taken from, the closest first.

    The service may skip text and change spaces, so units are compared by their words.
    """
    for excerpt in selection.excerpts:
        units = range(len(cutter.units)) if excerpt.index is None else pieces[excerpt.index].units
        words = _WORD.findall(excerpt.text)
        quoted, words_left, ranking = {*words, *pairwise(words)}, len(words), []
        for index in units if words else []:
            own = _WORD.findall(cutter.units[index].text)
            terms = {*own, *pairwise(own)}
            ranking.append((-len(terms & quoted) / max(len(terms), 1), index, len(own)))
        for _, index, word_count in sorted(ranking):
            if words_left > 0:
                yield index
            words_left -= word_count


def _start_and_end(blocks: Sequence[str], limit: int, *, offsets: bool = True) -> Answer:
    room = _without_footer(limit)
    cut = Cutter(blocks, room).cut([], int(room * _TEXT_SHARE_OF_CEILING), room, offsets=offsets)
    return _as_answer(cut, limit)


def _without_footer(limit: int) -> int:
    return limit - min(_FOOTER_TOKENS, limit // 4)


def _as_answer(cut: list[str], limit: int) -> Answer:
    return Answer(tuple(cut), footer_room=max(limit - size(BETWEEN_BLOCKS.join(cut)), 0))


def _screened(
    blocks: Sequence[str], pieces: list[_Piece], selection: Selection, budget: int, ceiling: int
) -> Answer:
    """The service's own text, put back in order and in the blocks that it came from."""
    if selection.reason == Reason.WITHHELD or selection.outcome == Outcome.BLOCKED:
        return withheld(blocks)
    is_whole = selection.outcome == Outcome.SANITIZED_FALLBACK
    place = _place_whole_text if is_whole else _place_excerpts
    texts = [""] * len(blocks)
    for piece, text in place(pieces, selection):
        texts[piece.block] += text
    texts = [text if text.strip() else EMPTIED for text in texts]

    limit = ceiling if is_whole else budget
    if fits(BETWEEN_BLOCKS.join(texts), limit if is_whole else _without_footer(limit)):
        answer = Answer(tuple(texts)) if is_whole else _as_answer(texts, limit)
    else:
        answer = _start_and_end(texts, limit, offsets=False)
    return answer._replace(flagged=True)


def _place_whole_text(pieces: list[_Piece], selection: Selection) -> Iterator[tuple[_Piece, str]]:
    """Find the pieces that came back unchanged. The text between them is the screened ones'."""
    screened, position, following = selection.context, 0, 0
    for index, piece in enumerate(pieces):
        if (start := screened.find(piece.sent, position)) >= 0:
            if between := screened[position:start].strip("\n"):
                yield pieces[following], f"{between}\n"
            yield piece, piece.text
            position, following = start + len(piece.sent), index + 1
    yield pieces[min(following, len(pieces) - 1)], screened[position:].lstrip("\n")


def _place_excerpts(pieces: list[_Piece], selection: Selection) -> Iterator[tuple[_Piece, str]]:
    """The excerpts in the order of their pieces, with a mark wherever text was left out.

    The marks have no offset, since a flagged result cannot be read by pages.
    """
    excerpts = {each.index: each.text for each in selection.excerpts}
    if None in excerpts:  # The reply does not say which pieces its text is from.
        yield pieces[0], f"{selection.context}\n[The rest was cut]"
        return
    for is_selected, run in groupby(range(len(pieces)), key=excerpts.__contains__):
        indexes = list(run)
        if not is_selected:
            length = sum(len(pieces[index].text) for index in indexes)
            yield pieces[indexes[0]], f"[{length} characters cut]\n"
            continue
        for index in indexes:
            piece, excerpt = pieces[index], excerpts[index]
            yield piece, (piece.text if excerpt == piece.sent else excerpt).rstrip("\n") + "\n"
            if (missing := len(piece.sent.strip()) - len(excerpt)) > 0:
                yield piece, f"[{missing} characters cut from the text above]\n"
