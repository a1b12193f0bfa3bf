"""Rewrite any OpenAPI 3.0 or 3.1 document into one small dialect, so that later steps stay simple.

In the normal form there is no `allOf`, `oneOf`, `const` or `nullable`. A `$ref` names a component
schema and has only notes beside it. Every other kind of reference is inlined.
"""

import itertools
from typing import Any

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import MAX_VALUES, Json, Source, resolve
from needlepath_contract._text import json_type

_NOTES = {*walk.WORDING, "default", "readOnly", "writeOnly"}
_FOLDED = {"$ref", "allOf", "nullable", "$defs", "definitions", "discriminator", "xml"}
_FOLDED |= {"externalDocs", "$schema", "$id", "$anchor", "$comment"}
_JSON_TYPES = {"null", "boolean", "integer", "number", "string", "array", "object"}
_KEYWORD_TYPES = {
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems", "required", "enum"), list),
    **dict.fromkeys(walk.MAPS, dict),
}


def normalise(source: Source) -> Json:
    try:
        return _Normaliser(source).document()
    except RecursionError:
        raise source.error("#", "the schemas are nested too deeply") from None


def _is_note(key: str) -> bool:
    return key in _NOTES or key.startswith("x-")


def _is_rule(key: str) -> bool:
    return not _is_note(key) and key not in _FOLDED


