"""From a caller's arguments to a request body in JSON's own types."""

import enum
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from needlepath_contract._contract.schema import Json, named_schema
from needlepath_contract.errors import InvalidRequestError
from needlepath_generated.models import BudgetSpec, ContextRecord, TaskSpec
from needlepath_generated.types import Unset

Record = ContextRecord
Task = TaskSpec
Budget = BudgetSpec

MAX_DEPTH = 100

# These go into a body as they are. A float does not, since it may be NaN.
_SCALARS = frozenset({str, int, bool, type(None)})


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
    if type(value) is dict:
        return _convert_fields(value.copy(), depth)
    if type(value) is Record:
        return _convert_model(value, depth)
    if isinstance(value, (list, tuple)):
        return [
            item if type(item) in _SCALARS else to_json_value(item, depth + 1) for item in value
        ]
    if type(value) in _SCALARS or (type(value) is float and math.isfinite(value)):
        return value
    return _convert_unusual(value, depth)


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


def _convert_model(model: Model, depth: int) -> Any:
    try:
        fields = model.to_dict()
    except (AttributeError, TypeError):
        return Unsendable(f"a {type(model).__name__} with a field of the wrong type")
    return _convert_fields(fields, depth)


def _convert_unusual(value: Any, depth: int) -> Any:
    """Other models and mappings, enums, floats, and the strings and numbers of NumPy."""
    if hasattr(value, "additional_properties"):
        return _convert_model(value, depth)
    if isinstance(value, Mapping):
        return _convert_fields(dict(value), depth)
    if isinstance(value, enum.Enum):
        return to_json_value(value.value, depth)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else Unsendable(str(float(value)))
    return Unsendable(type(value).__name__)


def context_fields(records: Any, text: Any) -> Json:
    """The `records` and `text` of a request.

    This raises no error of its own, so that whatever is wrong with a call, the caller's text is
    still there to fall back on. Anything invalid is left for validation to name.
    """
    fields: Json = {}
    if text is not None:
        fields["text"] = _convert_context(text)
    if _is_a_series_of_records(records):
        converted = map(_convert_context, records)
        fields["records"] = [{"text": item} if type(item) is str else item for item in converted]
    elif records is not None:
        fields["records"] = _convert_context(records)
    return fields


def _is_a_series_of_records(value: Any) -> bool:
    # Iterating over a mapping or a data frame gives its keys, which would pass for records.
    is_keyed = isinstance(value, Mapping) or hasattr(value, "columns")
    return isinstance(value, Iterable) and not is_keyed and not isinstance(value, str | bytes)


def _convert_context(value: Any) -> Any:
    try:
        return to_json_value(value)
    except InvalidRequestError:
        too_deep = Unsendable(f"a value that is nested over {MAX_DEPTH} deep, or holds itself")
    if isinstance(value, Record):
        value = value.to_dict()
    if not isinstance(value, Mapping):
        return too_deep
    return {
        name: item if isinstance(item, str) or type(item) in _SCALARS else too_deep
        for name, item in value.items()
    }


def task_field(task: Any) -> Any:
    converted = to_json_value(task)
    return {"prompt": converted} if isinstance(converted, str) else converted


def budget_field(budget: Any, operating_point: str) -> Json:
    """The budget, pinned to `operating_point` unless it names its own."""
    converted = to_json_value(budget)
    field = converted if isinstance(converted, dict) else {"max_context_tokens": converted}
    if field.get("operating_point") in (None, ""):
        field["operating_point"] = operating_point
    return field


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
