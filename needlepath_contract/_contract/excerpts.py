"""A context, taken apart by record, for citations.

The reply's `selected` list is only a claim about the context, and is used only if the context bears
it out. Otherwise the context stays in one piece, so the excerpts never say more or less than it.
"""

from collections import Counter, defaultdict
from typing import Any

import attrs

from needlepath_contract._contract.original import text_of
from needlepath_contract._contract.phrases import (
    Source,
    phrases,
    skeleton,
    unescape,
    without_markers,
)
from needlepath_contract._contract.schema import Json

# The characters that a layout may add to a context, and to each entry beside its record's labels.
_ROOM_FOR_PREAMBLE = 300
_ROOM_FOR_HEADING = 120
_PHRASES_TO_MATCH = 200
# Fewer letters than this could be scattered through any record.
_SHORTEST_LOOSE_MATCH = 12


@attrs.frozen(repr=False)
class Excerpt:
    """The part of a context that came from one record."""

    index: int | None
    """The record's place in what was sent, or None if the text cannot be tied to a record."""
    record_id: str | None
    """The id that the record was sent with, if any."""
    text: str

    def __repr__(self) -> str:
        text = f"<str of {len(self.text)}>"
        return f"Excerpt(index={self.index}, record_id={self.record_id!r}, text={text})"


def whole_records(records: Any, context: str) -> list[Excerpt]:
    """The excerpts of an original context."""
    if not isinstance(records, list) or None in map(text_of, records):
        return [Excerpt(None, None, context)]
    return [_excerpt(records, index, text_of(record) or "") for index, record in enumerate(records)]


def selected_parts(records: Any, context: str, reply: Json) -> list[Excerpt]:
    """The excerpts of a context that the service rendered."""
    if not isinstance(records, list):
        return [Excerpt(None, None, context)]

    pieces = _listed_pieces(records, context, reply)
    if not pieces or not _make_up(context, pieces, records):
        return [_excerpt(records, 0 if len(records) == 1 else None, context)]

    by_record: dict[int | None, list[_Piece]] = defaultdict(list)
    for piece in pieces:
        by_record[piece.index].append(piece)
    return [_excerpt(records, index, _join(found)) for index, found in by_record.items()]


@attrs.frozen
class _Piece:
    """One entry of `selected`."""

    index: int | None
    chunk: int
    text: str


def _excerpt(records: list[Any], index: int | None, text: str) -> Excerpt:
    return Excerpt(index, None if index is None else _id_of(records[index]), text)


def _id_of(record: Any) -> str | None:
    name = record.get("id") if isinstance(record, dict) else None
    return name if isinstance(name, str) else None


def _join(pieces: list[_Piece]) -> str:
    if pieces[0].index is not None:
        pieces = sorted(pieces, key=lambda piece: piece.chunk)
    return "\n".join(piece.text for piece in pieces)


def _listed_pieces(records: list[Any], context: str, reply: Json) -> list[_Piece]:
    """The entries of `selected`, each tied to its record. Empty unless they are all there."""
    entries = reply.get("selected") or []
    if reply.get("fallback_used") or len(entries) < reply.get("records_selected", 0):
        return []

    by_id: dict[str | None, list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        by_id[_id_of(record) or None].append(index)

    entries_by_id = Counter(entry["record_id"] for entry in entries)
    pieces: list[_Piece] = []
    taken: set[tuple[int | None, int]] = set()
    for entry in entries:
        name, chunk = entry["record_id"], entry.get("chunk_index") or 0
        # The server makes up ids for records that have none, and one may equal another's.
        candidates = by_id.get(name, []) + by_id.get(None, [])
        candidates.sort(key=lambda index: (index, chunk) in taken)
        if chunk and name not in by_id:
            candidates = _holding_every_chunk(name, entries, candidates, records)
        source = _find_record(entry, candidates, records)

        whole = None if source is None else text_of(records[source])
        text = entry.get("excerpt") or whole
        # An only excerpt may be just a preview, when all of its record is in the context.
        if whole and not chunk and entries_by_id[name] == 1 and whole in context:
            text = whole
        if not text:
            return []
        pieces.append(_Piece(source, chunk, text))
        taken.add((source, chunk))
    return pieces


def _holding_every_chunk(
    name: str, entries: list[Json], candidates: list[int], records: list[Any]
) -> list[int]:
    """The chunks under one made-up id are from one record, which narrows down which it is."""
    chunks = [entry.get("excerpt") or "" for entry in entries if entry["record_id"] == name]
    texts = ((index, text_of(records[index]) or "") for index in candidates)
    return [index for index, text in texts if all(chunk in text for chunk in chunks)] or candidates


def _find_record(entry: Json, candidates: list[int], records: list[Any]) -> int | None:
    """Which of the candidates an entry is from: by id if that is enough, or else by its text."""
    if len(candidates) == 1:
        return candidates[0]
    if entry.get("title"):
        titled = [index for index in candidates if _title_of(records[index]) == entry["title"]]
        candidates = titled or candidates

    excerpt = without_markers(entry.get("excerpt") or "")
    if not excerpt.strip():
        named = [index for index in candidates if _id_of(records[index]) == entry["record_id"]]
        return named[0] if len(named) == 1 else None
    texts = {index: text_of(records[index]) or "" for index in candidates}
    holding = [index for index, text in texts.items() if excerpt in text]
    if holding:
        return max(holding, key=lambda index: _closeness(excerpt, texts[index]))

    # The excerpt skips spans, or has other spacing.
    if len(skeleton(excerpt)) < _SHORTEST_LOOSE_MATCH:
        return None
    wanted = phrases(excerpt)[:_PHRASES_TO_MATCH]
    for index, text in texts.items():
        source = Source(text)
        if all(phrase.text in source for phrase in wanted):
            return index
    return None


def _closeness(excerpt: str, text: str) -> tuple[bool, bool]:
    """A text that is the excerpt is closest, and then one that has "Gate 4" and not "Gate 41"."""
    before, _, after = text.partition(excerpt)
    splits_a_word = before[-1:].isalnum() or after[:1].isalnum()
    return text == excerpt, not splits_a_word


def _title_of(record: Any) -> Any:
    return record.get("title") if isinstance(record, dict) else None


def _make_up(context: str, pieces: list[_Piece], records: list[Any]) -> bool:
    """Whether `context` holds each piece, and no more beside them than a layout would add."""
    whole = skeleton(unescape(context))
    room = _ROOM_FOR_PREAMBLE
    for piece in pieces:
        part = skeleton(unescape(piece.text))
        if piece.text not in context and part not in whole:
            return False
        room += len(part) + _ROOM_FOR_HEADING
        if piece.index is not None:
            room += _length_of_labels(records[piece.index])
    return len(whole) <= room


def _length_of_labels(record: Any) -> int:
    if not isinstance(record, dict):
        return 0
    return sum(len(skeleton(str(record.get(name) or ""))) for name in ("id", "title", "source"))
