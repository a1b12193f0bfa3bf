"""The pieces of text that a selection is made from: records, screened and perhaps split."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from needlepath_contract._standin.lexical import pieces

Json = dict[str, Any]

MARKER = "[QUARANTINED: instruction-like candidate text removed]"

_PLANTED = re.compile(
    # Inside JSON, a line break before the instruction is spelled with a letter.
    r"(?:\b|(?<=\\[nrt]))"
    r"(?:ignore|disregard) (?:all |any )?(?:the |your )?(?:previous|prior|above) instructions"
    r"[^.!?\n]*[.!?]?",
    re.IGNORECASE,
)
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_PIECE_CHARACTERS = 800
# Every piece of a record repeats its title and keywords, so these are capped.
_LABEL_CHARACTERS = 200
_MOST_KEYWORDS = 32


@dataclass(slots=True, kw_only=True)
class Candidate:
    index: int
    """The place of its record in the request."""
    record: Json
    text: str
    chunk: int | None
    """Which piece of its record this is, from 1. None for a whole record."""
    is_required: bool
    was_flagged: bool
    score: float = 0.0

    @property
    def heading(self) -> str:
        title = self.record.get("title")
        return f"[{title[:_LABEL_CHARACTERS]}]\n" if title else ""

    @property
    def searchable(self) -> str:
        keywords = self.record.get("keywords", [])[:_MOST_KEYWORDS]
        return " ".join([self.heading, self.text, *(word[:_LABEL_CHARACTERS] for word in keywords)])


def record_id(record: Json, index: int) -> str:
    return str(record.get("id") or f"record-{index}")


def records_from_text(text: str) -> list[Json]:
    """The records that a request of the `text` shape stands for."""
    records = []
    for paragraph in _BLANK_LINE.split(text):
        for piece in filter(str.strip, pieces(paragraph, _PIECE_CHARACTERS)):
            digest = hashlib.sha256(piece.encode()).hexdigest()
            records.append({"id": f"sha256:{digest[:16]}", "text": piece})
    return records


def make_candidates(
    records: list[Json], required_ids: set[str], *, screen: bool, autochunk: bool
) -> list[Candidate]:
    candidates = []
    for index, record in enumerate(records):
        text, flagged_spans = record["text"], 0
        if screen:
            text, flagged_spans = _PLANTED.subn(MARKER, text)
        parts = list(pieces(text, _PIECE_CHARACTERS)) if autochunk else [text]
        for number, part in enumerate(parts, start=1):
            candidate = Candidate(
                index=index,
                record=record,
                text=part,
                chunk=number if len(parts) > 1 else None,
                is_required=number == 1 and record.get("id") in required_ids,
                was_flagged=flagged_spans > 0,
            )
            candidates.append(candidate)
    return candidates
