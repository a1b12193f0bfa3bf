"""A reply that a test dictates."""

from typing import NamedTuple

from needlepath_contract._standin.faults import Fault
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


class Script(NamedTuple):
    """What to do to one answer. By default, nothing."""

    change: Fault = lambda answer: None
    waived: str | None = None
    """A clause whose refusal is skipped."""
    delay: float = 0.0
    truncate: bool = False


def force_outcome(answer: Answer, outcome: str) -> None:
    if answer.is_selection:
        answer.body |= _changes_for(outcome, answer.body, answer.request)
        answer.fill_required()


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
        half = rendered.strip()[: len(rendered.strip()) // 2]
        rendered = half.rpartition(" ")[0] or half
    return rendered, [{"record_id": record.get("id") or _MADE_UP_ID} for record in kept]
