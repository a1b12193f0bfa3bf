"""From a request body to its bytes, or to an error that names the field."""

from collections.abc import Iterator
from typing import Any

import orjson

from needlepath_contract._contract.request import Unsendable
from needlepath_contract._contract.schema import Flaw, Json, Path, Shape
from needlepath_contract.errors import InvalidRequestError, RequestTooLargeError

MAX_REQUEST_BYTES = 6 * 1024 * 1024
_HEADER_ALLOWANCE = 8 * 1024
_PIECE = 128 * 1024


def encode(body: Json, schema: Shape, limit: int) -> bytes:
    """The bytes of a valid request that the gateway has room for."""
    if not schema.accepts(body):
        raise _invalid(body, schema)
    holders = [body] if "text" in body else body.get("records", [])
    lengths = [len(holder.get("text") or "") for holder in holders]
    _check_size((characters := sum(lengths)) + _HEADER_ALLOWANCE, limit)
    try:
        data = orjson.dumps(_in_pieces(body) if max(lengths, default=0) > _PIECE else body)
    except orjson.JSONEncodeError:
        data = None  # Raised below, so that no traceback links to the caller's text.
    if data is None:
        raise _invalid(body, schema)
    # AWS puts the body inside a JSON string, where each quote and backslash takes two bytes.
    # Counting them is slow, and there are at most two for each byte that encoding has added.
    size = len(data) + _HEADER_ALLOWANCE
    if size + min(len(data), 2 * (len(data) - characters)) > limit:
        _check_size(size + data.count(b'"') + data.count(b"\\"), limit)
    return data


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RequestTooLargeError(
            f"the request would take at least {size:,} bytes at the gateway, over the limit of"
            f" {limit:,}: send fewer or shorter records"
        )


def _in_pieces(holder: Json) -> Json:
    """`holder` with long texts encoded already, as orjson reserves eight times a string's size."""
    if "records" in holder and "text" not in holder:
        return holder | {"records": list(map(_in_pieces, holder["records"]))}
    if len(text := holder.get("text") or "") <= _PIECE:
        return holder
    pieces = (orjson.dumps(text[at : at + _PIECE])[1:-1] for at in range(0, len(text), _PIECE))
    return holder | {"text": orjson.Fragment(b"".join([b'"', *pieces, b'"']))}


def _invalid(body: Json, schema: Shape) -> InvalidRequestError:
    if not (flaws := list(_unsendable(body, ()))):
        schema.mend(body, (), flaws)
    listed = (
        f"{f.where[2:] or 'request'}: expected {f.expected}, found {f.found}" for f in flaws[:5]
    )
    return InvalidRequestError("; ".join(listed) or "the request cannot be written as JSON")


def _unsendable(value: Any, path: Path) -> Iterator[Flaw]:
    if isinstance(value, Unsendable):
        yield Flaw(path, "type", "a JSON value", value.found)
    elif isinstance(value, dict):
        for key, item in value.items():
            if type(key) is not str or not _encodes(key):
                yield Flaw(path, "type", "keys that are valid strings", "another key")
            else:
                name = key if key.isidentifier() and len(key) <= 40 else "*"
                yield from _unsendable(item, (*path, name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unsendable(item, (*path, index))
    elif not _encodes(value):
        found = "a lone surrogate" if isinstance(value, str) else "an integer over 64 bits"
        yield Flaw(path, "type", "a JSON value", found)


def _encodes(value: Any) -> bool:
    try:
        return bool(orjson.dumps(value))
    except orjson.JSONEncodeError:
        return False
