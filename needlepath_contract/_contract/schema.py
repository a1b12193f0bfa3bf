"""The spec's schemas at run time. jsonschema-rs says yes quickly, and jsonschema explains a no."""

import json
import math
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple

import jsonschema_rs

from needlepath_contract._text import json_type
from needlepath_contract.errors import ConfigurationError

Json = dict[str, Any]
Path = tuple[str | int, ...]

MAX_FLAWS = 50
BROKEN: Any = object()

_BUNDLE: Json = json.loads((files("needlepath_generated") / "schema.json").read_bytes())
PRODUCTION_URL: str = _BUNDLE["server"]


class Flaw(NamedTuple):
    """One place where a value departs from its schema. It never quotes text."""

    path: Path
    keyword: str
    expected: str
    found: str

    @property
    def where(self) -> str:
        return json_path(self.path)


def json_path(path: Path) -> str:
    return "$" + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)


def route(role: str) -> tuple[str, str]:
    """The method and path of a route."""
    if role not in _BUNDLE["routes"]:
        raise ConfigurationError(f"the spec that the bindings were made from has no {role} route")
    method, path = _BUNDLE["routes"][role]
    return method, path


def has_route(role: str) -> bool:
    return role in _BUNDLE["routes"]


@cache
def shape(side: str, name: str) -> "Shape":
    """A named schema of the "request" or the "reply" side."""
    return _resolved(_BUNDLE[side][name], side, f"#/components/schemas/{name}")


def _resolved(schema: Json | bool, side: str, pointer: str) -> "Shape":
    if isinstance(schema, dict) and "$ref" in schema:
        return shape(side, schema["$ref"].removeprefix("#/$defs/"))
    return Shape(schema, side, pointer)


