"""A context, taken apart by record: for citations, and to cut it down to a ceiling.

The reply's `selected` list is only a claim about the context, so it is checked against it. If the
two disagree, the context stays in one piece, and the excerpts never say more or less than it does.
"""

import re
from collections import defaultdict
from functools import cache
from typing import Any

import attrs

from needlepath_contract._contract import matching
from needlepath_contract._contract.original import SEPARATOR, block_of, id_of, text_of
from needlepath_contract._contract.schema import Json
from needlepath_contract._contract.tokens import count_words_and_marks, most_characters, start_of

# The characters that a layout may add to a context, and to each entry beside its record's labels.
_ROOM_FOR_PREAMBLE = 300
_ROOM_FOR_HEADING = 120
_MOST_RECORDS_READ = 100  # For each entry that its id does not tie to one record.
# Where an excerpt may have skipped some of its record.
_GAP = re.compile(r"\[QUARANTINED[^\]]{0,200}\]|\n|[.!?]\s|\u2026")


@attrs.frozen(repr=False)
class Excerpt:
    """The part of a context that came from one record."""

    index: int | None
    """The record's place in what was sent, or None if the text cannot be tied to a record."""
    record_id: str | None
    """The id that you gave the record, if any, as a string."""
    text: str

    def __repr__(self) -> str:
        text = f"<str of {len(self.text)}>"
        return f"Excerpt(index={self.index}, record_id={self.record_id!r}, text={text})"


def whole_records(records: list[Any], context: str) -> list[Excerpt]:
    """The excerpts of an original context."""
    if None in map(text_of, records):
        return [Excerpt(None, None, context)]
    return [Excerpt(index, id_of(each), text_of(each) or "") for index, each in enumerate(records)]


def selected_parts(records: list[Any], sent: list[Any], context: str, reply: Json) -> list[Excerpt]:
    """The excerpts of a context that the service rendered. `sent` is `records`, with our ids."""
    # A request that `check_response` was handed may have anything in place of a record.
    records = [record if isinstance(record, dict) else {"text": record} for record in records]
    texts: dict[int | None, str] = {}
    entries = reply.get("selected") or []
    if not reply.get("fallback_used") and len(entries) >= reply.get("records_selected", 0):
        texts = _texts_by_record(_entries_by_record(entries, records, sent), records, context)
    texts = texts or {0 if len(records) == 1 else None: context}
    return [
        Excerpt(index, None if index is None else id_of(records[index]), text)
        for index, text in texts.items()
    ]


def _entries_by_record(
    entries: list[Json], records: list[Json], sent: list[Json]
) -> dict[int | None, list[Json]]:
    """Group the entries of `selected` by the index of their record.

    The id nearly always gives it. The text decides only if records share an id, or if someone else
    made the ids up: a mock, or the service, for a request that `check_response` was handed.
    """
    sent_as: dict[str | None, set[int]] = defaultdict(set)
    for index, record in enumerate(sent):
        sent_as[id_of(record)].add(index)
    without_id = {index for index, record in enumerate(records) if not id_of(record)}
    unnamed = sent_as[None]  # The id that the service makes up for one may equal a real id.
    words_of = cache(lambda index: f" {_words(text_of(records[index]) or '')} ")
    by_term = cache(lambda: _index_by_term(records))

    def search(entry: Json, named: set[int]) -> list[int]:
        """The records that hold all of the excerpt. If many could, its rarest term narrows them."""
        parts = _parts(entry.get("excerpt") or "")
        if len(named) + len(unnamed) <= _MOST_RECORDS_READ:
            indexes = sorted(named | unnamed)
        else:
            holders = filter(None, map(by_term().get, _terms(parts)))
            rarest = min(holders, key=len, default=[])[:_MOST_RECORDS_READ]
            indexes = [index for index in rarest if index in named or index in unnamed]
        return [n for n in indexes if parts and all(f" {part} " in words_of(n) for part in parts)]

    found: dict[int | None, list[Json]] = defaultdict(list)
    for entry in entries:
        named, title = sent_as.get(entry["record_id"]) or without_id, entry.get("title")
        matches = list(named) if len(named) == 1 else []
        if unnamed or not matches:
            matches = search(entry, named) or matches
        if len(matches) > 1:  # The likeliest has the entry's title, is not cited yet, and is short.
            matches.sort(
                key=lambda n: (records[n].get("title") != title, n in found, len(words_of(n)))
            )
        found[matches[0] if matches else None].append(entry)
    return found


