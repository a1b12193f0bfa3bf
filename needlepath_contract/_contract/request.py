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
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol
from uuid import UUID

import orjson

from needlepath_contract._contract.original import id_of, task_ids
from needlepath_contract._contract.schema import Json, Mismatch, Schema, named_schema
from needlepath_contract._contract.validation import find_mismatches
from needlepath_contract._text import holds_key
from needlepath_contract.errors import InvalidRequestError, RequestTooLargeError
from needlepath_generated.keywords import OutcomeFields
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
    if type(value) in _SCALARS or type(value) is Unsendable:
        return value
    if depth > MAX_DEPTH:
        raise RecursionError
    try:
        if type(value) is dict or isinstance(value, Mapping):
            return {
                name: item if type(item) in _SCALARS else to_json_value(item, depth + 1)
                for name, item in value.items()
                if type(item) is not Unset
            }
        if hasattr(value, "additional_properties"):
            return to_json_value(_model_fields(value), depth)
        if isinstance(value, list | tuple):
            return [to_json_value(item, depth + 1) for item in value]
    except RecursionError:
        if depth > 1:  # Only a whole field is given up, so that its record keeps its text.
            raise
        return Unsendable(f"a value that is nested over {MAX_DEPTH} deep, or holds itself")
    return _convert_scalar(value)


def _model_fields(model: Model) -> Json | Unsendable:
    try:
        return model.to_dict()
    except AttributeError, TypeError:
        return Unsendable(f"a {type(model).__name__} with a field of the wrong type")


def _convert_scalar(value: Any) -> Any:
    """Floats, enums, NumPy's strings and numbers, and the types that database drivers give."""
    if isinstance(value, enum.Enum):
        return to_json_value(value.value)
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
        fields["text"] = to_json_value(text)
    # Iterating over a mapping or a data frame gives its keys, which would pass for records.
    is_keyed = isinstance(records, Mapping) or hasattr(records, "columns")
    if isinstance(records, Iterable) and not is_keyed and not isinstance(records, str | bytes):
        unsent_keys = set() if unsent_keys is None else unsent_keys
        rows = [
            _model_fields(record) if type(record) is Record else _row(record, unsent_keys)
            for record in records
        ]
        fields["records"] = rows if _are_plain(rows) else list(map(_convert_record, rows))
    elif records is not None:
        fields["records"] = to_json_value(records)
    return fields


def _row(record: Any, unsent_keys: set[str]) -> Any:
    """The columns that the spec has, of a string or a mapping. Anything else stays as it is."""
    if type(record) is str:
        return {"text": record}
    if not callable(getattr(record, "keys", None)):  # sqlite3's and asyncpg's are not `Mapping`s.
        return record
    fields = dict(record)
    if type(record) is not dict or not _RECORD_FIELDS.issuperset(fields):
        unsent_keys.update(map(str, fields.keys() - _RECORD_FIELDS))
        fields = {str(name): value for name, value in fields.items() if name in _RECORD_FIELDS}
    if type(fields.get("importance")) is Decimal:
        fields["importance"] = float(fields["importance"])
    return fields


def _are_plain(rows: list[Any]) -> bool:
    """Whether the rows need no converting, as is usual. One look at all of them saves much time."""
    if not {dict}.issuperset(map(type, rows)):
        return False
    others = [value for row in rows for value in row.values() if type(value) is not str]
    floats = [value for value in others if type(value) is float]
    lists = [value for value in others if type(value) is list]
    return (
        len(floats) + len(lists) == len(others)
        and all(map(math.isfinite, floats))
        and {str}.issuperset(map(type, chain.from_iterable(lists)))
    )


def _convert_record(row: Any) -> Any:
    fields = to_json_value(row)
    if type(fields) is not dict:
        return {"text": fields} if type(fields) is str else fields
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    return without_refused_nulls(fields, "ContextRecord")


def without_refused_nulls(fields: Json, schema_name: str) -> Json:
    """None means "not set", so it is left out wherever the spec does not allow null."""
    refused = _refusing_null(schema_name)
    return {name: each for name, each in fields.items() if each is not None or name not in refused}


@cache
def _refusing_null(schema_name: str) -> set[str]:
    """A null `importance` could mean 0 or neutral, so that one stays, and is an error."""
    fields = named_schema("request", schema_name).fields
    return {name for name, field in fields.items() if not field.accepts(None)} - {"importance"}


def task_field(task: Any) -> Any:
    """The task. Integer ids in it become strings, as those of the records do."""
    field = to_json_value(task)
    if not isinstance(field, dict):
        return {"prompt": field} if isinstance(field, str) else field
    for name in _ID_LISTS:
        if isinstance(field.get(name), list):
            field[name] = [str(item) if type(item) is int else item for item in field[name]]
    return without_refused_nulls(field, "TaskSpec")


def budget_field(budget: Any, operating_point: str) -> Json:
    """The budget, pinned to `operating_point` unless it names its own."""
    field = to_json_value(budget)
    if not isinstance(field, dict):
        return {"max_context_tokens": field, "operating_point": operating_point}
    if field.get("operating_point") in (None, ""):
        field["operating_point"] = operating_point
    return without_refused_nulls(field, "BudgetSpec")


def lacking_ids(body: Json) -> list[int]:
    """The index of each record that has no id."""
    records = body.get("records")
    numbered = enumerate(records if isinstance(records, list) else [])
    return [n for n, record in numbered if type(record) is dict and record.get("id") in (None, "")]


def with_record_ids(body: Json) -> Json:
    """`body` with an id on each record that has none, so that the reply can name every record.

    The id is `record-3` for `records[3]`, with underscores added if the caller uses that name.
    """
    indexes = lacking_ids(body)
    if not indexes:
        return body
    records = list(body["records"])
    taken = {*map(id_of, records), *task_ids(body, *_ID_LISTS)}
    for index in indexes:
        name = f"record-{index}"
        while name in taken:
            name += "_"
        records[index] = records[index] | {"id": name}
    return body | {"records": records}


def check_keywords(given: Iterable[str], allowed: frozenset[str]) -> None:
    """Refuse a keyword that the spec lacks, as Python would: it may be a typo, or a secret."""
    for name in given:
        if name not in allowed:
            raise TypeError(
                f"got an unexpected keyword argument {name!r}. Put a field of the task inside Task,"
                " of the budget inside Budget, and one that the spec lacks in extra_body."
                " For another API key, use with_options."
            )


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
    check_keywords(fields, OutcomeFields.__optional_keys__.union(_VERDICTS))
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
    unsendable = list(islice(_unsendable(body, "$"), _MOST_MISMATCHES_NAMED))
    mismatches = unsendable or find_mismatches(schema, body)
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
