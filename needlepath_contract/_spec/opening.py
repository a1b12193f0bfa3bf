"""Force a normal form open, so that what a server adds tomorrow breaks nothing today."""

import json
from collections.abc import Iterator
from typing import Any

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json
from needlepath_contract._text import json_type


def force_open(document: Json, side: str | None = None) -> tuple[Json, list[str]]:
    """An open copy of `document`, and a line for each opening.

    Every object takes unknown keys. An enum opens if a server may send it, and stays closed if only
    a client does, since the server will refuse other values. A field is not required on the side
    where it never travels.

    With `side`, every schema is taken to be on that side alone.
    """
    document = json.loads(json.dumps(document))  # Unlike deepcopy, this shares nothing.
    openings = []
    for root_pointer, root, root_sides in _roots(document):
        sides = {side} if side else root_sides
        for pointer, schema in walk.descend(root, root_pointer):
            opened = _open_object(schema) + _open_enum(schema, "reply" in sides)
            openings += [f"{pointer}: {keyword}" for keyword in opened]
            for root_side in sides:
                _excuse_fields(document, schema, walk.ABSENT_FLAG[root_side])
    return document, openings


def _roots(document: Json) -> Iterator[tuple[str, Any, set[str]]]:
    """The pointer to each outermost schema, the schema, and the sides that use it."""
    on_side: dict[str, list[Any]] = {"request": [], "reply": []}
    for side, _, holder in walk.holders(document):
        on_side[side].append(holder["schema"])
    used = {side: walk.reachable(document, schemas) for side, schemas in on_side.items()}

    for side, pointer, holder in walk.holders(document):
        yield pointer, holder["schema"], {side}
    for name, schema in document["components"]["schemas"].items():
        sides = {side for side in used if name in used[side]}
        yield walk.SCHEMAS + name, schema, sides or {"reply"}


def _open_object(schema: Json) -> list[str]:
    keywords = ("additionalProperties", "unevaluatedProperties")
    closed = [keyword for keyword in keywords if schema.get(keyword) is False]
    for keyword in closed:
        del schema[keyword]
    return closed


def _open_enum(schema: Json, is_from_server: bool) -> list[str]:
    if "enum" not in schema:
        return []
    schema.setdefault("type", sorted({json_type(value) for value in schema["enum"]}) or ["null"])
    if not is_from_server:
        return []
    known = [value for value in schema.pop("enum") if value is not None]
    schema["x-extensible-enum"] = known + schema.get("x-extensible-enum", [])
    return ["enum"]


def _excuse_fields(document: Json, schema: Json, flag: str) -> None:
    properties = schema.get("properties", {})
    for name in list(schema.get("required", [])):
        if walk.is_marked(document, properties.get(name), flag):
            schema["required"].remove(name)
