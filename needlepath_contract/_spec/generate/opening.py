"""Force a normal form open, so that what a server adds tomorrow breaks nothing today."""

import json
from collections import defaultdict

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json

TAGS = "x-tags"
"""On a member of a tagged union, the values of the fields that name it."""
UNKNOWN_TAG = "x-unknown-tag"
"""Marks the member that a tagged union gains for every other tag."""

# These ask a question about a value. Opening them would change the answer.
_TESTS = ("not", "if", "contains")


def force_open(document: Json, side: str | None = None) -> tuple[Json, dict[str, list[str]]]:
    """An open copy of `document`, and the places of the objects and enums that were opened.

    Every object takes unknown keys. An enum or a tagged union opens if a server may send it, and
    stays closed if only a client does, since the server will refuse other values. A field is not
    required on the side where it never travels. With `side`, all schemas are on that side alone.
    """
    document = json.loads(json.dumps(document))  # Unlike deepcopy, this shares nothing.
    schemas = [
        (place, schema, {side} if side else sides)
        for name, root, sides in walk.roots(document)
        for place, schema in walk.descend(root, name, skip=_TESTS)
    ]
    # Tags are constants, so they have to be found before the enums open.
    unions = [schema for _, schema, _ in schemas if "anyOf" in schema and side != "request"]
    for union, members in [(union, _tagged_members(document, union)) for union in unions]:
        union["anyOf"] = members or union["anyOf"]

    opened = defaultdict(list)
    for place, schema, sides in schemas:
        for keyword in walk.CLOSERS:
            if schema.get(keyword) is False:
                del schema[keyword]
                opened["objects"].append(place)
        if "enum" in schema and "reply" in sides:
            schema |= {"type": walk.types(schema) or ["null"], walk.OPEN_ENUM: walk.values(schema)}
            del schema["enum"]
            opened["enums"].append(place)
        for name, field in schema.get("properties", {}).items():
            notes = walk.all_notes(document, field)
            if name in schema.get("required", []) and any(
                notes.get(walk.ABSENT_FLAG[it]) for it in sides
            ):
                schema["required"].remove(name)
    return document, opened


def _tagged_members(document: Json, union: Json) -> list[Json]:
    """The members of a union, each held to its own tag, and one more for all other tags.

    There are none if neither a discriminator nor constant fields tell its objects apart.
    """
    if (
        sum(walk.types(member) != ["null"] for member in union["anyOf"]) < 2
        and "discriminator" not in union
    ):
        return []
    branches = walk.branches(document, union)
    tags = [walk.tags(document, branch) for branch in branches]
    distinct = defaultdict(set)
    for tag in tags:
        for name, values in tag.items():
            distinct[name].add(walk.canonical(values))
    declared = union.get("discriminator", {}).get("propertyName")
    tags = [
        {name: it[name] for name in it if len(distinct[name]) > 1 or name == declared}
        for it in tags
    ]

    tagged, others, tests = [], [], []
    for branch, tag in zip(branches, tags, strict=True):
        if tag:
            tests.append({"properties": {name: {"enum": tag[name]} for name in tag}})
            tagged.append(
                walk.as_member(branch) | {TAGS: tag, "if": tests[-1], "else": walk.NOTHING}
            )
        else:
            others.append(walk.as_member(branch))
    unknown = {"type": ["object"], UNKNOWN_TAG: True, "not": {"anyOf": tests}}
    return [*tagged, *others, unknown] if tagged else []
