"""How to read a normal form: its routes, its schemas, and the branches of a union."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from needlepath_contract._spec.load import Json
from needlepath_contract._text import json_type
from needlepath_contract.errors import UnusableInputError

SCHEMAS = "#/components/schemas/"
REFERENCE = re.compile(rf'(?<="\$ref": "{SCHEMAS})[^"]+')
"""Finds the name of each component that some JSON text refers to."""
ONE_OF = "$oneOf"
"""Marks an `anyOf` that the spec wrote as `oneOf`."""
OPEN_ENUM = "x-extensible-enum"
ANYTHING: Json = {}
NOTHING: Json = {"not": {}}
CLOSERS = ("additionalProperties", "unevaluatedProperties")
"""These close an object when they are false. Nowhere else is a schema a boolean."""
ABSENT_FLAG = {"request": "readOnly", "reply": "writeOnly"}
"""The flag of the fields that never travel on each side."""
BOUNDS = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
BOUNDS |= {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}

# The keywords that hold one schema, a list of schemas, and a map of schemas.
_HOLDS_ONE = {"items", "unevaluatedItems", "propertyNames", "contentSchema", *CLOSERS}
_HOLDS_ONE |= {"not", "contains", "if", "then", "else"}
_HOLDS_LIST = {"anyOf", "allOf", "prefixItems"}
_HOLDS_MAP = {"properties", "patternProperties", "dependentSchemas"}
_NOTES = {"title", "summary", "description", "externalDocs", "example", "examples", "default"}
_NOTES |= {"deprecated", "readOnly", "writeOnly", "bearerFormat"}
_MERGEABLE = {"type", "enum", "required", "properties", "items", "additionalProperties", "allOf"}
_MERGEABLE |= {OPEN_ENUM} | BOUNDS
_MAX_BRANCHES = 5_000


def canonical(value: Any) -> str:
    """Text that is the same for equal JSON values. Unlike `==`, it tells true from 1."""
    return json.dumps(value, sort_keys=True)


def without(holder: Json, *keys: str) -> Json:
    return {key: value for key, value in holder.items() if key not in keys}


def notes(holder: Json) -> Json:
    """The keywords that only annotate, and so leave the set of valid values as it is."""
    keys = [key for key in holder if key in _NOTES or key.startswith("x-")]
    return {key: holder[key] for key in keys if key != OPEN_ENUM}


def rules(holder: Json) -> Json:
    """The keywords that are not notes."""
    return without(holder, *notes(holder))


def reference(name: str) -> Json:
    return {"$ref": SCHEMAS + name}


def ref_name(schema: Json) -> str:
    """The component that `schema` refers to, or an empty string."""
    return str(schema.get("$ref", "")).removeprefix(SCHEMAS)


def deref(document: Json, schema: Json) -> Json:
    return document["components"]["schemas"][ref_name(schema)] if "$ref" in schema else schema


def reachable(document: Json, value: Any) -> list[str]:
    """The names of the components that anything in `value` leads to."""
    schemas, found, pending = document["components"]["schemas"], {}, [value]
    while pending:
        for name in REFERENCE.findall(json.dumps(pending.pop())):
            if name in schemas and name not in found:
                found[name] = schemas[name]
                pending.append(schemas[name])
    return list(found)


def types(schema: Json) -> list[str]:
    """The JSON types that a schema lists or implies, or else just "any"."""
    if "type" in schema:
        return [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    if "enum" in schema:
        return sorted(set(map(json_type, schema["enum"])))
    return ["object"] if "properties" in schema or "required" in schema else ["any"]


def values(schema: Json) -> list[Any]:
    """The values of an enum, closed or open, but for null."""
    listed = schema["enum"] if "enum" in schema else schema.get(OPEN_ENUM, [])
    return [value for value in listed if value is not None]


def map_subschemas(schema: Json, change: Callable[[Any], Any]) -> Json:
    """A copy of `schema`, with `change` applied to each schema directly inside it."""
    result = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLDS_ONE and not (keyword in CLOSERS and value is False):
            result[keyword] = change(value)
        elif keyword in _HOLDS_LIST and isinstance(value, list):
            result[keyword] = [change(item) for item in value]
        elif keyword in _HOLDS_MAP and isinstance(value, dict):
            result[keyword] = {name: change(item) for name, item in value.items()}
    return result


def descend(schema: Json, place: str, skip: Collection[str] = ()) -> Iterator[tuple[str, Json]]:
    """`schema` and each schema inside it, with places such as `Usage.outcome`."""
    yield place, schema
    for name, field in schema.get("properties", {}).items():
        yield from descend(field, f"{place}.{name}", skip)
    others: list[Json] = []
    map_subschemas(without(schema, "properties", *skip), others.append)
    for other in others:
        yield from descend(other, place, skip)


def join(first: Json, second: Json, both: Callable[[Any, Any], Json]) -> Json:
    """One schema for what two demand. `both` does the same for two schemas inside them.

    If rules that cannot be merged collide, such as two patterns, the second's go into `allOf`.
    """
    others = without(rules(second), *_MERGEABLE)
    if any(keyword in first and first[keyword] != others[keyword] for keyword in others):
        second = without(second, *others) | {"allOf": [*second.get("allOf", []), others]}
    joined = first | second
    for keyword in first.keys() & second.keys() & _MERGEABLE:
        one, two = first[keyword], second[keyword]
        if keyword == "type":
            common = [kind for kind in one + two if allows(one, kind) and allows(two, kind)]
            joined[keyword] = sorted(set(common))
        elif keyword == "enum":
            joined[keyword] = [value for value in one if value in two]
        elif keyword == "properties":
            shared = {name: both(one[name], two[name]) for name in one if name in two}
            joined[keyword] = one | two | shared
        elif keyword in ("items", "additionalProperties"):
            joined[keyword] = False if False in (one, two) else both(one, two)
        elif keyword in BOUNDS:
            joined[keyword] = max(one, two) if "min" in keyword.lower() else min(one, two)
        else:
            joined[keyword] = one + [item for item in two if item not in one]
    return joined


def or_null(schema: Json) -> Json:
    """A schema that allows null as well."""
    null = {"type": ["null"]}
    if "$ref" in schema:
        return {"anyOf": [rules(schema), null]} | notes(schema)
    result = dict(schema)
    if types(schema) != ["any"]:
        result["type"] = sorted({*types(schema), "null"})
    for keyword, item in (("enum", None), ("anyOf", null)):
        if keyword in schema and item not in schema[keyword]:
            result[keyword] = [*schema[keyword], item]
    return result


def allows(kinds: Collection[str], kind: str) -> bool:
    return kind in kinds or "any" in kinds or (kind == "integer" and "number" in kinds)


class Branch(NamedTuple):
    """One alternative that a schema allows. It has one type, and the rules of unions around it."""

    type: str
    schema: Json
    name: str
    """The component that it is, if it is one."""
    in_one_of: bool
    required: list[str]
    fields: Json
    """The schema of each field, including those that are only named as required."""
    tags: dict[str, list[Any]]
    """The fields that can tell it from other objects in a union, with the values that it has."""


def branches(document: Json, root: Json, split_rules: bool = True) -> list[Branch]:
    """The alternatives of a schema, which are the same however its unions were spelled.

    Constants of one type join into an enum, and a discriminator becomes an enum on each branch's
    tag field. Without `split_rules`, an object whose union only adds rules is one branch.
    """

    def both(one: Json, two: Json) -> Json:
        return one if one == two else join(deref(document, one), deref(document, two), both)

    found: dict[object, Branch] = {}
    seen: set[tuple[int, str]] = set()
    pending: list[tuple[Json, Json, bool]] = [(root, {}, False)]
    while pending:
        given, outer, in_one_of = pending.pop()
        schema = deref(document, given)
        if (visit := (id(schema), canonical(outer))) in seen:
            continue
        seen.add(visit)
        if len(seen) > _MAX_BRANCHES:
            raise UnusableInputError(f"a union expands to over {_MAX_BRANCHES:,} branches")
        schema = join(outer, schema, both) if outer else schema
        if "anyOf" in schema and (split_rules or not _only_adds_rules(schema)):
            shared = without(rules(schema), "anyOf", ONE_OF, "discriminator")
            for member in reversed(schema["anyOf"]):
                demands = join(shared, _tag_rule(document, schema, member), both)
                pending.append((member, demands, in_one_of or ONE_OF in schema))
            continue

        required = schema.get("required", [])
        tag = schema.get("discriminator", {}).get("propertyName")
        fields = schema.get("properties", {})
        fields = fields | {name: ANYTHING for name in required if name not in fields}
        enums = {name: deref(document, field).get("enum") for name, field in fields.items()}
        tags = {name: it for name, it in enums.items() if it and (len(it) == 1 or name == tag)}
        for kind in types(schema):
            _add(found, Branch(kind, schema, ref_name(given), in_one_of, required, fields, tags))
    return list(found.values())


def _only_adds_rules(union: Json) -> bool:
    """Whether the members speak only of the object's own fields, as in "needs a or b"."""
    fields = union.get("properties", {}).keys()
    return bool(fields) and all(
        "$ref" not in it and it.get("properties", {}).keys() <= fields for it in union["anyOf"]
    )


