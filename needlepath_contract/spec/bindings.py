"""Run openapi-python-client on the part of an open spec that decides Python types.

The generator mishandles much of JSON Schema, and the contract layer validates against the full
schema anyway. So it is given only names, types, required fields and descriptions.
"""

import contextlib
import io
from pathlib import Path
from typing import Any
from unittest import mock

import openapi_python_client as generator
from openapi_python_client import strings
from openapi_python_client.config import Config, ConfigFile, MetaType
from openapi_python_client.parser.openapi import GeneratorData

from needlepath_contract.errors import UnusableInputError
from needlepath_contract.spec import templates, walk
from needlepath_contract.spec.load import Json

# Names that generated models use themselves. A property so named gets a trailing underscore.
_TAKEN = {"d", "cls", "src_dict", "field_dict", "to_dict", "from_dict", "cast", "data"}
_TAKEN |= {"additional_properties", "additional_keys", "prop", "prop_name", "prop_dict"}
_MAX_INLINING = 8


def write_bindings(document: Json, target: Path, scratch: Path) -> None:
    settings = ConfigFile(post_hooks=[], literal_enums=True, package_name_override=target.name)
    config = Config.from_sources(settings, MetaType.NONE, scratch, "utf-8", True, target)
    with (
        mock.patch.object(strings, "RESERVED_WORDS", strings.RESERVED_WORDS | _TAKEN),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        data = GeneratorData.from_dict(_simplify(document), config=config)
        if isinstance(data, GeneratorData):
            patched = templates.write(scratch / "templates")
            project = generator.Project(openapi=data, config=config, custom_template_path=patched)
            problems = project.build()
        else:
            problems = [data]
    if problems:
        lines = (" ".join(f"{p.header} {p.detail or ''}".split()) for p in problems)
        raise UnusableInputError("openapi-python-client gave up:\n  " + "\n  ".join(lines))


def _simplify(document: Json) -> Json:
    models = {
        name: _shape(document, schema | {"type": ["object"]}, ())
        for name, schema in document["components"]["schemas"].items()
        if _is_model(schema)
    }
    for _, _, holder in walk.holders(document):
        holder["schema"] = _shape(document, holder["schema"], ())
    for _, _, operation in walk.operations(document):
        del operation["security"]  # The generator would then accept only AuthenticatedClient.
        for message in [operation.get("requestBody", {}), *operation["responses"].values()]:
            bodies = [v["schema"] for k, v in message.get("content", {}).items() if "json" in k]
            message["content"] = {"application/json": {"schema": bodies[0]}} if bodies else {}
            message.setdefault("description", "")
            message.pop("headers", None)
        if not operation.get("requestBody", {}).get("content"):
            operation.pop("requestBody", None)
    return {
        "openapi": "3.1.0",
        "info": {"title": str(document["info"].get("title", "Needlepath")), "version": "1"},
        "paths": document["paths"],
        "components": {"schemas": models},
    }


def _is_model(schema: Any) -> bool:
    return isinstance(schema, dict) and "properties" in schema and "object" in _kinds(schema)


def _kinds(schema: Json) -> list[str]:
    implied = {"properties": "object", "items": "array"}
    return walk.types(schema) or [kind for key, kind in implied.items() if key in schema]


def _shape(document: Json, schema: Any, inlining: tuple[str, ...]) -> Json:
    """`schema` as the generator should see it. An empty result becomes `Any`."""
    name, target = walk.ref_name(schema), walk.deref(document, schema)
    if not isinstance(target, dict) or name in inlining or len(inlining) > _MAX_INLINING:
        return {}
    if name and not _is_model(target):
        return _shape(document, target, (*inlining, name))
    if "anyOf" in target and not _is_model(target):
        options = [_shape(document, branch, inlining) for branch in target["anyOf"]]
    else:
        options = [{}]
    if not all(options):
        options = [
            {"$ref": schema["$ref"]}
            if name and kind == "object"
            else _typed(document, target, kind, inlining)
            for kind in _kinds(target)
        ]
    flat = [inner for option in options for inner in option.get("anyOf", [option])]
    options = [option for index, option in enumerate(flat) if option not in flat[:index]]
    if not options or not all(options):
        return {}
    result: Json = dict(options[0]) if len(options) == 1 else {"anyOf": options}
    if "description" in schema and "$ref" not in result:
        result["description"] = str(schema["description"])
    return result


def _typed(document: Json, schema: Json, kind: str, inlining: tuple[str, ...]) -> Json:
    result: Json = {"type": kind}
    if kind == "array":
        items = {} if "prefixItems" in schema else schema.get("items", {})
        result["items"] = _shape(document, items, inlining)
    elif kind == "object":
        fields = {k: v for k, v in schema.get("properties", {}).items() if v is not False}
        values = _shape(document, schema.get("additionalProperties"), inlining)
        if "properties" not in schema and not values:
            return {}
        result["properties"] = {k: _shape(document, v, inlining) for k, v in fields.items()}
        result["required"] = [name for name in schema.get("required", []) if name in fields]
        result["additionalProperties"] = values or True
    elif kind == "string" and (names := [v for v in schema.get("enum", []) if isinstance(v, str)]):
        result["enum"] = list(dict.fromkeys(names))
    return result
