"""A reply that a test dictates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from needlepath_contract._standin.faults import DROP, FAULTS, patch
from needlepath_contract._standin.lexical import tokens
from needlepath_contract._standin.selector import Json
from needlepath_contract._standin.service import Answer

# What each outcome that selects nothing renders.
_PLACEHOLDERS = {
    "stood_down": "[stood down]",
    "escalated": "",
    "sanitized_fallback": "[sanitized context]",
    "blocked": "[blocked]",
}
_MADE_UP_ID = "sha256:" + "0" * 16


@dataclass(repr=False, kw_only=True)
class Script:
    """The keywords of `StandIn.script`. With none of them, it changes nothing."""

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
        if self.outcome is not None and answer.is_selection:
            answer.body |= _changes_for(self.outcome, answer.body, answer.request)
            answer.fill_required()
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


def _changes_for(outcome: str, reply: Json, request: Json) -> Json:
    """The changes that make `reply` a consistent one with this outcome."""
    before = reply["tokens_before"]
    selected: list[Json] = []
    if outcome in _PLACEHOLDERS:
        rendered = _PLACEHOLDERS[outcome]
        after = before if outcome == "stood_down" else tokens(rendered)
    elif reply["outcome"] == "engaged":
        return {"outcome": outcome, "safety": None}
    else:
        rendered, selected = _forced_selection(request)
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


def _forced_selection(request: Json) -> tuple[str, list[Json]]:
    """The required records, or else the first with any text, for when the engine chose none."""
    records = request.get("records") or [{"text": request.get("text", "")}]
    required_ids = request["task"].get("required_record_ids") or []
    required = [record for record in records if record.get("id") in required_ids]
    with_text = [record for record in records if record["text"].strip()]
    kept = required or with_text[:1] or records[:1]

    rendered = "\n\n".join(record["text"] for record in kept)
    if len(kept) == len(records):  # A client applies only what is shorter than its original.
        rendered = _first_half(rendered.strip())
    return rendered, [{"record_id": record.get("id") or _MADE_UP_ID} for record in kept]


def _first_half(text: str) -> str:
    """About half of `text`, in whole words if it has several."""
    half = text[: len(text) // 2]
    whole_words, _, _ = half.rpartition(" ")
    return whole_words or half
