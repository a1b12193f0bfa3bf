"""From a request body to its bytes, or to an error that names the field at fault."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

from needlepath_contract._contract.pruning import prune_invalid
from needlepath_contract._contract.request import Unsendable
from needlepath_contract._contract.schema import Json, Mismatch, Schema
from needlepath_contract.errors import InvalidRequestError, RequestTooLargeError

MAX_REQUEST_BYTES = 6 * 1024 * 1024

_HEADER_ALLOWANCE = 8 * 1024
_PIECE_CHARACTERS = 128 * 1024
_MOST_MISMATCHES_NAMED = 5


def encode(body: Json, schema: Schema, limit: int) -> bytes:
    """The bytes of a valid request that the gateway has room for."""
    if not schema.accepts(body):
        raise _invalid(body, schema)
    lengths = [len(holder.get("text") or "") for holder in _holders_of_text(body)]
    characters = sum(lengths)
    _check_size(characters + _HEADER_ALLOWANCE, limit)

    has_long_text = max(lengths, default=0) > _PIECE_CHARACTERS
    try:
        data = orjson.dumps(_with_texts_encoded(body) if has_long_text else body)
    except orjson.JSONEncodeError:
        data = None  # Raised below, since this exception can link to the caller's text.
    if data is None:
        raise _invalid(body, schema)

    # AWS puts the body inside a JSON string, where each quote and backslash takes two bytes.
    # Counting them is slow, so it is skipped when even the most that there could be would fit:
    # two for each byte that encoding has added to the text.
    size = len(data) + _HEADER_ALLOWANCE
    most_escapes = min(len(data), 2 * (len(data) - characters))
    if size + most_escapes > limit:
        _check_size(size + data.count(b'"') + data.count(b"\\"), limit)
    return data


def _holders_of_text(body: Json) -> list[Json]:
    return [body] if "text" in body else body.get("records", [])


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RequestTooLargeError(
            f"the request would take at least {size:,} bytes at the gateway, over the limit of"
            f" {limit:,}: send fewer or shorter records"
        )


def _with_texts_encoded(body: Json) -> Json:
    """`body` with its long texts encoded in pieces: orjson reserves eight times a string's size."""
    if "text" in body:
        return _with_text_encoded(body)
    return body | {"records": [_with_text_encoded(record) for record in body["records"]]}


def _with_text_encoded(holder: Json) -> Json:
    text = holder.get("text") or ""
    if len(text) <= _PIECE_CHARACTERS:
        return holder
    pieces = [b'"']
    for start in range(0, len(text), _PIECE_CHARACTERS):
        quoted = orjson.dumps(text[start : start + _PIECE_CHARACTERS])
        pieces.append(quoted[1:-1])
    pieces.append(b'"')
    return holder | {"text": orjson.Fragment(b"".join(pieces))}


def _invalid(body: Json, schema: Schema) -> InvalidRequestError:
    mismatches = list(islice(_unsendable(body, "$"), _MOST_MISMATCHES_NAMED))
    if not mismatches:
        _, by_field = prune_invalid(schema, body)
        mismatches = [mismatch for found in by_field.values() for mismatch in found]
    problems = [
        f"{path[2:] or 'request'}: expected {expected}, found {found}"
        for path, expected, found in mismatches[:_MOST_MISMATCHES_NAMED]
    ]
    return InvalidRequestError("; ".join(problems) or "the request does not fit the spec")


def _unsendable(value: Any, path: str) -> Iterator[Mismatch]:
    """Each place in `value` that JSON cannot carry."""
    if isinstance(value, Unsendable):
        yield Mismatch(path, "a JSON value", value.found)
    elif isinstance(value, dict):
        for key, item in value.items():
            if type(key) is not str or not _can_encode(key):
                yield Mismatch(path, "keys that are valid strings", "another key")
            else:
                is_a_name = key.isidentifier() and len(key) <= 40  # Any other key may be text.
                yield from _unsendable(item, f"{path}.{key if is_a_name else '*'}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unsendable(item, f"{path}[{index}]")
    elif not _can_encode(value):
        found = "a lone surrogate" if isinstance(value, str) else "an integer over 64 bits"
        yield Mismatch(path, "a JSON value", found)


def _can_encode(value: Any) -> bool:
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return False
    return True
