"""Rewrite any OpenAPI 3.0 or 3.1 document into the normal form, so that later steps stay simple.

Each operation carries the parameters, security and servers that it inherits. Only a schema can be
a `$ref`, which names a component and has only notes beside it. `allOf` is merged, `type` is a list,
and `oneOf`, `const` and `nullable` are spelled with `anyOf`, `enum` and `type`. Keywords that mean
nothing here are kept, so that `diff` can tell when they change.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import count
from operator import or_
from typing import Any

import jsonschema_rs

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json, Source

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
# OpenAPI says to ignore these, though FastAPI exports them.
_IGNORED_PARAMETERS = ("header accept", "header content-type", "header authorization")
# These only lead to other schemas or label this one.
_STRUCTURE = ("$ref", "allOf", "nullable", "$defs", "definitions", "$anchor", "$comment")
_METASCHEMA = jsonschema_rs.Draft202012Validator(
    {"$ref": "https://json-schema.org/draft/2020-12/schema"}  # The library has its own copy.
)


def normalise(source: Source) -> Json:
    try:
        return _Routes(source).document()
    except RecursionError:
        raise source.error("#", "the document is nested too deeply") from None


class _Routes:
    """Rewrites all of a document but its schemas."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.components = source.get(source.document, "components", dict)
        self.schemas = _Schemas(source, source.get(self.components, "schemas", dict))

    def document(self) -> Json:
        source, given = self.source, self.source.document
        result = walk.without(given, "openapi", "security", "webhooks")
        result |= {"info": source.get(given, "info", dict), "servers": self.servers(given)}
        result["paths"] = self.paths(given, "paths")
        if webhooks := self.paths(given, "webhooks"):
            result["webhooks"] = webhooks
        schemas = self.schemas.definitions()
        schemes = source.map(self.components, "securitySchemes")
        return result | {"components": {"schemas": schemas, "securitySchemes": schemes}}

    def servers(self, holder: Json) -> list[str]:
        """The URL of each server, with its variables at their defaults."""
        urls = []
        for server in self.source.array(holder, "servers"):
            url = self.source.get(server, "url", str)
            for name, variable in self.source.map(server, "variables").items():
                url = url.replace(f"{{{name}}}", str(variable.get("default", f"{{{name}}}")))
            urls.append(url)
        return urls

    def paths(self, holder: Json, key: str) -> Json:
        """The operations under each path, by method."""
        items, paths = self.source.get(holder, key, dict), {}
        for path in [path for path in items if not path.startswith("x-")]:
            item = self.source.resolve(items, path)
            paths[path] = {name: self.operation(item, name) for name in _METHODS if name in item}
        return paths

    def operation(self, item: Json, method: str) -> Json:
        source, given = self.source, self.source.resolve(item, method)
        result = walk.without(walk.rules(item) | given, *_METHODS, "servers", "callbacks")
        if servers := self.servers(given) or self.servers(item):
            result["servers"] = servers
        ways = source.array(given if "security" in given else source.document, "security")
        ways = [{scheme: source.get(way, scheme, list) for scheme in way} for way in ways]
        result["security"] = ways or [{}]

        parameters = {}
        for parameter in [*source.array(item, "parameters"), *source.array(given, "parameters")]:
            if not source.get(parameter, "in", str) or not source.get(parameter, "name", str):
                raise source.error(source.place(given), "a parameter needs `name` and `in`")
            parameters[walk.parameter_name(parameter)] = self.holder(parameter)
        result["parameters"] = list(walk.without(parameters, *_IGNORED_PARAMETERS).values())

        if "requestBody" in given:
            result["requestBody"] = self.message(source.resolve(given, "requestBody"))
        replies = source.get(given, "responses", dict)
        result["responses"] = {}
        for status in [status for status in replies if not status.startswith("x-")]:
            reply = self.message(source.resolve(replies, status))
            result["responses"][status.replace("xx", "XX")] = reply
        callbacks = source.map(given, "callbacks")
        for name in callbacks:
            for url, operations in self.paths(callbacks, name).items():
                result.setdefault("callbacks", {})[f"{name} {url}"] = operations
        return result

    def message(self, given: Json) -> Json:
        """A request body or a response."""
        result = walk.without(given, "links")
        for key in ("content", "headers"):
            holders = self.source.map(given, key)
            result[key] = {name: self.holder(holders[name]) for name in holders}
        if links := self.source.map(given, "links"):
            result["links"] = {name: walk.rules(link) for name, link in links.items()}
        return result

    def holder(self, given: Json) -> Json:
        """A parameter, a header or a media type, less the settings that repeat their defaults."""
        style = "form" if given.get("in") in ("query", "cookie") else "simple"
        defaults = {"style": style, "explode": given.get("style", style) == "form"}
        defaults |= {"allowReserved": False, "allowEmptyValue": False}
        result = walk.without(given, *[key for key in defaults if given.get(key) == defaults[key]])
        result["schema"] = self.schemas.rewrite(given.get("schema", True), given)
        for name, media in self.source.map(given, "content").items():
            result["content"] = {name: self.holder(media)}
            result["schema"] = result["content"][name].pop("schema")
        if encodings := self.source.map(given, "encoding"):
            messages = {name: self.message(encoding) for name, encoding in encodings.items()}
            result["encoding"] = {
                name: walk.without(it, "content") for name, it in messages.items()
            }
        if isinstance(named := given.get("examples"), dict):
            objects = [name for name in named if isinstance(named[name], dict)]
            result["examples"] = named | {it: self.source.resolve(named, it) for it in objects}
        return result


