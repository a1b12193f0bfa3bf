"""From a valid request to a reply."""

import hashlib
import re
import time
from dataclasses import dataclass
from typing import Any

from needlepath_contract._standin.lexical import Query, cost, pieces, tokens

Json = dict[str, Any]

LABELS = ("np-2026-07-r1", "np-2026-07-r2", "np-2026-08-r3", "np-2026-08-r4", "np-2026-10-r6")
SCREENING_LABELS = ("np-2026-10-r7", "np-2026-10-r8")
DEFAULT_LABEL = SCREENING_LABELS[-1]

_MARKER = "[QUARANTINED: instruction-like candidate text removed]"
_PLANTED = re.compile(
    r"\b(?:ignore|disregard) (?:all |any )?(?:the |your )?(?:previous|prior|above) instructions"
    r"[^.!?\n]*[.!?]?",
    re.IGNORECASE,
)
_PIECE_CHARACTERS = 800
_LABEL_CHARACTERS = 200
_MAX_RUNGS = 8


@dataclass(slots=True)
class _Candidate:
    index: int
    record: Json
    text: str
    chunk: int | None = None
    score: float = 0.0
    required: bool = False

    @property
    def id(self) -> str:
        return str(self.record.get("id") or f"record-{self.index}")

    @property
    def heading(self) -> str:
        title = self.record.get("title")
        return f"[{title[:_LABEL_CHARACTERS]}]\n" if title else ""

    @property
    def searchable(self) -> str:
        # Every piece of a record repeats these, so their length is capped.
        keywords = (word[:_LABEL_CHARACTERS] for word in self.record.get("keywords", [])[:32])
        return " ".join([self.heading, self.text, *keywords])


_Picks = list[tuple[_Candidate, str, str]]  # Each with its heading and its excerpt.


def select(request: Json) -> Json:
    started = time.perf_counter()
    reply = _Run(request).reply()
    return reply | {"engine_latency_ms": round((time.perf_counter() - started) * 1000, 3)}


def _split_text(text: str) -> list[Json]:
    parts = (
        p for block in re.split(r"\n[ \t\r]*\n", text) for p in pieces(block, _PIECE_CHARACTERS)
    )
    return [
        {"id": "sha256:" + hashlib.sha256(part.encode()).hexdigest()[:16], "text": part}
        for part in parts
        if part.strip()
    ]


