"""Force a normal form open, so that what a server adds tomorrow breaks nothing today."""

import json

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json

TAGS = "x-named-by"
"""On a member of a tagged union, the values of the fields that name it."""
UNKNOWN_TAG = "x-unknown-tag"
"""Marks the member that a tagged union gains for every other tag."""

# These ask a question about a value. Opening them would change the answer.
_TESTS = ("not", "if", "contains")


def force_open(document: Json, side: str | None = None) -> tuple[Json, list[str]]:
    """An open copy of `document`, and the places of the objects and enums that were opened.

    Every object takes unknown keys. An enum or a tagged union opens if a server may send it, and
    stays closed if only a client does, since the server will refuse other values. A field is not
    required on the side where it never travels. With `side`, all schemas are on that side alone.
    """
    document = json.loads(json.dumps(document))  # Unlike deepcopy, this shares nothing.
    # Tags are constants, so they have to be found before the enums open.
    if side != "request":
        unions = [it for _, it, _ in walk.all_schemas(document, _TESTS) if "anyOf" in it]
        for union, members in [(union, _tagged_members(document, union)) for union in unions]:
            union["anyOf"] = members or union["anyOf"]

    opened = []
    for place, schema, used_on in list(walk.all_schemas(document, _TESTS)):
        sides = {side} if side else used_on
        for keyword in walk.CLOSERS:
            if schema.get(keyword) is False:
                del schema[keyword]
                opened.append(place)
        if "enum" in schema and "reply" in sides:
            schema |= {"type": walk.types(schema) or ["null"], walk.OPEN_ENUM: walk.values(schema)}
            del schema["enum"]
            opened.append(place)
        for name, field in schema.get("properties", {}).items():
            is_absent = any(
                walk.all_notes(document, field).get(walk.ABSENT_FLAG[it]) for it in sides
            )
            if is_absent and name in schema.get("required", []):
                schema["required"].remove(name)
    return document, list(dict.fromkeys(opened))


def _tagged_members(document: Json, union: Json) -> list[Json]:
    """The members of a union, each held to its own tag, and one more for all other tags.

    There are none if neither a discriminator nor constant fields tell its objects apart.
    """
    declared = union.get("discriminator", {}).get("propertyName")
    if not declared and sum(walk.types(member) != ["null"] for member in union["anyOf"]) < 2:
        return []
    branches = walk.branches(document, union)
    tagged, others = [], []
    for branch in branches:
        # A constant that all branches share, such as a version, is no tag.
        tags = {
            name: values
            for name, values in branch.tags.items()
            if name == declared or any(it.tags.get(name, values) != values for it in branches)
        }
        if tags:
            test = {"properties": {name: {"enum": values} for name, values in tags.items()}}
            tagged.append(walk.as_member(branch) | {TAGS: tags, "if": test, "else": walk.NOTHING})
        else:
            others.append(walk.as_member(branch))
    unknown = {"type": ["object"], UNKNOWN_TAG: True, "not": {"anyOf": [it["if"] for it in tagged]}}
    return [*tagged, *others, unknown] if tagged else []
