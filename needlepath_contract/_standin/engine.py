"""From a valid select request to its reply."""

import re
import time

from needlepath_contract._standin.lexical import tokens
from needlepath_contract._standin.selector import (
    MARKER,
    Decision,
    Json,
    Pick,
    Selector,
    make_candidates,
    record_id,
    records_from_text,
    render,
)

LABELS = ("np-2026-07-r1", "np-2026-07-r2", "np-2026-08-r3", "np-2026-08-r4", "np-2026-10-r6")
SCREENING_LABELS = ("np-2026-10-r7", "np-2026-10-r8")
DEFAULT_LABEL = SCREENING_LABELS[-1]

_FALLBACKS = ("stood_down", "sanitized_fallback")
_ADVISED_ID = re.compile(r"[A-Za-z0-9._:-]{0,128}")


def select(request: Json) -> Json:
    started = time.perf_counter()
    reply = _Call(request).reply()
    reply["engine_latency_ms"] = round((time.perf_counter() - started) * 1000, 3)
    return reply


class _Call:
    def __init__(self, request: Json) -> None:
        self._request = request
        self._task = request["task"]
        self._budget = request["budget"]
        self._label = self._budget.get("operating_point") or DEFAULT_LABEL
        self._request_id = request.get("request_id") or ""

        is_text = "records" not in request
        self._records = records_from_text(request["text"]) if is_text else request["records"]
        self._sizes = [tokens(record["text"]) for record in self._records]
        self._before = tokens(request["text"]) if is_text else sum(self._sizes)
        self._characters = len(request["text"]) if is_text else _characters_in(self._records)

        is_unscreened = request.get("security_mode") in ("off", "audit")
        self._candidates = make_candidates(
            self._records,
            set(self._task.get("required_record_ids") or []),
            screen=self._label in SCREENING_LABELS and not is_unscreened,
            autochunk=bool(self._budget.get("autochunk")),
        )
        self._was_flagged = any(candidate.was_flagged for candidate in self._candidates)

    def reply(self) -> Json:
        selector = Selector(self._task, self._budget)
        decision = selector.decide(self._candidates, self._before, self._characters)
        outcome, rendered = self._deliver(decision)
        after = self._before if outcome == "stood_down" else tokens(rendered)
        saved = 0 if outcome == "escalated" else max(0, self._before - after)
        wants_detail = self._request.get("return_per_record") is not False
        gate_reason = "engage:needle" if decision.picks else "standdown:flat_gap"

        reply = {
            "request_id": self._request_id,
            "rendered_context": rendered,
            "tokens_before": self._before,
            "tokens_after": after,
            "tokens_saved": saved,
            "records_available": len(self._candidates),
            "records_selected": len(decision.picks),
            "fallback_used": outcome in _FALLBACKS,
            "outcome": outcome,
            "policy_version": self._label,
            "selected": [_entry(pick) for pick in decision.picks] if wants_detail else [],
            "selection_error": None,
            "budget_tokens": decision.budget_tokens,
            "attempted_budget_tokens": decision.rungs_tried,
            "reduction_ratio": round(saved / self._before, 6) if self._before else 0.0,
            "safety": decision.safety,
            "gate": {"engaged": bool(decision.picks), "reason": gate_reason},
            "format_metrics": self._metrics(decision),
            "usage": self._usage(outcome),
        }
        if self._budget.get("autochunk"):
            reply["records_expanded"] = len(self._candidates) - len(self._records)
        if self._request.get("return_trace"):
            reply["selection_trace"] = self._trace(decision.picks, outcome)
        return reply

    def _deliver(self, decision: Decision) -> tuple[str, str]:
        """The outcome and the text. Once a span is flagged, the caller is never sent back to it."""
        if decision.picks or (decision.outcome == "escalated" and not self._was_flagged):
            return decision.outcome, render(decision.picks)

        everything = "\n\n".join(candidate.text for candidate in self._candidates)
        if not self._was_flagged:
            return decision.outcome, everything
        if everything.replace(MARKER, "").strip():
            return "sanitized_fallback", everything
        return "blocked", MARKER

    def _metrics(self, decision: Decision) -> Json:
        metrics: Json = {}
        if decision.fallback_reason:
            metrics["engine_fallback_reason"] = decision.fallback_reason
        if self._was_flagged:
            metrics["security_action"] = "quarantine"
        if not _ADVISED_ID.fullmatch(self._request_id):
            metrics["request_id_sanitized"] = True
        return metrics

    def _usage(self, outcome: str) -> Json:
        prompts = [self._task["prompt"], *(self._task.get("recent_prompts") or [])]
        titles = [record.get("title") or "" for record in self._records]
        usage: Json = {"input_tokens": self._before + sum(map(tokens, prompts + titles))}
        if outcome in _FALLBACKS:
            usage["outcome"] = "fallback"
        return usage

    def _trace(self, picks: list[Pick], outcome: str) -> Json:
        delivered = list(self._sizes) if outcome in _FALLBACKS else [0] * len(self._records)
        for pick in picks:
            delivered[pick.candidate.index] += tokens(pick.excerpt)
        rows = [
            {
                "input_index": index,
                "record_id": record_id(record, index),
                "disposition": "delivered" if delivered[index] else "dropped",
                "reason": outcome,
                "source_tokens": self._sizes[index],
                "delivered_tokens": delivered[index],
            }
            for index, record in enumerate(self._records)
        ]
        return {"version": 1, "delivery": outcome, "records": rows}


def _characters_in(records: list[Json]) -> int:
    """The length of the records set out in full, each under its title, with blank lines between."""
    texts = sum(len(record["text"]) for record in records)
    titles = sum(len(record["title"]) + 1 for record in records if record.get("title"))
    return texts + titles + 2 * (len(records) - 1)


def _entry(pick: Pick) -> Json:
    """One item of `selected`."""
    candidate, record = pick.candidate, pick.candidate.record
    entry = {
        "record_id": record_id(record, candidate.index),
        "kind": record.get("kind") or "external_data",
        "title": record.get("title"),
        "source": record.get("source"),
        "score": round(candidate.score, 4),
        "reason": "required" if candidate.is_required else "lexical_match",
        "excerpt": pick.excerpt,
        "excerpt_format": "plain",
        "selected_tokens": tokens(pick.excerpt),
    }
    if candidate.chunk:
        entry["chunk_index"] = candidate.chunk
    return entry
