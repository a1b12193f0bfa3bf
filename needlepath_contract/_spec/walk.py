"""Where the schemas of a normal form stand. Nothing else is ever taken for a schema."""

from collections.abc import Iterable, Iterator
from typing import Any

from needlepath_contract._spec.load import Json, child

SCHEMAS = "#/components/schemas/"
METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")

ONE = (
    "items",
    "additionalProperties",
    "unevaluatedProperties",
    "unevaluatedItems",
    "propertyNames",
    "then",
    "else",
)
MAPS = ("properties", "patternProperties", "dependentSchemas")
LISTS = ("anyOf", "prefixItems")
# These ask a question about a value instead of describing it. Opening one changes the answer.
TESTS = ("not", "if", "contains")

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
WORDING = ("title", "summary", "description", "example", "examples", "deprecated")


def ref_name(schema: Any) -> str:
    """The component that `schema` refers to, or an empty string."""
    return str(schema.get("$ref", "")).removeprefix(SCHEMAS) if isinstance(schema, dict) else ""


def reference(name: str) -> Json:
    return {"$ref": SCHEMAS + name}


def is_marked(document: Json, schema: Any, flag: str) -> bool:
    """Whether a field is `readOnly` or `writeOnly`, which it may say beside its `$ref`."""
    places = (schema, deref(document, schema))
    return any(isinstance(place, dict) and place.get(flag) is True for place in places)


def deref(document: Json, schema: Any) -> Any:
    name = ref_name(schema)
    return document["components"]["schemas"][name] if name else schema


def types(schema: Json) -> list[str]:
    given = schema.get("type", [])
    return [given] if isinstance(given, str) else list(given)


def descend(schema: Any, pointer: str = "#", tests: bool = False) -> Iterator[tuple[str, Json]]:
    """`schema` and every schema inside it, without following references."""
    if not isinstance(schema, dict):
        return
    yield pointer, schema
    for key in ONE + TESTS if tests else ONE:
        yield from descend(schema.get(key), child(pointer, key), tests)
    for key in MAPS:
        for name, inner in schema.get(key, {}).items():
            yield from descend(inner, child(pointer, key, name), tests)
    for key in LISTS:
        for index, inner in enumerate(schema.get(key, [])):
            yield from descend(inner, child(pointer, key, index), tests)


def json_body(message: Json) -> Any:
    """The schema of a request's or a reply's JSON body, or None if it has none."""
    bodies = (v["schema"] for media, v in message.get("content", {}).items() if "json" in media)
    return next(bodies, None)


def operations(document: Json) -> Iterator[tuple[str, str, Json]]:
    for path, item in document["paths"].items():
        for method, operation in item.items():
            yield method, path, operation


def holders(document: Json) -> Iterator[tuple[str, str, Json]]:
    """Side, pointer and object for each parameter, header and media type that has a schema."""
    for method, path, operation in operations(document):
        at = child("#/paths", path, method)
        for index, parameter in enumerate(operation["parameters"]):
            yield "request", child(at, "parameters", index, "schema"), parameter
        for media, holder in operation.get("requestBody", {}).get("content", {}).items():
            yield "request", child(at, "requestBody", "content", media, "schema"), holder
        for status, response in operation["responses"].items():
            for part in ("content", "headers"):
                for name, holder in response[part].items():
                    yield "reply", child(at, "responses", status, part, name, "schema"), holder


def reachable(document: Json, roots: Iterable[Any]) -> set[str]:
    """The names of the components that `roots` lead to."""
    found: set[str] = set()
    pending = list(roots)
    while pending:
        for _, schema in descend(pending.pop(), tests=True):
            if (name := ref_name(schema)) and name not in found:
                found.add(name)
                pending.append(deref(document, schema))
    return found
