"""Force a normal form open, so that what a server adds tomorrow breaks nothing today."""

import json

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json
from needlepath_contract._text import json_type


def force_open(document: Json, request_enums: bool = False) -> tuple[Json, list[str]]:
    """An open copy of `document`, and a line for each opening.

    Enums open wherever a server may send them. With `request_enums`, those that requests use stay
    closed even then, since the server will refuse other values.
    """
    document = json.loads(json.dumps(document))
    holders = list(walk.holders(document))
    sent, received = (
        walk.reachable(document, [holder["schema"] for at, _, holder in holders if at == side])
        for side in ("request", "reply")
    )
    closed = sent if request_enums else sent - received
    roots = [(pointer, holder["schema"], side == "reply") for side, pointer, holder in holders]
    for name, root in document["components"]["schemas"].items():
        roots.append((walk.SCHEMAS + name, root, name not in closed))

    openings = []
    for at, root, from_server in roots:
        for pointer, schema in walk.descend(root, at):
            for key in ("additionalProperties", "unevaluatedProperties"):
                if schema.get(key) is False:
                    del schema[key]
                    openings.append(f"{pointer}: {key}")
            if "enum" in schema and "type" not in schema:
                schema["type"] = sorted({json_type(value) for value in schema["enum"]}) or ["null"]
            if "enum" in schema and from_server:
                known = [value for value in schema.pop("enum") if value is not None]
                schema["x-extensible-enum"] = known + schema.get("x-extensible-enum", [])
                openings.append(f"{pointer}: enum")
    return document, openings
