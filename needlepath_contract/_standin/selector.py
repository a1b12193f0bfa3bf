"""Choose what to keep for a task.

Records are screened, and perhaps split, into candidates. Those are ranked, and then fill the
budget, one rung of a ladder at a time.
"""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from needlepath_contract._standin.lexical import Query, cost, pieces, tokens

type Json = dict[str, Any]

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
_MOST_RUNGS = 8
_MOST_IMPORTANCE = 100
_ENOUGH_COVERAGE = 0.8
_SHARE_OF_BEST_SCORE = 0.4
# With more tokens left than this, a record leaves half for the next. With fewer than the other,
# no further record is added.
_ROOM_FOR_TWO = 120
_ROOM_FOR_ONE = 16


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
        keywords = (self.record.get("keywords") or [])[:_MOST_KEYWORDS]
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
        if screen and "truct" in text.lower():  # Far quicker than the pattern, which needs it.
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


class Pick(NamedTuple):
    candidate: Candidate
    heading: str
    excerpt: str


@dataclass
class Decision:
    budget_tokens: int
    outcome: str = "engaged"
    picks: list[Pick] = field(default_factory=list)
    fallback_reason: str | None = None
    rungs_tried: list[int] = field(default_factory=list)
    safety: Json | None = None

    def stand_down(self, reason: str) -> None:
        self.outcome = "stood_down"
        self.picks = []
        self.fallback_reason = reason


def render(picks: list[Pick]) -> str:
    return "\n\n".join(pick.heading + pick.excerpt for pick in picks)


class Selector:
    def __init__(self, task: Json, budget: Json) -> None:
        self._query = Query(" ".join([task["prompt"], *(task.get("keywords") or [])]))
        self._budget = budget
        self._ceiling = int(budget["max_context_tokens"])
        self._adaptive: Json = budget.get("adaptive") or {}
        self._is_ladder = budget.get("mode") == "adaptive" and bool(self._adaptive)

    def decide(self, candidates: list[Candidate], size: int, characters: int) -> Decision:
        """`size` and `characters` measure the whole input. A selection is smaller by both."""
        decision = Decision(budget_tokens=self._ceiling)
        capacity = self._budget.get("capacity_cap_tokens")
        if not candidates:
            decision.stand_down("no_records")
        elif capacity is not None and size > capacity:
            decision.outcome = "escalated"
        elif size <= self._rungs()[0]:
            decision.stand_down("fits_budget")
        else:
            self._climb(self._rank(candidates), decision)
            rendered = render(decision.picks)
            is_smaller = tokens(rendered) < size and len(rendered) < characters
            if decision.safety and decision.safety["fallback_required"]:
                decision.stand_down("low_coverage")
            elif not decision.picks or not is_smaller:
                decision.stand_down("nothing_stands_out")
        return decision

    def _rungs(self) -> list[int]:
        if not self._is_ladder:
            return [self._ceiling]
        asked = [self._adaptive["initial_tokens"], *(self._adaptive.get("escalation_tokens") or [])]
        within_range = {max(1, min(int(rung), self._ceiling)) for rung in asked}
        return sorted(within_range)[:_MOST_RUNGS]

    def _rank(self, candidates: list[Candidate]) -> list[Candidate]:
        """Required records, then the others that come near the best. Ties keep their order."""
        scores = self._query.rank([candidate.searchable for candidate in candidates])
        for candidate, score in zip(candidates, scores, strict=True):
            importance = candidate.record.get("importance", 1)
            candidate.score = score * min(max(importance, 0), _MOST_IMPORTANCE)

        floor = max(candidate.score for candidate in candidates) * _SHARE_OF_BEST_SCORE
        worthy = [each for each in candidates if each.is_required or each.score > floor]
        return sorted(worthy, key=lambda each: (not each.is_required, -each.score))

    def _climb(self, ranked: list[Candidate], decision: Decision) -> None:
        """Try each rung until a selection covers the task."""
        coverage = 0.0
        for rung in self._rungs():
            decision.budget_tokens = rung
            decision.picks = self._pack(ranked, rung)
            if self._is_ladder:
                decision.rungs_tried.append(rung)
            coverage = self._query.coverage(render(decision.picks))
            if coverage >= _ENOUGH_COVERAGE:
                break

        if self._is_ladder or self._budget.get("require_evidence_coverage"):
            is_safe = coverage >= _ENOUGH_COVERAGE
            may_fall_back = self._adaptive.get("allow_full_context_fallback", True)
            decision.safety = {
                "selection_safe": is_safe,
                "fallback_required": may_fall_back and not is_safe,
                "coverage_score": round(coverage, 3),
            }

    def _pack(self, ranked: list[Candidate], room: int) -> list[Pick]:
        """Fill `room` tokens. Empty if a required record cannot be given any of them."""
        required = sum(candidate.is_required for candidate in ranked)
        most_records = int(self._budget.get("max_records") or len(ranked))
        ranked = ranked[: max(required, most_records)]

        picks = []
        for place, candidate in enumerate(ranked):
            leaves_half = place + 1 < len(ranked) and room > _ROOM_FOR_TWO
            shares = max(required - place, 2 if leaves_half else 1)
            pick = self._pick(candidate, room // shares)
            if pick.excerpt.strip():
                picks.append(pick)
                room -= cost(pick.heading + pick.excerpt)
            elif candidate.is_required and candidate.text.strip():
                return []
            if place + 1 >= required and room < _ROOM_FOR_ONE:
                break
        return picks

    def _pick(self, candidate: Candidate, room: int) -> Pick:
        """The best of one candidate, under its heading if that leaves half of the room."""
        heading = candidate.heading if cost(candidate.heading) * 2 <= room else ""
        if heading:
            room -= cost(heading)
        longest = int(self._budget.get("max_excerpt_tokens_per_record") or room)
        return Pick(candidate, heading, self._query.excerpt(candidate.text, min(room, longest)))
