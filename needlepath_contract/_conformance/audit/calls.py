"""Read one entry of a recording, or of an HTTP Archive (HAR), as a select call."""

import base64
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from needlepath_contract._client.recording import RECORDING_VERSION
from needlepath_contract._conformance.audit.reading import Damage, Skip
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.schema import Json, reply_schema, route
from needlepath_contract._http.reply import MAX_RESPONSE_BYTES

_NO_STATUS = 0
"""The status of an error body that was recorded without one."""
_REPLY_KEYS = frozenset(reply_schema("select").required) - {"request_id"}
_ERROR_KEYS = frozenset({"error", "message"})
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_WEB_PAGE = re.compile(rb"\s*<(!doctype|\?xml|html|head|body|h1)", re.IGNORECASE)
_NOT_WHOLE = "was cut short, garbled, redacted, left compressed, not recorded or kept in a _file"


class RecordedCall(NamedTuple):
    status: int | None
    """None if no reply came."""
    reply: Any = None
    request: Json | None = None
    latency_ms: Any = None
    operating_point: Any = None
    error: Any = None
    """The class of the error, if the client that made the call recorded one."""
    from_server: bool = False


def read_call(entry: Any) -> RecordedCall | Skip | Damage:
    """An entry is a lone reply, a pair, or a line that `record_to` wrote."""
    if type(entry) is not dict:
        return Skip("values that are not objects")
    if "rendered_context" in entry:
        return RecordedCall(200, entry)

    status = _small_number(entry.get("status", entry.get("status_code")))
    reply, request = _parsed(entry.get("response")), _parsed(entry.get("request"))
    call = RecordedCall(status, reply, _as_object(request), entry.get("latency_ms"))
    is_pair = "response" in entry or ("request" in entry and status is not None)
    is_reply = not _REPLY_KEYS.isdisjoint(entry)

    # A team's own pairs may have a `version` too, and a later one of ours may have other keys.
    version = _small_number(entry.get("version"))
    is_ours = version is not None and ("attempts" in entry or "shadow" in entry)
    if is_ours and version == RECORDING_VERSION:
        _remove_ids(call.request, entry.get("ids_added"))
        label, error = entry.get("operating_point"), entry.get("error")
        return call._replace(operating_point=label, error=error, from_server=True)
    if is_ours or ((version or 0) > RECORDING_VERSION and not is_pair and not is_reply):
        return Damage(
            f"recording version {version}, and this release reads version {RECORDING_VERSION}:"
            " upgrade needlepath-contract"
        )

    if is_pair and status is None and reply is not None:
        keys = (_as_object(reply) or {}).keys()
        is_error = keys & _ERROR_KEYS and not keys & _REPLY_KEYS
        return call._replace(status=_NO_STATUS if is_error else 200)
    if is_pair:
        return call
    if is_reply or (entry and entry.keys() <= _ERROR_KEYS):
        return RecordedCall(200 if is_reply else _NO_STATUS, entry)
    return Skip("objects that are not select replies")


def _remove_ids(request: Json | None, indexes: Any) -> None:
    """The client judged the reply without the ids that it gave to records itself."""
    with suppress(LookupError, TypeError):  # An older line, or one that was edited.
        for index in indexes:
            del (request or {})["records"][index]["id"]


def _small_number(value: Any) -> int | None:
    """A status or a version. Tools that export tables write 200 as 200.0 or "200"."""
    if type(value) is str and len(value) <= 3 and value.isdecimal():
        return int(value)
    if type(value) in (int, float) and 0 <= value < 1000 and value == int(value):
        return int(value)
    return None


def _parsed(body: Any) -> Any:
    return parse(body) if type(body) is str else body


def _as_object(value: Any) -> Json | None:
    return value if type(value) is dict else None


def _part(holder: Any, name: str) -> Json:
    return _as_object((_as_object(holder) or {}).get(name)) or {}


def read_har_call(entry: Any) -> RecordedCall | Skip | Damage:
    request, response = _part(entry, "request"), _part(entry, "response")
    method, url = request.get("method"), request.get("url")
    if not isinstance(method, str) or not isinstance(url, str):
        return Damage("a HAR entry with no method or URL")
    select_method, select_path = route("select")
    path = url.partition("?")[0].rstrip("/")
    if method.upper() != select_method or not path.endswith(select_path):
        return Skip("other routes")
    # Recorders give a call that got no reply the status 0 or -1.
    status = 0 if response.get("status") == -1 else _small_number(response.get("status"))
    if status is None:
        return Damage("a HAR entry with no status")

    post_data, content = _part(request, "postData"), _part(response, "content")
    sent = _read_body(post_data, request.get("bodySize"))
    reply = _read_body(content, content.get("size"))
    if 200 <= status < 300:  # An error needs no body.
        if reply is None:
            return Damage(f"the response body {_NOT_WHOLE}")
        if sent is None and (post_data or request.get("bodySize") not in (None, -1, 0)):
            return Damage(f"the request body {_NOT_WHOLE}")
    latency_ms = entry.get("time")
    return RecordedCall(status or None, reply, _as_object(sent), latency_ms, from_server=True)


def _read_body(content: Json, stated_size: Any) -> Any:
    """A HAR body, parsed. None if the recorder may be to blame for its not being a JSON object."""
    for data in _readings(str(content.get("text") or ""), stated_size):
        if type(parsed := parse(data)) in (dict, list) or _WEB_PAGE.match(data):
            return parsed
    return None


def _readings(text: str, stated_size: Any) -> Iterator[bytes]:
    """The bytes that `text` could stand for, whatever it is labelled as."""
    # Some recorders write each byte of a body as one character.
    data = text.encode("latin-1", "ignore")
    if stated_size == len(text) == len(data):
        yield data
    yield text.encode(errors="replace")
    with suppress(ValueError):
        yield (data := base64.b64decode("".join(text.split()), validate=True))
    with suppress(zlib.error):
        yield zlib.decompressobj(_GZIP_OR_ZLIB).decompress(data, MAX_RESPONSE_BYTES)
