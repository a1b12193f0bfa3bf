"""Routing, auth and validation: one received request in, one answer out."""

import hmac
import json
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import jsonschema_rs
import orjson

from needlepath_contract._standin import engine

MAX_BODY_BYTES = 6 * 1024 * 1024
NOTICE = "needlepath-contract stand-in, not the vendor's engine"

_BUNDLE = json.loads((files("needlepath_generated") / "schema.json").read_bytes())
ROUTES: dict[tuple[str, ...], str] = {tuple(v): role for role, v in _BUNDLE["routes"].items()}
_LABELS = (*engine.LABELS, *engine.SCREENING_LABELS)


@dataclass(frozen=True)
class Received:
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
    role: str
    request: Any
    status: int
    body: Any
    headers: dict[str, str] = field(default_factory=dict)


@cache
def _errors(name: str) -> Callable[[Any], Any]:
    schema = {"$defs": _BUNDLE["request"], "$ref": f"#/$defs/{name}"}
    return jsonschema_rs.Draft202012Validator(schema).iter_errors


class Service:
    def __init__(self, api_key: str, waived: Collection[str] = ()) -> None:
        """`waived` names refusals to skip, which is how the stand-in misbehaves about them."""
        self._key, self._waived = api_key, waived

    def answer(self, received: Received) -> Answer:
        role = ROUTES.get((received.method, received.path), "")
        if not role:
            return Answer(role, None, 404, {"error": "not_found"})
        rule = self._credential_fault(received)
        readiness_check = role == "health" and rule == "auth/missing-key"
        if rule and rule not in self._waived and not readiness_check:
            return Answer(role, None, 401, {"message": "Unauthorized"})
        if role == "health":
            select = next(route[1] for route, name in ROUTES.items() if name == "select")
            body = {"status": "ok", "service": NOTICE, "endpoint": select}
            return Answer(role, None, 200, body | {"default_operating_point": engine.DEFAULT_LABEL})
        if role == "operating_points":
            points = [{"label": label, "policy_version": label} for label in _LABELS]
            return Answer(role, None, 200, {"operating_points": points})

        oversize = len(received.body) > MAX_BODY_BYTES
        request: Any = None if oversize else received.json
        rule, status, code, message = (
            ("request/oversize", 413, "request_too_large", "the body is over 6 MB")
            if oversize
            else _refusal(role, request)
        )
        if rule and rule not in self._waived:
            return Answer(role, request, status, {"error": code, "message": message})
        if rule:
            request = {"records": [], "task": {"prompt": ""}, "budget": {"max_context_tokens": 1}}
        if role == "outcomes":
            body = {"status": "accepted", "selection_id": request.get("selection_id")}
            return Answer(role, request, 202, body)
        headers = {"x-needlepath-selection-id": f"sel-{os.urandom(8).hex()}"}
        return Answer(role, request, 200, engine.select(request), headers)

    def _credential_fault(self, received: Received) -> str:
        given = received.headers.get("authorization", "")
        scheme, _, token = given.partition(" ")
        if scheme.lower() == "bearer":
            right = hmac.compare_digest(token.strip().encode(), self._key.encode())
            return "" if right else "auth/wrong-key"
        attempts = {
            "auth/other-scheme": given,
            "auth/x-api-key": received.headers.get("x-api-key"),
            "auth/cookie": received.headers.get("cookie"),
            "auth/query": received.query,
        }
        return next((rule for rule, value in attempts.items() if value), "auth/missing-key")


def _refusal(role: str, request: Any) -> tuple[str, int, str, str]:
    """The rule that `request` breaks, with the status, code and message. No rule if it is valid."""

    def bad(rule: str, message: str, code: str = "bad_request") -> tuple[str, int, str, str]:
        return f"request/{rule}", 400, code, message

    if not isinstance(request, dict):
        return bad("malformed-json", "the body is not a JSON object")
    name = "outcomes.body"
    if role == "select":
        if "records" in request and "text" in request:
            return bad("both-shapes", "send records or text", "text_and_records_both_set")
        if "records" not in request and "text" not in request:
            return bad("neither-shape", "send records or text")
        for key in ("task", "budget"):
            if key not in request:
                return bad(f"missing-{key}", f"{key} is required")
        name = "ContextRequest" if "records" in request else "SimpleTextContextRequest"
    for error in _errors(name)(request):
        path = [str(step) for step in error.instance_path] or ["the body"]
        rules = {
            "render_format": "unknown-render-format",
            "kind": "unknown-kind",
            "importance": "null-importance",
        }
        return bad(rules.get(path[-1], "wrong-type"), f"{'.'.join(path)} is not valid")
    if role == "select" and request["budget"].get("operating_point") not in (None, *_LABELS):
        return bad("unknown-operating-point", "budget.operating_point is not a known label")
    return "", 200, "", ""
