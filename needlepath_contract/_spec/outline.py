"""The part of an open spec that decides Python types, under names that cannot collide.

The generator mishandles much of JSON Schema, and the contract layer validates against the full
schema anyway. So it is given only names, types, required fields and descriptions.
"""

import itertools
import json
import re
from typing import Any

from openapi_python_client.strings import ClassName, PythonIdentifier, pascal_case, snake_case

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json

# Names that generated code uses itself. The generator adds an underscore to these.
TAKEN = {"d", "cls", "src_dict", "field_dict", "to_dict", "from_dict", "cast", "data", "describe"}
TAKEN |= {"additional_properties", "additional_keys", "prop", "prop_name", "prop_dict"}
_IMPORTED = "any t type_var mapping literal unset response client authenticated_client file"
# The generator's variables for the parts of a field named `x` are `x_item`, `_parse_x` and so on.
_VARIABLE = re.compile(r"parse_(.+)|(.+?)_*(?:_item|_type_\d+)+(?:_data)?")
_MAX_INLINING = 8


class Outline:
    def __init__(self, source: Json) -> None:
        self.wire_names: dict[object, str] = {}
        """The real name of each property that goes by another."""
        self._source, self._text = source, json.dumps(source)
        self._classes: Json = {}
        self._modules = set(_IMPORTED.split())
        self._names: dict[tuple[int, str], str] = {}
        models = {k: v for k, v in source["components"]["schemas"].items() if _is_model(v)}
        for name in sorted(models, key=lambda name: pascal_case(name) != name):
            self._class_name(models[name], "object", name)
        for name, schema in models.items():
            self._typed(schema, "object", name, ())
        paths: Json = {path: {} for path in source["paths"]}
        for method, path, operation in walk.operations(source):
            paths[path][method] = self._operation(operation, f"{method} {path}")
        self.document = {
            "openapi": "3.1.0",
            "info": {"title": str(source["info"].get("title", "Needlepath")), "version": "1"},
            "paths": paths,
            "components": {"schemas": self._classes},
        }

    def shape(self, schema: Any, hint: str) -> Json:
        return self._shape(schema, hint, ())

    def _operation(self, given: Json, route: str) -> Json:
        # With `security`, the generator would accept only AuthenticatedClient.
        result: Json = {
            k: given[k] for k in ("operationId", "tags", "summary", "description") if k in given
        }
        hint = given.get("operationId", route)
        result["parameters"] = [
            {k: p[k] for k in ("name", "in", "required") if k in p}
            | {"schema": self._parameter(p, f"{hint} {p['name']}")}
            for p in given["parameters"]
        ]
        if (body := self._message(given.get("requestBody", {}), f"{hint} body"))["content"]:
            result["requestBody"] = body
        replies = given["responses"].items()
        result["responses"] = {k: self._message(v, f"{hint} response {k}") for k, v in replies}
        return result

    def _parameter(self, given: Json, hint: str) -> Json:
        shape = self._shape(given["schema"], hint, ())
        plain = shape.get("type") in ("string", "integer", "number", "boolean")
        return shape if plain or given["in"] == "query" else {"type": "string"}

    def _message(self, given: Json, hint: str) -> Json:
        content = {}
        if (body := walk.json_body(given)) is not None:
            content["application/json"] = {"schema": self._shape(body, hint, ())}
        return {"description": "", "required": bool(given.get("required")), "content": content}

    def _shape(self, schema: Any, hint: str, inlining: tuple[str, ...]) -> Json:
        """`schema` as the generator should see it. An empty result becomes `Any`."""
        name, target = walk.ref_name(schema), walk.deref(self._source, schema)
        if not isinstance(target, dict) or name in inlining or len(inlining) > _MAX_INLINING:
            return {}
        if name and not _is_model(target):
            return self._shape(target, name, (*inlining, name))
        branches = [] if _is_model(target) else target.get("anyOf", [])
        options = [self._shape(branch, hint, inlining) for branch in branches]
        if not options or not all(options):
            options = [self._typed(target, kind, hint, inlining) for kind in _kinds(target)]
        result = _union(options)
        if "description" in schema and result and "$ref" not in result:
            result["description"] = str(schema["description"])
        return result

    def _typed(self, schema: Json, kind: str, hint: str, inlining: tuple[str, ...]) -> Json:
        values = list(dict.fromkeys(v for v in schema.get("enum", []) if isinstance(v, str)))
        if kind == "array":
            items = {} if "prefixItems" in schema else schema.get("items", {})
            return {"type": kind, "items": self._shape(items, f"{hint} item", inlining)}
        if kind != "object" and not (kind == "string" and values):
            return {"type": kind}
        typed_map = isinstance(rest := schema.get("additionalProperties"), dict) and rest
        if kind == "object" and "properties" not in schema and not typed_map:
            return {}
        name = self._class_name(schema, kind, hint)
        if name not in self._classes:
            self._classes[name] = {"type": kind, "description": str(schema.get("description", ""))}
            self._classes[name] |= (
                self._model(schema, name) if kind == "object" else {"enum": values}
            )
        return {"$ref": walk.SCHEMAS + name}

    def _model(self, schema: Json, name: str) -> Json:
        fields = {k: v for k, v in schema.get("properties", {}).items() if v is not False}
        known_as = self._field_names(list(fields))
        rest = self._shape(schema.get("additionalProperties"), f"{name} value", ())
        return {
            "properties": {
                known_as[k]: self._shape(v, f"{name} {k}", ()) for k, v in fields.items()
            },
            "required": [known_as[k] for k in schema.get("required", []) if k in fields],
            "additionalProperties": rest or True,
        }

    def _class_name(self, schema: Json, kind: str, hint: str) -> str:
        if (id(schema), kind) not in self._names:
            stem = ClassName(re.sub(r"[\W_]+", " ", hint), "Model").rstrip("_")
            numbered = (f"{stem}{n if n > 1 else ''}" for n in itertools.count(1))
            name = next(name for name in numbered if snake_case(name) not in self._modules)
            self._modules.add(snake_case(name))
            self._names[id(schema), kind] = name
        return self._names[id(schema), kind]

    def _field_names(self, keys: list[str]) -> dict[str, str]:
        """Each key as itself, unless its attribute would be another's, or one of its variables."""
        attributes = {key: PythonIdentifier(key, "field_") for key in keys}
        stems, used, result = {name.rstrip("_") for name in attributes.values()}, set(), {}
        for key in sorted(keys, key=lambda key: attributes[key] != key):
            name, variable = attributes[key], _VARIABLE.fullmatch(attributes[key])
            result[key] = key
            if name in used or (variable and (variable[1] or variable[2]) in stems):
                numbered = (f"{name.rstrip('_')}_{n}" for n in itertools.count(2))
                free = (n for n in numbered if n not in self.wire_names and n not in stems)
                result[key] = next(n for n in free if f'"{n}"' not in self._text)
                self.wire_names[result[key]] = key
            used.add(name)
        return result


def _is_model(schema: Any) -> bool:
    return isinstance(schema, dict) and "properties" in schema and "object" in _kinds(schema)


def _kinds(schema: Json) -> list[str]:
    implied = {"properties": "object", "items": "array"}
    return walk.types(schema) or [kind for key, kind in implied.items() if key in schema]


def _union(options: list[Json]) -> Json:
    """One flat union, with one array at most, since generated code cannot tell two apart."""
    flat = [inner for option in options for inner in option.get("anyOf", [option])]
    if len(arrays := [option for option in flat if "items" in option]) > 1:
        merged = {"type": "array", "items": _union([array["items"] for array in arrays])}
        flat = [merged if "items" in option else option for option in flat]
    distinct = [option for index, option in enumerate(flat) if option not in flat[:index]]
    if not distinct or not all(distinct):
        return {}
    return dict(distinct[0]) if len(distinct) == 1 else {"anyOf": distinct}