@cache
def explainer() -> Any:
    """jsonschema's validator class, made to agree with jsonschema-rs on NaN and on patterns."""
    from jsonschema import Draft202012Validator, ValidationError, validators

    def pattern(validator: Any, rule: str, value: Any, schema: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not Shape({"pattern": rule}, "reply", "").accepts(value):
            yield ValidationError("no match")

    stock = Draft202012Validator.TYPE_CHECKER
    checker = stock.redefine(
        "number", lambda _, value: stock.is_type(value, "number") and abs(value) < math.inf
    )
    extend: Callable[..., Any] = validators.extend
    return extend(Draft202012Validator, {"pattern": pattern}, type_checker=checker)


def explain(error: Any, path: Path) -> Flaw:
    """A jsonschema error in words that leave out the value, unless it is a number."""
    value, rule = error.instance, error.validator_value
    finite = not isinstance(value, float) or math.isfinite(value)
    found = json_type(value) if finite else str(value)
    if error.validator == "type":
        return Flaw(path, "type", rule if isinstance(rule, str) else " or ".join(rule), found)
    if error.validator == "anyOf":
        expected = "one of the allowed forms"
    elif error.validator == "enum":
        expected, found = "one of " + ", ".join(map(json.dumps, rule)), f"another {found}"
    else:
        expected = f"{error.validator} {json.dumps(rule)}" if error.validator else "no value"
    if type(value) in (int, float) and abs(value) < 1e15:
        found = str(value)
    return Flaw(path, str(error.validator), expected, found)


class Shape:
    """One schema, compiled when first used."""

    def __init__(self, schema: Json | bool, side: str, pointer: str) -> None:
        self.schema: Json = schema if isinstance(schema, dict) else {"not": {}}
        self.pointer = pointer
        self.required: list[str] = self.schema.get("required", [])
        self._side = side

    def _inner(self, schema: Json | bool, place: str) -> "Shape":
        return _resolved(schema, self._side, f"{self.pointer}/{place}")

    @cached_property
    def fields(self) -> dict[str, "Shape"]:
        listed = self.schema.get("properties", {})
        return {name: self._inner(inner, f"properties/{name}") for name, inner in listed.items()}

    @cached_property
    def members(self) -> "Shape | None":
        """The shape of an array's items, or of a typed map's values."""
        if "prefixItems" in self.schema or "patternProperties" in self.schema:
            return None
        keys = (key for key in ("items", "additionalProperties") if self.schema.get(key))
        return next((self._inner(self.schema[key], key) for key in keys), None)

    @cached_property
    def options(self) -> list["Shape"]:
        """The alternatives of a plain union, or else just this shape."""
        if "anyOf" not in self.schema or self.fields:
            return [self]
        branches = (self._inner(s, f"anyOf/{i}") for i, s in enumerate(self.schema["anyOf"]))
        return [option for branch in branches for option in branch.options]

    @cached_property
    def kinds(self) -> list[str]:
        """The JSON types that this shape allows. Empty means any."""
        each = [o.schema.get("type", ["object"] if o.fields else []) for o in self.options]
        return sorted({kind for kinds in each for kind in kinds}) if all(each) else []

    @cached_property
    def known(self) -> frozenset[str]:
        """The values of a string enum, open or closed."""
        lists = (o.schema.get(k, []) for o in self.options for k in ("enum", "x-extensible-enum"))
        return frozenset(value for values in lists for value in values if isinstance(value, str))

    @cached_property
    def _standalone(self) -> Json:
        return {**self.schema, "$defs": _BUNDLE[self._side]}

    @cached_property
    def _is_valid(self) -> Callable[[Any], bool]:
        return jsonschema_rs.Draft202012Validator(self._standalone).is_valid

    def accepts(self, value: Any) -> bool:
        try:
            return self._is_valid(value)
        except ValueError:  # A lone surrogate, or an object that is not JSON.
            return False

    def option_for(self, value: Any) -> "Shape | None":
        """The alternative that `value` is nearest to, or None if none has its type."""
        kind = json_type(value)
        alike = {"integer": "number", "number": "integer"}.get(kind, kind)
        fitting = [o for o in self.options if not o.kinds or kind in o.kinds or alike in o.kinds]
        keys = value.keys() if kind == "object" else set()
        return max(fitting, key=lambda option: len(keys & option.fields.keys()), default=None)

    def mend(self, value: Any, path: Path, flaws: list[Flaw]) -> Any:
        """`value` without the parts that a model cannot hold, or BROKEN. Adds to `flaws`."""
        if self.accepts(value):
            return value
        option = self.option_for(value)
        if option is None:  # An emptied container is as wrong as a full one, and quick to explain.
            sample = type(value)() if type(value) in (dict, list) else value
            return self._judge({"type": self.kinds}, sample, path, flaws)
        if isinstance(value, dict) and not option._parts_are_sound(value):
            kept = option.mend_fields(value, path, flaws)
            return kept if all(name in kept for name in option.required) else BROKEN
        members = option.members
        if isinstance(value, list) and members and not all(map(members.accepts, value)):
            items = []
            for index, item in enumerate(value):
                items.append(members.mend(item, (*path, index), flaws))
                if items[-1] is BROKEN and len(flaws) >= MAX_FLAWS:
                    break
            return BROKEN if any(item is BROKEN for item in items) else items
        return self._judge(option._standalone, value, path, flaws)

    def mend_fields(self, value: Json, path: Path, flaws: list[Flaw]) -> Json:
        """The fields of `value` that a model can hold."""
        for name in self.required:
            if name not in value and _has_room(flaws, (*path, name)):
                kinds = self.fields[name].kinds if name in self.fields else []
                expected = " or ".join(kinds) or "a value"
                flaws.append(Flaw((*path, name), "required", expected, "no such field"))
        kept = {}
        for name, item in value.items():
            # A key that the spec does not name is data, and may be somebody's text.
            inner, key = (self.fields[name], name) if name in self.fields else (self.members, "*")
            item = inner.mend(item, (*path, key), flaws) if inner else item
            if item is not BROKEN:
                kept[name] = item
        return kept

    def _parts_are_sound(self, value: Json) -> bool:
        inner = ((self.fields.get(name, self.members), item) for name, item in value.items())
        present = all(name in value for name in self.required)
        return present and all(part is None or part.accepts(item) for part, item in inner)

    @staticmethod
    def _judge(schema: Json, value: Any, path: Path, flaws: list[Flaw]) -> Any:
        if not _has_room(flaws, path):
            return BROKEN
        found = [explain(error, path) for error in explainer()(schema).iter_errors(value)]
        mistyped = [flaw for flaw in found if flaw.keyword == "type"]
        flaws += mistyped[:1] or found[:MAX_FLAWS]
        return BROKEN if mistyped else value


def _has_room(flaws: list[Flaw], path: Path) -> bool:
    return len(flaws) < MAX_FLAWS or len(path) == 1
