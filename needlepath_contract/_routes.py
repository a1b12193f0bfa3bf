"""The four routes that the client calls, by role, and the spec that they are found in."""

import json
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple


class Role(NamedTuple):
    """How to recognise a route in a spec. Its method and full path come from that spec."""

    operation_id: str
    path_ending: str
    reply_model: str


ROLES = {
    "select": Role("selectContext", "/select", "ContextResponse"),
    "outcomes": Role("reportOutcome", "/outcomes", "OutcomeResponse"),
    "health": Role("getHealth", "/health", "HealthResponse"),
    "operating_points": Role("listOperatingPoints", "/operating-points", "OperatingPointsResponse"),
}


@cache
def load_bundle() -> dict[str, Any]:
    """The routes and schemas that `make generate` wrote. They are shared, so never change them."""
    bundle: dict[str, Any] = json.loads(
        (files("needlepath_generated") / "schema.json").read_bytes()
    )
    return bundle
