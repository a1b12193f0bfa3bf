"""Unions whose objects are told apart by a tag: a `discriminator`, or a constant field."""

import itertools
import json
from collections import defaultdict
from typing import Any

import attrs

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json, Source


class Mappings:
    """Spells out the discriminator mappings of a source, with the entries that they imply."""

    def __init__(self, source: Source, components: Json) -> None:
        self._source = source
        self._components = {name: item for name, item in components.items() if type(item) is dict}
        self._names = {id(schema): name for name, schema in self._components.items()}
        self._subtypes: dict[int, list[Json]] = defaultdict(list)
        for schema in self._components.values():
            for member in schema.get("allOf", []):
                self._subtypes[id(source.follow(member))].append(schema)

    def complete(self, schema: Json) -> Json:
        """A reference for each tag. A target that is no component stays as it was written."""
        mapping = {}
        for tag, target in (schema["discriminator"].get("mapping") or {}).items():
            found = self._components.get(target) or self._source.look_up(target)
            name = self._names.get(id(found))
            mapping[tag] = walk.reference(name) if name else target

        # A schema that the mapping leaves out has its own name for a tag.
        mapped = {walk.ref_name(target) for target in mapping.values()}
        for candidate in self._branches(schema) or self._descendants(schema):
            name = self._names.get(id(candidate))
            if name and name not in mapped:
                mapping.setdefault(name, walk.reference(name))
        return mapping

    def _branches(self, schema: Json) -> list[Any]:
        found = []
        for branch in [*schema.get("oneOf", []), *schema.get("anyOf", [])]:
            is_reference = isinstance(branch, dict) and "$ref" in branch
            found.append(self._source.target(branch) if is_reference else branch)
        return found

    def _descendants(self, parent: Json) -> list[Json]:
        found: dict[int, Json] = {}
        pending = list(self._subtypes[id(parent)])
        while pending:
            subtype = pending.pop()
            if id(subtype) not in found:
                found[id(subtype)] = subtype
                pending += self._subtypes[id(subtype)]
        return list(found.values())


@attrs.frozen
class Tag:
    field: str
    values: list[list[Any]]
    """The values that name each branch of the union. A branch that has no tag has none."""


def find_tag(document: Json, union: Json) -> Tag | None:
    """The field that tells the branches of a union in the normal form apart, if one does."""
    branches = union.get("anyOf", [])
    objects = [_objects(document, branch) for branch in branches]
    if "discriminator" in union:
        tag = _declared_tag(document, union, objects)
        return tag if any(tag.values) else None

    holders = itertools.chain(*objects)
    fields = dict.fromkeys(field for schema in holders for field in schema["properties"])
    best, most = None, 1
    for field in fields:
        values = [_listed_values(document, schemas, field) for schemas in objects]
        kinds = _count_distinct(values)
        if kinds > most:
            best, most = Tag(field, values), kinds
    return best


def _declared_tag(document: Json, union: Json, objects: list[list[Json]]) -> Tag:
    field = union["discriminator"]["propertyName"]
    mapping = union["discriminator"]["mapping"]
    values = []
    for branch, schemas in zip(union["anyOf"], objects, strict=True):
        own_ids = {id(walk.deref(document, branch)), *map(id, schemas)}
        mapped = [tag for tag in mapping if id(walk.deref(document, mapping[tag])) in own_ids]
        listed = _listed_values(document, schemas, field)
        # A branch that inherits the enum of all tags has no claim to the other branches' values.
        values.append(mapped + [value for value in listed if not _is_mapped(value, mapping)])
    return Tag(field, values)


def _is_mapped(value: Any, mapping: Json) -> bool:
    return isinstance(value, str) and value in mapping


def _objects(document: Json, branch: Any) -> list[Json]:
    """The object schemas that a branch stands for. It has several if it is a union itself."""
    found: dict[int, Json] = {}
    pending = [branch]
    while pending:
        schema = walk.deref(document, pending.pop())
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            if "properties" not in schema:
                pending += reversed(schema.get("anyOf", []))
    return [schema for schema in found.values() if "properties" in schema]


def _listed_values(document: Json, objects: list[Json], field: str) -> list[Any]:
    """The values that `objects` list for a field. Empty unless each uses it as a tag is used."""
    values = []
    for holder in objects:
        schema = walk.deref(document, holder["properties"].get(field)) or {}
        listed = schema.get("enum") or schema.get("x-extensible-enum", [])
        listed = [value for value in listed if isinstance(value, str | int)]
        is_tag = len(listed) == 1 or field in holder.get("required", [])
        if not listed or not is_tag:
            return []
        values += listed
    return list(dict.fromkeys(values))


def _count_distinct(values: list[list[Any]]) -> int:
    """How many kinds of branch the values tell apart, or 0 if two kinds share a value."""
    kinds = {frozenset(map(json.dumps, listed)) for listed in values if listed}
    overlap = sum(map(len, kinds)) > len(frozenset().union(*kinds))
    return 0 if overlap else len(kinds)
