"""What changed between two normal forms, and whether it breaks a client of the first."""

import re
from collections import defaultdict
from collections.abc import Callable

import attrs

from needlepath_contract._spec import servers, walk
from needlepath_contract._spec.auth import AuthComparison
from needlepath_contract._spec.changes import Change, Changes
from needlepath_contract._spec.compare import Comparison
from needlepath_contract._spec.load import Json

_DOCUMENT_KEYWORDS = ("info", "servers", "paths", "components", "tags")
_OPERATION_KEYWORDS = (
    "operationId",
    "tags",
    "servers",
    "security",
    "parameters",
    "requestBody",
    "responses",
)
_PLACEHOLDER = re.compile(r"{([^}]*)}")


def diff(old: Json, new: Json) -> list[Change]:
    """The changes, breaking ones first."""
    return _Diff(old, new).run()


@attrs.frozen(eq=False)
class _Route:
    method: str
    path: str
    operation: Json
    addresses: list[tuple[str, str]]
    """Origins and whole paths. The names of path parameters never reach the wire, so are blank."""

    @property
    def name(self) -> str:
        return f"{self.method.upper()} {self.path}"


class _Diff:
    def __init__(self, old: Json, new: Json) -> None:
        self.old, self.new = old, new
        self.changes = Changes(old, new)
        self.auth = AuthComparison(old, new, self.changes)
        self.requests = Comparison(old, new, "request", self.changes)
        self.replies = Comparison(old, new, "reply", self.changes)

    def run(self) -> list[Change]:
        self.changes.compare_notes(self.old["info"], self.new["info"], "info")
        self.changes.compare(self.old, self.new, "#", _DOCUMENT_KEYWORDS)
        if self.old["servers"] != self.new["servers"]:
            self.changes.add("servers", "server addresses changed", breaking=False)
        self.auth.schemes()

        old_routes, new_routes = _routes(self.old), _routes(self.new)
        successors = _successors(old_routes, new_routes)
        for route in old_routes:
            if route in successors:
                self.route(route, successors[route])
            else:
                self.changes.add(route.name, "route removed", breaking=True)
        kept = set(successors.values())
        for route in new_routes:
            if route not in kept:
                self.changes.add(route.name, "new route", breaking=False)

        if not old_routes and not new_routes:
            self.components()
        return self.changes.in_order()

    def components(self) -> None:
        """A document without routes describes what a client reads."""
        was, now = self.old["components"]["schemas"], self.new["components"]["schemas"]
        for name in was | now:
            if name in was and name in now:
                self.replies.schemas(was[name], now[name], name)
            else:
                reason = "schema removed" if name in was else "new schema"
                self.changes.add(name, reason, breaking=name in was)

    def route(self, old: _Route, new: _Route) -> None:
        was, now, name = old.operation, new.operation, old.name
        self.addresses(old, new)
        self.changes.compare(was, now, name, _OPERATION_KEYWORDS)
        if any(was.get(keyword) != now.get(keyword) for keyword in ("operationId", "tags")):
            reason = "operationId or tags changed, which names its module"
            self.changes.add(name, reason, breaking=False)
        self.auth.requirements(was["security"], now["security"], name)
        self.parameters(self.requests, _parameters(old), _parameters(new), name, "parameter")
        self.body(was.get("requestBody", {}), now.get("requestBody", {}), f"{name} request")
        self.responses(was["responses"], now["responses"], f"{name} reply")

    def addresses(self, old: _Route, new: _Route) -> None:
        """A client is told its host, but knows the paths: only they are bound to stay."""
        old_origins = {origin for origin, _ in old.addresses}
        new_origins = {origin for origin, _ in new.addresses}
        kept_origins = old_origins & new_origins
        lost = [
            path
            for origin, path in old.addresses
            if origin in kept_origins and (origin, path) not in new.addresses
        ]
        _, default_path = old.addresses[0]
        if default_path not in [path for _, path in new.addresses]:
            lost.append(default_path)
        for path in lost:
            reason = f"the server's base path changed, so {path} is gone"
            self.changes.add(old.name, reason, breaking=True)

        # A client has one host for all routes, so it cannot follow one that moves by itself.
        own_servers = old.operation.get("servers"), new.operation.get("servers")
        if own_servers[0] != own_servers[1] and old_origins != new_origins:
            self.changes.add_unjudged(old.name, "the route's own servers changed")

    def parameters(self, side: Comparison, old: Json, new: Json, path: str, noun: str) -> None:
        """Compare parameters or headers, each under the name that it has on the wire."""
        for name in old | new:
            place = f"{path} {name}"
            was = bool(old[name].get("required")) if name in old else None
            now = bool(new[name].get("required")) if name in new else None
            side.presence(was, now, place, noun)
            if name in old and name in new:
                judged = ("name", "in", "required", "schema")
                self.changes.compare(old[name], new[name], place, judged)
                side.schemas(old[name]["schema"], new[name]["schema"], place)

    def body(self, old: Json, new: Json, path: str) -> None:
        is_required = bool(new.get("required"))
        if new and is_required != bool(old.get("required")):
            reason = "body made required" if is_required else "body made optional"
            self.changes.add(path, reason, breaking=is_required)
        self.message(self.requests, old, new, path, is_needed=True)

    def responses(self, old: Json, new: Json, path: str) -> None:
        successes = [status for status in old if status.startswith("2")]
        if not successes:  # Then success is a redirect, or the default response.
            successes = [status for status in old if not status.startswith(("4", "5"))]
        for status in sorted(old):
            is_needed = status in successes
            counterparts = _counterparts(status, old, new)
            if not counterparts:
                self.changes.add(f"{path} {status}", "status removed", breaking=is_needed)
            for counterpart in counterparts:
                was, now, place = old[status], new[counterpart], f"{path} {status}"
                headers = _rekey(was["headers"], str.lower), _rekey(now["headers"], str.lower)
                self.parameters(self.replies, *headers, f"{place} header", "header")
                self.message(self.replies, was, now, place, is_needed)
        for status in new:
            if not any(_overlap(status, other) for other in old):
                self.changes.add(f"{path} {status}", "new status", breaking=False)

    def message(self, side: Comparison, old: Json, new: Json, path: str, is_needed: bool) -> None:
        """Compare two request bodies or responses. `is_needed` is false for an error's."""
        self.changes.compare(old, new, path, ("content", "headers", "required"))
        was = _rekey(old.get("content", {}), _plain_media_type)
        now = _rekey(new.get("content", {}), _plain_media_type)
        for media_type in was | now:
            if media_type not in now:
                self.changes.add(path, f"{media_type} body removed", breaking=is_needed)
            elif media_type not in was:
                self.changes.add(path, f"new {media_type} body", breaking=False)
            else:
                self.changes.compare(was[media_type], now[media_type], path, ["schema"])
                side.schemas(was[media_type]["schema"], now[media_type]["schema"], f"{path} $")


