"""One way to break each clause, under the clause's id.

A fault is a function that changes an `Answer` on its way out. There are three kinds: a waiver lets
a bad request through, a replacement swaps a whole reply, and the rest change some fields of one.
"""

import unicodedata
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from needlepath_contract._standin.selector import Json
from needlepath_contract._standin.service import Answer

Fault = Callable[[Answer], None]
Change = Callable[[Json, Json], Json]
"""Takes a reply and its request, and gives the fields to set."""

FAULTS: dict[str, Fault] = {}
DROP: Any = object()
"""As the new value of a field, removes it."""

_SOMEONE_ELSES_TEXT = (
    "Our clinic moved the appointment of its patient to Thursday, since her scan needs repeating."
)


def patch(body: Json, changes: Json) -> Json:
    return {name: value for name, value in (body | changes).items() if value is not DROP}


# Waivers. `Service` is told their names and skips that refusal, so the answer needs no change.

_WAIVERS = (
    "auth/missing-key",
    "auth/wrong-key",
    "auth/x-api-key",
    "auth/cookie",
    "auth/other-scheme",
    "auth/query",
    "request/both-shapes",
    "request/neither-shape",
    "request/missing-task",
    "request/missing-budget",
    "request/malformed-json",
    "request/wrong-type",
    "request/unknown-render-format",
    "request/oversize",
    "request/unknown-kind",
    "request/unknown-operating-point",
    "request/null-importance",
)
FAULTS.update(dict.fromkeys(_WAIVERS, lambda answer: None))


# Replacements.


def _replace(clause: str, when: Callable[[Answer], bool], status: int, body: Any) -> None:
    def fault(answer: Answer) -> None:
        if when(answer):
            answer.status, answer.body = status, body

    FAULTS[clause] = fault


def _is_for_text(answer: Answer) -> bool:
    return answer.is_selection and "text" in answer.request


def _is_for(field: str, value: Any) -> Callable[[Answer], bool]:
    return lambda answer: answer.is_selection and answer.request.get(field) == value


def _has_status(status: int) -> Callable[[Answer], bool]:
    return lambda answer: answer.status == status


def _has_role(role: str) -> Callable[[Answer], bool]:
    return lambda answer: answer.role == role


_BAD_REQUEST = {"error": "bad_request"}
_replace("body/json-object", _is_for_text, 200, [])
_replace("http/no-server-error", _is_for_text, 500, {"error": "engine_error"})
_replace("request/valid-accepted", _is_for("records", []), 400, _BAD_REQUEST)
_replace("request/options-accepted", _is_for("return_trace", True), 400, _BAD_REQUEST)
_replace("auth/status", _has_status(401), 400, _BAD_REQUEST)
_replace("errors/bad-request", _has_status(400), 422, {"detail": "invalid"})
_replace("routes/health", _has_role("health"), 200, {"status": "degraded"})
_replace("routes/operating-points", _has_role("operating_points"), 200, {})
_replace("routes/outcomes", _has_role("outcomes"), 202, {"status": "accepted", "selection_id": "0"})
FAULTS["http/content-type"] = lambda answer: answer.headers.update({"content-type": "text/plain"})


# Changed fields. `on` is the outcome of the replies to change, or None for all of them.


def _breaks(clause: str, on: str | None = "engaged") -> Callable[[Change], None]:
    def register(change: Change) -> None:
        FAULTS[clause] = partial(_apply, change, on)

    return register


def _apply(change: Change, outcome: str | None, answer: Answer) -> None:
    if answer.is_selection and outcome in (None, answer.body.get("outcome")):
        answer.body = patch(answer.body, change(answer.body, answer.request))


def _set(clause: str, on: str | None = "engaged", **fields: Any) -> None:
    """Set each field to a value, or to what a function gives for the reply."""

    @_breaks(clause, on)
    def change(reply: Json, request: Json) -> Json:
        return {name: new(reply) if callable(new) else new for name, new in fields.items()}


