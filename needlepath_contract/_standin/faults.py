"""One way to break each clause, under the clause's name."""

import unicodedata
import uuid
from collections.abc import Callable
from typing import Any

from needlepath_contract._standin.engine import Json
from needlepath_contract._standin.service import Answer

DROP: Any = object()
_SOMEONE_ELSES = (
    "Our clinic moved the appointment of its patient to Thursday, since her scan needs repeating."
)
_Change = Callable[[Json, Json], Json]

# With one of these, the service accepts what it should refuse.
WAIVERS = (
    *(
        f"auth/{n}"
        for n in ("missing-key", "wrong-key", "x-api-key", "cookie", "other-scheme", "query")
    ),
    *(f"request/{n}" for n in ("both-shapes", "neither-shape", "missing-task", "missing-budget")),
    *(
        f"request/{n}"
        for n in ("malformed-json", "wrong-type", "unknown-render-format", "oversize")
    ),
    *(f"request/{n}" for n in ("unknown-kind", "unknown-operating-point", "null-importance")),
)


def patch(body: Json, changes: Json) -> Json:
    return {key: value for key, value in (body | changes).items() if value is not DROP}


def _on(outcome: str, change: _Change | Json) -> Callable[[Answer], None]:
    """Change select replies with this outcome, or all of them if it is empty."""

    def fault(a: Answer) -> None:
        if a.role == "select" and a.status == 200 and isinstance(a.body, dict):  # noqa: SIM102
            if not outcome or a.body.get("outcome") == outcome:
                a.body = patch(a.body, change(a.body, a.request) if callable(change) else change)

    return fault


def _each(change: Json) -> Callable[[Answer], None]:
    return _on("engaged", lambda r, q: {"selected": [item | change for item in r["selected"]]})


def _metrics(outcome: str, change: Json) -> Callable[[Answer], None]:
    return _on(outcome, lambda r, q: {"format_metrics": r["format_metrics"] | change})


def _after(reply: Json, after: int) -> Json:
    saved = reply["tokens_before"] - after
    return {"tokens_after": after, "tokens_saved": saved, "reduction_ratio": DROP}


def _replace(when: Callable[[Answer], object], status: int, body: Any) -> Callable[[Answer], None]:
    def fault(a: Answer) -> None:
        if when(a):
            a.status, a.body = status, body

    return fault


def _selecting(when: Callable[[Json], object]) -> Callable[[Answer], object]:
    return lambda a: a.role == "select" and a.status == 200 and when(a.request)


def _everything(request: Json) -> str:
    return "\n".join(record["text"] for record in request.get("records", [])) or request.get(
        "text", ""
    )


def _also(reply: Json, ids: list[str]) -> Json:
    extra = [{"record_id": name} for name in ids if reply["selected"]]
    return {
        "selected": reply["selected"] + extra,
        "records_selected": reply["records_selected"] + len(extra),
    }


