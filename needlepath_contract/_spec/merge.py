"""The schemas of the normal form.

A schema is the sum of its parts: itself, and all that it reaches through `$ref` and `allOf`. When
one component already says all that the parts say, the result is a reference to it, with only notes
beside it. Otherwise the parts are merged keyword by keyword. Keywords that cannot be merged, such
as a second `not`, are all that is left in `allOf`.
"""

import itertools
from collections import defaultdict
from typing import Any

from needlepath_contract._spec import dialect, walk
from needlepath_contract._spec.load import MAX_VALUES, Json, Source
from needlepath_contract._spec.tags import Mappings

# Merged schemas are written out in place. Past this many references they get a name instead, so
# that schemas which refer to each other cannot expand without end.
_MAX_INLINED_REFERENCES = 2

# The keywords of a group have their meaning only together, so they must come from the same part.
_GROUPS = [
    ("if", "then", "else"),
    ("contains", "minContains", "maxContains"),
    ("contentSchema", "contentMediaType", "contentEncoding"),
]
_TUPLE_GROUP = ("prefixItems", "items")
_MERGEABLE = {
    "type",
    "enum",
    "required",
    *walk.SCHEMA_KEYWORDS,
    *walk.MAP_KEYWORDS,
    *walk.LOWER_BOUNDS,
    *walk.UPPER_BOUNDS,
}


class Merger:
    """Turns the schemas of one source into normal ones."""

    def __init__(self, source: Source, components: Json) -> None:
        self._source = source
        self._given = components
        self._names = {id(item): name for name, item in components.items() if type(item) is dict}
        self._checked: set[int] = set()
        self._budget = MAX_VALUES // 2 + 10 * source.size
        # A merge is known by the ids of its parts.
        self._inlining: list[frozenset[int]] = []
        self._added_names: dict[frozenset[int], str] = {}
        self._added: dict[str, list[Json]] = {}
        for component in components.values():
            if isinstance(component, dict):
                self._check(component)
        self._mappings = Mappings(source, components)

    def schema(self, holder: Json) -> Any:
        """The normal form of the schema that a parameter, header or media type has."""
        if "schema" not in holder:
            return {}
        dialect.check_is_schema(self._source, holder, "schema")
        return self._all_of([holder["schema"]])

    def components(self) -> Json:
        """Every named schema. Call this last, since merging can add names."""
        schemas = {}
        for name, component in self._given.items():
            dialect.check_is_schema(self._source, self._given, name)
            schemas[name] = self._all_of([component], is_definition=True)
        while unbuilt := [name for name in self._added if name not in schemas]:
            for name in unbuilt:
                schemas[name] = self._merge(self._added[name])
        return schemas

    def _all_of(self, schemas: list[Any], is_definition: bool = False) -> Any:
        """One schema for the values that all of `schemas` allow."""
        parts = self._parts(schemas)
        if parts is None:
            return False
        if is_definition:
            result = self._merge(parts)
        else:
            result = self._as_reference(parts) or self._inline(parts)
        if all(map(_says_nullable, schemas)) and any(map(_rules, parts)):
            return _or_null(result)
        return result

    def _parts(self, schemas: list[Any]) -> list[Json] | None:
        """All that `schemas` demand through `$ref` and `allOf`, or None if one is `false`."""
        found: dict[int, Json] = {}
        pending = schemas[::-1]
        while pending:
            part = pending.pop()
            self._spend(part)
            if part is False:
                return None
            if part is True or id(part) in found:
                continue
            self._check(part)
            found[id(part)] = part
            pending += reversed(part.get("allOf", []))
            if "$ref" in part:
                pending.append(self._source.target(part))
        return list(found.values())

    def _check(self, part: Json) -> None:
        if id(part) not in self._checked:
            self._checked.add(id(part))
            dialect.check_keywords(self._source, part)
            self._source.follow(part)

    def _spend(self, part: Any) -> None:
        self._budget -= 1
        if self._budget < 0:
            place = self._source.place(part)
            raise self._source.error(place, "the schemas expand past the size limit")

    def _as_reference(self, parts: list[Json]) -> Json | None:
        """A reference to the component that says all that `parts` say, if there is one."""
        for part in parts:
            if id(part) not in self._names:
                continue
            own_parts = self._parts([part]) or []
            own_ids = set(map(id, own_parts))
            own_types = {name for own in own_parts for name in walk.types(own)}
            others = [other for other in parts if id(other) not in own_ids]
            if all(_adds_nothing(other, own_types) for other in others):
                return walk.reference(self._names[id(part)]) | _first_notes(others)
        return None

    def _inline(self, parts: list[Json]) -> Json:
        """The merge of `parts`, or a reference to it if it holds itself or lies too deep."""
        references = [part["$ref"] for part in parts if "$ref" in part]
        if not references:
            return self._merge(parts)

        ruling = [part for part in parts if _rules(part)]
        key = frozenset(map(id, ruling))
        if key not in self._added_names:
            if key in self._inlining or len(self._inlining) >= _MAX_INLINED_REFERENCES:
                self._added_names[key] = self._free_name(references[0])
                self._added[self._added_names[key]] = ruling
            else:
                self._inlining.append(key)
                merged = self._merge(parts)
                self._inlining.pop()
                if key not in self._added_names:
                    return merged
        others = [part for part in parts if id(part) not in key]
        return walk.reference(self._added_names[key]) | _first_notes(others)

    def _free_name(self, ref: str) -> str:
        name = stem = ref.rpartition("/")[2] or "Schema"
        number = 1
        while name in self._given or name in self._added:
            number += 1
            name = f"{stem}{number}"
        return name

    def _merge(self, parts: list[Json]) -> Json:
        respelled = [self._respell(part, parts) for part in parts]
        leftovers = _set_clashes_aside(respelled)
        result = self._merge_keywords(respelled)
        if leftovers:
            result["allOf"] = [self._merge_keywords([leftover]) for leftover in leftovers]
        return result | self._merge_unions(parts)

    def _merge_keywords(self, parts: list[Json]) -> Json:
        values_of = defaultdict(list)
        for part in parts:
            for keyword, value in part.items():
                values_of[keyword].append(value)
        return {keyword: self._merge_values(keyword, values_of[keyword]) for keyword in values_of}

    def _merge_values(self, keyword: str, values: list[Any]) -> Any:
        """One value for a keyword that several parts may have. The outermost part comes first."""
        if keyword in walk.SCHEMA_KEYWORDS or keyword in walk.TEST_KEYWORDS:
            return self._all_of(values)
        if keyword in walk.MAP_KEYWORDS:
            return self._merge_maps(values)
        if keyword == "prefixItems":
            return [self._all_of([item]) for item in values[0]]
        if keyword == "required":
            return list(dict.fromkeys(itertools.chain(*reversed(values))))
        if keyword == "enum":
            return [item for item in values[0] if all(item in other for other in values[1:])]
        if keyword == "type":
            return walk.common_types(values)
        if keyword in walk.LOWER_BOUNDS:
            return max(values)
        if keyword in walk.UPPER_BOUNDS:
            return min(values)
        return values[0]

    def _merge_maps(self, maps: list[Json]) -> Json:
        schemas_of: dict[str, list[Any]] = defaultdict(list)
        for mapping in reversed(maps):
            for name, schema in mapping.items():
                schemas_of[name].insert(0, schema)
        return {name: self._all_of(schemas) for name, schemas in schemas_of.items()}

    def _merge_unions(self, parts: list[Json]) -> Json:
        """One `anyOf`, with a branch for each way to pick a branch from every union in `parts`."""
        unions = []
        result: Json = {}
        for part, keyword in itertools.product(parts, ("anyOf", "oneOf")):
            # A subtype inherits its parent's union, and is itself one of the branches.
            if keyword in part and not self._is_among(part[keyword], _others(parts, part)):
                unions.append(part[keyword])
                if keyword == "oneOf":
                    result[walk.WAS_ONE_OF] = True
        if unions:
            branches = [self._all_of(list(pick)) for pick in itertools.product(*unions)]
            possible = [branch for branch in branches if not walk.has_no_type(branch)]
            result["anyOf"] = possible or [False]
        return result

    def _is_among(self, schemas: list[Any], parts: list[Json]) -> bool:
        part_ids = set(map(id, parts))
        return any(id(self._source.follow(schema)) in part_ids for schema in schemas)

    def _respell(self, part: Json, parts: list[Json]) -> Json:
        result = dialect.respell(part)
        if "discriminator" in part:
            mapping = self._mappings.complete(part)
            result["discriminator"] = part["discriminator"] | {"mapping": mapping}
            subtypes = [self._given.get(walk.ref_name(target)) for target in mapping.values()]
            if self._is_among(subtypes, _others(parts, part)):
                del result["discriminator"]  # It is inherited, and has made its choice already.
        return result


