"""What changed between two normal forms, and whether it breaks a client of the first."""

import re
from collections.abc import Iterator

from needlepath_contract._spec import walk
from needlepath_contract._spec.compare import Change, Comparison, wording
from needlepath_contract._spec.load import Json

__all__ = ["Change", "diff"]


def diff(old: Json, new: Json) -> list[Change]:
    """The changes, breaking ones first."""
    return sorted(dict.fromkeys(_changes(old, new)), key=lambda change: not change.breaking)


def _changes(old: Json, new: Json) -> Iterator[Change]:
    yield from wording(old["info"], new["info"], "info")
    if old["servers"] != new["servers"]:
        yield Change(False, "servers", "server addresses changed")
    was, now = _schemes(old), _schemes(new)
    for name, scheme in was.items():
        if scheme not in now.values():
            yield Change(
                True, f"auth {name}", f"auth scheme {'changed' if name in now else 'removed'}"
            )
    for name, scheme in now.items():
        if name not in was and scheme not in was.values():
            yield Change(False, f"auth {name}", "new auth scheme")

    requests, replies = Comparison(old, new, request=True), Comparison(old, new, request=False)
    before, after = _routes(old), _routes(new)
    for key, (route, _) in {**before, **after}.items():
        if key not in before or key not in after:
            yield Change(key in before, route, "route removed" if key in before else "new route")
            continue
        a, b = before[key][1], after[key][1]
        yield from wording(a, b, route)
        if [a.get(k) for k in ("operationId", "tags")] != [
            b.get(k) for k in ("operationId", "tags")
        ]:
            yield Change(False, route, "operationId or tags changed, which names its module")
        yield from _security(_ways(a, was), _ways(b, now), route)
        yield from _request(requests, a, b, route)
        yield from _replies(replies, a["responses"], b["responses"], route)
    if not before and not after:  # A document without routes describes what a client reads.
        schemas = ({"properties": side["components"]["schemas"]} for side in (old, new))
        yield from replies.fields(next(schemas), next(schemas), "", "schema", "")


def _routes(document: Json) -> dict[str, tuple[str, Json]]:
    routes = ((f"{method.upper()} {path}", op) for method, path, op in walk.operations(document))
    return {re.sub(r"{[^}]*}", "{}", route): (route, op) for route, op in routes}


def _schemes(document: Json) -> dict[str, str]:
    """Each auth scheme as what goes on the wire, so that renaming one changes nothing."""
    return {
        name: " ".join(str(s[k]).lower() for k in ("type", "scheme", "in", "name") if k in s)
        for name, s in document["components"]["securitySchemes"].items()
    }


def _ways(operation: Json, schemes: dict[str, str]) -> list[set[str]]:
    return [
        {f"{schemes.get(name, name)} {scope}".strip() for name in way for scope in ["", *way[name]]}
        for way in operation["security"]
    ]


def _security(old: list[set[str]], new: list[set[str]], route: str) -> Iterator[Change]:
    lost = [way for way in old if not any(other <= way for other in new)]
    for way in lost:
        reason = f"auth by {', '.join(sorted(way))} is no longer enough"
        yield Change(True, route, reason if way else "now needs auth")
    if not lost and sorted(map(sorted, old)) != sorted(map(sorted, new)):
        yield Change(False, route, "auth loosened")


def _as_object(holders: dict[str, Json]) -> Json:
    return {
        "properties": {name: holder["schema"] for name, holder in holders.items()},
        "required": [name for name, holder in holders.items() if holder.get("required")],
    }


def _parameters(operation: Json) -> Json:
    named: Json = {}
    for holder in operation["parameters"]:
        place, name = holder["in"], holder["name"]
        if place == "path":  # Its name never reaches the wire.
            name = sum(key.startswith("path") for key in named) + 1
        named[f"{place} {name.lower() if place == 'header' else name}"] = holder
    return _as_object(named)


def _request(requests: Comparison, old: Json, new: Json, route: str) -> Iterator[Change]:
    yield from requests.fields(_parameters(old), _parameters(new), route, "parameter", " ")
    was, now = old.get("requestBody", {}), new.get("requestBody", {})
    if bool(was.get("required")) != (needed := bool(now.get("required"))) and now:
        yield Change(
            needed, f"{route} request", f"body made {'required' if needed else 'optional'}"
        )
    yield from _content(requests, was, now, f"{route} request", matters=True)


def _replies(replies: Comparison, old: Json, new: Json, route: str) -> Iterator[Change]:
    def counterpart(status: str, among: Json) -> str | None:
        ranges = (s for s in among if s[0] == status[0] and "XX" in (s + status).upper())
        return status if status in among else next(ranges, None)

    for status in sorted(old):
        at = f"{route} reply {status}"
        match = counterpart(status, new)
        if match is None:
            yield Change(status.startswith("2"), at, "status removed")
            continue
        was, now = (
            _as_object({name.lower(): holder for name, holder in reply["headers"].items()})
            for reply in (old[status], new[match])
        )
        yield from replies.fields(was, now, at, "header", " header ")
        yield from _content(replies, old[status], new[match], at, status.startswith("2"))
    for status in new:
        if counterpart(status, old) is None:
            yield Change(False, f"{route} reply {status}", "new status")


def _content(side: Comparison, old: Json, new: Json, at: str, matters: bool) -> Iterator[Change]:
    yield from wording(old, new, at)
    was, now = (
        {media.split(";")[0].strip().lower(): v for media, v in message.get("content", {}).items()}
        for message in (old, new)
    )
    for media in {**was, **now}:
        if media not in now:
            yield Change(matters, at, f"{media} body removed")
        elif media not in was:
            yield Change(False, at, f"new {media} body")
        else:
            yield from wording(was[media], now[media], at)
            yield from side.schemas(was[media]["schema"], now[media]["schema"], f"{at} $")
