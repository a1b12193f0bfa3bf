"""Hold a JSON object to its schema: say what is wrong with it, and keep what can be used.

A malformed optional field should cost a warning and not the whole reply, so it is dropped, whole.
A required field is dropped only if it has the wrong type, or lacks a field that it requires.
"""

import json
from enum import Enum
from typing import Any, NamedTuple

from needlepath_contract._contract.schema import MOST_ERRORS, Error, Json, Mismatch, Schema
from needlepath_contract._text import json_type

MAX_MISMATCHES = 50  # Of each kind, for one top-level field.

Flaw = Enum("Flaw", ["REQUIRED_ABSENT", "REQUIRED_MISTYPED", "DOCUMENTED", "DETAIL"])
"""How a field departs from its schema. Each has its own clause in `fields`."""


class _Finding(NamedTuple):
    mismatch: Mismatch
    level: str | None
    """The innermost field's `x-conformance`: "must" if the vendor's own spec states that field."""
    spoiled: tuple[Any, ...]
    """The path of the field that has to be dropped, if any."""


def validate(schema: Schema, value: Json) -> tuple[Json, dict[Flaw, list[Mismatch]]]:
    """The usable fields of an object, and the ways in which it departs from its schema."""
    if schema.accepts(value):
        return value, {}

    usable = value
    flaws: dict[Flaw, list[Mismatch]] = {}
    for name, errors in schema.errors_by_field(value):
        findings = [_trace(error, schema) for error in errors]
        spoiled = {finding.spoiled for finding in findings} - {()}
        is_lost = (name,) in spoiled or len(errors) == MOST_ERRORS
        for path in [(name,)] if is_lost else spoiled:
            usable = _without(usable, *path)

        by_flaw: dict[Flaw, list[Mismatch]] = {}
        for mismatch, level, _ in findings:
            # The API reference gives the type of each top-level field, unless our spec says not.
            is_documented = level == "must" or (mismatch.path == f"$.{name}" and level != "should")
            flaw = Flaw.DOCUMENTED if is_documented else Flaw.DETAIL
            if is_lost and name in schema.required:
                flaw = Flaw.REQUIRED_ABSENT if value.get(name) is None else Flaw.REQUIRED_MISTYPED
            by_flaw.setdefault(flaw, []).append(mismatch)
        for flaw, mismatches in by_flaw.items():
            flaws.setdefault(flaw, []).extend(mismatches[:MAX_MISMATCHES])
    return usable, flaws


def find_mismatches(schema: Schema, value: Json, *, only_stated: bool = False) -> list[Mismatch]:
    """The first few mismatches, or only those in fields that the vendor's own spec states."""
    found = [_trace(each, schema) for _, errors in schema.errors_by_field(value) for each in errors]
    wanted = [each.mismatch for each in found if each.level == "must" or not only_stated]
    return wanted[:MAX_MISMATCHES]


def _trace(error: Error, schema: Schema) -> _Finding:
    """Follow an error's path through the spec, to learn what it says of the fields on the way."""
    path, level, spoiled = "$", None, error.path[:0]
    for depth, step in enumerate(error.path, start=1):
        parent, schema = schema.step_into(step)
        if isinstance(step, str) and step not in parent.required:
            spoiled = spoiled or error.path[:depth]
        if step in parent.fields or step in parent.required:
            field = parent.definition.get("properties", {}).get(step) or {}
            path, level = f"{path}.{step}", field.get("x-conformance")
        else:  # A key that the spec does not name is data, and may be somebody's text.
            path += f"[{step}]" if isinstance(step, int) else ".*"
    if error.keyword in ("type", "required", None):
        spoiled, error = spoiled or error.path[:1], error._replace(rule=schema.types)
    return _Finding(explain(error, path), level, spoiled)


def explain(error: Error, path: str) -> Mismatch:
    """An error, in words that leave out the value unless it is a number."""
    _, keyword, rule, value = error
    if keyword in ("type", "required"):
        found = json_type(value) if keyword == "type" else "no such field"
        return Mismatch(path, " or ".join(rule) or "a valid value", found)
    if keyword == "enum":
        expected = "one of " + ", ".join(map(json.dumps, rule))
        return Mismatch(path, expected, f"another {json_type(value)}")
    is_a_bound = keyword == "pattern" or type(rule) in (int, float)
    expected = f"{keyword} {json.dumps(rule)}" if is_a_bound else "a valid value"
    return Mismatch(path, expected, value if type(value) in (int, float) else json_type(value))


def _without(value: Any, step: Any, *steps: Any) -> Any:
    """A copy of `value` that lacks the field at the end of this path."""
    value = value.copy()
    if steps:
        value[step] = _without(value[step], *steps)
    else:
        value.pop(step, None)
    return value
