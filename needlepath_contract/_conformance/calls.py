"""Read one entry of a recording as a select call."""

from typing import Any, NamedTuple

from needlepath_contract._client.recording import RECORDING_VERSION
from needlepath_contract._conformance.recordings import Damage
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.schema import Json, reply_schema

UNKNOWN_ERROR = 0
"""The status of an error body that was recorded without one."""

_REPLY_KEYS = frozenset(reply_schema("select").required) - {"request_id"}
_ERROR_KEYS = frozenset({"error", "message"})


class Call(NamedTuple):
    status: int | None
    """None if no reply came."""
    reply: Any = None
    request: Json | None = None
    latency_ms: Any = None
    operating_point: Any = None
    had_error: bool = False
    """Whether the client that made the call said that it failed."""
    from_server: bool = False


class Skip(NamedTuple):
    """Stands for an entry that is sound, but has nothing to do with the contract."""

    kind: str


def read_call(entry: Any) -> Call | Skip | Damage:
    """An entry is a lone reply, a pair, or a line that `record_to` wrote."""
    if type(entry) is not dict:
        return Skip("values that are not objects")
    if "rendered_context" in entry:
        return Call(200, entry)
    if _is_a_clients_line(entry):
        return _read_clients_line(entry)
    if "response" in entry or ("request" in entry and _status(entry) is not None):
        return _read_pair(entry)
    if not _REPLY_KEYS.isdisjoint(entry):
        return Call(200, entry)
    if entry and entry.keys() <= _ERROR_KEYS:
        return Call(UNKNOWN_ERROR, entry)
    return Skip("objects that are not select replies")


def _is_a_clients_line(entry: Json) -> bool:
    """A team's own pairs may have a `version` too, and a later one of ours may have other keys."""
    version = small_number(entry.get("version"))
    if version is None:
        return False
    is_later = version > RECORDING_VERSION
    is_no_pair = "response" not in entry and _REPLY_KEYS.isdisjoint(entry)
    return "attempts" in entry or "shadow" in entry or (is_later and is_no_pair)


def _read_clients_line(entry: Json) -> Call | Damage:
    version = small_number(entry["version"])
    if version != RECORDING_VERSION:
        return Damage(
            f"recording version {version}, and this release reads version {RECORDING_VERSION}:"
            " upgrade needlepath-contract"
        )
    return Call(
        status=_status(entry),
        reply=_parsed(entry.get("response")),
        request=_request(entry),
        latency_ms=entry.get("latency_ms"),
        operating_point=entry.get("operating_point"),
        had_error=bool(entry.get("error")),
        from_server=True,
    )


def _read_pair(entry: Json) -> Call:
    reply, status = _parsed(entry.get("response")), _status(entry)
    if status is None and reply is not None:
        is_error = type(reply) is dict and _is_an_error_body(reply)
        status = UNKNOWN_ERROR if is_error else 200
    return Call(status, reply, _request(entry), entry.get("latency_ms"))


def _is_an_error_body(reply: Json) -> bool:
    return not _ERROR_KEYS.isdisjoint(reply) and _REPLY_KEYS.isdisjoint(reply)


def small_number(value: Any) -> int | None:
    """A status or a version. Tools that export tables write 200 as 200.0 or "200"."""
    if type(value) is str and len(value) <= 3 and value.isdecimal():
        return int(value)
    if type(value) in (int, float) and 0 <= value < 1000 and value == int(value):
        return int(value)
    return None


def _status(entry: Json) -> int | None:
    return small_number(entry.get("status", entry.get("status_code")))


def _request(entry: Json) -> Json | None:
    request = _parsed(entry.get("request"))
    return request if type(request) is dict else None


def _parsed(body: Any) -> Any:
    return parse(body) if type(body) is str else body