def _add(found: dict[object, Branch], branch: Branch) -> None:
    """Add a branch, or join it to one that differs only in its enum. Null is one branch."""
    if branch.type == "null":
        if None in branch.schema.get("enum", [None]):
            found["null"] = Branch("null", {"type": ["null"]}, "", False, [], {}, {})
    elif "enum" not in branch.schema:
        found[len(found)] = branch
    else:
        key = (branch.type, canonical(without(rules(branch.schema), "type", "enum")))
        if first := found.get(key):
            enum = first.schema["enum"] + branch.schema["enum"]
            branch = first._replace(schema=rules(first.schema) | {"enum": enum})
        found[key] = branch


def _tag_rule(document: Json, union: Json, member: Json) -> Json:
    """What the discriminator of a union, if it has one, demands of a member."""
    if "mapping" not in union.get("discriminator", {}):
        return {}
    field, mapping = union["discriminator"]["propertyName"], union["discriminator"]["mapping"]
    tags = [tag for tag, target in mapping.items() if target == reference(ref_name(member))]
    listed = values(deref(document, deref(document, member).get("properties", {}).get(field, {})))
    # A member that the mapping leaves out has its name for a tag, but its own constant wins.
    tags = [tag for tag in tags or [ref_name(member)] if tag and (not listed or tag in listed)]
    rule = {"discriminator": {"propertyName": field}}
    return rule | {"properties": {field: {"enum": tags}}} if tags else rule


