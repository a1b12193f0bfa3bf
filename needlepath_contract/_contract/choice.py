"""Which context goes to the model.

The original is the safe answer to nearly every doubt. The one exception comes first: once the
service has flagged the caller's text, the original is what must not reach the model.
"""

import re
from enum import StrEnum
from typing import Any

from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.original import has_context, original_is_longer_than

NOTICE = "[This content was withheld because it did not pass security screening.]"

_BLANK = re.compile(r"[\s\u200b-\u200d\u2060\ufeff]*+")  # Spaces, and characters of no width.


class Reason(StrEnum):
    """Why a `Selection` has the context that it has. All but the first three give the original."""

    SELECTED = "selected"
    SCREENED = "screened"
    WITHHELD = "withheld"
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
    FOREIGN_TEXT = "foreign_text"


def choose(exchange: Exchange, *, failed: bool = False) -> Reason:
    """What a live call does with this reply. `failed` is an error status or a broken contract."""
    rendered = exchange.raw("rendered_context")
    if exchange.is_screened:
        is_usable = isinstance(rendered, str) and not is_blank(rendered)
        return Reason.SCREENED if is_usable and not exchange.has_foreign_text else Reason.WITHHELD
    if failed:
        return Reason.CALL_FAILED
    if not isinstance(rendered, str):
        return Reason.UNREADABLE
    return (
        _why_the_engine_stood_aside(exchange)
        or _fault_in_the_figures(exchange, rendered)
        or _fault_in_the_details(exchange)
        or _fault_in_the_text(exchange, rendered)
        or Reason.SELECTED
    )


def tokens_saved_if_live(exchange: Exchange, reason: Reason) -> int:
    """The engine's saving, which is real only if its text is what the model gets."""
    before: Any = exchange.reply.get("tokens_before")
    after: Any = exchange.reply.get("tokens_after")
    is_applied = reason in (Reason.SELECTED, Reason.SCREENED)
    return int(before) - int(after) if is_applied and _is_less(after, before) else 0


def is_blank(text: str) -> bool:
    return _BLANK.fullmatch(text) is not None


def _why_the_engine_stood_aside(exchange: Exchange) -> Reason | None:
    reply = exchange.raw_reply
    error, safety = reply.get("selection_error"), reply.get("safety")
    if error and isinstance(error, str):
        return Reason.SELECTION_ERROR
    if reply.get("outcome") == "escalated":
        return Reason.ESCALATED
    if reply.get("outcome") == "stood_down":
        return Reason.STOOD_DOWN
    if reply.get("fallback_used"):
        return Reason.FALLBACK_USED
    if isinstance(safety, dict) and (
        safety.get("selection_safe") is False or safety.get("fallback_required") is True
    ):
        return Reason.UNSAFE
    return None


def _fault_in_the_figures(exchange: Exchange, rendered: str) -> Reason | None:
    reply = exchange.raw_reply
    if is_blank(rendered) or not _is_less(0, reply.get("records_selected")):
        return Reason.NOTHING_SELECTED
    if not _is_less(reply.get("tokens_after"), reply.get("tokens_before")):
        return Reason.NO_SAVING
    return None


def _fault_in_the_details(exchange: Exchange) -> Reason | None:
    reply = exchange.raw_reply
    is_lawful_null = "selected" in exchange.reply and reply["selected"] is None
    if "selected" in reply and exchange.selected_ids is None and not is_lawful_null:
        return Reason.UNREADABLE
    if exchange.unknown_ids():
        return Reason.UNKNOWN_RECORD
    if exchange.missing_required_ids():
        return Reason.MISSING_REQUIRED_RECORD
    # In the wrong type, either of these could be a warning that we would otherwise miss.
    if reply.get("selection_error") not in (None, "") or not _approves(reply.get("safety")):
        return Reason.UNREADABLE
    return None


def _fault_in_the_text(exchange: Exchange, rendered: str) -> Reason | None:
    request = exchange.raw_request or {}
    if has_context(request) and not original_is_longer_than(len(rendered), request):
        return Reason.NO_SAVING
    if exchange.has_foreign_text:
        return Reason.FOREIGN_TEXT
    return None


def _is_less(one: Any, other: Any) -> bool:
    return isinstance(one, int | float) and isinstance(other, int | float) and one < other


def _approves(safety: Any) -> bool:
    """Whether a safety verdict is absent, or plainly has no objection."""
    if not isinstance(safety, dict):
        return safety is None
    return (
        safety.get("selection_safe", True) is True
        and safety.get("fallback_required", False) is False
    )
