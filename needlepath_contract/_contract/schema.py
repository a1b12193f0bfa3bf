"""The spec's routes and schemas at run time, as `make generate` wrote them."""

from functools import cache, cached_property
from typing import Any, NamedTuple

import jsonschema_rs

from needlepath_contract._routes import ROLES, load_bundle
from needlepath_contract.errors import ConfigurationError

Json = dict[str, Any]

_BUNDLE: Json = load_bundle()
PRODUCTION_URL: str = _BUNDLE["server"]


class Mismatch(NamedTuple):
    """One place where a value is not what a rule expects. It never quotes record text.

    A `Violation` is a mismatch together with the id of the clause that found it.
    """

    path: str
    expected: object
    found: object


def has_route(role: str) -> bool:
    return role in _BUNDLE["routes"]


def route(role: str) -> tuple[str, str]:
    """The method and path of a route."""
    if not has_route(role):
        raise ConfigurationError(f"the spec that the bindings were made from has no {role} route")
    method, path = _BUNDLE["routes"][role]
    return method, path


@cache
def named_schema(side: str, name: str) -> "Schema":
    """A component schema, as the "request" or the "reply" side sees it."""
    return _resolve(_BUNDLE[side][name], side, f"#/components/schemas/{name}")


def reply_schema(role: str) -> "Schema":
    return named_schema("reply", ROLES[role].reply_model)


def request_schema(request: Json) -> "Schema":
    """The schema of a select request, which is made of either records or one text."""
    name = "ContextRequest" if "records" in request else "SimpleTextContextRequest"
    return named_schema("request", name)


def _resolve(definition: Json | bool, side: str, pointer: str) -> "Schema":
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

    def accepts(self, value: Any) -> bool:
        try:
            return self._validator.is_valid(value)
        except ValueError:  # A lone surrogate, or an object that is not JSON.
            return False

    def errors(self, value: Any) -> list[jsonschema_rs.ValidationError]:
        """Why `value` is not accepted. Empty if it is one that the validator cannot read."""
        try:
            return list(self._validator.iter_errors(value))
        except ValueError:
            return []

    @cached_property
    def fields(self) -> dict[str, "Schema"]:
        """The schema of each named property."""
        properties = self.definition.get("properties", {})
        return {name: self._child(part, f"properties/{name}") for name, part in properties.items()}

    @cached_property
    def members(self) -> "Schema | None":
        """The schema of an array's items, or of a typed map's values."""
        if "prefixItems" in self.definition or "patternProperties" in self.definition:
            return None
        for keyword in ("items", "additionalProperties"):
            if self.definition.get(keyword):
                return self._child(self.definition[keyword], keyword)
        return None

    @cached_property
    def alternatives(self) -> list["Schema"]:
        """The branches of a plain union, or else just this schema."""
        if "anyOf" not in self.definition or self.fields:
            return [self]
        found: list[Schema] = []
        for index, branch in enumerate(self.definition["anyOf"]):
            found += self._child(branch, f"anyOf/{index}").alternatives
        return found

    @cached_property
    def types(self) -> list[str]:
        """The JSON types that this schema allows. Empty means any."""
        found: set[str] = set()
        for alternative in self.alternatives:
            implied = ["object"] if alternative.fields else []
            types = alternative.definition.get("type", implied)
            if not types:
                return []
            found.update(types)
        return sorted(found)

    @cached_property
    def known_values(self) -> frozenset[str]:
        """The values of a string enum, open or closed."""
        values: list[Any] = []
        for alternative in self.alternatives:
            values += alternative.definition.get("enum", [])
            values += alternative.definition.get("x-extensible-enum", [])
        return frozenset(value for value in values if isinstance(value, str))

    @cached_property
    def _validator(self) -> jsonschema_rs.Draft202012Validator:
        return jsonschema_rs.Draft202012Validator({**self.definition, "$defs": _BUNDLE[self._side]})

    def _child(self, definition: Json | bool, place: str) -> "Schema":
        return _resolve(definition, self._side, f"{self.pointer}/{place}")
