"""The keywords of a normal form, and where its schemas stand."""

from collections.abc import Iterable, Iterator
from typing import Any

from needlepath_contract._spec.load import Json, child

SCHEMAS = "#/components/schemas/"
METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")

# Keywords that hold one schema, a map of schemas, and a list of schemas.
SCHEMA_KEYWORDS = (
    "items",
    "additionalProperties",
    "unevaluatedProperties",
    "unevaluatedItems",
    "propertyNames",
    "contentSchema",
    "then",
    "else",
)
MAP_KEYWORDS = ("properties", "patternProperties", "dependentSchemas")
LIST_KEYWORDS = ("anyOf", "allOf", "prefixItems")
# These hold a schema that asks a question about a value. Opening it would change the answer.
TEST_KEYWORDS = ("not", "if", "contains")

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")

# Marks an `anyOf` that the spec wrote as `oneOf`.
WAS_ONE_OF = "$oneOf"
# The flag of the fields that never travel in a request, and in a reply.
ABSENT_FLAG = {"request": "readOnly", "reply": "writeOnly"}

_NOTES = {
    "title",
    "summary",
    "description",
    "externalDocs",
    "bearerFormat",
    "example",
    "examples",
    "default",
    "deprecated",
    "readOnly",
    "writeOnly",
}


def is_note(keyword: str) -> bool:
    """Whether a keyword only annotates, and so leaves the set of valid values as it is."""
    return keyword in _NOTES or keyword.startswith("x-")


def notes(holder: Json) -> Json:
    return {keyword: value for keyword, value in holder.items() if is_note(keyword)}


def reference(name: str) -> Json:
    return {"$ref": SCHEMAS + name}


def ref_name(schema: Any) -> str:
    """The component that `schema` refers to, or an empty string."""
    if not isinstance(schema, dict):
        return ""
    return str(schema.get("$ref", "")).removeprefix(SCHEMAS)


def deref(document: Json, schema: Any) -> Any:
    name = ref_name(schema)
    return document["components"]["schemas"][name] if name else schema


def types(schema: Json) -> list[str]:
    given = schema.get("type", [])
    return [given] if isinstance(given, str) else list(given)


def has_no_type(schema: Any) -> bool:
    """Whether an `allOf` joined types that no value has."""
    return isinstance(schema, dict) and schema.get("type") == []


def common_types(lists: list[list[str]]) -> list[str]:
    """The types that every list allows. An integer is a number too."""
    widened = [{*names, "integer"} if "number" in names else set(names) for names in lists]
    common = set.intersection(*widened)
    if "number" in common:
        common.remove("integer")
    return sorted(common)


def all_notes(document: Json, schema: Any) -> Json:
    """The notes of a schema, wherever they stand.

    That is beside its `$ref`, behind it, or in the one branch of its union that is not null.
    """
    target = deref(document, schema)
    if not isinstance(target, dict):
        return {}
    places = [schema, target]
    if len(target.get("anyOf", [])) in (1, 2):
        branches = [branch for branch in target["anyOf"] if branch and types(branch) != ["null"]]
        if len(branches) == 1:
            places += [branches[0], deref(document, branches[0]) or {}]
    found: Json = {}
    for place in reversed(places):
        found |= notes(place)
    return found


def is_marked(document: Json, schema: Any, flag: str) -> bool:
    """Whether a field is `readOnly` or `writeOnly`."""
    return all_notes(document, schema).get(flag) is True


def descend(schema: Any, pointer: str = "#", tests: bool = False) -> Iterator[tuple[str, Json]]:
    """`schema` and every schema inside it, with their pointers. References are not followed."""
    if not isinstance(schema, dict):
        return
    yield pointer, schema
    for keyword, value in list(schema.items()):
        if keyword in SCHEMA_KEYWORDS or (tests and keyword in TEST_KEYWORDS):
            yield from descend(value, child(pointer, keyword), tests)
        elif keyword in MAP_KEYWORDS:
            for name, inner in value.items():
                yield from descend(inner, child(pointer, keyword, name), tests)
        elif keyword in LIST_KEYWORDS:
            for index, inner in enumerate(value):
                yield from descend(inner, child(pointer, keyword, index), tests)


def json_media(message: Json) -> Json:
    """What a request or a reply says of its JSON body. Empty if it has none."""
    for media_type, media in message.get("content", {}).items():
        if "json" in media_type:
            return dict(media)
    return {}


def operations(document: Json) -> Iterator[tuple[str, str, Json]]:
    """The method, path and description of each operation."""
    for path, item in document["paths"].items():
        for method, operation in item.items():
            yield method, path, operation


def holders(document: Json) -> Iterator[tuple[str, str, Json]]:
    """Each parameter, header and media type, with its side and the pointer to its schema."""
    for method, path, operation in operations(document):
        pointer = child("#/paths", path, method)
        for index, parameter in enumerate(operation["parameters"]):
            yield "request", child(pointer, "parameters", index, "schema"), parameter
        for name, media in operation.get("requestBody", {}).get("content", {}).items():
            yield "request", child(pointer, "requestBody", "content", name, "schema"), media
        for status, response in operation["responses"].items():
            for part in ("content", "headers"):
                for name, holder in response[part].items():
                    yield "reply", child(pointer, "responses", status, part, name, "schema"), holder


def reachable(document: Json, roots: Iterable[Any]) -> set[str]:
    """The names of the components that `roots` lead to."""
    found: set[str] = set()
    pending = list(roots)
    while pending:
        for _, schema in descend(pending.pop(), tests=True):
            name = ref_name(schema)
            if name and name not in found:
                found.add(name)
                pending.append(deref(document, schema))
    return found
