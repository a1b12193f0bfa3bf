"""One way to break each clause, under the clause's id.

A fault is a function that changes an `Answer` on its way out. There are three kinds: a waiver lets
a bad request through, a replacement swaps a whole reply, and the rest change some fields of one.
"""

import uuid
from collections.abc import Callable
from typing import Any
from unicodedata import normalize

from needlepath_contract._standin.selector import Json
from needlepath_contract._standin.service import Answer

type Fault = Callable[[Answer], None]
type Test = Callable[[Json], bool]
type Change = Callable[[Json, Json], Json]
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


def _replace(
    clause: str, status: int, body: Any, *, on: str | int, when: Test | None = None
) -> None:
    """`on` is the role of the route whose successes are replaced, or else an error's status."""

    def fault(answer: Answer) -> None:
        is_chosen = on == (answer.role if answer.status < 300 else answer.status)
        if is_chosen and (when is None or when(answer.request)):
            answer.status, answer.body = status, body

    FAULTS[clause] = fault


def _has_text(request: Json) -> bool:
    return "text" in request


def _has(field: str, value: Any) -> Test:
    return lambda request: request.get(field) == value


_REFUSAL = {"error": "bad_request"}
_replace("body/json-object", 200, [], on="select", when=_has_text)
_replace("http/no-server-error", 500, {"error": "engine_error"}, on="select", when=_has_text)
_replace("request/valid-accepted", 400, _REFUSAL, on="select", when=_has("records", []))
_replace("request/options-accepted", 400, _REFUSAL, on="select", when=_has("return_trace", True))
_replace("auth/status", 400, _REFUSAL, on=401)
_replace("errors/bad-request", 422, {"detail": "invalid"}, on=400)
_replace("routes/health", 200, {"status": "degraded"}, on="health")
_replace("routes/operating-points", 200, {}, on="operating_points")
_replace("routes/outcomes", 202, {"status": "accepted", "selection_id": "0"}, on="outcomes")
FAULTS["http/content-type"] = lambda answer: answer.headers.update({"content-type": "text/plain"})


# Changed fields.


def _set(clause: str, on: str | None = "engaged", when: Test | None = None, **fields: Any) -> None:
    """Set each field to a value, or to what a function gives for the reply.

    Only replies with the outcome `on` change, or all if it is None, and `when` tests the request.
    """

    def change(reply: Json, request: Json) -> Json:
        if when and not when(request):
            return {}
        return {name: new(reply) if callable(new) else new for name, new in fields.items()}

    _change(clause, change, on)


def _change(clause: str, change: Change, on: str | None = "engaged") -> None:
    def fault(answer: Answer) -> None:
        if answer.is_selection and on in (None, answer.body.get("outcome")):
            answer.body = patch(answer.body, change(answer.body, answer.request))

    FAULTS[clause] = fault


def _set_metrics(clause: str, on: str | None = "engaged", **metrics: Any) -> None:
    _set(clause, on, format_metrics=lambda reply: reply["format_metrics"] | metrics)


def _set_in_entries(clause: str, **fields: Any) -> None:
    _set(clause, selected=lambda reply: [entry | fields for entry in reply["selected"]])


def _set_tokens_after(clause: str, after: Callable[[Json], int], **scope: Any) -> None:
    """The saving changes with it, so that no other clause breaks."""
    _set(
        clause,
        tokens_after=after,
        tokens_saved=lambda reply: reply["tokens_before"] - after(reply),
        reduction_ratio=DROP,
        **scope,
    )


def _add_entries(clause: str, ids: Callable[[Json, Json], list[str]]) -> None:
    def change(reply: Json, request: Json) -> Json:
        extra = [{"record_id": name} for name in ids(reply, request)] if reply["selected"] else []
        count = reply["records_selected"] + len(extra)
        return {"selected": reply["selected"] + extra, "records_selected": count}

    _change(clause, change)


def _muted_ids(reply: Json, request: Json) -> list[str]:
    return [each.get("id") for each in request.get("records", []) if each.get("importance") == 0]


def _not_required(reply: Json) -> list[Json]:
    return [entry for entry in reply["selected"] if entry["reason"] != "required"]


def _without_json(reply: Json) -> list[Json]:
    marks = str.maketrans("", "", '{}[]"')
    return [entry | {"excerpt": entry["excerpt"].translate(marks)} for entry in reply["selected"]]


def _render_everything(reply: Json, request: Json) -> Json:
    records = request.get("records") or [{"text": request.get("text", "")}]
    return {"rendered_context": "\n".join(record["text"] for record in records)}


def _count_pieces_as_extra(reply: Json) -> Any:
    return reply["records_available"] if "records_expanded" in reply else DROP


