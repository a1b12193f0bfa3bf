"""The part of an open spec that decides Python names and types.

openapi-python-client mishandles much of JSON Schema, and the contract layer checks the full schema
anyway. So the generator is given only an outline: names, types, required fields and descriptions.
The outline of one schema is called its shape. An empty shape becomes `Any`.
"""

import re
from typing import Any

from openapi_python_client.strings import ClassName, PythonIdentifier, pascal_case, snake_case

from needlepath_contract._spec import walk
from needlepath_contract._spec.generate.opening import TAGS, UNKNOWN_TAG
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.overlay import STAYS_A_DICT

# Names that the generated code uses itself.
IN_MODELS = {"additional_keys", "additional_properties", "cast", "cls", "d", "data", "describe"}
IN_MODELS |= {"field_dict", "from_dict", "prop", "prop_dict", "prop_name", "src_dict", "to_dict"}
_IMPORTED = "any_ authenticated_client client file literal mapping response t type_var unset"
_UNKNOWN = "An object whose tag the spec does not list. `additional_properties` holds all of it."


class Outline:
    def __init__(self, document: Json) -> None:
        self.classes: Json = {}
        self.paths: Json = {}
        self.fields: dict[str, dict[str, tuple[str, str]]] = {}
        """For each class and attribute, the key that it has in JSON, and its description."""
        self.tags: dict[str, dict[str, Json]] = {}
        """The tags that name each class of a union, by the union's class for unknown tags."""
        self.untyped: list[str] = []
        """The places whose schema says more than their Python type can."""
        self._document = document
        self._class_names: dict[tuple[int, str], str] = {}
        self._modules = set(map(snake_case, _IMPORTED.split()))
        self._route_modules: set[str] = set()

        schemas = document["components"]["schemas"]
        models = [name for name in schemas if _is_model(schemas[name])]
        # Components choose their names first, and those that are good class names before the rest.
        for name in sorted(models, key=lambda name: pascal_case(name) != name):
            self._class_name(schemas[name], "object", name)
        for name in models:
            self._model(schemas[name], name)
        for path, item in document["paths"].items():
            self.paths[path] = {verb: self._operation(item[verb], verb + path) for verb in item}

    def shape(self, schema: Json, place: str, inside: tuple[str, ...] = ()) -> Json:
        """The shape of a schema. Its place names any class that it needs."""
        name, target = walk.ref_name(schema), walk.deref(self._document, schema)
        if name and not _is_model(target):  # It has no class, so it is written out here.
            if name in inside or len(inside) > 8:
                self.untyped.append(place)
                return {}
            place, inside = name, (*inside, name)

        members, shapes = target.get("anyOf", []), []
        if members and UNKNOWN_TAG in members[-1]:
            shapes = self._tagged_union(target, name or place, inside)
        elif "properties" not in target:  # Else its members only add rules to one class.
            shapes = [self.shape(member, place, inside) for member in members]
        if not any(shapes):
            kinds = sorted(walk.types(target), key=lambda kind: kind == "null")
            shapes = [self._typed(schema, kind, place, inside) for kind in kinds]

        options = [option for shape in shapes for option in shape.get("anyOf", [shape])]
        options = list({repr(option): option for option in options}.values())
        # The generated code cannot tell two arrays apart, nor a class from a plain dict.
        if {} in options or sum("items" in option for option in options) > 1:
            if any(option not in ({}, {"type": "null"}) for option in options):
                self.untyped.append(place)
            return {}
        return {"anyOf": options} if len(options) > 1 else next(iter(options), {})

    def _tagged_union(self, union: Json, place: str, inside: tuple[str, ...]) -> list[Json]:
        unknown = self._class_name(union, "unknown", f"unknown {place}")
        self.classes[unknown] = {"type": "object", "description": _UNKNOWN, "properties": {}}
        shapes, tags = [], self.tags.setdefault(in_python(unknown), {})
        for member in union["anyOf"][:-1]:
            shape = self.shape(member, place, inside)
            if TAGS in member:  # Its class comes first, if it is nullable.
                tags[in_python(walk.ref_name(shape.get("anyOf", [shape])[0]))] = member[TAGS]
            if shape or walk.types(member) != ["object"]:  # A free-form object is an unknown one.
                shapes.append(shape)
        return [*shapes, walk.reference(unknown)]

    def _typed(self, given: Json, kind: str, place: str, inside: tuple[str, ...]) -> Json:
        """The shape of a schema for one of the JSON types that it allows."""
        schema = walk.deref(self._document, given)
        if kind == "object" and "$ref" in given and _is_model(schema):
            return walk.reference(self._class_name(schema, kind, place))
        if kind == "object":
            has_types = "properties" in schema or schema.get("additionalProperties")
            return self._model(schema, place) if has_types and STAYS_A_DICT not in schema else {}
        if kind == "array" or (kind == "any" and "items" in schema):
            self.untyped += [place] if "prefixItems" in schema else []
            items = {} if "prefixItems" in schema else schema.get("items", {})
            return {"type": "array", "items": self.shape(items, f"{place}.item", inside)}
        choices = sorted({value for value in schema.get("enum", []) if isinstance(value, str)})
        if kind == "string" and choices:
            name = self._class_name(schema, kind, place)
            self.classes[name] = {"type": kind, "enum": choices}
            return walk.reference(name)
        return {} if kind == "any" else {"type": kind}

    def _model(self, schema: Json, place: str) -> Json:
        name = self._class_name(schema, "object", place)
        if name not in self.classes:
            model = self.classes[name] = {"type": "object", "properties": {}, "required": []}
            model["description"] = str(schema.get("description") or "")
            others = self.shape(schema.get("additionalProperties") or {}, f"{name}.value")
            model["additionalProperties"] = others or True
            fields = schema.get("properties", {})
            keys = [key for key in fields if walk.rules(fields[key]) != walk.NOTHING]
            for key, attribute in _attribute_names(keys).items():
                model["properties"][attribute] = self.shape(fields[key], f"{name}.{key}")
                model["required"] += [attribute] if key in schema.get("required", []) else []
                description = walk.all_notes(self._document, fields[key]).get("description") or ""
                self.fields.setdefault(in_python(name), {})[attribute] = (key, str(description))
        return walk.reference(name)

    def _class_name(self, schema: Json, kind: str, place: str) -> str:
        if (key := (id(schema), kind)) not in self._class_names:
            stem = ClassName(re.sub(r"[\W_]+", " ", place), "Model").rstrip("_")
            self._class_names[key] = _claim(stem, self._modules, "")
        return self._class_names[key]

    def _operation(self, given: Json, route: str) -> Json:
        # `security` is left out, or the generator would accept only an AuthenticatedClient.
        name = str(given.get("operationId") or route.replace("/", " "))
        name = _claim(name, self._route_modules, "_")
        result: Json = {key: str(given.get(key) or "") for key in ("summary", "description")}
        result |= {"operationId": name, "tags": given.get("tags") or [], "responses": {}}
        result["parameters"] = [self._parameter(item, name) for item in given["parameters"]]
        if (body := self._message(given.get("requestBody", {}), f"{name}.body"))["content"]:
            result["requestBody"] = body
        for status, reply in given["responses"].items():
            result["responses"][status] = self._message(reply, f"{name}.response.{status}")
        return result

    def _parameter(self, given: Json, route: str) -> Json:
        shape = self.shape(given["schema"], f"{route}.{given['name']}")
        is_scalar = shape.get("type") not in (None, "array")
        if given["in"] == "cookie" or (given["in"] != "query" and not is_scalar):
            shape = {"type": "string"}
        required = given["in"] == "path" or bool(given.get("required"))
        return {"name": given["name"], "in": given["in"], "required": required, "schema": shape}

    def _message(self, given: Json, place: str) -> Json:
        content = {}
        if media := walk.json_media(given):
            content["application/json"] = {"schema": self.shape(media["schema"], place)}
        elif given.get("content"):
            self.untyped.append(place)
        return {"description": "", "required": bool(given.get("required")), "content": content}