def _index_by_term(records: list[Json]) -> dict[str, list[int]]:
    by_term = defaultdict(list)
    for index, record in enumerate(records):
        for term in set(_terms(_parts(text_of(record) or ""))):
            by_term[term].append(index)
    return by_term


def _parts(text: str) -> list[str]:
    """The words of each sentence or line."""
    return [part for part in map(_words, _GAP.split(text)) if part]


def _terms(parts: list[str]) -> list[str]:
    """What a record is looked up by: whole sentences, and single words."""
    return [*parts, *" ".join(parts).split()]


def _texts_by_record(
    found: dict[int | None, list[Json]], records: list[Json], context: str
) -> dict[int | None, str]:
    """Each record's text in `context`. Empty if it lacks an entry, or holds much besides them."""
    words = _words(context)
    room, position = _ROOM_FOR_PREAMBLE, 0
    texts = {}
    for index, entries in found.items():
        record = {} if index is None else records[index]
        entries = sorted(entries, key=lambda entry: entry.get("chunk_index") or 0)
        pieces = [entry.get("excerpt") or "" for entry in entries]
        # An only excerpt may be missing, or be just a preview, when all of its record was kept.
        whole = text_of(record) or ""
        is_preview = len(pieces) == 1 and len(pieces[0]) < len(whole) and whole in context
        if is_preview and _words(pieces[0]) in _words(whole):
            pieces = [whole]
        labels = sum(len(str(record.get(name) or "")) for name in ("id", "title", "source"))
        for piece in pieces:
            # Entries are usually in the context's order, so each search starts at the last match.
            wanted = _words(piece)
            position = words.find(wanted, position)
            position = words.find(wanted) if position < 0 else position
            if not piece or position < 0:
                return {}
            room += len(wanted) + labels + _ROOM_FOR_HEADING
        texts[index] = "\n".join(pieces)
    return texts if len(words) <= room else {}


def _words(text: str) -> str:
    """`text` without what a layout may change: spaces, punctuation and escapes."""
    return " ".join(matching.words(text))


def cut_to_ceiling(
    excerpts: list[Excerpt], records: list[Any], required_ids: set[str], ceiling: int
) -> tuple[str, list[Excerpt]]:
    """A context of at most `ceiling` tokens, made of some of `excerpts`, and the excerpts of it.

    Required records come first, and then each other excerpt that fits whole. An excerpt is cut
    short only if it is required, or if none fits. Titles come from `records`, unless it is empty.
    """
    required = [each for each in excerpts if each.record_id in required_ids and each.text.strip()]
    others = [each for each in excerpts if each.record_id not in required_ids and each.text.strip()]
    kept: list[tuple[Excerpt, str]] = []
    # An estimate is the greater of two counts, so each of them has its own allowance.
    words_left, characters_left = ceiling, most_characters(ceiling)

    def heading(excerpt: Excerpt) -> str:
        if excerpt.index is None or not records:
            return ""
        return block_of(records[excerpt.index] | {"text": ""}) or ""

    def keep_if_it_fits(excerpt: Excerpt) -> bool:
        nonlocal words_left, characters_left
        block = heading(excerpt) + excerpt.text
        if len(block) > characters_left or (words := count_words_and_marks(block)) > words_left:
            return False
        kept.append((excerpt, block))
        words_left -= words
        characters_left -= len(block) + len(SEPARATOR)
        return True

    # Each pass keeps the excerpts that fit, and collects those that do not.
    too_long = [excerpt for excerpt in required if not keep_if_it_fits(excerpt)]
    if not too_long:
        left_out = [excerpt for excerpt in others if not keep_if_it_fits(excerpt)]
        too_long = [] if kept else left_out
    room = min(words_left, (characters_left - most_characters(0)) // 4)
    if too_long and room > 0:
        excerpt, title = too_long[0], heading(too_long[0])
        block = start_of(title + excerpt.text, room)
        if len(block) <= len(title):  # The title would take all of the room.
            block, title = start_of(excerpt.text, room), ""
        kept.append((attrs.evolve(excerpt, text=block.removeprefix(title)), block))

    kept.sort(key=lambda pair: (pair[0].record_id not in required_ids, pair[0].index or 0))
    return SEPARATOR.join(block for _, block in kept), [excerpt for excerpt, _ in kept]
