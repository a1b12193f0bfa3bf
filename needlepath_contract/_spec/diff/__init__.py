"""What changed between two normal forms, and whether it breaks a client of the first.

This module compares routes, and hands their schemas to `schemas`.
"""

import json
import re
from typing import Any

from needlepath_contract._spec import walk
from needlepath_contract._spec.diff.changes import Change, Changes, show
from needlepath_contract._spec.diff.schemas import Comparison
from needlepath_contract._spec.load import Json

_PLACEHOLDER = re.compile(r"{([^}]*)}")
# A word in quotes or in snake case, or a list of words that starts with the first outcome.
_NAMED_IN_PROSE = re.compile(
    r"""[`"'][a-z_-]+[`"']|\b[a-z]+_[a-z_]+|\bengaged(?:(?:,? or |,? and |, | ?[|/] ?)[a-z_]+)+"""
)
_WIRE_KEYWORDS = ("type", "scheme", "in", "name")
_MODULE_KEYWORDS = ("operationId", "tags")
_ROUTE_KEYWORDS = ("servers", "security", "parameters", "requestBody", "responses")


def diff(old: Json, new: Json) -> list[Change]:
    """Each change once: the breaking ones, then those not judged, then the rest."""
    changes = dict.fromkeys(_Diff(old, new).run())
    return sorted(changes, key=lambda change: (not change.breaking, not change.judged))


class _Diff:
    def __init__(self, old: Json, new: Json) -> None:
        self.old, self.new = old, new
        self.changes = Changes(old, new)
        self.requests = Comparison(self.changes, "request")
        self.replies = Comparison(self.changes, "reply")

    def run(self) -> list[Change]:
        old, new, changes = self.old, self.new, self.changes
        changes.compare_notes(old["info"], new["info"], "info")
        changes.compare(old, new, "#", ("info", "servers", "paths", "components", "tags"))
        if old["servers"] != new["servers"]:
            changes.add("servers", f"addresses changed to {show(new['servers'])}", breaking=False)
        self.auth_schemes()

        # A route is known by its whole path. One that is not found there may have a new base path.
        new_routes = {(method, path): it for method, path, it in walk.operations(new)}
        by_address: dict[tuple[str, str], str] = {}
        for (method, path), operation in new_routes.items():
            by_address |= {(method, whole): path for _, whole in _addresses(new, path, operation)}
        added = dict(new_routes)
        for method, path, operation in walk.operations(old):
            name, (_, whole) = f"{method.upper()} {path}", _addresses(old, path, operation)[0]
            new_path = by_address.get((method, whole), path)
            added.pop((method, new_path), None)
            if successor := new_routes.get((method, new_path)):
                self.route(name, path, operation, new_path, successor)
            else:
                changes.add(name, "route removed", breaking=True)
        for method, path in added:
            changes.add(f"{method.upper()} {path}", "new route", breaking=False)

        if not new_routes and not list(walk.operations(old)):  # It describes what a client reads.
            was, now = old["components"]["schemas"], new["components"]["schemas"]
            for name in was | now:
                if name in was and name in now:
                    self.replies.compare(was[name], now[name], name, is_answer=True)
                else:
                    reason = "schema removed" if name in was else "new schema"
                    changes.add(name, reason, breaking=name in was)
        return changes.found

    def auth_schemes(self) -> None:
        """Renaming a scheme changes nothing."""
        was, now = (it["components"]["securitySchemes"] for it in (self.old, self.new))
        for name, scheme in was.items():
            alike = [other for other in now if _on_the_wire(now[other]) == _on_the_wire(scheme)]
            if alike:
                match = now[name if name in alike else alike[0]]
                self.changes.compare(scheme, match, f"auth {name}", _WIRE_KEYWORDS)
            else:
                reason = "auth scheme changed" if name in now else "auth scheme removed"
                self.changes.add(f"auth {name}", reason, breaking=True)

    def route(self, name: str, old_path: str, old: Json, new_path: str, new: Json) -> None:
        changes = self.changes
        changes.compare(old, new, name, _MODULE_KEYWORDS + _ROUTE_KEYWORDS)
        if any(old.get(keyword) != new.get(keyword) for keyword in _MODULE_KEYWORDS):
            changes.add(name, "operationId or tags changed, which names its module", breaking=False)

        # A client is told its host, but it knows the paths, and has one host for all routes.
        was, now = _addresses(self.old, old_path, old), _addresses(self.new, new_path, new)
        origin, path = was[0]
        on_same_host = [address for address in now if address[0] == origin]
        if all(path != other for _, other in on_same_host or now):
            changes.add(name, f"the server's base path changed, so {path} is gone", breaking=True)
        if old.get("servers") != new.get("servers") and origin != now[0][0]:
            changes.add_unjudged(name, "the route's own servers changed")

        before, after = _ways_in(self.old, old), _ways_in(self.new, new)
        if not all(any(way <= held for way in after) for held in before):
            changes.add(name, "it needs other credentials", breaking=True)
        elif before != after:
            changes.add(name, "auth loosened", breaking=False)

        parameters = _parameters(old_path, old), _parameters(new_path, new)
        self.parameters(self.requests, *parameters, name, "parameter")
        old_body, new_body = old.get("requestBody", {}), new.get("requestBody", {})
        if new_body:
            required = bool(old_body.get("required")), bool(new_body.get("required"))
            self.requests.presence(*required, f"{name} request", "body")
        self.message(self.requests, old_body, new_body, f"{name} request", is_needed=True)
        self.responses(old["responses"], new["responses"], f"{name} reply")

    def responses(self, old: Json, new: Json, path: str) -> None:
        # If no status is a 2xx, then success is a redirect, or the default response.
        successes = [status for status in old if status.startswith("2")]
        successes = successes or [status for status in old if not status.startswith(("4", "5"))]
        for status in sorted(old):
            is_needed, place = status in successes, f"{path} {status}"
            # A range such as 2XX stands for each new status in it that has no namesake.
            matches = [other for other in new if walk.statuses_overlap(status, other)]
            matches = [other for other in matches if other == status or other not in old] or matches
            if not matches:
                self.changes.add(place, "status removed", breaking=is_needed)
            for match in [status] if status in new and status.isdigit() else matches:
                was, now = old[status], new[match]
                headers = [{k.lower(): v for k, v in it["headers"].items()} for it in (was, now)]
                self.parameters(self.replies, headers[0], headers[1], f"{place} header", "header")
                self.message(self.replies, was, now, place, is_needed)
                self.outcomes(was, now, place)
        for status in new:
            if not any(walk.statuses_overlap(status, other) for other in old):
                self.changes.add(f"{path} {status}", "new status", breaking=False)

    def parameters(self, side: Comparison, old: Json, new: Json, path: str, noun: str) -> None:
        """Compare parameters or headers, each under the name that it has on the wire."""
        for name in old | new:
            place = f"{path} {name}"
            was, now = (bool(it[name].get("required")) if name in it else None for it in (old, new))
            side.presence(was, now, place, noun)
            if name in old and name in new:
                self.changes.compare(old[name], new[name], place, ("name", "required", "schema"))
                side.compare(old[name]["schema"], new[name]["schema"], place)

    def message(self, side: Comparison, old: Json, new: Json, path: str, is_needed: bool) -> None:
        """Compare two request bodies or responses. `is_needed` is false for an error's."""
        self.changes.compare(old, new, path, ("content", "headers", "required"))
        was, now = _media(old), _media(new)
        for media_type in was | now:
            if media_type not in now:
                self.changes.add(path, f"{media_type} body removed", breaking=is_needed)
            elif media_type not in was:
                self.changes.add(path, f"new {media_type} body", breaking=False)
            else:
                self.changes.compare(was[media_type], now[media_type], path, ["schema"])
                schemas = was[media_type]["schema"], now[media_type]["schema"]
                side.compare(*schemas, f"{path} $", is_answer=is_needed)

    def outcomes(self, old: Json, new: Json, path: str) -> None:
        """Name a new outcome that no enum lists, since the line for wording would hide it."""
        was, now = (
            _outcomes(self.old, walk.json_media(old)),
            _outcomes(self.new, walk.json_media(new)),
        )
        for value, source in now.items():
            if value not in was and source != "enum":
                reason = f"new outcome {show(value)} in the {source}"
                self.changes.add(f"{path} $.outcome", reason, breaking=False)


