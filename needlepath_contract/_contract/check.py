"""Apply the whole contract to one reply."""

import re
from collections.abc import Mapping
from typing import Any

from needlepath_contract._contract import alarms
from needlepath_contract._contract.choice import Reason, choose
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange, parse, sound_fields, texts_of
from needlepath_contract._contract.outcome import KNOWN, Outcome
from needlepath_contract._contract.request import Model, plain
from needlepath_contract._contract.schema import Json, shape
from needlepath_contract._contract.selection import Selection
from needlepath_contract.errors import InvalidRequestError

RESPONSE = shape("reply", "ContextResponse")
_SELECTION_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")


def check_response(
    body: bytes | str | Mapping[str, Any],
    request: bytes | str | Mapping[str, Any] | Model | None = None,
    *,
    original: str | None = None,
) -> Selection:
    """Check a reply that was fetched some other way. Returns or raises as `Client.select` does.

    Without `request` the echo cannot be checked. With neither `request` nor `original`, the context
    of a reply that is not applied is empty.
    """
    sent = None
    if request is not None:
        sent = parse(request) if isinstance(request, bytes | str) else plain(request)
        if not isinstance(sent, dict):
            raise InvalidRequestError("request: expected a JSON object, a mapping or a model")
    x = Exchange(RESPONSE, parse(body), sent, sound_fields(sent))
    selection = settle(x, original, origin="check_response")
    if not selection.applied and original is None and not {"records", "text"} & set(sent or ()):
        message = "check_response has no original to fall back on: pass request or original."
        alarms.alarm("check_response", "no original", message)
    return selection


def original_of(request: Json | None, original: str | None) -> str:
    return original if isinstance(original, str) else "\n\n".join(texts_of(request or {}))


def selection_id_of(headers: Mapping[str, str], secret: str) -> str | None:
    """The service's name for a selection, if it gave one that is fit to log and to send back."""
    name = headers.get("x-needlepath-selection-id", "").strip()
    return name if _SELECTION_ID.fullmatch(name) and secret not in name else None


def settle(
    x: Exchange,
    original: str | None,
    origin: str,
    shadow: bool = False,
    selection_id: str | None = None,
) -> Selection:
    """Judge an exchange, choose its context, and tell the operator what they should know."""
    warnings = CLAUSES.enforce(x)
    raw = x.raw
    reason = choose(x)
    applied = not shadow and (reason is Reason.SELECTED or reason is Reason.SCREENED)
    before, after = raw.get("tokens_before"), raw.get("tokens_after")
    countable = applied and isinstance(before, (int, float)) and isinstance(after, (int, float))
    name = raw.get("outcome")
    outcome = (KNOWN.get(name) or Outcome(name)) if isinstance(name, str) else None
    return Selection(
        context=raw["rendered_context"] if applied else original_of(x.sent, original),
        applied=applied,
        reason=reason,
        outcome=outcome,
        raw=raw,
        warnings=warnings,
        request_id=raw.get("request_id", ""),
        selection_id=selection_id,
        tokens_saved=max(0, int(before) - int(after)) if countable else 0,
        shadow=shadow,
        reply=x.reply,
        labels=_labels(x, outcome, origin),
    )


def _labels(x: Exchange, outcome: Outcome | None, origin: str) -> dict[str, str | None]:
    """The server's strings as they may be logged. Surprising ones raise an alarm."""
    labels: dict[str, str | None] = {}
    if outcome is not None:
        labels["outcome"] = label = str(outcome) if outcome in KNOWN else x.label(str(outcome))
        if outcome not in KNOWN:
            alarms.unknown_outcome(origin, label)
    policy, pinned = x.raw.get("policy_version"), x.request.get("budget", {}).get("operating_point")
    if isinstance(policy, str):
        labels["policy_version"] = label = policy if policy == pinned else x.label(policy)
        if pinned and policy != pinned:
            alarms.alarm(origin, "policy", f"policy {label} ran, but {pinned} is pinned.")
    if error := x.raw.get("selection_error"):
        kind = re.match(r"\w+(Error|Exception)(?=:|$)", str(error) if type(error) is str else "")
        detail = f" ({x.label(kind[0])})" if kind else ""
        alarms.alarm(origin, "selection_error", f"the engine reported a selection_error{detail}.")
    if x.sent is None and isinstance(echo := x.raw.get("request_id"), str):
        labels["request_id"] = x.label(echo)
    return labels
