"""Keys and enum values that a server sends and the spec lacks. This is news, never a failure."""

import json
import re
from functools import cache
from typing import Any

from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.redaction import holds_key
from needlepath_contract._contract.schema import Json, Schema
from needlepath_contract._text import json_type

MAX_ENTRIES = 200
_FIELD_NAME = re.compile(r"[a-z][a-z0-9]{0,20}(_[a-z0-9]{1,20}){0,6}")


class _Plan:
    """What to look at in a value of one shape. Most values need no look at all."""

    def __init__(self, shape: Schema) -> None:
        objects = [option for option in shape.alternatives if option.fields]
        self.pointer = objects[0].pointer if objects else shape.pointer
        fields = {name: inner for o in objects for name, inner in o.fields.items()}
        # The keys of a typed map, or of an object with no listed fields, are data.
        self.closed = bool(objects) and not any(option.members for option in objects)
        self.names = frozenset(fields)
        self.items = next((o.members for o in shape.alternatives if "array" in o.types), None)
        self.known = shape.known_values
        self.inner = [(name, s) for name, s in fields.items() if _matters(s)]


def _matters(shape: Schema, depth: int = 0) -> bool:
    inside = (o.members for o in shape.alternatives if "array" in o.types and depth < 4)
    listed = shape.known_values or any(option.fields for option in shape.alternatives)
    return bool(listed) or any(items and _matters(items, depth + 1) for items in inside)


_plan = cache(_Plan)


class Drift:
    def __init__(self) -> None:
        self._found: dict[tuple[str, str, str], Json] = {}

    def add(self, x: Exchange) -> None:
        self._visit(x, _plan(x.schema), x.raw_reply, "$")

    def _visit(self, x: Exchange, plan: _Plan, value: Any, path: str) -> None:
        if type(value) is dict:
            if plan.closed and not plan.names.issuperset(value):
                for key in value.keys() - plan.names:
                    self._note(x, "key", plan.pointer, path, key, json_type(value[key]))
            for name, shape in plan.inner:
                inner = value.get(name)
                if inner is not None and not (type(inner) is str and inner in shape.known_values):
                    self._visit(x, _plan(shape), inner, f"{path}.{name}")
        elif type(value) is list and plan.items:
            items, at = _plan(plan.items), f"{path}[]"
            for item in value:
                self._visit(x, items, item, at)
        elif type(value) is str and plan.known and value not in plan.known:
            self._note(x, "value", plan.pointer, path, value, "string")

    def _note(self, x: Exchange, kind: str, pointer: str, path: str, name: str, type: str) -> None:
        entry = self._found.get((kind, pointer, name))
        if entry is None:
            if len(self._found) >= MAX_ENTRIES:
                return
            plain = kind == "key" and _FIELD_NAME.fullmatch(name) and not holds_key(name, x.api_key)
            label = name if plain else x.redact(name)
            fresh = {"kind": kind, "path": path, "name": label, "schema": pointer}
            entry = self._found.setdefault(
                (kind, pointer, label), fresh | {"count": 0, "types": set()}
            )
        entry["count"] += 1
        entry["types"].add(type)

    def entries(self) -> list[Json]:
        found = (self._found[key] for key in sorted(self._found))
        return [e | {"types": sorted(e["types"]), **_advice(e)} for e in found]


def _advice(entry: Json) -> Json:
    """The YAML to add to the spec, and the place for it."""
    name, types = json.dumps(entry["name"]), entry["types"]
    if entry["kind"] == "value":
        return {"paste_at": f"{entry['schema']}/x-extensible-enum", "paste": name}
    kinds = sorted(types - {"integer"} if "number" in types else types)
    listed = json.dumps(kinds[0] if len(kinds) == 1 else kinds)
    schema = "" if kinds == ["null"] else f"type: {listed}" + ", items: {}" * ("array" in kinds)
    return {"paste_at": f"{entry['schema']}/properties", "paste": f"{name}: {{{schema}}}"}
