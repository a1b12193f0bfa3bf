"""`schema.json`: the routes and schemas that are loaded at run time."""

from typing import Any

import jsonschema_rs

from needlepath_contract._routes import ROLES
from needlepath_contract._spec import walk
from needlepath_contract._spec.generate.opening import force_open
from needlepath_contract._spec.load import Json
from needlepath_contract.errors import UnusableInputError

SELECT_BODIES = ("ContextRequest", "SimpleTextContextRequest")
_REQUESTS = (*SELECT_BODIES, "ContextRecord", "TaskSpec", "BudgetSpec")
_REPLIES = ("ContextResponse", "NeedleEnvelope", "NeedleCall")
_UNUSED = ("title", "description", "externalDocs", "deprecated", "discriminator", "xml", "$schema")


def find_routes(document: Json) -> dict[str, str]:
    """The name of the route for each role. Any reply model that has no name is given its role's."""
    schemas, routes = document["components"]["schemas"], walk.routes(document, "")
    if missing := [it for it in _REQUESTS + _REPLIES if "properties" not in schemas.get(it, {})]:
        raise UnusableInputError(f"the spec lacks these object schemas: {', '.join(missing)}")

    found: dict[str, str] = {}
    for key, role in ROLES.items():
        names = [it for it in routes if routes[it].get("operationId") == role.operation_id]
        names += [it for it in routes if it.endswith(role.path_ending)]
        names += [it for it in routes if walk.ref_name(_answer(routes[it])) == role.reply_model]
        found |= {key: names[0]} if names else {}
        reply = walk.deref(document, _answer(routes[names[0]])) if names else {}
        schemas.setdefault(role.reply_model, reply if "properties" in reply else {"properties": {}})
    if "select" not in found:
        raise UnusableInputError("the spec has no route that answers with ContextResponse")
    return found


def _answer(operation: Json) -> Json:
    successes = [reply for status, reply in operation["responses"].items() if status[:1] == "2"]
    return dict(walk.json_media(successes[0] if successes else {}).get("schema", {}))


def outcomes_body(document: Json) -> Json:
    route = walk.routes(document, "").get(find_routes(document).get("outcomes", ""), {})
    return dict(walk.json_media(route.get("requestBody", {})).get("schema", {}))


def bundle(document: Json) -> Json:
    """`request` and `reply` each map a name to a schema, whose references stay in that map."""
    origin, base_path = walk.first_server(document)
    return {
        "server": "" if not origin or "{" in origin else origin + base_path,
        "base_path": "" if "{" in base_path else base_path,
        "routes": {role: name.split(" ", 1) for role, name in find_routes(document).items()},
        "request": _side(document, "request", [*_REQUESTS, "outcomes.body"]),
        "reply": _side(document, "reply", [*_REPLIES, *(it.reply_model for it in ROLES.values())]),
    }


def _side(document: Json, side: str, roots: list[str]) -> Json:
    document, _ = force_open(document, side)
    schemas = document["components"]["schemas"]
    schemas["outcomes.body"] = outcomes_body(document)
    names = sorted(walk.reachable(document, [walk.reference(name) for name in roots]))

    holders = walk.holders(document, side)
    for name in names:
        holders += [schema | {"schema": schema} for _, schema in walk.descend(schemas[name], name)]
    for holder in holders:
        for example in walk.examples(holder):
            _lend_example(document, holder["schema"], example)

    named = {name: _for_run_time(schemas[name]) for name in names}
    try:  # Refuse now what would fail at run time, such as a pattern that is no regular expression.
        references = [{"$ref": f"#/$defs/{name}"} for name in names]
        jsonschema_rs.Draft202012Validator({"$defs": named, "anyOf": references})
    except ValueError as error:
        place = walk.SCHEMAS + "/".join(map(str, getattr(error, "instance_path", [])[1:]))
        problem = "allOf joins types that no value has" if place.endswith("/type") else str(error)
        raise UnusableInputError(f"{place}: {problem.splitlines()[0]}") from None
    return named


def _for_run_time(schema: Json) -> Json:
    """A schema without its wording. `examples` has all that can fill it in, the default last."""
    result = walk.without(schema, *_UNUSED, walk.ONE_OF, "example", "examples", "default")
    if "$ref" in schema:
        result["$ref"] = f"#/$defs/{walk.ref_name(schema)}"
    if examples := walk.examples(schema) + ([schema["default"]] if "default" in schema else []):
        result["examples"] = examples
    return walk.map_subschemas(result, _for_run_time)


def _lend_example(document: Json, schema: Json, example: Any) -> None:
    """Give each required field that has no example its part of this larger one."""
    for branch in walk.branches(document, schema):
        if isinstance(example, list) and example:
            _lend_example(document, branch.schema.get("items", {}), example[0])
        for name, field in branch.schema.get("properties", {}).items():
            if isinstance(example, dict) and name in example:
                _lend_example(document, field, example[name])
                if name in branch.schema.get("required", []) and not walk.examples(field):
                    field["examples"] = [example[name]]