def _others(parts: list[Json], part: Json) -> list[Json]:
    return [other for other in parts if other is not part]


def _rules(part: Json) -> list[str]:
    """The keywords of `part` that limit a value."""
    return [key for key in part if not walk.is_note(key) and key not in dialect.STRUCTURE]


def _adds_nothing(part: Json, known_types: set[str]) -> bool:
    rules = _rules(part)
    return not rules or (rules == ["type"] and set(walk.types(part)) == known_types)


def _first_notes(parts: list[Json]) -> Json:
    found: Json = {}
    for part in parts:
        found = walk.notes(part) | found
    return found


def _says_nullable(schema: Any) -> bool:
    """OpenAPI 3.0 exports mean "this, or null" by `nullable` on a wrapper or in its `allOf`."""
    if not isinstance(schema, dict):
        return False
    members = [member for member in schema.get("allOf", []) if isinstance(member, dict)]
    bare = [member for member in members if not _rules(member)]
    return any(place.get("nullable") for place in [schema, *bare])


def _or_null(schema: Json) -> Json:
    if not schema.keys() & {"type", "enum", "anyOf"}:
        return {"anyOf": [schema, {"type": ["null"]}]}
    dialect.allow_null(schema)
    return schema


def _set_clashes_aside(parts: list[Json]) -> list[Json]:
    """Take out of `parts` the keywords that cannot be merged with an earlier part's."""
    groups: list[tuple[str, ...]] = list(_GROUPS)
    if any("prefixItems" in part for part in parts):
        groups.append(_TUPLE_GROUP)
    present = {keyword: None for part in parts for keyword in _rules(part)}
    handled = _MERGEABLE.union(*groups)
    groups += [(keyword,) for keyword in present if keyword not in handled]

    leftovers = []
    for group in groups:
        holders = [part for part in parts if not part.keys().isdisjoint(group)]
        seen: list[Json] = []
        for holder in holders:
            piece = {keyword: holder[keyword] for keyword in group if keyword in holder}
            if seen:
                for keyword in piece:
                    del holder[keyword]
            if piece not in seen:
                seen.append(piece)
        leftovers += seen[1:]
    return leftovers