def in_python(class_name: str) -> str:
    """A class's name in the generated code, where `Warning` becomes `Warning_`."""
    return str(ClassName(class_name, "field_"))


def _is_model(schema: Json) -> bool:
    return "properties" in schema and "object" in walk.types(schema)


def _claim(stem: str, taken: set[str], separator: str) -> str:
    """`stem`, with a number after it if its snake-case form is taken."""
    name, number = stem, 1
    while snake_case(name) in taken:
        number += 1
        name = f"{stem}{separator}{number}"
    taken.add(snake_case(name))
    return name


def _attribute_names(keys: list[str]) -> dict[str, str]:
    """The attribute for each key of an object. A key that is a good name already keeps it."""
    names: dict[str, Any] = {key: PythonIdentifier(key, "field_") for key in keys}
    stems = {name.rstrip("_") for name in names.values()}
    # The generator's variables for the parts of a field `x` are `x_item`, `x_type_0` and so on.
    owners = {name: re.sub(r"^parse_|(_+item|_+type_\d+)+(_data)?$", "", name) for name in stems}
    taken = {name for name, owner in owners.items() if owner != name and owner in stems}
    for key in sorted(keys, key=lambda key: names[key] != key):
        stem = names[key].rstrip("_")
        if (name := _claim(stem, taken, "_")) != stem:
            names[key] = name
        elif name in IN_MODELS:
            names[key] = f"{name}_"
    return names
