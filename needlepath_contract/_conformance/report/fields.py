"""Walk a reply beside its schema, to find which fields it has and what the spec lacks (drift)."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from needlepath_contract._conformance.report.model import DriftEntry
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import Schema
from needlepath_contract._text import holds_key, json_type

_MOST_ENTRIES = 200
_DEEPEST = 8
_FIELD_NAME = re.compile(r"[a-z][a-z0-9]{0,20}(_[a-z0-9]{1,20}){0,6}")


class _Shape:
    """What the spec lists for the values of one schema, over all the branches of a union."""

    def __init__(self, schema: Schema) -> None:
        objects = [branch for branch in schema.alternatives if branch.fields]
        arrays = [branch for branch in schema.alternatives if "array" in branch.types]
        self.pointer = objects[0].pointer if objects else schema.pointer
        self.fields = {name: field for branch in objects for name, field in branch.fields.items()}
        self.items = arrays[0].members if arrays else None
        self.values = schema.known_values
        # The keys of a typed map, or of an object with no listed fields, are data.
        self.lists_every_key = bool(objects) and not any(branch.members for branch in objects)


_shape = cache(_Shape)


def _walk(shape: _Shape, value: Any, path: str) -> Iterator[tuple[_Shape, Any, str]]:
    """Each object and enum value in a reply that the spec describes, with its shape and path."""
    if type(value) is list and shape.items and path.count("[") < _DEEPEST:
        for item in value:
            yield from _walk(_shape(shape.items), item, f"{path}[]")
    elif type(value) is dict:
        yield shape, value, path
        for name, field in _fields_to_visit(shape):
            if name in value and path.count(".") < _DEEPEST:
                yield from _walk(field, value[name], f"{path}.{name}")
    elif type(value) is str and shape.values:
        yield shape, value, path


@cache
def _fields_to_visit(shape: _Shape) -> list[tuple[str, _Shape]]:
    fields = [(name, _shape(schema)) for name, schema in shape.fields.items()]
    return [(name, field) for name, field in fields if field.fields or field.items or field.values]


def field_paths(exchange: Exchange, root: str) -> dict[str, bool]:
    """The path of each field that a reply has, and whether the spec lists it. Null is no value."""
    return {
        f"{path}.{_safe_key(name, exchange)}": name in shape.fields
        for shape, value, path in _walk(_shape(exchange.schema), exchange.raw_reply, root)
        if type(value) is dict and shape.lists_every_key
        for name, field in value.items()
        if field is not None
    }


def _safe_key(name: str, exchange: Exchange) -> str:
    """A key that reads as a field's name is shown. Any other string could be record text."""
    is_a_name = _FIELD_NAME.fullmatch(name) and not holds_key(name, exchange.api_key)
    return name if is_a_name else exchange.redact(name)


class _Novelty(NamedTuple):
    kind: Literal["key", "value"]
    pointer: str
    name: str


class Drift:
    """Keys and enum values that a server sends and the spec lacks. They never fail a run."""

    def __init__(self) -> None:
        self._found: dict[_Novelty, tuple[str, Counter[str]]] = {}
        """The path at which each was first seen, and how often it had each JSON type."""

    def add(self, exchange: Exchange) -> None:
        for shape, value, path in _walk(_shape(exchange.schema), exchange.raw_reply, "$"):
            if type(value) is str and value not in shape.values:
                self._note(exchange, _Novelty("value", shape.pointer, value), path, value)
            elif type(value) is dict and shape.lists_every_key:
                for key in value.keys() - shape.fields.keys():
                    self._note(exchange, _Novelty("key", shape.pointer, key), path, value[key])

    def entries(self) -> list[DriftEntry]:
        return [_entry(novelty, *self._found[novelty]) for novelty in sorted(self._found)]

    def _note(self, exchange: Exchange, novelty: _Novelty, path: str, value: Any) -> None:
        if novelty not in self._found:
            if len(self._found) >= _MOST_ENTRIES:
                return
            kind, _, name = novelty
            name = _safe_key(name, exchange) if kind == "key" else exchange.redact(name)
            novelty = novelty._replace(name=name)
        _, types = self._found.setdefault(novelty, (path, Counter()))
        types[json_type(value)] += 1


def _entry(novelty: _Novelty, path: str, types: Counter[str]) -> DriftEntry:
    keyword, paste = "x-extensible-enum", json.dumps(novelty.name)
    if novelty.kind == "key":
        keyword, paste = "properties", f"{paste}: {_schema_in_yaml(set(types))}"
    return DriftEntry(
        kind=novelty.kind,
        path=path,
        name=novelty.name,
        schema=novelty.pointer,
        count=types.total(),
        types=sorted(types),
        paste_at=f"{novelty.pointer}/{keyword}",
        paste=paste,
    )


def _schema_in_yaml(types: set[str]) -> str:
    if types == {"null"}:
        return "{}"
    names = sorted(types - {"integer"} if "number" in types else types)
    listed = json.dumps(names[0] if len(names) == 1 else names)
    return f"{{type: {listed}, items: {{}}}}" if "array" in types else f"{{type: {listed}}}"


def describe_drift(kind: str, name: str, path: str) -> str:
    return f"new {kind} {json.dumps(name)} in {path}"