def _set_metrics(clause: str, on: str | None = "engaged", **metrics: Any) -> None:
    _set(clause, on, format_metrics=lambda reply: reply["format_metrics"] | metrics)


def _set_in_entries(clause: str, **fields: Any) -> None:
    _set(clause, selected=lambda reply: [entry | fields for entry in reply["selected"]])


_set("fields/required", on="escalated", outcome=DROP)
_set("fields/optional-types", on=None, gate="open")
_set("outcome/open-enum", on="escalated", outcome="")
_set("outcome/engaged-selects", records_selected=0, selected=[])
_set("outcome/escalated-is-empty", on="escalated", rendered_context="(escalated)")
_set("fallback/on-stand-down", on="stood_down", fallback_used=False)
_set("fallback/on-error", selection_error="RuntimeError: staged", fallback_used=False)
_set("fallback/keeps-the-tokens", fallback_used=True)
_set("fallback/usable-context", on="stood_down", rendered_context="")
_set("policy/frozen", on="stood_down", policy_version="np-canary")
_set("policy/label", on=None, policy_version="np-other")
_set("tokens/non-negative", on=None, engine_latency_ms=-1.0)
_set("budget/no-verdict-when-fixed", on=None, safety={"selection_safe": True})
_set("budget/ladder-as-sent", attempted_budget_tokens=[])
_set("records/selected-within-available", records_available=0)
_set("records/autochunk-honoured", records_expanded=DROP)
_set("records/trace", on=None, selection_trace={"records": []})
_set("render/from-the-input", rendered_context=_SOMEONE_ELSES_TEXT)
_set("render/holds-the-selection", rendered_context="See the invoice.")
_set("echo/absent-id", on=None, request_id=lambda reply: reply["request_id"] or uuid.uuid4().hex)
_set("tokens/saved", tokens_saved=lambda reply: reply["tokens_saved"] + 1)
_set("tokens/ratio", reduction_ratio=lambda reply: reply["reduction_ratio"] * 100)
_set("budget/reported", budget_tokens=lambda reply: reply["budget_tokens"] * 2)
_set("usage/larger-than-before", usage=lambda reply: {"input_tokens": reply["tokens_after"]})
_set("records/all-considered", records_available=lambda reply: reply["records_selected"])
_set("records/selected-count", records_selected=lambda reply: reply["records_selected"] + 1)
_set("records/detail-off", selected=lambda reply: reply["selected"] or [{"record_id": "invoice"}])
_set("records/tie-order", selected=lambda reply: reply["selected"][::-1])
_set_metrics("echo/sanitized-flag", on=None, request_id_sanitized=True)
_set_metrics("fallback/reason-only-when-aside", engine_fallback_reason="none")
_set_metrics("metrics/no-client-latency", on=None, client_latency_ms=12.5)
_set_in_entries("fields/details", score="high")
_set_in_entries("budget/caps", selected_tokens=999)
_set_in_entries("records/known-ids", record_id="someone-elses")
_set_in_entries("render/extractive", excerpt="Somebody owes money, and nobody knows who")


def _with_tokens_after(after: int, reply: Json) -> Json:
    saved = reply["tokens_before"] - after
    return {"tokens_after": after, "tokens_saved": saved, "reduction_ratio": DROP}


def _with_more_entries(ids: list[str], reply: Json) -> Json:
    extra = [{"record_id": name} for name in ids] if reply["selected"] else []
    return {
        "selected": reply["selected"] + extra,
        "records_selected": reply["records_selected"] + len(extra),
    }


@_breaks("fields/required-types", on="stood_down")
def count_in_a_string(reply: Json, request: Json) -> Json:
    return {"tokens_before": str(reply["tokens_before"])}


@_breaks("echo/exact", on=None)
def normalise_the_id(reply: Json, request: Json) -> Json:
    return {"request_id": unicodedata.normalize("NFC", reply["request_id"])}


