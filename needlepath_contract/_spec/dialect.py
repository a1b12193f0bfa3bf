"""Check the keywords of one schema, and give each idea in it one spelling."""

import math
from typing import Any

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json, Source

# These only lead to other schemas or label this one, so the normal form has no use for them.
STRUCTURE = {"$ref", "allOf", "nullable", "$defs", "definitions", "$id", "$anchor", "$comment"}

_JSON_TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
_EXCLUSIVE_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def check_is_schema(source: Source, holder: Any, key: str | int) -> None:
    if not isinstance(holder[key], dict | bool):
        raise source.wrong_type(holder, key, "a schema")


def check_keywords(source: Source, schema: Json) -> None:
    """Refuse a keyword whose value is of the wrong type, since later steps rely on it."""
    for keyword, value in schema.items():
        is_tuple = keyword == "items" and isinstance(value, list)
        if keyword in walk.LIST_KEYWORDS or keyword == "oneOf" or is_tuple:
            for index in range(len(source.member(schema, keyword, list))):
                check_is_schema(source, value, index)
        elif keyword in walk.MAP_KEYWORDS:
            for name in source.member(schema, keyword, dict):
                check_is_schema(source, value, name)
        elif keyword in (*walk.SCHEMA_KEYWORDS, *walk.TEST_KEYWORDS, "additionalItems"):
            check_is_schema(source, schema, keyword)
        elif keyword in (*walk.LOWER_BOUNDS, *walk.UPPER_BOUNDS, "multipleOf"):
            _check_number(source, schema, keyword)
        else:
            _check_other(source, schema, keyword)


def _check_number(source: Source, schema: Json, keyword: str) -> None:
    value = schema[keyword]
    is_flag = keyword in _EXCLUSIVE_BOUNDS and isinstance(value, bool)
    if type(value) not in (int, float) and not is_flag:
        raise source.wrong_type(schema, keyword, "a number")
    if keyword == "multipleOf" and not 0 < value < math.inf:
        raise source.error(source.place(schema, keyword), "expected a number above 0")


def _check_other(source: Source, schema: Json, keyword: str) -> None:
    value = schema[keyword]
    if keyword in ("enum", "x-extensible-enum", "required"):
        source.member(schema, keyword, list)
    if keyword == "required":
        source.strings(schema, keyword)
    elif keyword == "type":
        for name in value if isinstance(value, list) else [value]:
            if name not in _JSON_TYPES:
                raise source.error(source.place(schema, keyword), f"{name!r} is not a JSON type")
    elif keyword == "discriminator":
        source.member(source.member(schema, keyword, dict), "propertyName", str)
        for tag in source.optional(value, "mapping", dict):
            source.member(value["mapping"], tag, str)
    elif keyword == "dependencies":
        for name in source.member(schema, keyword, dict):
            if not isinstance(value[name], list):
                check_is_schema(source, value, name)


def respell(given: Json) -> Json:
    """The same keywords as JSON Schema 2020-12 has them, less those in STRUCTURE and the unions."""
    left_out = STRUCTURE | {"anyOf", "oneOf"}
    schema = {keyword: value for keyword, value in given.items() if keyword not in left_out}

    if "const" in schema:
        constant = schema.pop("const")
        schema["enum"] = [constant] if constant in schema.get("enum", [constant]) else []
    if "type" in schema:
        schema["type"] = walk.types(schema)
    if given.get("nullable"):
        allow_null(schema)

    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")

    for name, needs in schema.pop("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        earlier = schema.get(keyword)
        schema[keyword] = {**earlier, name: needs} if isinstance(earlier, dict) else {name: needs}

    # In OpenAPI 3.0 these are flags on the inclusive bound.
    for exclusive, inclusive in _EXCLUSIVE_BOUNDS.items():
        if isinstance(schema.get(exclusive), bool):
            is_set = schema.pop(exclusive)
            if is_set and inclusive in schema:
                schema[exclusive] = schema.pop(inclusive)
    return schema


def allow_null(schema: Json) -> None:
    """Add null to each keyword of `schema` that lists what is allowed."""
    if "type" in schema:
        schema["type"] = sorted({*schema["type"], "null"})
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    if "anyOf" in schema:
        schema["anyOf"] = [*schema["anyOf"], {"type": ["null"]}]
