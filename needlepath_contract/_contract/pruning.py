"""Keep the parts of a value that fit its schema, and say what is wrong with the rest.

One malformed optional field should cost a warning and not the whole reply. So a value of the wrong
type is dropped, and so is the object that requires it or the array that holds it. A value of the
right type that breaks another rule, such as a bound, is reported and kept.
"""

from typing import Any

from needlepath_contract._contract.schema import (
    Json,
    Mismatch,
    Schema,
    explain,
    explaining_validator,
)
from needlepath_contract._text import json_type

MAX_MISMATCHES = 50
"""For each top-level field. A reply with a million bad items is refused as quickly as any other."""

_DROPPED: Any = object()


def prune_invalid(schema: Schema, value: Json) -> tuple[Json, dict[str, list[Mismatch]]]:
    """The fields of an object that a model can hold, and the mismatches of the others, by name."""
    if schema.accepts(value):
        return value, {}

    kept: Json = {}
    mismatches: dict[str, list[Mismatch]] = {}
    for name in schema.required:
        if name not in value:
            mismatches[name] = [_absence(schema, name, "$")]
    for name, item in value.items():
        found = mismatches.setdefault(name if name in schema.fields else "*", [])
        item = _prune_field(schema, name, item, "$", found)
        if item is not _DROPPED:
            kept[name] = item
    return kept, {name: found for name, found in mismatches.items() if found}


def _prune(schema: Schema, value: Any, path: str, mismatches: list[Mismatch]) -> Any:
    if schema.accepts(value):
        return value

    nearest = _nearest_alternative(schema, value)
    if nearest is None:
        # An emptied container is as wrong as a full one, and much quicker to explain.
        sample = type(value)() if type(value) in (dict, list) else value
        return _explain_whole({"type": schema.types}, sample, path, mismatches)
    if isinstance(value, dict) and not _has_valid_fields(nearest, value):
        return _prune_object(nearest, value, path, mismatches)
    if isinstance(value, list) and nearest.members and not all(map(nearest.members.accepts, value)):
        return _prune_array(nearest.members, value, path, mismatches)
    return _explain_whole(nearest.standalone, value, path, mismatches)


def _prune_object(schema: Schema, value: Json, path: str, mismatches: list[Mismatch]) -> Any:
    for name in schema.required:
        if name not in value and len(mismatches) < MAX_MISMATCHES:
            mismatches.append(_absence(schema, name, path))
    kept: Json = {}
    for name, item in value.items():
        item = _prune_field(schema, name, item, path, mismatches)
        if item is not _DROPPED:
            kept[name] = item
    return kept if all(name in kept for name in schema.required) else _DROPPED


def _prune_field(parent: Schema, name: str, item: Any, path: str, found: list[Mismatch]) -> Any:
    if name in parent.fields:
        return _prune(parent.fields[name], item, f"{path}.{name}", found)
    if parent.members:
        # A key that the spec does not name is data, and may be somebody's text.
        return _prune(parent.members, item, f"{path}.*", found)
    return item


def _prune_array(members: Schema, value: list[Any], path: str, mismatches: list[Mismatch]) -> Any:
    items = []
    for index, item in enumerate(value):
        items.append(_prune(members, item, f"{path}[{index}]", mismatches))
        if items[-1] is _DROPPED and len(mismatches) >= MAX_MISMATCHES:
            break
    return _DROPPED if any(item is _DROPPED for item in items) else items


def _explain_whole(definition: Json, value: Any, path: str, mismatches: list[Mismatch]) -> Any:
    """Ask jsonschema about a value whose fault is its own, and not that of one of its parts."""
    if len(mismatches) >= MAX_MISMATCHES:
        return _DROPPED
    errors = list(explaining_validator()(definition).iter_errors(value))
    for error in errors:
        if error.validator == "type":
            mismatches.append(explain(error, path))
            return _DROPPED
    mismatches += [explain(error, path) for error in errors[:MAX_MISMATCHES]]
    return value


def _nearest_alternative(schema: Schema, value: Any) -> Schema | None:
    """The branch of a union that `value` most resembles, or None if no branch has its type."""
    own_type = json_type(value)
    types = {"integer", "number"} if own_type in ("integer", "number") else {own_type}
    keys = value.keys() if own_type == "object" else set()
    fitting = [
        branch for branch in schema.alternatives if not branch.types or types & set(branch.types)
    ]
    return max(fitting, key=lambda branch: len(keys & branch.fields.keys()), default=None)


def _has_valid_fields(schema: Schema, value: Json) -> bool:
    for name, item in value.items():
        field = schema.fields.get(name, schema.members)
        if field is not None and not field.accepts(item):
            return False
    return all(name in value for name in schema.required)


def _absence(parent: Schema, name: str, path: str) -> Mismatch:
    types = parent.fields[name].types if name in parent.fields else []
    return Mismatch(f"{path}.{name}", " or ".join(types) or "a value", "no such field")