def may_fit_several(branch: Branch, others: list[Branch]) -> bool:
    """Whether a value of `branch` may fit more than one of `others`, which `oneOf` refuses."""
    return sum(_may_fit(branch, other) for other in others) > 1


def _may_fit(branch: Branch, other: Branch) -> bool:
    """False if a type, a required field or a tag keeps the values of `branch` from `other`."""
    if not (allows([branch.type], other.type) or allows([other.type], branch.type)):
        return False
    if branch.fields and not other_keys(branch.schema) and {*other.required} - {*branch.fields}:
        return False
    # A tag that may be left out keeps nothing apart, but a discriminator's is always sent.
    sent = branch.tags if "discriminator" in branch.schema else branch.required + other.required
    shared = [name for name in sent if name in branch.tags and name in other.tags]
    return all(any(value in other.tags[name] for value in branch.tags[name]) for name in shared)


def other_keys(schema: Json) -> Any:
    """The schema for keys that an object does not list, or False if it refuses them."""
    return schema.get("additionalProperties", schema.get("unevaluatedProperties", ANYTHING))


def as_member(branch: Branch) -> Json:
    """A branch as a schema again."""
    if branch.name and branch.type == "object":
        return reference(branch.name)
    schema = without(branch.schema, "type", "discriminator")
    if "enum" in schema:
        schema["enum"] = values(schema)
    return schema if branch.type == "any" else {"type": [branch.type]} | schema


