"""Lay the vendor's document over ours. Both are normal forms, and so is the result.

The vendor's wins wherever it speaks, and what only ours has stays. Routes are matched by method
and whole path, and schemas by their place in those routes, so our names stay. A schema that only
the vendor has keeps the vendor's name.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.walk import Branch

STAYS_A_DICT = "x-stays-a-dict"
"""Marks a free-form object of ours, which programs use as a dict whatever the vendor says of it."""

# The suite holds a server to a field that has this.
_STATED = {"x-conformance": "must"}
# While both sets of schemas are in one document, the vendor's names start with this.
_VENDOR = "vendor:"
_PUBLIC_ORIGIN = re.compile(r"https://([\w-]+\.)+(?!local|internal)[a-z]+(:\d+)?", re.IGNORECASE)


class Overlay:
    """The merged `document`. A `side` below is "request", "reply" or, for a failure, "error"."""

    def __init__(self, ours: Json, vendor: Json, reserved_names: Collection[str] = ()) -> None:
        self.document = _copy(ours, {})
        self.only_ours: dict[str, list[str]] = {"routes": []}
        """The routes, fields and values that the vendor lacks, by what holds them."""
        self.warnings: list[str] = []
        self._our_names: dict[str, set[str]] = defaultdict(set)  # Of each schema of the vendor's.
        self._in_progress: list[int] = []  # The ids of objects, since one can hold itself.

        names = {name: _VENDOR + name for name in vendor["components"]["schemas"]}
        in_replies = walk.reachable(vendor, walk.holders(vendor, "reply"))
        self._in_replies = {names[name] for name in in_replies}
        vendor = _copy(vendor, names)
        for _, schema, _ in walk.all_schemas(vendor):
            for field in schema.get("properties", {}).values():
                field |= _STATED
        for name, schema in vendor["components"]["schemas"].items():
            self.document["components"]["schemas"][names[name]] = schema
        self._routes(vendor)
        self._name_vendor_schemas(reserved_names)

    def _routes(self, vendor: Json) -> None:
        ours = walk.routes(self.document)
        our_origin, our_base = walk.first_server(self.document)
        # A base path can start with a deployment's own part, as /prod/v1 does. The API's part is
        # the ending that matches most of our routes.
        servers = [walk.split_server(url) for url in vendor["servers"]]
        endings = [path[it.start() :] for _, path in servers for it in re.finditer("/|$", path)]
        names = {it: {name.rstrip("/") for name in walk.routes(vendor, it)} for it in endings}
        base = max(endings, key=lambda ending: len(names[ending] & ours.keys()), default="")

        unmatched = dict(ours)
        for name, theirs in walk.routes(vendor, base).items():
            if operation := unmatched.pop(name.rstrip("/"), None):
                self._operation(operation, theirs)
            else:
                method, path = name.split(" ", 1)
                item = self.document["paths"].setdefault(path.removeprefix(our_base), {})
                item[method.lower()] = theirs
        self.only_ours["routes"] = list(unmatched)
        if unmatched == ours:
            self.warnings.append("it has none of our routes, so the client's calls do not change")
        schemes = vendor["components"]["securitySchemes"]
        if schemes and not re.search("bearer|authorization", json.dumps(schemes), re.IGNORECASE):
            self.warnings.append("it takes no bearer key, which is what the client still sends")

        # Keys go to the default server, so it moves only to a public host, and never silently.
        origins = [origin for origin, path in servers if path == base]
        if servers and our_origin not in origins:
            origin = next(filter(_PUBLIC_ORIGIN.fullmatch, origins), our_origin)
            self.document["servers"] = [origin + our_base]
            moves = "stays" if origin == our_origin else "is now"
            self.warnings.append(f"it names other servers, and the default one {moves} {origin}")

    def _operation(self, ours: Json, theirs: Json) -> None:
        both = ours["parameters"] + theirs["parameters"]
        parameters = {walk.parameter_name(parameter): parameter for parameter in both}
        ours |= walk.notes(theirs) | {"parameters": list(parameters.values())}
        if "requestBody" in theirs:
            body = ours.setdefault("requestBody", {"content": {}, "headers": {}})
            self._message(body, theirs["requestBody"], "request")
        for status, reply in theirs["responses"].items():
            side = "reply" if status.startswith("2") else "error"
            matches = walk.matching_statuses(status, ours["responses"])
            for match in matches:
                self._message(ours["responses"][match], reply, side)
            if not matches:
                ours["responses"][status] = reply

    def _message(self, ours: Json, theirs: Json, side: str) -> None:
        stated = {name.lower() for name in theirs["headers"]}
        kept = {name: it for name, it in ours["headers"].items() if name.lower() not in stated}
        ours |= walk.notes(theirs) | {"headers": kept | theirs["headers"]}
        our_media, their_media = walk.json_media(ours), walk.json_media(theirs)
        if not our_media or not their_media:
            ours["content"] = theirs["content"] | ours["content"]
            return
        schema = self._schema(our_media["schema"], their_media["schema"], side, "body")
        our_media |= walk.notes(their_media) | {"schema": schema}
        outcome = walk.deref(self.document, schema).get("properties", {}).get("outcome", {})
        if known := outcome.get(walk.OPEN_ENUM):
            examples = walk.example_outcomes(self.document, their_media)
            known += [value for value in examples if value not in known]

    def _schema(self, ours: Json, theirs: Json, side: str, place: str) -> Json:
        """What stands at one place: the vendor's types, each with what we know of that type."""
        our_branches = walk.branches(self.document, ours, split_rules=False)
        their_branches = walk.branches(self.document, theirs, split_rules=False)
        if [branch.type for branch in their_branches] == ["any"]:  # It leaves the type to us.
            untyped = their_branches[0]
            their_branches = [untyped._replace(type=it.type, name="") for it in our_branches]

        members = []
        for kind in dict.fromkeys(branch.type for branch in their_branches):
            alike = ("integer", "number") if kind in ("integer", "number") else (kind,)
            known = [it for it in our_branches if it.type in alike and _VENDOR not in it.name]
            stated = [branch for branch in their_branches if branch.type == kind]
            if kind == "object" and known:
                members += self._objects(known, stated, side, place)
            elif len(known) == 1:
                # "These values, or any string" is how an open enum is often written.
                if side != "request" and all(map(_is_plain_or_enum, stated)):
                    stated = [max(stated, key=lambda it: "enum" in it.schema)]
                for branch in stated:
                    schema = self._keywords(known[0].schema, branch.schema, side, place)
                    members.append(branch._replace(schema=schema))
            else:
                members += stated
        union = _union(list(map(walk.as_member, members)))
        if walk.ONE_OF in ours and "anyOf" in union:
            union[walk.ONE_OF] = True
        return union | walk.notes(ours) | walk.all_notes(self.document, theirs)

    def _objects(
        self, ours: list[Branch], theirs: list[Branch], side: str, place: str
    ) -> list[Branch]:
        """Lay over each of our objects those of the vendor's that have its shape.

        The select request has two shapes, told apart by the key fields `records` and `text`. The
        vendor may have a branch for each, one object with both keys, or only one of the shapes.
        """
        shared = set.intersection(*(set(branch.fields) for branch in ours))
        all_keys = {name for branch in ours for name in branch.required} - shared
        used = []
        for branch in ours:
            keys = all_keys & branch.fields.keys()
            alike = [it for it in theirs if keys.intersection(it.required)]
            alike = alike or [it for it in theirs if keys.intersection(it.fields)] or theirs
            used += alike
            # A request class of ours must not turn up in a reply, which would open its enums.
            is_echoed = side == "request" and alike[0].name in self._in_replies
            if len(alike) == 1 and alike[0].name and branch.name and not is_echoed:
                self._our_names[alike[0].name].add(branch.name)

            stated = self._as_shape(_as_one_object(alike), keys, all_keys - keys)
            exclusive = [it for it in alike if it.in_one_of]
            if side == "request" and any(walk.may_fit_several(it, exclusive) for it in exclusive):
                stated["overlapping oneOf"] = True  # The diff lists a keyword that it cannot judge.
            if id(branch.schema) not in self._in_progress:
                self._in_progress.append(id(branch.schema))
                self._object(branch.schema, stated, side, branch.name or place)
                self._in_progress.pop()
        return ours + [branch for branch in theirs if branch not in used]

    def _as_shape(self, theirs: Json, keys: set[str], other_keys: set[str]) -> Json:
        """The vendor's object as one shape, which needs its own keys and lacks the others."""
        fields = walk.without(theirs["properties"], *other_keys)
        for name in keys & fields.keys():  # A key is nullable only to allow for another shape.
            options = walk.branches(self.document, fields[name])
            not_null = [walk.as_member(option) for option in options if option.type != "null"]
            fields[name] = _union(not_null) | walk.notes(fields[name])
        # A rule such as "records or text, but not both" is what our two shapes say already.
        exclusions = ("anyOf", walk.ONE_OF, "not") if keys else ()
        shape = walk.without(theirs, *exclusions) | {"properties": fields}
        if "required" in theirs:
            required = [*sorted(keys), *theirs["required"]]
            shape["required"] = [name for name in required if name not in other_keys]
        return shape

    def _object(self, ours: Json, theirs: Json, side: str, place: str) -> None:
        """Change an object of ours where it is, so that it keeps its name."""
        if "properties" not in ours and not ours.get("additionalProperties"):
            ours[STAYS_A_DICT] = True
        fields, stated = ours.get("properties", {}), theirs["properties"]
        self._note_only_ours(place, fields, stated)
        for name, field in stated.items():
            if name in fields:
                field = self._schema(fields[name], field, side, f"{place}.{name}")
            ours["properties"] = fields = fields | {name: field | _STATED}
        # One schema of ours serves every error status, so what one of them requires is optional.
        if "required" in theirs and side != "error":
            kept = [name for name in ours.get("required", []) if name not in stated]
            ours["required"] = list(dict.fromkeys(kept + theirs["required"]))
        others = walk.without(theirs, "type", "properties", "required")
        ours |= self._keywords(ours, others, side, place)

    def _keywords(self, ours: Json, theirs: Json, side: str, place: str) -> Json:
        for pair in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            ours = walk.without(ours, *pair) if theirs.keys() & pair else ours
        merged = ours | theirs
        for keyword in ("items", "additionalProperties"):
            if ours.get(keyword) and isinstance(theirs.get(keyword), dict):
                merged[keyword] = self._schema(ours[keyword], theirs[keyword], side, place)
        known, stated = walk.values(ours), walk.values(theirs)
        if "enum" in theirs and side == "request":  # The server refuses any other value.
            return walk.without(merged, walk.OPEN_ENUM)
        if known and stated:
            self._note_only_ours(place, known, stated)
            added = [value for value in stated if value not in known]
            return walk.without(merged, "enum") | {walk.OPEN_ENUM: known + added}
        return merged

    def _note_only_ours(self, place: str, ours: Collection[Any], theirs: Collection[Any]) -> None:
        """Several routes can lead to one place. What is left after them all is ours alone."""
        self.only_ours[place] = [it for it in self.only_ours.get(place, ours) if it not in theirs]

    def _name_vendor_schemas(self, reserved: Collection[str]) -> None:
        """Put our schema in the place of one that it matched, and keep the others that are used."""
        matched = {name: min(ours) for name, ours in self._our_names.items() if len(ours) == 1}
        document = _copy(self.document, matched)
        schemas = document["components"]["schemas"]
        kept = {name: schemas[name] for name in schemas if not name.startswith(_VENDOR)}
        names = {}
        for name in walk.reachable(document, [document["paths"], kept]):
            if name.startswith(_VENDOR):
                names[name] = name.removeprefix(_VENDOR)
                while names[name] in kept or names[name] in reserved:
                    names[name] = f"Vendor{names[name]}"
                kept[names[name]] = schemas[name]
        document["components"]["schemas"] = kept
        self.document = _copy(document, names)