_set("fields/required", on="escalated", outcome=DROP)
_set("fields/required-types", "stood_down", tokens_before=lambda reply: str(reply["tokens_before"]))
_set("fields/optional-types", on=None, gate="open")
_set_in_entries("fields/details", score="high")

_set("echo/exact", on=None, request_id=lambda reply: normalize("NFC", reply["request_id"]))
_set("echo/absent-id", on=None, request_id=lambda reply: reply["request_id"] or uuid.uuid4().hex)
_set_metrics("echo/sanitized-flag", on=None, request_id_sanitized=True)
_set_metrics("metrics/no-client-latency", on=None, client_latency_ms=12.5)
_set("policy/frozen", on="stood_down", policy_version="np-canary")
_set("policy/label", on=None, policy_version="np-other")

_set("outcome/open-enum", on="escalated", outcome="")
_set("outcome/engaged-selects", records_selected=0, selected=[])
_set("outcome/escalated-is-empty", on="escalated", rendered_context="(escalated)")
_set_tokens_after("outcome/stand-down-saves-nothing", lambda reply: 0, on="stood_down")
_set("fallback/on-stand-down", on="stood_down", fallback_used=False)
_set("fallback/on-error", selection_error="RuntimeError: staged", fallback_used=False)
_set("fallback/keeps-the-tokens", fallback_used=True)
_set("fallback/usable-context", on="stood_down", rendered_context="")
_set_metrics("fallback/reason-only-when-aside", engine_fallback_reason="none")
_change("screening/removes-flagged-text", _render_everything, on="sanitized_fallback")

_set("tokens/non-negative", on=None, engine_latency_ms=-1.0)
_set("tokens/saved", tokens_saved=lambda reply: reply["tokens_saved"] + 1)
_set("tokens/ratio", reduction_ratio=lambda reply: reply["reduction_ratio"] * 100)
# Only the text shape grows, so that the run still has selections that a client would apply.
_set_tokens_after("tokens/not-grown", lambda reply: reply["tokens_before"] + 5, when=_has_text)
_set("usage/larger-than-before", usage=lambda reply: {"input_tokens": reply["tokens_after"]})
_set(
    "usage/published-estimate",
    on=None,
    usage=lambda reply: {"input_tokens": reply["tokens_before"] * 2 + 99},
)

_set_tokens_after("budget/respected", lambda reply: reply["budget_tokens"] * 3 // 2 + 81)
_set_tokens_after("budget/exact", lambda reply: reply["budget_tokens"] + 1)
_set("budget/reported", budget_tokens=lambda reply: reply["budget_tokens"] * 2)
_set_in_entries("budget/caps", selected_tokens=999)
_set("budget/no-verdict-when-fixed", on=None, safety={"selection_safe": True})
_set(
    "budget/no-ladder-when-fixed",
    on=None,
    attempted_budget_tokens=lambda reply: [reply["budget_tokens"]],
)
_set("budget/ladder-as-sent", attempted_budget_tokens=[])
_set(
    "budget/ladder-in-order",
    attempted_budget_tokens=lambda reply: reply["attempted_budget_tokens"][::-1],
)

_set("records/selected-within-available", records_available=0)
_set(
    "records/available-within-sent",
    on=None,
    records_available=lambda reply: reply["records_available"] + 1,
)
_set("records/all-considered", records_available=lambda reply: reply["records_selected"])
_set("records/selected-count", records_selected=lambda reply: reply["records_selected"] + 1)
_set("records/empty-input", on="stood_down", when=_has("records", []), records_selected=1)
_set("records/autochunk-honoured", records_expanded=DROP)
_set(
    "records/expanded-only-with-autochunk",
    on=None,
    records_expanded=lambda reply: reply.get("records_expanded", 0),
)
_set("records/expanded-count", on=None, records_expanded=_count_pieces_as_extra)
_set("records/trace", on=None, selection_trace={"records": []})
_set("records/detail-off", selected=lambda reply: reply["selected"] or [{"record_id": "invoice"}])
_set("records/tie-order", selected=lambda reply: reply["selected"][::-1])
_set("records/required-kept", selected=_not_required)
_set_in_entries("records/known-ids", record_id="someone-elses")
_add_entries("records/importance-zero", _muted_ids)
_add_entries("records/no-repeats", lambda reply, _: [reply["selected"][0]["record_id"]])
_add_entries("records/text-ids", lambda _, request: ["piece-1"] if _has_text(request) else [])

_set("render/always", when=_has("render", False), rendered_context="")
_set("render/from-the-input", rendered_context=_SOMEONE_ELSES_TEXT)
_set("render/holds-the-selection", rendered_context="See the invoice.")
_change("render/only-the-selection", _render_everything)
_set_in_entries("render/extractive", excerpt="Somebody owes money, and nobody knows who")
_set("render/plain-format", selected=_without_json)
