"""Read the entries of an HTTP Archive as select calls.

Recorders cut, drop, mislabel and forget to unpack bodies. A body is read if it can be. If not, and
there is any sign that the recorder is to blame, it is `Damage` and no fault of the server.
"""

import base64
import binascii
import re
import zlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from needlepath_contract._conformance.calls import Call, Skip, small_number
from needlepath_contract._conformance.recordings import Damage
from needlepath_contract._contract.parsing import Unparsed, parse
from needlepath_contract._contract.schema import Json, route
from needlepath_contract._http.reply import MAX_RESPONSE_BYTES

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_BINARY = re.compile("[\x00-\x08\x0e-\x1f\ufffd\ud800-\udfff]")
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]{1,8}\r?\n\{")
_REDACTED = re.compile(rb"\W{0,9}(redacted|removed|omitted|filtered)\W{0,9}", re.IGNORECASE)


def entries_of(value: Any) -> list[Any] | None:
    """The entries, if `value` is an archive."""
    log = value.get("log") if type(value) is dict else None
    entries = log.get("entries") if type(log) is dict else None
    return entries if type(entries) is list else None


def read_call(entry: Any) -> Call | Skip | Damage:
    request, response = _part(entry, "request"), _part(entry, "response")
    method, url = request.get("method"), request.get("url")
    if not isinstance(method, str) or not isinstance(url, str):
        return Damage("a HAR entry with no method or URL")
    if not _is_select(method, url):
        return Skip("other routes")
    # Recorders give a call that got no reply the status 0 or -1.
    status = 0 if response.get("status") == -1 else small_number(response.get("status"))
    if status is None:
        return Damage("a HAR entry with no status")

    post_data = _part(request, "postData")
    sent = _read_body(post_data, request, request.get("bodySize"))
    content = _part(response, "content")
    reply = _read_body(content, response, content.get("size"))
    if not 200 <= status < 300:  # An error needs no body.
        return _call(entry, status or None, reply, sent)

    if isinstance(reply, Damage):
        return Damage(f"the response body {reply.cause}")
    if isinstance(sent, Unparsed):
        sent = Damage("is not JSON, though the server took it")
    had_a_body = post_data or request.get("bodySize") not in (None, -1, 0)
    if isinstance(sent, Damage) and had_a_body:  # With no trace of one, the reply stands alone.
        return Damage(f"the request body {sent.cause}")
    return _call(entry, status, reply, sent)


def _call(entry: Json, status: int | None, reply: Any, sent: Any) -> Call:
    request = sent if type(sent) is dict else None
    return Call(status, reply, request, entry.get("time"), from_server=True)


def _part(holder: Any, name: str) -> Json:
    part = holder.get(name) if type(holder) is dict else None
    return part if type(part) is dict else {}


def _is_select(method: str, url: str) -> bool:
    select_method, select_path = route("select")
    try:
        path = urlsplit(url).path
    except ValueError:
        return False
    return method.upper() == select_method and path.rstrip("/").endswith(select_path)


def _read_body(content: Json, message: Json, stated_size: Any) -> Any:
    """The JSON in a body, or else `Damage`, or `Unparsed` for one that really was not JSON."""
    text = content.get("text")
    if not text and "_file" in content:
        return Damage("is kept in a separate _file: record with bodies embedded")
    if not isinstance(text, str):
        return Damage("was not recorded")

    for reading in _readings(text, stated_size):
        parsed = parse(reading)
        if isinstance(parsed, dict):
            return parsed

    data = text.encode("utf-8", "surrogatepass")
    if content.get("encoding") == "base64":
        decoded = _from_base64(text)
        if decoded is None:
            return Damage("is marked base64, and is neither that nor JSON")
        data = decoded
    return _sign_of_damage(data, content, message, stated_size) or parse(data)


def _readings(text: str, stated_size: Any) -> Iterator[str | bytes]:
    """What `text` could stand for, whatever it is labelled as."""
    if not text.isascii() and stated_size == len(text) and max(text) <= "\xff":
        yield text.encode("latin-1")  # A character for each byte: the recorder did not read UTF-8.
    yield text
    data = _from_base64(text)
    if data is None:  # Some recorders write each byte of a binary body as one character.
        data = text.encode("latin-1", "ignore") if _BINARY.search(text) else b""
    else:
        yield data
    try:
        yield zlib.decompressobj(_GZIP_OR_ZLIB).decompress(data, MAX_RESPONSE_BYTES)
    except zlib.error:
        return


def _from_base64(text: str) -> bytes | None:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except (binascii.Error, ValueError):
        return None


def _sign_of_damage(data: bytes, content: Json, message: Json, stated_size: Any) -> Damage | None:
    if _BINARY.search(data.decode("utf-8", "replace")):
        return Damage("is binary: it was left compressed (as with gzip or br), or garbled")
    if _CHUNK_SIZE.match(data):
        return Damage("still has the framing of its chunks")
    if _REDACTED.fullmatch(data):
        return Damage("was redacted")
    sizes = (stated_size, message.get("bodySize"), _content_length(message))
    for size in sizes:
        if type(size) is int and size > len(data):
            return Damage(f"was cut short: {len(data):,} bytes of a stated size of {size:,}")
    if not data and stated_size != 0:
        return Damage("was not recorded")
    if "truncat" in str(content.get("comment")).lower():
        return Damage("was cut short, as its comment says")
    if data.lstrip().startswith(b"{") and len(data) not in sizes:
        return Damage("is broken JSON, and no stated size shows that it came so")
    return None


def _content_length(message: Json) -> int | None:
    headers = message.get("headers")
    for header in headers if type(headers) is list else []:
        if type(header) is dict and str(header.get("name")).lower() == "content-length":
            value = str(header.get("value"))
            return int(value) if value.isdecimal() and len(value) < 20 else None
    return None
