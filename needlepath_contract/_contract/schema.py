"""The spec's routes and schemas at run time, as `make generate` wrote them.

jsonschema-rs says yes quickly. Only after a no is jsonschema imported, to find the errors. It gives
them one at a time, so that a million bad items are refused as quickly as a few.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import islice
from typing import Any, NamedTuple

import jsonschema_rs

from needlepath_contract._routes import ROLES, load_bundle
from needlepath_contract.errors import ConfigurationError

Json = dict[str, Any]

_BUNDLE: Json = load_bundle()
PRODUCTION_URL: str = _BUNDLE["server"]
MOST_ERRORS = 1000  # For one top-level field.


class Mismatch(NamedTuple):
    """One place where a value is not what a rule expects. It never quotes record text."""

    path: str
    expected: object
    found: object


class Error(NamedTuple):
    """A keyword of a schema that a value breaks. It is None if jsonschema could not say which."""

    path: tuple[Any, ...]
    keyword: str | None
    rule: Any = None
    value: Any = None


def has_route(role: str) -> bool:
    return role in _BUNDLE["routes"]


def route(role: str) -> tuple[str, str]:
    """The method and path of a route."""
    if not has_route(role):
        raise ConfigurationError(f"the spec that the bindings were made from has no {role} route")
    method, path = _BUNDLE["routes"][role]
    return method, path


@cache
def named_schema(side: str, name: str) -> Schema:
    """A component schema, as the "request" or the "reply" side sees it."""
    return _resolve(_BUNDLE[side][name], side, f"#/components/schemas/{name}")


def reply_schema(role: str) -> Schema:
    return named_schema("reply", ROLES[role].reply_model)


def request_schema(request: Json) -> Schema:
    """The schema of a select request, which is made of either records or one text."""
    name = "ContextRequest" if "records" in request else "SimpleTextContextRequest"
    return named_schema("request", name)


def _resolve(definition: Json | bool, side: str, pointer: str) -> Schema:
    if isinstance(definition, dict) and "$ref" in definition:
        return named_schema(side, definition["$ref"].removeprefix("#/$defs/"))
    return Schema(definition, side, pointer)


class Schema:
    """One JSON Schema, compiled when it is first used."""

    def __init__(self, definition: Json | bool, side: str, pointer: str) -> None:
        # The generator writes `true` as `{}`, so the only boolean schema left is `false`.
        self.definition: Json = definition if isinstance(definition, dict) else {"not": {}}
        self.pointer = pointer
        self.required: list[str] = self.definition.get("required", [])
        self._side = side
        self._standalone = {**self.definition, "$defs": _BUNDLE[side]}

    def accepts(self, value: Any, *, if_unreadable: bool = False) -> bool:
        try:
            return self._validator.is_valid(value)
        except ValueError:  # A lone surrogate, or an object that is not JSON.
            return if_unreadable

    def errors_by_field(self, value: Json) -> Iterator[tuple[str, list[Error]]]:
        for name in self.required:
            if name not in value:
                yield name, [Error((name,), "required")]
        for name, field in self.fields.items():
            if name in value and not field.accepts(value[name]):
                yield name, field._errors(name, value[name])

    def _errors(self, name: str, value: Any) -> list[Error]:
        unexplained = [Error((name,), None, value=value)]
        found = _explainer(self._side)(self._standalone).iter_errors(value)
        try:
            errors = [
                Error((name, *each.path), each.validator, each.validator_value, each.instance)
                for each in islice(found, MOST_ERRORS)
            ]
        except RecursionError, ValueError, re.error:
            return unexplained  # jsonschema cannot print every value, nor compile every pattern.
        # It takes NaN for a number. A lone surrogate, which jsonschema-rs cannot read, is no error.
        return errors or ([] if self.accepts(value, if_unreadable=True) else unexplained)

    def step_into(self, step: Any) -> tuple[Schema, Schema]:
        """The branch of this schema that describes a key or index, and the schema of its value."""
        parent = max(self.alternatives, key=lambda each: (step in each.fields, bool(each.members)))
        return parent, parent.fields.get(step) or parent.members or self._child({}, "")

    @cached_property
    def fields(self) -> dict[str, Schema]:
        """The schema of each named property."""
        properties = self.definition.get("properties", {})
        return {name: self._child(part, f"properties/{name}") for name, part in properties.items()}

    @cached_property
    def members(self) -> Schema | None:
        """The schema of an array's items, or of a typed map's values."""
        for keyword in ("items", "additionalProperties"):
            if self.definition.get(keyword):
                return self._child(self.definition[keyword], keyword)
        return None

    @cached_property
    def alternatives(self) -> list[Schema]:
        """The branches of a plain union, or else just this schema."""
        if "anyOf" not in self.definition or self.fields:
            return [self]
        branches = (self._child(b, f"anyOf/{n}") for n, b in enumerate(self.definition["anyOf"]))
        return [alternative for branch in branches for alternative in branch.alternatives]

    @cached_property
    def types(self) -> list[str]:
        """The JSON types that this schema names."""
        return sorted(self._listed("type"))

    @cached_property
    def known_values(self) -> frozenset[str]:
        """The values of a string enum, open or closed."""
        return frozenset(self._listed("enum") | self._listed("x-extensible-enum"))

    @cached_property
    def _validator(self) -> jsonschema_rs.Draft202012Validator:
        return jsonschema_rs.Draft202012Validator(self._standalone)

    def _listed(self, keyword: str) -> set[str]:
        lists = (each.definition.get(keyword, []) for each in self.alternatives)
        return {value for values in lists for value in values if isinstance(value, str)}

    def _child(self, definition: Json | bool, place: str) -> Schema:
        return _resolve(definition, self._side, f"{self.pointer}/{place}")


@cache
def _explainer(side: str) -> Any:
    """jsonschema's validator class, with three keywords changed."""
    from jsonschema import Draft202012Validator, ValidationError, validators

    compiled = cache(lambda text: _resolve(json.loads(text), side, ""))

    def items(validator: Any, rule: Json, value: Any, schema: Json) -> Iterator[Any]:
        """Looks only into the items that jsonschema-rs refuses."""
        accepts, start = compiled(json.dumps(rule)).accepts, len(schema.get("prefixItems", []))
        for index, item in enumerate(value if isinstance(value, list) else []):
            if index >= start and not accepts(item):
                yield from validator.descend(item, rule, path=index)

    def any_of(validator: Any, branches: list[Json], value: Any, schema: Json) -> list[Any]:
        """Gives the errors of the nearest branch, where the stock one gathers those of them all."""
        tried = [list(islice(validator.descend(value, each), MOST_ERRORS)) for each in branches]
        typed = [errors for errors in tried if all(e.path or e.validator != "type" for e in errors)]
        return min(typed or tried, key=len)

    def required(validator: Any, names: list[str], value: Any, schema: Json) -> list[Any]:
        """Puts the name of a missing field in its error's path."""
        missing = [name for name in names if name not in value] if isinstance(value, dict) else []
        return [ValidationError("missing", path=[name]) for name in missing]

    extend: Callable[..., Any] = validators.extend
    return extend(Draft202012Validator, {"items": items, "anyOf": any_of, "required": required})