def _routes(document: Json) -> list[_Route]:
    routes = []
    for method, path, operation in walk.operations(document):
        addresses = servers.addresses(document, _PLACEHOLDER.sub("{}", path), operation)
        routes.append(_Route(method, path, operation, addresses))
    return routes


def _successors(old: list[_Route], new: list[_Route]) -> dict[_Route, _Route]:
    """For each old route, the new one at its address, or else the one of the same name."""
    by_address = defaultdict(list)
    for route in new:
        for _, path in route.addresses:
            by_address[route.method, path].append(route)
    by_name = {route.name: route for route in new}

    successors = {}
    for route in old:
        _, path = route.addresses[0]
        namesake = by_name.get(route.name)
        candidates = by_address[route.method, path]
        if candidates and namesake not in candidates:
            successors[route] = candidates[0]
        elif namesake:
            successors[route] = namesake
    return successors


def _parameters(route: _Route) -> Json:
    positions = _PLACEHOLDER.findall(route.path)

    def wire_name(label: str) -> str:
        place, _, name = label.partition(" ")
        if place == "path" and name in positions:
            return f"path {positions.index(name) + 1}"
        return label.lower() if place == "header" else label

    labelled = {f"{item['in']} {item['name']}": item for item in route.operation["parameters"]}
    return _rekey(labelled, wire_name)


def _counterparts(status: str, old: Json, new: Json) -> list[str]:
    """The new statuses that an old one stands for, where either may be a range such as 2XX."""
    overlapping = [other for other in new if _overlap(status, other)]
    if status in new and not _is_range(status):
        return [status]
    # A status that the old spec lists by itself is compared with its namesake.
    unclaimed = [other for other in overlapping if other == status or other not in old]
    return unclaimed or overlapping


def _is_range(status: str) -> bool:
    return status.upper().endswith("XX")


def _overlap(status: str, other: str) -> bool:
    if _is_range(status) or _is_range(other):
        return status[:1] == other[:1]
    return status == other


def _plain_media_type(name: str) -> str:
    return name.lower().replace(" ", "").replace(";charset=utf-8", "")


def _rekey(items: Json, simplify: Callable[[str], str]) -> Json:
    """`items` under simpler keys. Where two would share one, the later keeps both spellings."""
    result: Json = {}
    for key in sorted(items):
        simple = simplify(key)
        result[f"{simple} ({key})" if simple in result else simple] = items[key]
    return result
