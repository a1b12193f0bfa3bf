"""From a caller's arguments to the bytes of a request, in two steps.

First the arguments become JSON data. A value that JSON cannot carry does not raise, and leaves an
`Unsendable` in its place, so that the caller's text is still there to fall back on. Then `encode`
validates the whole body, and either makes the bytes or names the field at fault.
"""

import datetime
import enum
import math
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple, Protocol
from uuid import UUID

import orjson

from needlepath_contract._contract.original import id_of, task_ids
from needlepath_contract._contract.schema import Json, Mismatch, Schema, named_schema
from needlepath_contract._contract.validation import find_mismatches
from needlepath_contract._text import holds_key
from needlepath_contract.errors import InvalidRequestError, RequestTooLargeError
from needlepath_generated.keywords import OutcomeFields
from needlepath_generated.models import AdaptiveBudget as AdaptiveBudget
from needlepath_generated.models import BudgetSpec, ContextRecord, TaskSpec
from needlepath_generated.types import Unset

Record = ContextRecord
Task = TaskSpec
Budget = BudgetSpec

MAX_DEPTH = 100
MAX_REQUEST_BYTES = 6 * 1024 * 1024

_HEADER_ALLOWANCE = 8 * 1024
_PIECE_CHARACTERS = 128 * 1024
_MOST_MISMATCHES_NAMED = 5
# These go into a body as they are. A float does not, since it may be NaN.
_SCALARS = frozenset({str, int, bool, type(None)})
_RECORD_FIELDS = frozenset(named_schema("request", "ContextRecord").fields)
_ID_LISTS = ("required_record_ids", "parent_record_ids")
_VERDICTS = ("task_success", "context_sufficient")
_SELECTION_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")


class Model(Protocol):
    """A generated model."""

    def to_dict(self) -> dict[str, Any]: ...


class Unsendable(NamedTuple):
    """Takes the place of a value that JSON cannot carry, so that the error can name its field."""

    found: str


