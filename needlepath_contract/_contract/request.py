"""From a caller's arguments to a request body in JSON's own types."""

import enum
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple, Protocol

from needlepath_contract._contract.exchange import request_shape
from needlepath_contract._contract.schema import Json, Shape, shape
from needlepath_contract.errors import InvalidRequestError
from needlepath_generated.models import BudgetSpec, ContextRecord, TaskSpec
from needlepath_generated.types import Unset

Record = ContextRecord
Task = TaskSpec
Budget = BudgetSpec

MAX_DEPTH = 100

_only_scalars = frozenset({str, int, bool, type(None)}).issuperset
# At the top level the service would ignore these without a word.
_MISPLACED = {
    name: owner
    for owner, schema in (("Task", "TaskSpec"), ("Budget", "BudgetSpec"))
    for name in shape("request", schema).fields
    if name not in shape("request", "ContextRequest").fields
}


class Model(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


class Unsendable(NamedTuple):
    """Takes the place of a value that JSON cannot carry. orjson refuses it."""

    found: str


def plain(value: Any, depth: int = 0) -> Any:
    """A copy of `value` in JSON's own types."""
    kind = type(value)
    if kind is Record or (kind is not dict and hasattr(value, "additional_properties")):
        try:
            value = value.to_dict()
        except (AttributeError, TypeError):
            return Unsendable(f"a {kind.__name__} with a field of the wrong type")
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
        return float(value) if math.isfinite(value) else Unsendable(str(float(value)))
    elif not isinstance(value, Mapping | list | tuple):
        return Unsendable(kind.__name__)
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
        listed = list(records)
        try:
            body["records"] = _plain_records(listed)
        except InvalidRequestError as error:
            body["records"] = list(map(_text_only, listed))
            raise InvalidRequestError(f"records: {error}") from None
    elif records is not None:
        body["records"] = plain(records)
    if (records is None) == (text is None):
        given = "neither" if text is None else "both"
        raise InvalidRequestError(f"give exactly one of records and text, not {given}")


def _plain_records(records: list[Any]) -> Any:
    """`plain(records)`, without a call for each value when they are of one class and plain."""
    kinds = set(map(type, records))
    if kinds != {Record} and kinds != {dict}:
        return plain(records)
    copy: Callable[[Any], Json] = Record.to_dict if Record in kinds else dict.copy
    try:
        copies = list(map(copy, records))
    except (AttributeError, TypeError):
        return plain(records)
    return copies if _are_plain([*chain.from_iterable(map(dict.values, copies))]) else plain(copies)


def _are_plain(values: list[Any]) -> bool:
    """Whether `plain` would only copy these. It looks a few levels down, so a cycle is a no."""
    for _ in range(3):
        if _only_scalars(kinds := set(map(type, values))):
            return True
        if not _only_scalars(kinds - {float, list, dict}):
            return False
        if not all(map(math.isfinite, [value for value in values if type(value) is float])):
            return False
        inside = (v if type(v) is list else v.values() for v in values if type(v) in (list, dict))
        values = [*chain.from_iterable(inside)]
    return not values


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
    return request_shape(body)