def all_notes(document: Json, schema: Json) -> Json:
    """The notes beside a `$ref`, behind it, and in the one member of a union that is not null."""
    target = deref(document, schema)
    members = [member for member in target.get("anyOf", []) if types(member) != ["null"]]
    inner = notes(deref(document, members[0])) | notes(members[0]) if len(members) == 1 else {}
    return inner | notes(target) | notes(schema)


def routes(document: Json, base_path: str | None = None) -> dict[str, Json]:
    """Each operation under its method and whole path, such as "GET /v1/health"."""
    base_path = first_server(document)[1] if base_path is None else base_path
    return {
        f"{method.upper()} {base_path}{path}": operation
        for path, item in document["paths"].items()
        for method, operation in item.items()
    }


def holders(document: Json, side: str) -> list[Json]:
    """What has a `schema` on one side of any route: parameters, headers and media types."""
    found = []
    for route in routes(document).values():
        if side == "request":
            found += route["parameters"]
            messages = [route.get("requestBody", {})]
        else:
            messages = route["responses"].values()
        for message in messages:
            found += [*message.get("content", {}).values(), *message.get("headers", {}).values()]
    return found


def all_schemas(document: Json, skip: Collection[str] = ()) -> Iterator[tuple[str, Json, set[str]]]:
    """Every schema, with its place and the sides that use it. An unused one counts as a reply's."""
    used = {side: set(reachable(document, holders(document, side))) for side in ABSENT_FLAG}
    for name, root in document["components"]["schemas"].items():
        sides = {side for side in used if name in used[side]} or {"reply"}
        yield from ((place, schema, sides) for place, schema in descend(root, name, skip))
    for side in used:
        for holder in holders(document, side):
            yield from ((place, it, {side}) for place, it in descend(holder["schema"], side, skip))


def parameter_name(parameter: Json) -> str:
    """What identifies a parameter, such as "header x-trace". Only a header ignores case."""
    name = f"{parameter['in']} {parameter['name']}"
    return name.lower() if parameter["in"] == "header" else name


def json_media(message: Json) -> Json:
    """What a request or a reply says of its JSON body. Empty if it has none."""
    content = message.get("content", {})
    return next((content[name] for name in content if "json" in name or name == "*/*"), {})


def examples(holder: Json) -> list[Any]:
    """The examples of a schema, which lists them, or of a media type, which names them."""
    given = holder.get("examples")
    if isinstance(given, dict):
        given = [item["value"] for item in given.values() if type(item) is dict and "value" in item]
    first = [holder["example"]] if "example" in holder else []
    return first + given if isinstance(given, list) else first


def example_outcomes(document: Json, media: Json) -> list[str]:
    """The outcomes in the examples of a reply, which is where an open enum is often listed."""
    found, bodies = [], examples(media)
    for reply in branches(document, media.get("schema", {})):
        found += examples(all_notes(document, reply.fields.get("outcome", {})))
        bodies += examples(reply.schema)
    found += [body.get("outcome") for body in bodies if isinstance(body, dict)]
    return list(dict.fromkeys(value for value in found if isinstance(value, str)))


def matching_statuses(status: str, others: Collection[str]) -> list[str]:
    """`status` if the others have it, or else those that overlap it, as 200 and 2XX do."""
    overlapping = [it for it in others if it[:1] == status[:1] and "XX" in it + status]
    return [status] if status in others else overlapping


def first_server(document: Json) -> tuple[str, str]:
    return split_server(next(iter(document["servers"]), ""))


def split_server(url: str) -> tuple[str, str]:
    """The origin and the base path of a server. A relative URL has no origin."""
    origin, path = re.findall(r"([^/]*//[^/]*|[^/.]+\.[^/]*|)\.?/*(.*)", url, re.DOTALL)[0]
    return origin, f"/{path}".rstrip("/")
