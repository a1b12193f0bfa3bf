"""The routes and schemas that the contract layer and the stand-in load at run time."""

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.opening import force_open
from needlepath_contract.errors import UnusableInputError

_REQUESTS = (
    "ContextRequest",
    "SimpleTextContextRequest",
    "ContextRecord",
    "TaskSpec",
    "BudgetSpec",
)
_REPLIES = ("ContextResponse", "NeedleEnvelope", "NeedleCall")

# Role: operationId, the end of the path, and the name of the reply's model.
_ROLES = {
    "select": ("selectContext", "/select", "ContextResponse"),
    "outcomes": ("reportOutcome", "/outcomes", "OutcomeResponse"),
    "health": ("getHealth", "/health", "HealthResponse"),
    "operating_points": ("listOperatingPoints", "/operating-points", "OperatingPointsResponse"),
}
_NOT_AT_RUN_TIME = ("title", "description", "example", "default", "deprecated")


def find_routes(document: Json) -> Json:
    """Find the routes that the client calls. Adds any reply model that the spec left unnamed."""
    schemas = document["components"]["schemas"]
    if gone := [n for n in _REQUESTS + _REPLIES if not (schemas.get(n) or {}).get("properties")]:
        raise UnusableInputError(
            "the contract layer needs these object schemas, which components/schemas lacks: "
            + ", ".join(gone)
        )
    routes = {}
    for role, (operation_id, ending, model) in _ROLES.items():
        best = (False, False, False)
        reply: Json = {}
        for method, path, operation in walk.operations(document):
            successes = (v for k, v in operation["responses"].items() if k.startswith("2"))
            schema = walk.json_body(next(successes, {}))
            named = operation.get("operationId") == operation_id
            likeness = (named, path.endswith(ending), walk.ref_name(schema) == model)
            if likeness > best:
                best, reply = likeness, walk.deref(document, schema) or {}
                body = walk.json_body(operation.get("requestBody", {}))
                routes[role] = {"method": method.upper(), "path": path, "body": body}
        schemas.setdefault(model, reply if "properties" in reply else {"properties": {}})
    if "select" not in routes:
        raise UnusableInputError("the spec has no route that answers with ContextResponse")
    return routes


def bundle(document: Json, routes: Json) -> Json:
    """`request` and `reply` each map a name to a schema, whose references stay in that map."""
    bodies = {}
    if "outcomes" in routes:  # Its body need not be a named schema.
        body = routes["outcomes"]["body"]
        bodies["outcomes.body"] = {} if body is None else body
    replies = [*_REPLIES, *(model for _, _, model in _ROLES.values())]
    schemas = document["components"]["schemas"] | bodies
    whole = document | {"components": {"schemas": schemas}}
    return {
        "server": next(iter(document["servers"]), ""),
        "routes": {role: [route["method"], route["path"]] for role, route in routes.items()},
        "request": _side(force_open(whole, request_enums=True)[0], [*_REQUESTS, *bodies]),
        "reply": _side(force_open(whole)[0], replies),
    }


def _side(document: Json, roots: list[str]) -> Json:
    names = walk.reachable(document, [{"$ref": walk.SCHEMAS + name} for name in roots])
    schemas = {name: document["components"]["schemas"][name] for name in sorted(names)}
    for root in schemas.values():
        for _, schema in walk.descend(root, tests=True):
            examples = [schema["example"]] if "example" in schema else []
            if isinstance(listed := schema.pop("examples", None), list):
                examples += listed
            if "default" in schema:
                examples.append(schema["default"])
            if examples:
                schema["examples"] = examples
            for key in _NOT_AT_RUN_TIME:
                schema.pop(key, None)
            if name := walk.ref_name(schema):
                schema["$ref"] = f"#/$defs/{name}"
    return schemas
