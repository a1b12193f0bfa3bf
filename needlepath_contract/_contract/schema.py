"""The spec's routes and schemas at run time.

jsonschema-rs says whether a value is valid, quickly enough to ask on every call. Only when it says
no is jsonschema imported, to explain why.
"""

import json
import math
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

import jsonschema_rs

from needlepath_contract._routes import ROLES, load_bundle
from needlepath_contract._text import json_type
from needlepath_contract.errors import ConfigurationError

Json = dict[str, Any]

_BUNDLE: Json = load_bundle()
PRODUCTION_URL: str = _BUNDLE["server"]
BASE_PATH: str = _BUNDLE["base_path"]
"""The path in the spec's server URL, such as /v1, which the paths of its routes leave out."""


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
            return self._is_valid(value)
        except ValueError:  # A lone surrogate, or an object that is not JSON.
            return False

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
    def standalone(self) -> Json:
        """The definition, with everything that its references lead to."""
        return {**self.definition, "$defs": _BUNDLE[self._side]}

    @cached_property
    def _is_valid(self) -> Callable[[Any], bool]:
        return jsonschema_rs.Draft202012Validator(self.standalone).is_valid

    def _child(self, definition: Json | bool, place: str) -> "Schema":
        return _resolve(definition, self._side, f"{self.pointer}/{place}")


@cache
def explaining_validator() -> Any:
    """jsonschema's validator class, made to agree with jsonschema-rs on NaN and on patterns."""
    from jsonschema import Draft202012Validator, ValidationError, validators

    def pattern(validator: Any, rule: str, value: Any, schema: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not Schema({"pattern": rule}, "reply", "").accepts(value):
            yield ValidationError("no match")

    def is_finite_number(checker: Any, value: Any) -> bool:
        return bool(stock_checker.is_type(value, "number") and abs(value) < math.inf)

    stock_checker = Draft202012Validator.TYPE_CHECKER
    checker = stock_checker.redefine("number", is_finite_number)
    extend: Callable[..., Any] = validators.extend
    return extend(Draft202012Validator, {"pattern": pattern}, type_checker=checker)


def explain(error: Any, path: str) -> Mismatch:
    """A jsonschema error, in words that leave out the value unless it is a number."""
    keyword, rule, value = error.validator, error.validator_value, error.instance
    is_nan_or_infinite = isinstance(value, float) and not math.isfinite(value)
    found = str(value) if is_nan_or_infinite else json_type(value)
    if keyword == "type":
        return Mismatch(path, rule if isinstance(rule, str) else " or ".join(rule), found)

    if keyword == "anyOf":
        expected = "one of the allowed forms"
    elif keyword == "enum":
        expected = "one of " + ", ".join(map(json.dumps, rule))
        found = f"another {found}"
    elif keyword:
        expected = f"{keyword} {json.dumps(rule)}"
    else:
        expected = "no value"
    return Mismatch(path, expected, value if type(value) in (int, float) else found)