@_breaks("outcome/stand-down-saves-nothing", on="stood_down")
def claim_to_save_everything(reply: Json, request: Json) -> Json:
    return _with_tokens_after(0, reply)


@_breaks("tokens/not-grown")
def grow(reply: Json, request: Json) -> Json:
    # Only the text shape, so that the run still has selections that a client would apply.
    return _with_tokens_after(reply["tokens_before"] + 5, reply) if "text" in request else {}


@_breaks("budget/respected")
def go_far_over_the_budget(reply: Json, request: Json) -> Json:
    return _with_tokens_after(reply["budget_tokens"] * 3 // 2 + 81, reply)


@_breaks("budget/exact")
def go_just_over_the_budget(reply: Json, request: Json) -> Json:
    return _with_tokens_after(reply["budget_tokens"] + 1, reply)


@_breaks("budget/no-ladder-when-fixed", on=None)
def list_the_budget_as_a_rung(reply: Json, request: Json) -> Json:
    return {"attempted_budget_tokens": [reply["budget_tokens"]]}


@_breaks("budget/ladder-in-order")
def reverse_the_rungs(reply: Json, request: Json) -> Json:
    return {"attempted_budget_tokens": reply["attempted_budget_tokens"][::-1]}


@_breaks("usage/published-estimate", on=None)
def overcharge(reply: Json, request: Json) -> Json:
    return {"usage": {"input_tokens": reply["tokens_before"] * 2 + 99}}


@_breaks("records/available-within-sent", on=None)
def count_one_more_available(reply: Json, request: Json) -> Json:
    return {"records_available": reply["records_available"] + 1}


@_breaks("records/empty-input", on="stood_down")
def select_from_nothing(reply: Json, request: Json) -> Json:
    return {"records_selected": 1} if request.get("records") == [] else {}


@_breaks("records/expanded-only-with-autochunk", on=None)
def always_count_pieces(reply: Json, request: Json) -> Json:
    return {"records_expanded": reply.get("records_expanded", 0)}


@_breaks("records/expanded-count", on=None)
def count_every_piece_as_extra(reply: Json, request: Json) -> Json:
    return {"records_expanded": reply["records_available"]} if "records_expanded" in reply else {}


@_breaks("records/required-kept")
def drop_the_required(reply: Json, request: Json) -> Json:
    return {"selected": [entry for entry in reply["selected"] if entry["reason"] != "required"]}


@_breaks("records/importance-zero")
def select_the_muted(reply: Json, request: Json) -> Json:
    muted = [record for record in request.get("records", []) if record.get("importance") == 0]
    return _with_more_entries([record.get("id") for record in muted], reply)


@_breaks("records/no-repeats")
def select_the_first_again(reply: Json, request: Json) -> Json:
    return _with_more_entries([entry["record_id"] for entry in reply["selected"][:1]], reply)


@_breaks("records/text-ids")
def number_a_piece(reply: Json, request: Json) -> Json:
    return _with_more_entries(["piece-1"] if "text" in request else [], reply)


@_breaks("render/always")
def obey_render(reply: Json, request: Json) -> Json:
    return {"rendered_context": ""} if request.get("render") is False else {}


@_breaks("render/plain-format")
def strip_the_json(reply: Json, request: Json) -> Json:
    without_json = str.maketrans("", "", '{}[]"')
    entries = reply["selected"]
    return {
        "selected": [
            each | {"excerpt": each["excerpt"].translate(without_json)} for each in entries
        ]
    }


def render_everything(reply: Json, request: Json) -> Json:
    records = request.get("records") or [{"text": request.get("text", "")}]
    return {"rendered_context": "\n".join(record["text"] for record in records)}


_breaks("render/only-the-selection")(render_everything)
_breaks("screening/removes-flagged-text", on="sanitized_fallback")(render_everything)
