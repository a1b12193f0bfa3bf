"""`source.json`: the normal forms that the bindings were made from, kept for the next diff."""

import copy
import json
from collections.abc import Collection

from needlepath_contract._spec import walk
from needlepath_contract._spec.changes import Change
from needlepath_contract._spec.diff import diff
from needlepath_contract._spec.load import Json, plain_number

VERSION = 2

# A file without a version is of version 1, which recorded only these keys.
_WORDING = ("title", "summary", "description", "example", "examples", "deprecated")
_OPERATION_KEYS = {"operationId", "tags", "security", "parameters", "requestBody", "responses"}
_MESSAGE_KEYS = {"description", "required", "content", "headers"}
_HOLDER_KEYS = {"name", "in", "required", "schema", "default", "readOnly", "writeOnly"}
_UNRECORDED_KEYWORDS = ("allOf", "discriminator", "xml", "externalDocs", "$schema", walk.WAS_ONE_OF)


def record(specs: dict[str, Json]) -> Json:
    return {"version": VERSION, **specs}


def changes_since(recorded: bytes, specs: dict[str, Json]) -> list[Change] | None:
    """What changed since `recorded`, or None if that is missing or damaged."""
    try:
        before = json.loads(recorded, parse_float=lambda text: plain_number(float(text)))
        changes = []
        for name, spec in specs.items():
            if "version" not in before:
                before[name], spec = _as_version_1(before[name], spec)
            changes += diff(before[name], spec)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None  # Broken bindings must not stand in the way of new ones. The command says so.
    return changes


def _as_version_1(old: Json, new: Json) -> tuple[Json, Json]:
    """Both documents with only what version 1 could tell, so that the rest is no change."""
    old, new = copy.deepcopy(old), copy.deepcopy(new)
    if any("{" in url for url in old["servers"]):  # The values of variables were not recorded.
        old["servers"] = new["servers"]
    for document in (old, new):
        _keep_only(document, ("info", "servers", "paths", "components"))
        for _, _, operation in walk.operations(document):
            _keep_only(operation, _OPERATION_KEYS.union(_WORDING))
            for message in [operation.get("requestBody", {}), *operation["responses"].values()]:
                _keep_only(message, _MESSAGE_KEYS)

        roots = list(document["components"]["schemas"].values())
        for _, _, holder in walk.holders(document):
            # Examples that were references had not been written out.
            _keep_only(holder, _HOLDER_KEYS.union(_WORDING) - {"examples"})
            roots.append(holder["schema"])
        for root in roots:
            for _, schema in walk.descend(root, tests=True):
                _keep_only(schema, schema.keys() - _UNRECORDED_KEYWORDS)
                if "type" in schema:
                    schema["type"] = walk.types(schema)
    return old, new


def _keep_only(holder: Json, keys: Collection[str]) -> None:
    for key in holder.keys() - keys:
        del holder[key]