def _copy(document: Json, new_names: dict[str, str]) -> Any:
    """A deep copy, whose references use the new names."""
    text = walk.REFERENCE.sub(lambda name: new_names.get(name[0], name[0]), json.dumps(document))
    return json.loads(text)


def _is_plain_or_enum(branch: Branch) -> bool:
    return walk.rules(branch.schema).keys() <= {"type", "enum"}


def _union(members: list[Json]) -> Json:
    others = [member for member in members if walk.types(member) != ["null"]]
    if len(others) == 1:
        return walk.or_null(others[0]) if len(members) > 1 else others[0]
    return {"anyOf": members} if members else dict(walk.NOTHING)


def _as_one_object(branches: list[Branch]) -> Json:
    """An object that has the fields of any of `branches`, and requires what they all require."""
    if len(branches) == 1:
        return {"properties": {}} | walk.without(branches[0].schema, "discriminator")
    options: dict[str, dict[str, Json]] = defaultdict(dict)
    for branch in branches:
        for name, field in branch.schema.get("properties", {}).items():
            options[name][walk.canonical(walk.rules(field))] = field
    fields = {name: _union(list(members.values())) for name, members in options.items()}
    shared = [name for name in branches[0].required if all(name in it.required for it in branches)]
    return {"properties": fields} | ({"required": shared} if branches[0].required else {})
