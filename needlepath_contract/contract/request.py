"""From a caller's arguments to request bytes, or to an error that names the field."""

import enum
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import orjson

from needlepath_contract.contract.shape import Flaw, Json, Path, Shape, shape
from needlepath_contract.errors import InvalidRequestError, RequestTooLargeError
from needlepath_generated.models import BudgetSpec, ContextRecord, TaskSpec
from needlepath_generated.types import Unset

Record = ContextRecord
Task = TaskSpec
Budget = BudgetSpec

MAX_REQUEST_BYTES = 6 * 1024 * 1024
MAX_DEPTH = 100
_HEADER_ALLOWANCE = 8 * 1024

_only_scalars = frozenset({str, int, bool, type(None)}).issuperset
_RECORDS = shape("request", "ContextRequest")
_TEXT = shape("request", "SimpleTextContextRequest")
# At the top level the service would ignore these without a word.
_MISPLACED = {
    name: owner
    for owner, schema in (("Task", "TaskSpec"), ("Budget", "BudgetSpec"))
    for name in shape("request", schema).fields
    if name not in _RECORDS.fields
}


class Model(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


class _Unsendable(NamedTuple):
    """Takes the place of a value that JSON cannot carry. orjson refuses it."""

    found: str


def plain(value: Any, depth: int = 0) -> Any:
    """A copy of `value` in JSON's own types."""
    kind = type(value)
    if kind is Record or (kind is not dict and hasattr(value, "additional_properties")):
        try:
            value = value.to_dict()
        except (AttributeError, TypeError):
            return _Unsendable(f"a {kind.__name__} with a field of the wrong type")
        if _only_scalars(map(type, value.values())):
            return value
    elif kind is dict:
        if _only_scalars(map(type, value.values())):
            return value.copy()
    elif kind is list or kind is tuple:
        pass
    elif isinstance(value, enum.Enum):
        return plain(value.value, depth)
    elif isinstance(value, str):
        return str.__str__(value)
    elif value is None or kind is bool or kind is int:
        return value
    elif isinstance(value, numbers.Integral):
        return int(value)
    elif isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else _Unsendable(str(float(value)))
    elif not isinstance(value, Mapping | list | tuple):
        return _Unsendable(kind.__name__)
    if depth > MAX_DEPTH:
        raise InvalidRequestError(f"the request is nested over {MAX_DEPTH} deep, or holds itself")
    if isinstance(value, (list, tuple)):
        return [item if type(item) is str else plain(item, depth + 1) for item in value]
    return {
        key: item if type(item) is str else plain(item, depth + 1)
        for key, item in value.items()
        if not isinstance(item, Unset)
    }


def add_context(body: Json, records: Any, text: Any) -> None:
    """Put the caller's context in `body` first, so that it outlives any later error."""
    if text is not None:
        body["text"] = plain(text)
    if isinstance(records, Iterable) and not isinstance(records, (str, bytes, Mapping)):
        body["records"] = copies = []
        for record in (pending := iter(records)):
            try:
                copies.append(plain(record))
            except InvalidRequestError as error:
                copies += [_text_only(record), *map(_text_only, pending)]
                raise InvalidRequestError(f"records: {error}") from None
    elif records is not None:
        body["records"] = plain(records)
    if (records is None) == (text is None):
        given = "neither" if text is None else "both"
        raise InvalidRequestError(f"give exactly one of records and text, not {given}")


def _text_only(record: Any) -> Any:
    return record.get("text") if isinstance(record, Mapping) else getattr(record, "text", record)


def add_settings(body: Json, task: Any, budget: Any, operating_point: str, fields: Json) -> Shape:
    """Complete `body`, and return the shape that it has to have."""
    for name, value in fields.items():
        if name in _MISPLACED:
            raise InvalidRequestError(f"{name} belongs inside {_MISPLACED[name]}(...)")
        if not isinstance(value, Unset):
            body[name] = plain(value)
    task, budget = plain(task), plain(budget)
    body["task"] = {"prompt": task} if isinstance(task, str) else task
    body["budget"] = budget if isinstance(budget, dict) else {"max_context_tokens": budget}
    if body["budget"].get("operating_point") in (None, ""):
        body["budget"]["operating_point"] = operating_point
    return _RECORDS if "records" in body else _TEXT


def encode(body: Json, schema: Shape, limit: int) -> bytes:
    """The bytes of a valid request that the gateway has room for."""
    try:
        data = orjson.dumps(body)
    except orjson.JSONEncodeError:
        data = None  # Raised below, so that no traceback links to the caller's text.
    if data is None or not schema.accepts(body):
        flaws = list(_unsendable(body, ())) if data is None else []
        if not flaws:
            schema.mend(body, (), flaws)
        listed = (
            f"{f.where[2:] or 'request'}: expected {f.expected}, found {f.found}" for f in flaws[:5]
        )
        raise InvalidRequestError("; ".join(listed) or "the request cannot be written as JSON")
    # AWS puts the body inside a JSON string, where each quote and backslash takes two bytes.
    size = len(data) + _HEADER_ALLOWANCE
    if limit - len(data) < size <= limit:
        size += data.count(b'"') + data.count(b"\\")
    if size > limit:
        raise RequestTooLargeError(
            f"the request would take {size:,} bytes at the gateway, over the limit of {limit:,}:"
            " send fewer or shorter records"
        )
    return data


def _unsendable(value: Any, path: Path) -> Iterator[Flaw]:
    if isinstance(value, _Unsendable):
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