FAULTS: dict[str, Callable[[Answer], None]] = {
    **dict.fromkeys(WAIVERS, lambda a: None),
    "body/json-object": _replace(_selecting(lambda q: "text" in q), 200, []),
    "fields/required": _on("escalated", {"outcome": DROP}),
    "fields/required-types": _on(
        "stood_down", lambda r, q: {"tokens_before": str(r["tokens_before"])}
    ),
    "fields/optional-types": _on("", {"gate": "open"}),
    "fields/details": _each({"score": "high"}),
    "echo/exact": _on(
        "", lambda r, q: {"request_id": unicodedata.normalize("NFC", r["request_id"])}
    ),
    "echo/absent-id": _on("", lambda r, q: {"request_id": r["request_id"] or uuid.uuid4().hex}),
    "echo/sanitized-flag": _metrics("", {"request_id_sanitized": True}),
    "outcome/open-enum": _on("escalated", {"outcome": ""}),
    "outcome/engaged-selects": _on("engaged", {"records_selected": 0, "selected": []}),
    "outcome/escalated-is-empty": _on("escalated", {"rendered_context": "(escalated)"}),
    "outcome/stand-down-saves-nothing": _on("stood_down", lambda r, q: _after(r, 0)),
    "fallback/on-stand-down": _on("stood_down", {"fallback_used": False}),
    "fallback/on-error": _on(
        "engaged", {"selection_error": "RuntimeError: staged", "fallback_used": False}
    ),
    "fallback/keeps-the-tokens": _on("engaged", {"fallback_used": True}),
    "fallback/usable-context": _on("stood_down", {"rendered_context": ""}),
    "fallback/reason-only-when-aside": _metrics("engaged", {"engine_fallback_reason": "none"}),
    "policy/frozen": _on("stood_down", {"policy_version": "np-canary"}),
    "policy/label": _on("", {"policy_version": "np-other"}),
    "screening/removes-flagged-text": _on(
        "sanitized_fallback", lambda r, q: {"rendered_context": _everything(q)}
    ),
    "tokens/non-negative": _on("", {"engine_latency_ms": -1.0}),
    "tokens/saved": _on("engaged", lambda r, q: {"tokens_saved": r["tokens_saved"] + 1}),
    "tokens/not-grown": _on("engaged", lambda r, q: _after(r, r["tokens_before"] + 5)),
    "tokens/ratio": _on("engaged", lambda r, q: {"reduction_ratio": r["reduction_ratio"] * 100}),
    "budget/respected": _on("engaged", lambda r, q: _after(r, r["budget_tokens"] + 1)),
    "budget/reported": _on("engaged", lambda r, q: {"budget_tokens": r["budget_tokens"] * 2}),
    "budget/no-ladder-when-fixed": _on(
        "", lambda r, q: {"attempted_budget_tokens": [r["budget_tokens"]]}
    ),
    "budget/ladder-in-order": _on(
        "engaged", lambda r, q: {"attempted_budget_tokens": r["attempted_budget_tokens"][::-1]}
    ),
    "budget/no-verdict-when-fixed": _on("", {"safety": {"selection_safe": True}}),
    "budget/caps": _each({"selected_tokens": 999}),
    "usage/larger-than-before": _on(
        "engaged", lambda r, q: {"usage": {"input_tokens": r["tokens_after"]}}
    ),
    "usage/published-estimate": _on(
        "", lambda r, q: {"usage": {"input_tokens": r["tokens_before"] * 2 + 99}}
    ),
    "metrics/no-client-latency": _metrics("", {"client_latency_ms": 12.5}),
    "records/selected-within-available": _on("engaged", {"records_available": 0}),
    "records/available-within-sent": _on(
        "", lambda r, q: {"records_available": r["records_available"] + 1}
    ),
    "records/all-considered": _on(
        "engaged", lambda r, q: {"records_available": r["records_selected"]}
    ),
    "records/selected-count": _on(
        "engaged", lambda r, q: {"records_selected": r["records_selected"] + 1}
    ),
    "records/detail-off": _on(
        "engaged", lambda r, q: {"selected": r["selected"] or [{"record_id": "invoice"}]}
    ),
    "records/known-ids": _each({"record_id": "someone-elses"}),
    "records/empty-input": _on(
        "stood_down", lambda r, q: {"records_selected": int(q.get("records") == [])}
    ),
    "records/tie-order": _on("engaged", lambda r, q: {"selected": r["selected"][::-1]}),
    "records/expanded-only-with-autochunk": _on(
        "", lambda r, q: {"records_expanded": r.get("records_expanded", 0)}
    ),
    "records/expanded-count": _on(
        "",
        lambda r, q: {
            "records_expanded": r["records_available"] if "records_expanded" in r else DROP
        },
    ),
    "records/required-kept": _on(
        "engaged",
        lambda r, q: {"selected": [i for i in r["selected"] if i["reason"] != "required"]},
    ),
    "records/importance-zero": _on(
        "engaged",
        lambda r, q: _also(r, [i["id"] for i in q.get("records", []) if i.get("importance") == 0]),
    ),
    "records/no-repeats": _on(
        "engaged", lambda r, q: _also(r, [i["record_id"] for i in r["selected"][:1]])
    ),
    "records/text-ids": _on("engaged", lambda r, q: _also(r, ["piece-1"] if "text" in q else [])),
    "records/trace": _on("", {"selection_trace": {"records": []}}),
    "render/always": _on(
        "engaged", lambda r, q: {"rendered_context": ""} if q.get("render") is False else {}
    ),
    "render/from-the-input": _on("engaged", {"rendered_context": _SOMEONE_ELSES}),
    "render/plain-format": _each({"excerpt_format": "table"}),
    "render/holds-the-selection": _on("engaged", {"rendered_context": "See the invoice."}),
    "render/only-the-selection": _on("engaged", lambda r, q: {"rendered_context": _everything(q)}),
    "render/extractive": _each({"excerpt": "Somebody owes money."}),
    "auth/status": _replace(lambda a: a.status == 401, 400, {"error": "bad_request"}),
    "request/valid-accepted": _replace(
        _selecting(lambda q: q.get("records") == []), 400, {"error": "bad_request"}
    ),
    "request/options-accepted": _replace(
        _selecting(lambda q: q.get("return_trace")), 400, {"error": "bad_request"}
    ),
    "http/no-server-error": _replace(
        _selecting(lambda q: "text" in q), 500, {"error": "engine_error"}
    ),
    "http/content-type": lambda a: a.headers.update({"content-type": "text/plain"}),
    "errors/bad-request": _replace(lambda a: a.status == 400, 422, {"detail": "invalid"}),
    "routes/health": _replace(lambda a: a.role == "health", 200, {"status": "degraded"}),
    "routes/operating-points": _replace(lambda a: a.role == "operating_points", 200, {}),
    "routes/outcomes": _replace(
        lambda a: a.role == "outcomes", 202, {"status": "accepted", "selection_id": "other"}
    ),
}