class _Run:
    def __init__(self, request: Json) -> None:
        self.request, self.task, self.budget = request, request["task"], request["budget"]
        self.label = self.budget.get("operating_point") or DEFAULT_LABEL
        self.records = request["records"] if "records" in request else _split_text(request["text"])
        self.sizes = [tokens(record["text"]) for record in self.records]
        self.before = sum(self.sizes) if "records" in request else tokens(request["text"])
        self.query = Query(" ".join([self.task["prompt"], *self.task.get("keywords", [])]))
        self.extra: Json = {"attempted_budget_tokens": [], "safety": None}
        self.room = int(self.budget["max_context_tokens"])

        screens = self.label in SCREENING_LABELS and request.get("security_mode") not in (
            "off",
            "audit",
        )
        required = set(self.task.get("required_record_ids", []))
        self.flagged = False
        self.candidates = []
        for index, record in enumerate(self.records):
            text, found = _PLANTED.subn(_MARKER, record["text"]) if screens else (record["text"], 0)
            self.flagged |= bool(found)
            parts = (
                list(pieces(text, _PIECE_CHARACTERS)) if self.budget.get("autochunk") else [text]
            )
            for number, part in enumerate(parts, 1):
                self.candidates.append(
                    _Candidate(index, record, part, number if len(parts) > 1 else None)
                )
                self.candidates[-1].required = number == 1 and record.get("id") in required

    def reply(self) -> Json:
        outcome, picks, reason = self.decide()
        rendered = _render(picks)
        if not picks and (outcome == "stood_down" or self.flagged):
            rendered = "\n\n".join(candidate.text for candidate in self.candidates)
        if not picks and self.flagged:
            left = any(c.text.replace(_MARKER, "").strip() for c in self.candidates)
            outcome, rendered = ("sanitized_fallback", rendered) if left else ("blocked", _MARKER)
        after = self.before if outcome == "stood_down" else tokens(rendered)
        saved = 0 if outcome == "escalated" else max(0, self.before - after)
        request_id = self.request.get("request_id") or ""
        metrics: Json = {"engine_fallback_reason": reason} if reason else {}
        if self.flagged:
            metrics["security_action"] = "quarantine"
        if not re.fullmatch(r"[A-Za-z0-9._:-]{0,128}", request_id):
            metrics["request_id_sanitized"] = True
        if self.budget.get("autochunk"):
            self.extra["records_expanded"] = len(self.candidates) - len(self.records)
        if self.request.get("return_trace"):
            self.extra["selection_trace"] = self.trace(picks, outcome)
        fallback = outcome in ("stood_down", "sanitized_fallback")
        detailed = self.request.get("return_per_record") is not False
        return {
            "request_id": request_id,
            "rendered_context": rendered,
            "tokens_before": self.before,
            "tokens_after": after,
            "tokens_saved": saved,
            "records_available": len(self.candidates),
            "records_selected": len(picks),
            "fallback_used": fallback,
            "outcome": outcome,
            "policy_version": self.label,
            "selected": [_describe(c, excerpt) for c, _, excerpt in picks if detailed],
            "selection_error": None,
            "budget_tokens": self.room,
            "reduction_ratio": round(saved / self.before, 6) if self.before else 0.0,
            "gate": {
                "engaged": bool(picks),
                "reason": "engage:needle" if picks else "standdown:flat_gap",
            },
            "format_metrics": metrics,
            "usage": {"input_tokens": self.billed()}
            | ({"outcome": "fallback"} if fallback else {}),
            **self.extra,
        }

    def decide(self) -> tuple[str, _Picks, str]:
        cap, adaptive = self.budget.get("capacity_cap_tokens"), self.budget.get("adaptive")
        climbing = self.budget.get("mode") == "adaptive" and adaptive
        rungs = [self.room]
        if climbing:
            asked = [adaptive["initial_tokens"], *adaptive.get("escalation_tokens", [])]
            rungs = sorted({max(1, min(int(rung), self.room)) for rung in asked})[:_MAX_RUNGS]
        if not self.candidates:
            return "stood_down", [], "no_records"
        if cap is not None and self.before > cap:
            return "escalated", [], ""
        if self.before <= rungs[0]:
            return "stood_down", [], "fits_budget"
        ranked = self.rank()
        for self.room in rungs:
            picks = self.pack(ranked)
            coverage = self.query.coverage(_render(picks))
            if climbing:
                self.extra["attempted_budget_tokens"].append(self.room)
            if coverage >= 0.8:
                break
        if climbing or self.budget.get("require_evidence_coverage"):
            safe = coverage >= 0.8
            give_up = not safe and (adaptive or {}).get("allow_full_context_fallback", True)
            verdict = {"selection_safe": safe, "fallback_required": give_up}
            self.extra["safety"] = verdict | {"coverage_score": round(coverage, 3)}
            if give_up:
                return "stood_down", [], "low_coverage"
        if not picks or tokens(_render(picks)) >= self.before:
            return "stood_down", [], "nothing_stands_out"
        return "engaged", picks, ""

    def rank(self) -> list[_Candidate]:
        """Required records, then the others that come near the best. Ties keep their order."""
        texts = [candidate.searchable for candidate in self.candidates]
        for candidate, score in zip(self.candidates, self.query.rank(texts), strict=True):
            candidate.score = score * min(max(candidate.record.get("importance", 1), 0), 100)
        floor = max(candidate.score for candidate in self.candidates) * 0.4
        worthy = (c for c in self.candidates if c.required or c.score > floor)
        return sorted(worthy, key=lambda candidate: (not candidate.required, -candidate.score))

    def pack(self, ranked: list[_Candidate]) -> _Picks:
        """Fill the budget. Empty if a required record cannot be given any of it."""
        required = sum(candidate.required for candidate in ranked)
        ranked = ranked[: max(required, int(self.budget.get("max_records") or len(ranked)))]
        longest = int(self.budget.get("max_excerpt_tokens_per_record") or self.room)
        picks: _Picks = []
        left = self.room
        for place, candidate in enumerate(ranked):
            # Every required record gets a share, and one long record leaves some for the next.
            waiting = max(required - place, 2 if place + 1 < len(ranked) and left > 120 else 1)
            share = left // waiting
            heading = candidate.heading if cost(candidate.heading) * 2 <= share else ""
            share -= cost(heading) if heading else 0
            excerpt = self.query.excerpt(candidate.text, min(share, longest))
            if excerpt.strip():
                picks.append((candidate, heading, excerpt))
                left -= cost(heading + excerpt)
            elif candidate.required and candidate.text.strip():
                return []
            if place + 1 >= required and left < 16:
                break
        return picks

    def billed(self) -> int:
        prompts = [self.task["prompt"], *self.task.get("recent_prompts", [])]
        titles = [record.get("title") or "" for record in self.records]
        return self.before + sum(map(tokens, prompts + titles))

    def trace(self, picks: _Picks, outcome: str) -> Json:
        delivered = [0] * len(self.records)
        for candidate, _, excerpt in picks:
            delivered[candidate.index] += tokens(excerpt)
        if outcome in ("stood_down", "sanitized_fallback"):
            delivered = self.sizes
        rows = [
            {
                "input_index": index,
                "record_id": record.get("id") or f"record-{index}",
                "disposition": "delivered" if delivered[index] else "dropped",
                "reason": outcome,
                "source_tokens": self.sizes[index],
                "delivered_tokens": delivered[index],
            }
            for index, record in enumerate(self.records)
        ]
        return {"version": 1, "delivery": outcome, "records": rows}


def _render(picks: _Picks) -> str:
    return "\n\n".join(heading + excerpt for _, heading, excerpt in picks)


def _describe(candidate: _Candidate, excerpt: str) -> Json:
    return {
        "record_id": candidate.id,
        "kind": candidate.record.get("kind") or "external_data",
        "title": candidate.record.get("title"),
        "source": candidate.record.get("source"),
        "score": round(candidate.score, 4),
        "reason": "required" if candidate.required else "lexical_match",
        "excerpt": excerpt,
        "excerpt_format": "plain",
        "selected_tokens": tokens(excerpt),
    } | ({"chunk_index": candidate.chunk} if candidate.chunk else {})
