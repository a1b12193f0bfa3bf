"""Routing, credentials and validation: one received request in, one answer out."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import jsonschema_rs
import orjson

from needlepath_contract._routes import ROLES, load_bundle
from needlepath_contract._samples import fill_required
from needlepath_contract._standin import engine
from needlepath_contract._standin.selector import Json

MAX_BODY_BYTES = 6 * 1024 * 1024
NOTICE = "needlepath-contract stand-in, not the vendor's engine"

_BUNDLE = load_bundle()
_ROLE_OF_ROUTE = {
    (method, prefix + path): role
    for role, (method, path) in _BUNDLE["routes"].items()
    for prefix in ("", _BUNDLE["base_path"])
}
_LABELS = (*engine.LABELS, *engine.SCREENING_LABELS)
_CLAUSE_OF_FIELD = {
    "render_format": "request/unknown-render-format",
    "kind": "request/unknown-kind",
    "importance": "request/null-importance",
}
# What the engine is given in place of an invalid request that a fault lets through.
_EMPTY_REQUEST = {"records": [], "task": {"prompt": ""}, "budget": {"max_context_tokens": 1}}


@dataclass(frozen=True)
class Received:
    """One request, as the stand-in got it."""

    method: str
    path: str
    query: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def json(self) -> Any:
        """The decoded body, or None if it is not JSON."""
        try:
            return orjson.loads(self.body)
        except orjson.JSONDecodeError:
            return None


@dataclass(repr=False)
class Answer:
    """A reply that is not sent yet, so that faults and scripts can still change it."""

    role: str
    request: Any
    status: int
    body: Any
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def is_selection(self) -> bool:
        """Whether this is a successful reply of the select route, of any outcome."""
        return self.role == "select" and self.status == 200 and isinstance(self.body, dict)

    def fill_required(self) -> None:
        """Add the required fields that a regenerated spec has and the stand-in does not know."""
        model = ROLES[self.role].reply_model if self.status < 300 else "ErrorResponse"
        self.body = fill_required("reply", model, self.body)


class _Refusal(NamedTuple):
    clause: str
    message: str
    code: str = "bad_request"
    status: int = 400


_OVERSIZE = _Refusal("request/oversize", "the body is over 6 MB", "request_too_large", 413)


class Service:
    def __init__(self, *api_keys: str, waived: Collection[str] = ()) -> None:
        """`waived` names refusals to skip, which is how the stand-in breaks those clauses."""
        self._api_keys = api_keys
        self._waived = waived

    def answer(self, received: Received) -> Answer:
        answer = self._route(received)
        answer.fill_required()
        return answer

    def _route(self, received: Received) -> Answer:
        role = _ROLE_OF_ROUTE.get((received.method, received.path), "")
        if not role:
            return Answer(role, None, 404, {"error": "not_found"})
        if not self._is_admitted(role, received):
            return Answer(role, None, 401, {"message": "Unauthorized"})
        if role == "health":
            return Answer(role, None, 200, _health())
        if role == "operating_points":
            points = [{"label": label, "policy_version": label} for label in _LABELS]
            return Answer(role, None, 200, {"operating_points": points})
        return self._answer_post(role, received)

    def _answer_post(self, role: str, received: Received) -> Answer:
        is_oversize = len(received.body) > MAX_BODY_BYTES
        request: Any = None if is_oversize else received.json
        refusal = _OVERSIZE if is_oversize else _refusal_of(role, request)
        if refusal and refusal.clause not in self._waived:
            error = {"error": refusal.code, "message": refusal.message}
            return Answer(role, request, refusal.status, error)
        if refusal:
            request = _EMPTY_REQUEST

        if role == "outcomes":
            receipt = {"status": "accepted", "selection_id": request.get("selection_id")}
            return Answer(role, request, 202, receipt)
        headers = {"x-needlepath-selection-id": f"sel-{os.urandom(8).hex()}"}
        return Answer(role, request, 200, engine.select(request), headers)

    def _is_admitted(self, role: str, received: Received) -> bool:
        clause = self._clause_against_credential(received)
        is_readiness_check = role == "health" and clause == "auth/missing-key"
        return clause is None or clause in self._waived or is_readiness_check

    def _clause_against_credential(self, received: Received) -> str | None:
        """The clause by which this request's credential is refused, or None if it is right."""
        authorization = received.headers.get("authorization", "")
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "bearer":
            return None if token.strip() in self._api_keys else "auth/wrong-key"
        if authorization:
            return "auth/other-scheme"
        if received.headers.get("x-api-key"):
            return "auth/x-api-key"
        if received.headers.get("cookie"):
            return "auth/cookie"
        return "auth/query" if received.query else "auth/missing-key"


def _health() -> Json:
    _, select_path = _BUNDLE["routes"]["select"]
    return {
        "status": "ok",
        "service": NOTICE,
        "endpoint": _BUNDLE["base_path"] + select_path,
        "default_operating_point": engine.DEFAULT_LABEL,
    }


def _refusal_of(role: str, request: Any) -> _Refusal | None:
    if not isinstance(request, dict):
        return _Refusal("request/malformed-json", "the body is not a JSON object")
    if role == "outcomes":
        return _refusal_by_schema("outcomes.body", request)

    if "records" in request and "text" in request:
        return _Refusal("request/both-shapes", "send records or text", "text_and_records_both_set")
    if "records" not in request and "text" not in request:
        return _Refusal("request/neither-shape", "send records or text")
    for name in ("task", "budget"):
        if name not in request:
            return _Refusal(f"request/missing-{name}", f"{name} is required")

    schema_name = "ContextRequest" if "records" in request else "SimpleTextContextRequest"
    refusal = _refusal_by_schema(schema_name, request)
    if refusal is None and request["budget"].get("operating_point") not in (None, *_LABELS):
        message = "budget.operating_point is not a known label"
        return _Refusal("request/unknown-operating-point", message)
    return refusal


def _refusal_by_schema(schema_name: str, request: Json) -> _Refusal | None:
    for error in _validator(schema_name).iter_errors(request):
        path = [str(step) for step in error.instance_path] or ["the body"]
        clause = _CLAUSE_OF_FIELD.get(path[-1], "request/wrong-type")
        return _Refusal(clause, f"{'.'.join(path)} is not valid")
    return None


@cache
def _validator(schema_name: str) -> jsonschema_rs.Draft202012Validator:
    schema = {"$defs": _BUNDLE["request"], "$ref": f"#/$defs/{schema_name}"}
    return jsonschema_rs.Draft202012Validator(schema)
