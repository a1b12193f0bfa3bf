"""Hold a JSON object to its schema: say what is wrong with it, and keep what can be used.

A malformed optional field should cost a warning and not the whole reply, so it is dropped, whole.
A required field is dropped only if it has the wrong type, or lacks a field that it requires in
turn. One that merely breaks a bound is reported and kept.
"""

import json
import math
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import Any

from jsonschema_rs import ValidationError

from needlepath_contract._contract.schema import Json, Mismatch, Schema
from needlepath_contract._text import json_type

MAX_MISMATCHES = 50
"""How many of each kind are reported for one top-level field."""
_MOST_EXAMINED = 10_000  # So that a million bad items are refused as quickly as a few.

_DROPPED: Any = object()


class Flaw(Enum):
    """How a field departs from its schema. Each has its own clause in `fields`."""

    REQUIRED_ABSENT = auto()
    REQUIRED_MISTYPED = auto()
    DOCUMENTED = auto()
    """The field is one that the vendor documents."""
    DETAIL = auto()
    """The field is known only from secondary sources."""


def validate(schema: Schema, value: Json) -> tuple[Json, dict[Flaw, list[Mismatch]]]:
    """The usable fields of an object, and the ways in which it departs from its schema."""
    if schema.accepts(value):
        return value, {}

    usable = _usable_fields(schema, value)
    flaws: dict[Flaw, list[Mismatch]] = {}
    for name in dict.fromkeys([*schema.required, *value]):
        reported: Counter[Flaw] = Counter()
        for mismatch, is_stated in islice(_check_field(schema, value, name, "$"), _MOST_EXAMINED):
            # The API reference gives the type of each top-level field, unless our spec says not.
            is_in_reference = mismatch.path == f"$.{name}" and _level(schema, name) != "should"
            if name in schema.required and name not in usable:
                flaw = Flaw.REQUIRED_ABSENT if value.get(name) is None else Flaw.REQUIRED_MISTYPED
            else:
                flaw = Flaw.DOCUMENTED if is_stated or is_in_reference else Flaw.DETAIL
            reported[flaw] += 1
            if reported[flaw] <= MAX_MISMATCHES:
                flaws.setdefault(flaw, []).append(mismatch)
    return usable, flaws


def find_mismatches(schema: Schema, value: Json) -> list[Mismatch]:
    return [mismatch for found in validate(schema, value)[1].values() for mismatch in found]


def find_stated_mismatches(schema: Schema, value: Json) -> list[Mismatch]:
    """Only the mismatches in fields that the vendor's own spec states."""
    findings = islice(_check_parts(schema, value, "$", is_stated=False), _MOST_EXAMINED)
    return [mismatch for mismatch, is_stated in findings if is_stated][:MAX_MISMATCHES]


def _level(parent: Schema, name: str) -> Any:
    """A field's `x-conformance`. It is "must" on each field that the vendor's own spec states."""
    return (parent.definition.get("properties", {}).get(name) or {}).get("x-conformance")


# What is wrong.

_Findings = Iterator[tuple[Mismatch, bool]]
"""Each mismatch, and whether the vendor's spec states the innermost field on its path."""


def _check(schema: Schema, value: Any, path: str, is_stated: bool) -> _Findings:
    if schema.accepts(value):
        return
    branch = _nearest_alternative(schema, value)
    if branch is None:
        yield Mismatch(path, " or ".join(schema.types), _type_of(value)), is_stated
        return

    parts = _check_parts(branch, value, path, is_stated)
    if first := next(parts, None):
        yield first
        yield from parts
    else:  # Its parts are sound, so it breaks a rule of its own, such as a bound.
        yield from ((explain(error, path), is_stated) for error in branch.errors(value))


def _check_parts(schema: Schema, value: Any, path: str, is_stated: bool) -> _Findings:
    if isinstance(value, dict):
        for name in dict.fromkeys([*schema.required, *value]):
            yield from _check_field(schema, value, name, path, is_stated)
    elif isinstance(value, list) and schema.members:
        for index, item in enumerate(value):
            yield from _check(schema.members, item, f"{path}[{index}]", is_stated)


def _check_field(
    parent: Schema, value: Json, name: str, path: str, is_parent_stated: bool = False
) -> _Findings:
    field, is_stated = parent.fields.get(name), _level(parent, name) == "must"
    if name not in value:
        types = field.types if field else []
        yield (
            Mismatch(f"{path}.{name}", " or ".join(types) or "a value", "no such field"),
            is_stated,
        )
    elif field:
        yield from _check(field, value[name], f"{path}.{name}", is_stated)
    elif parent.members:
        # A key that the spec does not name is data, and may be somebody's text.
        yield from _check(parent.members, value[name], f"{path}.*", is_parent_stated)


def explain(error: ValidationError, path: str) -> Mismatch:
    """A validator's error, in words that leave out the value unless it is a number."""
    keyword, value = error.kind.name, error.instance
    rule: Json = error.kind.as_dict()
    if keyword == "type":
        return Mismatch(path, " or ".join(rule["types"]), json_type(value))
    if keyword == "enum":
        expected = "one of " + ", ".join(map(json.dumps, rule["options"]))
        return Mismatch(path, expected, f"another {json_type(value)}")
    found = value if type(value) in (int, float) else json_type(value)
    if keyword in ("anyOf", "oneOf"):
        return Mismatch(path, "one of the allowed forms", found)
    bound = rule.get("limit", rule.get("pattern"))  # The other details can quote the value.
    return Mismatch(
        path, f"its {keyword}" if bound is None else f"{keyword} {json.dumps(bound)}", found
    )


def _type_of(value: Any) -> str:
    """The JSON type of `value`. NaN and the infinities have none, and are named as they are."""
    is_nan_or_infinite = isinstance(value, float) and not math.isfinite(value)
    return str(value) if is_nan_or_infinite else json_type(value)


def _nearest_alternative(schema: Schema, value: Any) -> Schema | None:
    """The branch of a union that `value` most resembles, or None if no branch has its type."""
    types = {_type_of(value)}
    if "integer" in types or ("number" in types and value.is_integer()):
        types = {"integer", "number"}
    keys = value.keys() if isinstance(value, dict) else set()
    fitting = [each for each in schema.alternatives if not each.types or types & set(each.types)]
    return max(fitting, key=lambda branch: len(keys & branch.fields.keys()), default=None)


# What can be used.


def _usable_fields(schema: Schema, value: Json) -> Json:
    usable = {}
    for name, item in value.items():
        if name in schema.required and name in schema.fields:
            item = _usable_value(schema.fields[name], item)
        elif any(_check_field(schema, value, name, "$")):
            item = _DROPPED
        if item is not _DROPPED:
            usable[name] = item
    return usable


def _usable_value(schema: Schema, value: Any) -> Any:
    """A required value, less any malformed optional field inside it."""
    if schema.accepts(value):
        return value
    branch = _nearest_alternative(schema, value)
    if branch is None:
        return _DROPPED
    if isinstance(value, dict):
        usable = _usable_fields(branch, value)
        return usable if all(name in usable for name in branch.required) else _DROPPED
    if isinstance(value, list) and branch.members:
        items = []
        for item in value:
            items.append(_usable_value(branch.members, item))
            if items[-1] is _DROPPED:
                return _DROPPED
        return items
    return value
