"""Which context goes to the model. The first row that matches decides."""

from enum import StrEnum
from typing import Any

from needlepath_contract._contract.exchange import Exchange

SCREENED_OUTCOMES = ("sanitized_fallback", "blocked")


class Reason(StrEnum):
    """Why a `Selection` has the context that it has. Only the first two apply the selection."""

    SELECTED = "selected"
    SCREENED = "screened"
    CALL_FAILED = "call_failed"
    SELECTION_ERROR = "selection_error"
    ESCALATED = "escalated"
    STOOD_DOWN = "stood_down"
    FALLBACK_USED = "fallback_used"
    UNSAFE = "unsafe"
    NOTHING_SELECTED = "nothing_selected"
    NO_SAVING = "no_saving"
    UNKNOWN_RECORD = "unknown_record"
    MISSING_REQUIRED_RECORD = "missing_required_record"
    UNREADABLE = "unreadable"


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def choose(x: Exchange) -> Reason:
    # This reads the raw reply and checks types itself, so no edit to the spec can weaken it.
    get = x.raw.get
    outcome, rendered, error = get("outcome"), get("rendered_context"), get("selection_error")
    before, after, count = get("tokens_before"), get("tokens_after"), get("records_selected")
    if not isinstance(rendered, str):
        return Reason.UNREADABLE
    something = not is_blank(rendered) and _is_number(count) and count > 0
    if outcome in SCREENED_OUTCOMES or (something and x.is_quarantined()):
        return Reason.SCREENED

    safety = get("safety")
    verdict = safety if isinstance(safety, dict) else {}
    safe, required = verdict.get("selection_safe", True), verdict.get("fallback_required", False)
    if error and isinstance(error, str):
        return Reason.SELECTION_ERROR
    if outcome == "escalated":
        return Reason.ESCALATED
    if outcome == "stood_down":
        return Reason.STOOD_DOWN
    if get("fallback_used"):
        return Reason.FALLBACK_USED
    if safe is False or required is True:
        return Reason.UNSAFE

    if not something:
        return Reason.NOTHING_SELECTED
    if not (_is_number(before) and _is_number(after) and after < before):
        return Reason.NO_SAVING

    if not _names_records(get("selected", [])):
        return Reason.UNREADABLE
    if x.foreign_ids():
        return Reason.UNKNOWN_RECORD
    if x.missing_required_ids():
        return Reason.MISSING_REQUIRED_RECORD

    safety_is_readable = safety is None or (
        safety is verdict and safe is True and required is False
    )
    return Reason.SELECTED if safety_is_readable and error in (None, "") else Reason.UNREADABLE


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float))


def _names_records(selected: Any) -> bool:
    try:
        return isinstance(selected, list) and all(
            [isinstance(item["record_id"], str) for item in selected]  # noqa: C419
        )
    except (KeyError, TypeError):
        return False
