"""The four routes that the client calls, each under the name of its role."""

from typing import NamedTuple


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