def _outcomes(document: Json, media: Json) -> dict[Any, str]:
    """The outcomes of a reply, each with where it is named: "enum", "examples" or "description"."""
    found = dict.fromkeys(walk.example_outcomes(document, media), "examples")
    for reply in walk.branches(document, media.get("schema", {})):
        field = reply.fields.get("outcome", {})
        for branch in walk.branches(document, field):
            found |= dict.fromkeys(map(str, walk.values(branch.schema)), "enum")
        text = str(walk.all_notes(document, field).get("description", ""))
        if words := re.findall("[a-z_-]+", " ".join(_NAMED_IN_PROSE.findall(text))):
            # A field's name, or a value of some other enum, is not an outcome.
            others = json.dumps([document["components"], "and", "or"])
            found = {word: "description" for word in words if f'"{word}"' not in others} | found
    return found


def _addresses(document: Json, path: str, operation: Json) -> list[tuple[str, str]]:
    """The origin and whole path at each server. The names of path parameters are left blank."""
    servers = map(walk.split_server, operation.get("servers") or document["servers"] or [""])
    return [(origin, base_path + _PLACEHOLDER.sub("{}", path)) for origin, base_path in servers]


def _parameters(path: str, operation: Json) -> Json:
    """The parameters of an operation. One in the path goes by its position."""
    found, positions = {}, _PLACEHOLDER.findall(path)
    for parameter in operation["parameters"]:
        place, name = parameter["in"], parameter["name"]
        if place == "path" and name in positions:
            name = str(positions.index(name) + 1)
        found[f"{place} {name.lower() if place == 'header' else name}"] = parameter
    return found


def _media(message: Json) -> Json:
    content = message.get("content", {})
    return {re.sub(r" |; *charset=utf-8", "", name.lower()): content[name] for name in content}


def _on_the_wire(scheme: Json) -> str:
    """How a credential is sent. The name of a header ignores case, as a query's does not."""
    kind, http_scheme, place, name = (str(scheme.get(keyword)) for keyword in _WIRE_KEYWORDS)
    return f"{kind} {http_scheme.lower()} {place} {name.lower() if place == 'header' else name}"


def _ways_in(document: Json, operation: Json) -> set[frozenset[str]]:
    """For each way to be let in, the credentials and scopes that it takes."""
    schemes = document["components"]["securitySchemes"]
    return {
        frozenset(
            f"{_on_the_wire(schemes.get(name, {}))} {scope}"
            for name, scopes in way.items()
            for scope in ["", *scopes]
        )
        for way in operation["security"]
    }
