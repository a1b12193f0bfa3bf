"""A reply that a test dictates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from needlepath_contract._standin.engine import Json
from needlepath_contract._standin.faults import DROP, FAULTS, patch
from needlepath_contract._standin.lexical import tokens
from needlepath_contract._standin.service import Answer


@dataclass(repr=False)
class Script:
    outcome: str | None = None
    status: int | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    without: Iterable[str] = ()
    body: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)
    fault: str | None = None
    delay: float = 0.0
    truncate: bool = False

    def apply(self, answer: Answer) -> None:
        if self.outcome is not None and answer.role == "select" and answer.status == 200:
            answer.body |= _as_outcome(self.outcome, answer.body, answer.request)
        if self.fault:
            FAULTS[self.fault](answer)
        if self.status is not None:
            answer.status = self.status
            if self.status >= 300:
                answer.body = {"error": "scripted"}
        if isinstance(answer.body, dict):
            answer.body = patch(answer.body, {**self.fields, **dict.fromkeys(self.without, DROP)})
        if self.body is not None:
            answer.body = self.body.encode() if isinstance(self.body, str) else self.body
        answer.headers |= {name.lower(): value for name, value in self.headers.items()}


def _as_outcome(outcome: str, reply: Json, request: Json) -> Json:
    """The changes that make `reply` a consistent one with this outcome."""
    before = reply["tokens_before"]
    records = request.get("records") or [{"text": request.get("text", "")}]
    placeholders = {
        "stood_down": "[stood down]",
        "escalated": "",
        "sanitized_fallback": "[sanitized context]",
        "blocked": "[blocked]",
    }
    selected: list[Json] = []
    if outcome in placeholders:
        rendered = placeholders[outcome]
        after = before if outcome == "stood_down" else tokens(rendered)
    elif reply["outcome"] == "engaged":
        return {"outcome": outcome}
    else:  # The engine stood aside, so make a selection of the required records or the first.
        required = request["task"].get("required_record_ids", [])
        kept = [record for record in records if record.get("id") in required] or records[:1]
        selected = [{"record_id": r.get("id") or "sha256:" + "0" * 16} for r in kept]
        rendered = "\n\n".join(record["text"] for record in kept)
        if len(kept) == len(records):  # A client applies only what is shorter than its original.
            rendered = rendered[: len(rendered) // 2]
        after = max(0, min(tokens(rendered), before - 1, reply["budget_tokens"]))
    saved = 0 if outcome == "escalated" else max(0, before - after)
    return {
        "outcome": outcome,
        "rendered_context": rendered,
        "tokens_after": after,
        "tokens_saved": saved,
        "reduction_ratio": saved / before if before else 0.0,
        "records_selected": len(selected),
        "selected": selected if request.get("return_per_record") is not False else [],
        "fallback_used": outcome in ("stood_down", "sanitized_fallback"),
        "format_metrics": {},
        "safety": None,
    }
