"""Keys and enum values that a server sends and the spec lacks. This is news, never a failure."""

import json
import re
from functools import cache
from typing import Any, Literal, NamedTuple

import attrs

from needlepath_contract._conformance.report import DriftEntry
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.redaction import holds_key
from needlepath_contract._contract.schema import Json, Schema
from needlepath_contract._text import json_type

_MOST_ENTRIES = 200
_DEEPEST_ARRAY = 4
_FIELD_NAME = re.compile(r"[a-z][a-z0-9]{0,20}(_[a-z0-9]{1,20}){0,6}")


class _Expected:
    """What the spec lists for the values of one schema. Most values need no look at all."""

    def __init__(self, schema: Schema) -> None:
        objects = [branch for branch in schema.alternatives if branch.fields]
        fields: dict[str, Schema] = {}
        for branch in objects:
            fields |= branch.fields

        self.pointer = objects[0].pointer if objects else schema.pointer
        self.keys = frozenset(fields)
        self.values = schema.known_values
        self.items = _items_of(schema)
        # The keys of a typed map, or of an object with no listed fields, are data.
        self.lists_every_key = bool(objects) and not any(branch.members for branch in objects)
        self.fields_to_visit = [
            (name, field) for name, field in fields.items() if _can_drift(field)
        ]


_expected = cache(_Expected)


def _items_of(schema: Schema) -> Schema | None:
    arrays = [branch for branch in schema.alternatives if "array" in branch.types]
    return arrays[0].members if arrays else None


def _can_drift(schema: Schema, depth: int = 0) -> bool:
    if schema.known_values or any(branch.fields for branch in schema.alternatives):
        return True
    items = _items_of(schema)
    return items is not None and depth < _DEEPEST_ARRAY and _can_drift(items, depth + 1)


class _Novelty(NamedTuple):
    kind: Literal["key", "value"]
    pointer: str
    name: str


@attrs.define
class _Sightings:
    first_path: str
    count: int = 0
    types: set[str] = attrs.Factory(set)


class Drift:
    def __init__(self) -> None:
        self._found: dict[_Novelty, _Sightings] = {}

    def add(self, exchange: Exchange) -> None:
        self._visit(exchange, _expected(exchange.schema), exchange.raw_reply, "$")

    def entries(self) -> list[DriftEntry]:
        return [_entry(novelty, self._found[novelty]) for novelty in sorted(self._found)]

    def _visit(self, exchange: Exchange, expected: _Expected, value: Any, path: str) -> None:
        if type(value) is dict:
            self._visit_object(exchange, expected, value, path)
        elif type(value) is list and expected.items:
            items, items_path = _expected(expected.items), f"{path}[]"
            for item in value:
                self._visit(exchange, items, item, items_path)
        elif type(value) is str and expected.values and value not in expected.values:
            self._note(exchange, _Novelty("value", expected.pointer, value), path, "string")

    def _visit_object(
        self, exchange: Exchange, expected: _Expected, value: Json, path: str
    ) -> None:
        if expected.lists_every_key and not expected.keys.issuperset(value):
            for key in value.keys() - expected.keys:
                novelty = _Novelty("key", expected.pointer, key)
                self._note(exchange, novelty, path, json_type(value[key]))
        for name, schema in expected.fields_to_visit:
            field = value.get(name)
            is_listed = type(field) is str and field in schema.known_values
            if field is not None and not is_listed:
                self._visit(exchange, _expected(schema), field, f"{path}.{name}")

    def _note(self, exchange: Exchange, novelty: _Novelty, path: str, type_name: str) -> None:
        if novelty not in self._found:
            if len(self._found) >= _MOST_ENTRIES:
                return
            novelty = novelty._replace(name=_safe_name(novelty, exchange))
            self._found.setdefault(novelty, _Sightings(path))
        self._found[novelty].count += 1
        self._found[novelty].types.add(type_name)


def _safe_name(novelty: _Novelty, exchange: Exchange) -> str:
    """A key that reads as a field's name is shown. Any other string could be record text."""
    is_a_field = novelty.kind == "key" and _FIELD_NAME.fullmatch(novelty.name)
    if is_a_field and not holds_key(novelty.name, exchange.api_key):
        return novelty.name
    return exchange.redact(novelty.name)


def _entry(novelty: _Novelty, sightings: _Sightings) -> DriftEntry:
    quoted = json.dumps(novelty.name)
    if novelty.kind == "value":
        keyword, paste = "x-extensible-enum", quoted
    else:
        keyword, paste = "properties", f"{quoted}: {_schema_in_yaml(sightings.types)}"
    return DriftEntry(
        kind=novelty.kind,
        path=sightings.first_path,
        name=novelty.name,
        schema=novelty.pointer,
        count=sightings.count,
        types=sorted(sightings.types),
        paste_at=f"{novelty.pointer}/{keyword}",
        paste=paste,
    )


def _schema_in_yaml(types: set[str]) -> str:
    if types == {"null"}:
        return "{}"
    names = sorted(types - {"integer"} if "number" in types else types)
    listed = json.dumps(names[0] if len(names) == 1 else names)
    return f"{{type: {listed}, items: {{}}}}" if "array" in types else f"{{type: {listed}}}"