def to_json_value(value: Any, depth: int = 0) -> Any:
    """`value` in JSON's own types. Each dict is a copy, so that it can be added to."""
    if depth > MAX_DEPTH:
        raise InvalidRequestError(f"the request is nested over {MAX_DEPTH} deep, or holds itself")
    if type(value) in _SCALARS:
        return value
    if type(value) is dict:
        return _convert_fields(value.copy(), depth)
    if hasattr(value, "additional_properties"):
        try:
            fields = value.to_dict()
        except (AttributeError, TypeError):
            return Unsendable(f"a {type(value).__name__} with a field of the wrong type")
        return _convert_fields(fields, depth)
    if isinstance(value, list | tuple):
        return [to_json_value(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return _convert_fields(dict(value), depth)
    if isinstance(value, enum.Enum):
        return to_json_value(value.value, depth)
    return _convert_scalar(value)


def _convert_fields(fields: Json, depth: int) -> Json:
    """Convert the values of a dict that is ours to change."""
    unset = []
    for name, value in fields.items():
        # A request can have 10,000 records, so their usual values are passed without a call.
        kind = type(value)
        if kind in _SCALARS or (kind is float and math.isfinite(value)):
            continue
        if kind is list and _SCALARS.issuperset(map(type, value)):
            continue
        if kind is Unset:
            unset.append(name)
        else:
            fields[name] = to_json_value(value, depth + 1)
    for name in unset:
        del fields[name]
    return fields


def _convert_scalar(value: Any) -> Any:
    """Floats, the strings and numbers of NumPy, and the types that database drivers give."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else Unsendable(str(float(value)))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    return Unsendable(type(value).__name__)


def context_fields(records: Any, text: Any, unsent_keys: set[str] | None = None) -> Json:
    """The `records` and `text` of a request. Anything invalid is left for `encode` to name.

    A record that is a mapping is often a whole database row. Its keys that the spec lacks are
    left out, and added to `unsent_keys`.
    """
    fields: Json = {}
    if text is not None:
        fields["text"] = _convert_context(text)
    # Iterating over a mapping or a data frame gives its keys, which would pass for records.
    is_keyed = isinstance(records, Mapping) or hasattr(records, "columns")
    if isinstance(records, Iterable) and not is_keyed and not isinstance(records, str | bytes):
        unsent_keys = set() if unsent_keys is None else unsent_keys
        fields["records"] = [_convert_record(record, unsent_keys) for record in records]
    elif records is not None:
        fields["records"] = _convert_context(records)
    return fields


def _convert_record(record: Any, unsent_keys: set[str]) -> Any:
    converted: Any
    if type(record) is Record:
        try:  # A shortcut, since this is the main cost of a request with many records.
            converted = _convert_fields(record.to_dict(), 0)
        except (AttributeError, TypeError, InvalidRequestError):
            converted = _convert_context(record)
    else:
        converted = _convert_context(_spec_fields(record, unsent_keys))
    if type(converted) is not dict:
        return {"text": converted} if type(converted) is str else converted
    if type(converted.get("id")) is int:
        converted["id"] = str(converted["id"])
    return converted


def _spec_fields(row: Any, unsent_keys: set[str]) -> Any:
    # The rows of sqlite3 and asyncpg have `keys()`, but are not `Mapping`s.
    if not callable(getattr(row, "keys", None)):
        return row
    if type(row) is not dict or not _RECORD_FIELDS.issuperset(row):
        names = list(row.keys())
        unsent_keys.update(str(name) for name in names if name not in _RECORD_FIELDS)
        row = {str(name): row[name] for name in names if name in _RECORD_FIELDS}
    if type(row.get("importance")) is Decimal:
        return row | {"importance": float(row["importance"])}
    return row


def _convert_context(value: Any) -> Any:
    """`to_json_value`, except that a record which is nested too deeply keeps its text."""
    try:
        return to_json_value(value)
    except InvalidRequestError:
        too_deep = Unsendable(f"a value that is nested over {MAX_DEPTH} deep, or holds itself")
    fields = value.to_dict() if isinstance(value, Record) else value
    if not isinstance(fields, Mapping):
        return too_deep
    return {name: item if type(item) in _SCALARS else too_deep for name, item in fields.items()}


def task_field(task: Any) -> Any:
    """The task. Integer ids in it become strings, as those of the records do."""
    field = to_json_value(task)
    if not isinstance(field, dict):
        return {"prompt": field} if isinstance(field, str) else field
    for name in _ID_LISTS:
        if isinstance(field.get(name), list):
            field[name] = [str(item) if type(item) is int else item for item in field[name]]
    return field


def budget_field(budget: Any, operating_point: str) -> Json:
    """The budget, pinned to `operating_point` unless it names its own."""
    converted = to_json_value(budget)
    field = converted if isinstance(converted, dict) else {"max_context_tokens": converted}
    if field.get("operating_point") in (None, ""):
        field["operating_point"] = operating_point
    return field


def with_record_ids(body: Json) -> Json:
    """`body` with an id on each record that has none, so that the reply can name every record.

    The id is `record-3` for `records[3]`, with underscores added if the caller uses that name.
    """
    records = body.get("records")
    if not isinstance(records, list) or all(type(r) is dict and r.get("id") for r in records):
        return body
    taken = {*map(id_of, records), *task_ids(body, *_ID_LISTS)}
    named = list(records)
    for index, record in enumerate(records):
        if isinstance(record, dict) and record.get("id") in (None, ""):
            name = f"record-{index}"
            while name in taken:
                name += "_"
            named[index] = record | {"id": name}
    return body | {"records": named}


def check_keywords(method: str, given: Iterable[str], allowed: frozenset[str]) -> None:
    """Refuse a keyword that the spec lacks, as Python would: it may be a typo, or a secret."""
    for name in given:
        if name not in allowed:
            message = f"{method}() got an unexpected keyword argument {name!r}"
            raise TypeError(f"{message}. {_advice_on_keyword(name)}")


def _advice_on_keyword(name: str) -> str:
    if name == "api_key":
        return "For another key, use client.with_options(api_key=...)."
    for model, schema_name in (("Task", "TaskSpec"), ("Budget", "BudgetSpec")):
        if name in named_schema("request", schema_name).fields:
            return f"{name} belongs inside {model}(...)."
    return "A field that the spec lacks goes in extra_body={...}."


def add_extra_body(body: Json, extra_body: Any, reserved: Iterable[str]) -> None:
    """Add the fields that the spec lacks. They may not replace what the call itself sets."""
    if extra_body is None:
        return
    if not isinstance(extra_body, Mapping):
        raise InvalidRequestError(f"extra_body: expected object, found {type(extra_body).__name__}")
    for name in (*reserved, *body):
        if name in extra_body:
            raise InvalidRequestError(f"extra_body: {name} is an argument of its own")
    body.update(to_json_value(extra_body))


def selection_id_in(headers: Mapping[str, str], api_key: str) -> str | None:
    """The service's name for a selection, if it gave one that is fit to log and to send back."""
    name = headers.get("x-needlepath-selection-id", "").strip()
    return name if _SELECTION_ID.fullmatch(name) and not holds_key(name, api_key) else None


def outcome_report(selection_id: Any, fields: Json, extra_body: Any, api_key: str) -> Json:
    """The body of `report_outcome`."""
    check_keywords("report_outcome", fields, OutcomeFields.__optional_keys__.union(_VERDICTS))
    given = {name: value for name, value in fields.items() if value is not None}
    if given.keys().isdisjoint(_VERDICTS):
        raise InvalidRequestError("give task_success, context_sufficient or both")
    if isinstance(selection_id, str) and holds_key(selection_id, api_key):
        raise InvalidRequestError("selection_id holds the API key")
    body: Json = to_json_value({"selection_id": selection_id, **given})
    add_extra_body(body, extra_body, reserved=_VERDICTS)
    return body


def encode(body: Json, schema: Schema, limit: int) -> bytes:
    """The bytes of a valid request that the gateway has room for."""
    if not schema.accepts(body):
        raise _invalid(body, schema)
    lengths = [len(each.get("text") or "") for each in body.get("records", [body])]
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


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RequestTooLargeError(
            f"the request would take at least {size:,} bytes at the gateway, over the limit of"
            f" {limit:,}: send fewer or shorter records"
        )


def _with_texts_encoded(value: Json) -> Json:
    """A body or a record, with long texts encoded in pieces: orjson reserves 8 times their size."""
    if "text" not in value:
        return value | {"records": [_with_texts_encoded(record) for record in value["records"]]}
    text = value.get("text") or ""
    if len(text) <= _PIECE_CHARACTERS:
        return value
    starts = range(0, len(text), _PIECE_CHARACTERS)
    pieces = (orjson.dumps(text[start : start + _PIECE_CHARACTERS])[1:-1] for start in starts)
    return value | {"text": orjson.Fragment(b"".join([b'"', *pieces, b'"']))}


def _invalid(body: Json, schema: Schema) -> InvalidRequestError:
    mismatches = list(islice(_unsendable(body, "$"), _MOST_MISMATCHES_NAMED))
    if not mismatches:
        mismatches = find_mismatches(schema, body)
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