class _Schemas:
    """Rewrites the schemas of one document.

    A schema is the sum of its parts: itself, and all that it reaches through `$ref` and `allOf`.
    One that only wraps a reference stays a reference. One that adds rules to a reference gets a
    name of its own, so that schemas which refer to each other are never expanded in place.
    """

    def __init__(self, source: Source, components: Json) -> None:
        self.source, self.components = source, components
        # A name is kept under the id of a schema, or the ids of the parts that were merged.
        self.names: dict[object, str] = {}
        self.named: dict[str, Any] = {}
        self.numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
        for name, schema in components.items():
            self.name(id(schema) if isinstance(schema, dict) else name, name, schema)

    def definitions(self) -> Json:
        """Every named schema. Call this last, since rewriting a schema can add names."""
        done: Json = {}
        while pending := list(self.named)[len(done) :]:
            for name in pending:
                merged = self.merge(self.parts(self.named[name], self.components, {}))
                done[name] = walk.or_null(merged) if _says_nullable(self.named[name]) else merged
        return done

    def rewrite(self, given: Any, holder: Any = None) -> Json:
        parts = self.parts(given, holder, {})
        targets = [self.source.target(part) for part in parts if "$ref" in part]
        result = self.refer(given, parts, targets[-1]) if targets else self.merge(parts)
        return walk.or_null(result) if _says_nullable(given) else result

    def parts(self, given: Any, holder: Any, seen: dict[int, Json]) -> list[Json]:
        """The parts of a schema, each after those that it builds on."""
        if isinstance(given, bool):
            return [walk.ANYTHING if given else walk.NOTHING]
        if not isinstance(given, dict):
            raise self.source.error(self.source.place(holder), "a schema here is not an object")
        if id(given) in seen:
            return []
        seen[id(given)] = given
        bases = self.source.get(given, "allOf", list)
        if "$ref" in given:
            self.source.resolve([given], 0)  # This refuses a chain of references that is a loop.
            bases = [self.source.target(given), *bases]
        return [part for base in bases for part in self.parts(base, given, seen)] + [given]

    def refer(self, given: Json, parts: list[Json], target: Json) -> Json:
        """A reference to `target` if the other parts add nothing to it, or else to their sum."""
        inherited = {id(part): part for part in self.parts(target, None, {})}
        own = [self.respell(part) for part in parts if id(part) not in inherited]
        kinds = {kind for part in inherited.values() for kind in self.respell(part).get("type", [])}
        place = self.source.place(target)
        if all(_adds_nothing(part, kinds) for part in own):
            name = self.name(id(target), place, target)
        else:
            ids = frozenset(id(it) for it in parts if walk.rules(walk.without(it, *_STRUCTURE)))
            own_place = self.source.place(given)
            name = self.name(ids, own_place if own_place.startswith(walk.SCHEMAS) else place, given)
        return reduce(or_, map(walk.notes, own), walk.reference(name))

    def name(self, key: object, place: str, schema: Any) -> str:
        if len(self.named) > self.source.size:  # Schemas that merge in a loop can multiply.
            raise self.source.error(place, "allOf makes more schemas than the file has values")
        if key not in self.names:
            stem = _safe_name(place.replace("/properties/", "_").rpartition("/schemas/")[2])
            names = (f"{stem}{number}" if number > 1 else stem for number in self.numbers[stem])
            self.names[key] = next(name for name in names if name not in self.named)
            self.named[self.names[key]] = schema
        return self.names[key]

    def merge(self, parts: list[Json]) -> Json:
        merged: Json = {}
        ids = {id(part) for part in parts}
        for part in map(self.respell, parts):
            # A subtype inherits its parent's union, in which the choice is already made.
            mapping = part.get("discriminator", {}).get("mapping", {})
            members = [*part.get("anyOf", []), *mapping.values()]
            names = [walk.ref_name(member) for member in members if isinstance(member, dict)]
            if any(id(self.named.get(name)) in ids for name in names):
                part = walk.without(part, "anyOf", walk.ONE_OF, "discriminator")
            merged = walk.join(merged, part, lambda one, two: {"allOf": [one, two]})
        return walk.map_subschemas(merged, self.rewrite)

    def respell(self, given: Json) -> Json:
        """The keywords of one part as JSON Schema 2020-12 has them, checked by its metaschema."""
        part = walk.without(given, *_STRUCTURE, "oneOf", "const")
        if "oneOf" in given:
            union = {"anyOf": given["oneOf"], walk.ONE_OF: True}
            part |= {"allOf": [union]} if "anyOf" in given else union
        if "const" in given:
            listed = self.source.get(given, "enum", list) or [given["const"]]
            part["enum"] = [value for value in listed if value == given["const"]]
        if isinstance(part.get("items"), list):
            part["prefixItems"], part["items"] = part["items"], part.pop("additionalItems", True)
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            # In OpenAPI 3.0 these are flags on the inclusive bound.
            if isinstance(part.get(exclusive), bool) and part.pop(exclusive) and bound in part:
                part[exclusive] = part.pop(bound)

        # The schemas inside it are blanked out, since each is checked in its turn.
        shallow = walk.map_subschemas(walk.rules(part), lambda it: {} if type(it) is dict else it)
        for error in _METASCHEMA.iter_errors(shallow):
            place = self.source.place(given, *error.instance_path)
            raise self.source.error(place, error.message.splitlines()[0][:200])
        if walk.OPEN_ENUM in part:
            part[walk.OPEN_ENUM] = self.source.get(given, walk.OPEN_ENUM, list)
        if "type" in part:
            part["type"] = sorted(walk.types(part))
        if "discriminator" in given:
            part["discriminator"] = self.discriminator(given)
        return walk.or_null(part) if given.get("nullable") and "type" in part else part

    def discriminator(self, union: Json) -> Json:
        """A discriminator whose mapping holds references, so that they are followed."""
        given = self.source.get(union, "discriminator", dict)
        listed = self.source.get(given, "mapping", dict)
        mapping = {tag: walk.reference(_safe_name(str(listed[tag]))) for tag in listed}
        # A subtype that the mapping leaves out has its own name for a tag.
        parent = walk.reference(self.names.get(id(union), ""))
        for name, schema in self.named.items():
            is_subtype = type(schema) is dict and parent in self.source.get(schema, "allOf", list)
            if is_subtype and walk.reference(name) not in mapping.values():
                mapping.setdefault(name, walk.reference(name))
        return {"propertyName": self.source.get(given, "propertyName", str), "mapping": mapping}


def _safe_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name.split("/")[-1], flags=re.ASCII) or "Schema"


def _adds_nothing(part: Json, kinds: set[str]) -> bool:
    """Whether a part that stands beside a reference at most repeats its type."""
    rules = walk.rules(part)
    return not rules or (list(rules) == ["type"] and {*rules["type"], "null"} == {*kinds, "null"})


def _says_nullable(given: Any) -> bool:
    """OpenAPI 3.0 exports mean "this, or null" by `nullable` on a wrapper or in its `allOf`."""
    if not isinstance(given, dict):
        return False
    members = [walk.rules(member) for member in given.get("allOf") or [] if type(member) is dict]
    return bool(given.get("nullable")) or {"nullable": True} in members
