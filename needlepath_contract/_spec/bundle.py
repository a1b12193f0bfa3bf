"""`schema.json`: the routes and schemas that are loaded at run time."""

from typing import Any

import jsonschema_rs

from needlepath_contract._routes import ROLES, Role
from needlepath_contract._spec import servers, walk
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.opening import force_open
from needlepath_contract._spec.tags import Tag, find_tag
from needlepath_contract.errors import UnusableInputError

_REQUESTS = (
    "ContextRequest",
    "SimpleTextContextRequest",
    "ContextRecord",
    "TaskSpec",
    "BudgetSpec",
)
_REPLIES = ("ContextResponse", "NeedleEnvelope", "NeedleCall")
_NOT_AT_RUN_TIME = (
    "title",
    "description",
    "externalDocs",
    "deprecated",
    "discriminator",
    "xml",
    "$schema",
    walk.WAS_ONE_OF,
)


def find_routes(document: Json) -> Json:
    """Find the routes that the client calls. Adds any reply model that the spec left unnamed."""
    schemas = document["components"]["schemas"]
    missing = [name for name in _REQUESTS + _REPLIES if not _has_fields(schemas.get(name))]
    if missing:
        raise UnusableInputError(
            "the contract layer needs these object schemas, which components/schemas lacks: "
            + ", ".join(missing)
        )

    routes = {}
    for name, role in ROLES.items():
        reply = None
        if found := _best_operation(document, role):
            method, path, operation = found
            routes[name] = {
                "method": method.upper(),
                "path": path,
                "body": walk.json_media(operation.get("requestBody", {})).get("schema", {}),
            }
            reply = walk.deref(document, _reply_schema(operation))
        schemas.setdefault(role.reply_model, reply if _has_fields(reply) else {"properties": {}})
    if "select" not in routes:
        raise UnusableInputError("the spec has no route that answers with ContextResponse")
    return routes


def _has_fields(schema: Any) -> bool:
    return isinstance(schema, dict) and bool(schema.get("properties"))


def _best_operation(document: Json, role: Role) -> tuple[str, str, Json] | None:
    best, best_signs = None, (False, False, False)
    for method, path, operation in walk.operations(document):
        signs = (
            operation.get("operationId") == role.operation_id,
            path.endswith(role.path_ending),
            walk.ref_name(_reply_schema(operation)) == role.reply_model,
        )
        if signs > best_signs:
            best, best_signs = (method, path, operation), signs
    return best


def _reply_schema(operation: Json) -> Any:
    for status, response in operation["responses"].items():
        if status.startswith("2"):
            return walk.json_media(response).get("schema")
    return None


def bundle(document: Json, routes: Json) -> Json:
    """`request` and `reply` each map a name to a schema, whose references stay in that map."""
    bodies = {}
    if "outcomes" in routes:  # Its body need not be a named schema.
        bodies["outcomes.body"] = routes["outcomes"]["body"]
    whole = document | {"components": {"schemas": document["components"]["schemas"] | bodies}}
    reply_models = [role.reply_model for role in ROLES.values()]

    origin, base_path = servers.split(next(iter(document["servers"]), ""))
    return {
        "server": "" if not origin or "{" in origin else origin + base_path,
        "base_path": "" if "{" in base_path else base_path,
        "routes": {name: [route["method"], route["path"]] for name, route in routes.items()},
        "request": _side(whole, "request", [*_REQUESTS, *bodies]),
        "reply": _side(whole, "reply", [*_REPLIES, *reply_models]),
    }


def _side(document: Json, side: str, roots: list[str]) -> Json:
    document, _ = force_open(document, side)
    names = walk.reachable(document, map(walk.reference, roots))
    named = {name: document["components"]["schemas"][name] for name in sorted(names)}

    if side == "reply":
        unions = [schema for schema in _all_schemas(named) if "anyOf" in schema]
        tags = [find_tag(document, union) for union in unions]
        for union, tag in zip(unions, tags, strict=True):
            if tag:
                _open_tagged_union(union, tag)
    _gather_examples(document, side, _all_schemas(named))

    for schema in _all_schemas(named):
        for keyword in _NOT_AT_RUN_TIME:
            schema.pop(keyword, None)
        if name := walk.ref_name(schema):
            schema["$ref"] = f"#/$defs/{name}"
    _check_compiles(named)
    return named


def _all_schemas(named: Json) -> list[Json]:
    return [schema for root in named.values() for _, schema in walk.descend(root, tests=True)]


def _open_tagged_union(union: Json, tag: Tag) -> None:
    """Hold a known tag to the branch that it names, and let any other tag pass."""
    for branch, values in zip(union["anyOf"], tag.values, strict=True):
        if values:
            branch.setdefault("allOf", []).append({"properties": {tag.field: {"enum": values}}})
    known = [value for values in tag.values for value in values]
    unknown_tag = {tag.field: {"not": {"enum": known}}}
    union["anyOf"].append({"type": ["object"], "required": [tag.field], "properties": unknown_tag})


def _gather_examples(document: Json, side: str, schemas: list[Json]) -> None:
    """Leave in `examples` all that can fill a required field: own, from around it, the default."""
    examples = [(schema, _examples(schema)) for schema in schemas]
    for schema, values in examples:
        schema.pop("example", None)
        schema["examples"] = list(values)
    for holder_side, _, holder in walk.holders(document):
        if holder_side == side:
            examples.append((holder["schema"], _examples(holder)))

    for schema, values in examples:
        for value in values:
            _lend_example(document, schema, value)
    for schema in schemas:
        if "default" in schema:
            schema["examples"].append(schema.pop("default"))
        if not schema["examples"]:
            del schema["examples"]


def _examples(holder: Json) -> list[Any]:
    """A schema lists its examples, and a media type names them."""
    values = [holder["example"]] if "example" in holder else []
    examples = holder.get("examples")
    if isinstance(examples, list):
        values += examples
    elif isinstance(examples, dict):
        described = [item for item in examples.values() if isinstance(item, dict)]
        values += [item["value"] for item in described if "value" in item]
    return values


def _lend_example(document: Json, root: Any, example: Any) -> None:
    """Give each required field that has no example its part of this larger one."""
    pending = [(root, example)]
    seen = set()
    while pending:
        schema, value = pending.pop()
        schema = walk.deref(document, schema)
        if not isinstance(schema, dict) or (id(schema), id(value)) in seen:
            continue
        seen.add((id(schema), id(value)))
        pending += [(branch, value) for branch in schema.get("anyOf", [])]
        if isinstance(value, list):
            pending += [(schema.get("items"), item) for item in value[:1]]
        elif isinstance(value, dict):
            for name, field in schema.get("properties", {}).items():
                if name in value and isinstance(field, dict):
                    pending.append((field, value[name]))
                    if name in schema.get("required", []) and field.get("examples") == []:
                        field["examples"].append(value[name])


def _check_compiles(named: Json) -> None:
    """Refuse now what would fail at run time, such as a pattern that is no regular expression."""
    for name, root in named.items():
        for pointer, schema in walk.descend(root, walk.SCHEMAS + name, tests=True):
            if walk.has_no_type(schema):
                raise UnusableInputError(f"{pointer}: allOf joins types that no value has")

    everything = [{"$ref": f"#/$defs/{name}"} for name in named]
    try:
        jsonschema_rs.Draft202012Validator({"$defs": named, "anyOf": everything})
    except ValueError as error:
        steps = getattr(error, "instance_path", [])[1:]
        place = walk.SCHEMAS + "/".join(map(str, steps))
        raise UnusableInputError(f"{place}: {str(error).splitlines()[0]}") from None
