"""The part of an open spec that decides Python types.

openapi-python-client mishandles much of JSON Schema, and the contract layer validates against the
full schema anyway. So it is given only an outline: names, types, required fields and descriptions.
The outline of one schema is called its shape. An empty shape becomes `Any`.
"""

from typing import Any

from openapi_python_client.strings import pascal_case, snake_case

from needlepath_contract._spec import names, walk
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.tags import Tag, find_tag

# A named schema that is no object is written out where it is used, to this depth.
_MAX_INLINING = 8
_SCALARS = ("string", "integer", "number", "boolean")
_UNKNOWN_TAG = (
    "An object whose tag the spec does not list. `additional_properties` holds all of it."
)


class Outline:
    def __init__(self, document: Json) -> None:
        self.title = str(document["info"].get("title", "Needlepath"))
        self.classes: Json = {}
        self.paths: Json = {}
        self.wire_names: dict[str, dict[str, str]] = {}
        """For each class, the key that each attribute has in JSON."""
        self.tags: dict[str, dict[str, tuple[str, list[Any]]]] = {}
        """The field and values that name each class of a union, by its class for unknown tags."""

        self._document = document
        self._class_names = names.ClassNames()
        self._known_names: dict[tuple[int, str], str] = {}
        self._route_modules: set[str] = set()

        schemas = document["components"]["schemas"]
        parts = [part for root in schemas.values() for _, part in walk.descend(root)]
        listed = [part.get("enum") or part.get("x-extensible-enum", []) for part in parts]
        self.listed_values = sorted({v for values in listed for v in values if isinstance(v, str)})
        models = [name for name in schemas if _is_model(schemas[name])]
        # Components choose their names first, and those that are good class names before the rest.
        for name in sorted(models, key=lambda name: pascal_case(name) != name):
            self._class_name(schemas[name], "object", name)
        for name in models:
            self._model(schemas[name], name)
        for method, path, operation in walk.operations(document):
            item = self.paths.setdefault(path, {})
            item[method] = self._operation(operation, f"{method} {path}")

    def shape(self, schema: Any, hint: str, inlining: tuple[str, ...] = ()) -> Json:
        """`schema` as the generator should see it. `hint` names any class that it needs."""
        name, target = walk.ref_name(schema), walk.deref(self._document, schema)
        if not isinstance(target, dict) or name in inlining or len(inlining) > _MAX_INLINING:
            return {}
        if name:
            hint, inlining = name, (*inlining, name)

        options = self._branches(target, hint, inlining)
        if options and all(options):
            result = _union(options)
        elif name and _is_model(target):
            reference = walk.reference(self._class_name(target, "object", name))
            others = [kind for kind in _kinds(target) if kind != "object"]
            result = _union([reference, *self._typed(target, others, hint, inlining)])
        else:
            result = _union(self._typed(target, _kinds(target), hint, inlining))

        description = schema.get("description", target.get("description"))
        if description is not None and result and "$ref" not in result:
            result["description"] = str(description)
        return result

    def _branches(self, union: Json, hint: str, inlining: tuple[str, ...]) -> list[Json]:
        """The shape of each branch. An object whose branches only add rules has none."""
        branches = union.get("anyOf", [])
        tag = find_tag(self._document, union) if branches else None
        has_classes = all(walk.ref_name(item) or item == {"type": ["null"]} for item in branches)
        if _is_model(union) and not (tag and has_classes):
            return []
        options = [self.shape(branch, hint, inlining) for branch in branches]
        if tag is None:
            return options

        unknown = self._class_for_unknown_tags(union, tag, options, hint)
        for index, branch in enumerate(branches):
            if not options[index] and branch and _kinds(branch) == ["object"]:
                options[index] = unknown  # A branch for any other object has the same job.
        return [*options, unknown]

    def _class_for_unknown_tags(
        self, union: Json, tag: Tag, options: list[Json], hint: str
    ) -> Json:
        name = self._class_name(union, "unknown", f"unknown {hint}")
        self.classes[name] = {"type": "object", "description": _UNKNOWN_TAG, "properties": {}}
        tags: dict[str, tuple[str, list[Any]]] = {}
        for option, values in zip(options, tag.values, strict=True):
            for member in option.get("anyOf", [option]):
                if values and walk.ref_name(member):
                    class_name = names.in_python(walk.ref_name(member))
                    _, listed = tags.setdefault(class_name, (tag.field, []))
                    listed += values
        self.tags[names.in_python(name)] = tags
        return walk.reference(name)

    def _typed(
        self, schema: Json, kinds: list[str], hint: str, inlining: tuple[str, ...]
    ) -> list[Json]:
        """The shape of `schema` for each of the JSON types that it allows."""
        choices = [value for value in schema.get("enum", []) if isinstance(value, str)]
        shapes = []
        for kind in kinds:
            if kind == "array":
                items = {} if "prefixItems" in schema else schema.get("items", {})
                shapes.append({"type": kind, "items": self.shape(items, f"{hint} item", inlining)})
            elif kind == "object":
                is_typed = "properties" in schema or schema.get("additionalProperties")
                shapes.append(self._model(schema, hint) if is_typed else {})
            elif kind == "string" and choices:
                name = self._class_name(schema, kind, hint)
                self.classes[name] = _described(schema, kind) | {"enum": sorted(set(choices))}
                shapes.append(walk.reference(name))
            else:
                shapes.append({"type": kind})
        return shapes

    def _model(self, schema: Json, hint: str) -> Json:
        name = self._class_name(schema, "object", hint)
        if name in self.classes:
            return walk.reference(name)
        model = self.classes[name] = _described(schema, "object")

        properties = schema.get("properties", {})
        keys = [key for key in properties if properties[key] is not False]
        attributes = names.attribute_names(keys)
        self.wire_names[names.in_python(name)] = {attributes[key]: key for key in keys}

        other_keys = self.shape(schema.get("additionalProperties"), f"{name} value")
        model["additionalProperties"] = other_keys or True
        model["required"] = [attributes[key] for key in schema.get("required", []) if key in keys]
        model["properties"] = {}
        for key in keys:
            model["properties"][attributes[key]] = self.shape(properties[key], f"{name} {key}")
        return walk.reference(name)

    def _class_name(self, schema: Json, kind: str, hint: str) -> str:
        key = (id(schema), kind)
        if key not in self._known_names:
            self._known_names[key] = self._class_names.new(hint)
        return self._known_names[key]

    def _operation(self, given: Json, route: str) -> Json:
        # `security` is left out, or the generator would accept only an AuthenticatedClient.
        result: Json = {"tags": given.get("tags") or []}
        for keyword in ("summary", "description"):
            result[keyword] = str(given.get(keyword) or "")

        hint = given.get("operationId") or route.replace("/", " ")
        result["operationId"] = names.numbered(hint, self._route_modules, "_")
        self._route_modules.add(snake_case(result["operationId"]))

        result["parameters"] = [self._parameter(item, hint) for item in given["parameters"]]
        body = self._message(given.get("requestBody", {}), f"{hint} body")
        if body["content"]:
            result["requestBody"] = body
        result["responses"] = {}
        for status, response in given["responses"].items():
            result["responses"][status] = self._message(response, f"{hint} response {status}")
        return result

    def _parameter(self, given: Json, hint: str) -> Json:
        shape = self.shape(given["schema"], f"{hint} {given['name']}")
        is_scalar = shape.get("type") in _SCALARS
        if given["in"] == "cookie" or (given["in"] != "query" and not is_scalar):
            shape = {"type": "string"}
        required = given["in"] == "path" or bool(given.get("required"))
        return {"name": given["name"], "in": given["in"], "required": required, "schema": shape}

    def _message(self, given: Json, hint: str) -> Json:
        content = {}
        if media := walk.json_media(given):
            content["application/json"] = {"schema": self.shape(media["schema"], hint)}
        return {"description": "", "required": bool(given.get("required")), "content": content}


def _described(schema: Json, kind: str) -> Json:
    return {"type": kind, "description": str(schema.get("description", ""))}


def _is_model(schema: Any) -> bool:
    return isinstance(schema, dict) and "properties" in schema and "object" in _kinds(schema)


def _kinds(schema: Json) -> list[str]:
    """The types that a schema lists, or else those that it implies."""
    implied = {"properties": "object", "items": "array"}
    return walk.types(schema) or [kind for keyword, kind in implied.items() if keyword in schema]


def _union(options: list[Json]) -> Json:
    """One flat union, with one array at most, since generated code cannot tell two apart."""
    members = [member for option in options for member in option.get("anyOf", [option])]
    arrays = [member for member in members if "items" in member]
    if len(arrays) > 1:
        merged = {"type": "array", "items": _union([array["items"] for array in arrays])}
        members = [merged if "items" in member else member for member in members]

    distinct = list({repr(member): member for member in members}.values())
    if not distinct or not all(distinct):
        return {}
    return dict(distinct[0]) if len(distinct) == 1 else {"anyOf": distinct}