class _Normaliser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.place: Json = source.document
        self.schemas: Json = {}
        self.names: dict[int, str] = {}
        # Conjunctions being built, with the name that one gets if it turns out to contain itself.
        self.building: dict[frozenset[int], str] = {}
        self.work = 0

    def document(self) -> Json:
        given = self.source.document
        try:
            components = given.get("components") or {}
            named = components.get("schemas") or {}
            self.names = {id(s): name for name, s in named.items() if isinstance(s, dict)}
            for name, schema in named.items():
                self.schemas[name] = self.schema([schema], defining=True)
            paths = {
                path: self.path_item(self.enter(item))
                for path, item in (given.get("paths") or {}).items()
                if not path.startswith("x-")
            }
            schemes = components.get("securitySchemes") or {}
            return {
                "info": dict(given.get("info") or {}),
                "servers": [server["url"] for server in given.get("servers") or []],
                "paths": paths,
                "components": {
                    "schemas": self.schemas,
                    "securitySchemes": {k: dict(self.enter(v)) for k, v in schemes.items()},
                },
            }
        except (AttributeError, KeyError, TypeError) as error:
            raise self.source.error(self.place, f"not valid OpenAPI ({error!r})") from None

    def enter(self, node: Json) -> Json:
        self.place = self.source.follow(node)
        return self.place

    def path_item(self, item: Json) -> Json:
        shared = item.get("parameters", [])
        return {m: self.operation(self.enter(item[m]), shared) for m in walk.METHODS if m in item}

    def operation(self, given: Json, shared: list[Json]) -> Json:
        result = {key: given[key] for key in ("operationId", "tags", *walk.WORDING) if key in given}
        security = given.get("security", self.source.document.get("security"))
        result["security"] = [dict(way) for way in security or [{}]]
        parameters = map(self.holder, [*shared, *given.get("parameters", [])])
        result["parameters"] = list({(p["in"], p["name"]): p for p in parameters}.values())
        if "requestBody" in given:
            result["requestBody"] = self.message(given["requestBody"])
        replies = given.get("responses", {}).items()
        result["responses"] = {k: self.message(v) for k, v in replies if not k.startswith("x-")}
        return result

    def message(self, given: Json) -> Json:
        given = self.enter(given)
        result: Json = {key: given[key] for key in ("description", "required") if key in given}
        for part in ("content", "headers"):
            result[part] = {k: self.holder(v or {}) for k, v in (given.get(part) or {}).items()}
        return result

    def holder(self, given: Json) -> Json:
        given = self.enter(given)
        result = {key: given[key] for key in ("name", "in", "required", *_NOTES) if key in given}
        inner = next(iter(given.get("content", {}).values()), given)
        return dict(sorted(result.items())) | {"schema": self.schema([inner.get("schema", {})])}

    def parts(self, schemas: list[Any]) -> list[Json] | None:
        """All that `schemas` demand through `$ref` and `allOf`, or None if one is `false`."""
        found: dict[int, Json] = {}
        pending = schemas[::-1]
        while pending:
            part = pending.pop()
            if part is False:
                return None
            if part is True or id(part) in found:
                continue
            if not isinstance(part, dict):
                raise self.source.error(self.place, f"expected a schema, found {json_type(part)}")
            self.place = found[id(part)] = part
            for key, kind in _KEYWORD_TYPES.items():
                if not isinstance(part.get(key, kind()), kind):
                    raise self.source.error(part, f"{key} must be an {json_type(kind())}")
            if unknown := [t for t in walk.types(part) if t not in _JSON_TYPES]:
                raise self.source.error(part, f"{unknown[0]!r} is not a JSON type")
            pending += part.get("allOf", [])[::-1]
            if "$ref" in part:
                pending.append(resolve(self.source.document, part["$ref"]))
        return list(found.values())

    def schema(self, schemas: list[Any], defining: bool = False) -> Any:
        """One schema for the values that all of `schemas` allow."""
        self.work += 1
        if self.work > MAX_VALUES // 5:
            raise self.source.error(self.place, "the schemas expand past the size limit")
        parts = self.parts(schemas)
        if parts is None:
            return False
        rules = [part for part in parts if any(map(_is_rule, part))]
        result = None if defining else self.reference(parts, rules)
        if result is None:
            result = self.define(parts, rules, defining)
        # OpenAPI 3.0 exports say "this reference, or null" with `nullable` on a wrapper.
        if all(isinstance(s, dict) and s.get("nullable") and "type" not in s for s in schemas):
            return {"anyOf": [result, {"type": "null"}]} if rules else result
        return result

    def reference(self, parts: list[Json], rules: list[Json]) -> Json | None:
        """A reference to the component that says all that `rules` say, if there is one."""
        for index, part in enumerate(parts):
            if id(part) not in self.names:
                continue
            own = self.parts([part]) or []
            kinds = {kind for inner in own for kind in walk.types(inner)}
            others = [rule for rule in rules if not any(rule is inner for inner in own)]
            if all(
                list(filter(_is_rule, rule)) == ["type"] and set(walk.types(rule)) == kinds
                for rule in others
            ):
                notes = {k: v for p in parts[:index] for k, v in p.items() if _is_note(k)}
                result = {"$ref": walk.SCHEMAS + self.names[id(part)], **notes}
                if any(rule.get("nullable") for rule in others):
                    return {"anyOf": [result, {"type": "null"}]}
                return result
        return None

    def define(self, parts: list[Json], rules: list[Json], defining: bool) -> Json:
        key = frozenset(map(id, rules))
        if key in self.building:
            if not self.building[key]:
                self.building[key] = f"Recursive{len(self.schemas)}"
                self.schemas[self.building[key]] = {}
            return {"$ref": walk.SCHEMAS + self.building[key]}
        self.building[key] = ""
        result = self.merge([_modernise(part) for part in parts])
        if name := self.building.pop(key):
            self.schemas[name] = result
            return dict(result) if defining else {"$ref": walk.SCHEMAS + name}
        return result

    def merge(self, parts: list[Json]) -> Json:
        result: Json = {}
        for key in dict.fromkeys(key for part in parts for key in part):
            values = [part[key] for part in parts if key in part]
            if key in walk.ONE or key in walk.TESTS:
                result[key] = self.schema(values[:1] if key in walk.TESTS else values)
            elif key in walk.MAPS:
                names = dict.fromkeys(name for value in values[::-1] for name in value)
                result[key] = {n: self.schema([v[n] for v in values if n in v]) for n in names}
            elif key == "prefixItems":
                result[key] = [self.schema([item]) for item in values[0]]
            elif key == "choices":
                picks = itertools.product(*itertools.chain(*values))
                result["anyOf"] = [self.schema(list(pick)) for pick in picks]
            elif key == "required":
                result[key] = list(dict.fromkeys(itertools.chain(*values[::-1])))
            elif key == "enum":
                result[key] = [item for item in values[0] if all(item in v for v in values)]
            elif key == "type":
                wide = [{*v, "integer"} if "number" in v else set(v) for v in values]
                kinds = set.intersection(*wide)
                result[key] = sorted(kinds - {"integer"} if "number" in kinds else kinds)
                if not kinds:
                    raise self.source.error(self.place, "allOf joins types that no value has")
            elif key in walk.LOWER_BOUNDS or key in walk.UPPER_BOUNDS:
                result[key] = (max if key in walk.LOWER_BOUNDS else min)(values)
            elif key not in _FOLDED:
                result[key] = values[0]
        return result


def _modernise(given: Json) -> Json:
    """The same schema in one spelling per idea."""
    part = {key: value for key, value in given.items() if key not in ("anyOf", "oneOf", "const")}
    if choices := [given[key] for key in ("anyOf", "oneOf") if key in given]:
        part["choices"] = choices
    if "const" in given:
        part["enum"] = [given["const"]]
    if "type" in part:
        part["type"] = walk.types(part) + ["null"] * bool(part.get("nullable"))
    if part.get("nullable") and None not in part.get("enum", [None]):
        part["enum"] = [*part["enum"], None]
    if isinstance(part.get("items"), list):
        part["prefixItems"] = part.pop("items")
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(part.get(flag), bool) and part.pop(flag) and bound in part:
            part[flag] = part.pop(bound)
    return part
