"""Walk a reply beside its schema, to find which fields it has and what the spec lacks (drift)."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import attrs

from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import Schema
from needlepath_contract._text import holds_key, json_type

_MOST_ENTRIES = 200
_LONGEST_PATH = 200
_FIELD_NAME = re.compile(r"[a-z][a-z0-9]{0,20}(_[a-z0-9]{1,20}){0,6}")


@attrs.define
class DriftEntry:
    """A "key" or enum "value" that the spec lacks, with the YAML to add and the place for it."""

    kind: str
    path: str
    name: str
    schema: str
    paste_at: str
    paste: str = ""
    count: int = 0
    types: list[str] = attrs.Factory(list)


def _walk(schema: Schema, value: Any, path: str) -> Iterator[tuple[Schema, Any, str]]:
    """Each object and enum value in a reply that the spec describes, with its schema and path."""
    if type(value) is str and schema.known_values:
        yield schema, value, path
    elif type(value) is list and len(path) < _LONGEST_PATH:
        if items := next(filter(None, (each.members for each in schema.alternatives)), None):
            for item in value:
                yield from _walk(items, item, f"{path}[]")
    elif type(value) is dict and len(path) < _LONGEST_PATH:
        if not schema.fields:  # Of a union, take the branch that lists most of the keys.
            schema = max(schema.alternatives, key=lambda each: len(each.fields.keys() & value))
        if schema.fields and not schema.members:  # The keys of a map are data.
            yield schema, value, path
        for name in _fields_to_visit(schema):
            if inner := value.get(name):
                yield from _walk(schema.fields[name], inner, f"{path}.{name}")


@cache
def _fields_to_visit(schema: Schema) -> list[str]:
    return [
        name
        for name, field in schema.fields.items()
        if field.known_values or any(each.fields or each.members for each in field.alternatives)
    ]


def field_paths(exchange: Exchange, root: str) -> set[str]:
    """The path of each field that a reply has. One that is null does not count."""
    return {
        f"{path}.{_safe_key(name, exchange)}"
        for _, value, path in _walk(exchange.schema, exchange.raw_reply, root)
        if type(value) is dict
        for name, field in value.items()
        if field is not None
    }


def _safe_key(name: str, exchange: Exchange) -> str:
    """A key that reads as a field's name is shown. Any other string could be record text."""
    is_a_name = _FIELD_NAME.fullmatch(name) and not holds_key(name, exchange.api_key)
    return name if is_a_name else exchange.redact(name)


class Drift(dict[tuple[str, str, str], DriftEntry]):
    """What a server sends and the spec lacks, by kind, schema and name. It never fails a run."""

    def add(self, exchange: Exchange) -> None:
        for schema, value, path in _walk(exchange.schema, exchange.raw_reply, "$"):
            if type(value) is dict:
                for key in value.keys() - schema.fields.keys():
                    self._note("key", path, _safe_key(key, exchange), schema.pointer, value[key])
            elif value not in schema.known_values:
                self._note("value", path, exchange.redact(value), schema.pointer, value)

    def _note(self, kind: str, path: str, name: str, schema: str, value: Any) -> None:
        if (kind, schema, name) not in self and len(self) < _MOST_ENTRIES:
            paste_at = f"{schema}/{'properties' if kind == 'key' else 'x-extensible-enum'}"
            self[kind, schema, name] = DriftEntry(kind, path, name, schema, paste_at)
        if entry := self.get((kind, schema, name)):
            entry.count += 1
            entry.types = sorted({*entry.types, json_type(value)})
            entry.paste = json.dumps(name) + (_in_yaml(entry.types) if kind == "key" else "")


def _in_yaml(types: list[str]) -> str:
    """What follows the name of a new key in the spec."""
    if types == ["null"]:
        return ": {}"
    names = [name for name in types if name != "integer" or "number" not in types]
    items = ", items: {}" if "array" in types else ""
    return f": {{type: {json.dumps(names[0] if len(names) == 1 else names)}{items}}}"


def describe_drift(kind: str, name: str, path: str) -> str:
    return f"new {kind} {json.dumps(name)} in {path}"
