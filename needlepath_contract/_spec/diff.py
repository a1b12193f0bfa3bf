"""What changed between two normal forms, and whether it breaks a client of the first.

An old client sends requests by the old spec and reads replies by it, while the server follows the
new one. A change breaks it when the sender may now use a value that the receiver does not take.

The code that compares two objects says which of their keywords it has judged. A difference in any
other keyword is listed as not judged, and counts as breaking.
"""

import json
import math
import re
from collections import deque
from collections.abc import Collection
from typing import Any, NamedTuple

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.walk import Branch

_LIMITS = [*sorted(walk.BOUNDS), "multipleOf", "uniqueItems", "pattern", "format"]
_SCHEMA_KEYWORDS = ["type", "enum", walk.OPEN_ENUM, "properties", "required", "items"]
_ROUTE_KEYWORDS = ("operationId", "tags", "security", "parameters", "requestBody", "responses")
_AUTH_KEYWORDS = ("type", "scheme", "in", "name")
# A word in quotes or in snake case, or a list of words that starts with the first outcome.
_NAMED_IN_PROSE = re.compile(
    r"""[`"'][a-z_-]+[`"']|\b[a-z]+_[a-z_]+|\bengaged(?:(?:,? or |,? and |, | ?[|/] ?)[a-z_]+)+"""
)


class Change(NamedTuple):
    breaking: bool
    path: str
    reason: str
    judged: bool = True
    is_wording: bool = False
    """Whether only words or examples changed, so that nobody has to act."""

    @property
    def verdict(self) -> str:
        return "NOT JUDGED" if not self.judged else "BREAKING" if self.breaking else "compatible"


def diff(old: Json, new: Json) -> list[Change]:
    """Each change once: the breaking ones, then those not judged, then the rest."""
    changes = _Changes(old, new)
    requests, replies = _Side(changes, "request"), _Side(changes, "reply")
    changes.compare_notes(old["info"], new["info"], "info")
    changes.compare(old, new, "#", ("info", "servers", "paths", "components", "tags"))
    was, now = walk.routes(old), walk.routes(new)
    if walk.first_server(old)[1] != walk.first_server(new)[1] and was.keys() - now.keys():
        changes.add("servers", f"base path changed in {_show(new['servers'])}", breaking=True)
    elif old["servers"] != new["servers"]:
        changes.add("servers", f"addresses changed to {_show(new['servers'])}")

    for name, scheme in old["components"]["securitySchemes"].items():
        schemes = new["components"]["securitySchemes"]
        alike = [it for it in schemes if _credential(new, it) == _credential(old, name)]
        if alike:  # Renaming a scheme changes nothing.
            match = schemes[name if name in alike else alike[0]]
            changes.compare(scheme, match, f"auth {name}", _AUTH_KEYWORDS)
        else:
            reason = "auth scheme changed" if name in schemes else "auth scheme removed"
            changes.add(f"auth {name}", reason, breaking=True)

    for name in changes.shared(was, now, "", "route"):
        _compare_route(changes, requests, replies, name, was[name], now[name])
    if not was and not now:  # A document without routes describes what a client reads.
        was, now = old["components"]["schemas"], new["components"]["schemas"]
        for name in changes.shared(was, now, "", "schema"):
            replies.compare(was[name], now[name], name, is_answer=True)
    return sorted(dict.fromkeys(changes.found), key=lambda it: (not it.breaking, not it.judged))


def _compare_route(
    changes: _Changes, requests: _Side, replies: _Side, name: str, old: Json, new: Json
) -> None:
    changes.compare(old, new, name, _ROUTE_KEYWORDS)
    if (old.get("operationId"), old.get("tags")) != (new.get("operationId"), new.get("tags")):
        changes.add(name, "operationId or tags changed, which names its module")
    before, after = _ways_in(changes.old, old), _ways_in(changes.new, new)
    if before != after:
        is_refused = not before <= after and "{}" not in after
        reason = "it needs other credentials" if is_refused else "auth loosened"
        changes.add(name, reason, breaking=is_refused)

    requests.parameters(old["parameters"], new["parameters"], name)
    was, now = old.get("requestBody", {}), new.get("requestBody", {})
    if now:
        required = bool(was.get("required")), bool(now.get("required"))
        requests.presence(*required, f"{name} request", "body")
    requests.message(was, now, f"{name} request", is_needed=True)

    was, now = old["responses"], new["responses"]
    added = set(now) - set(was)
    for status in sorted(was):
        path, is_success = f"{name} reply {status}", status < "4" or list(was) == ["default"]
        matches = walk.matching_statuses(status, now)
        added -= set(matches)
        if not matches:
            changes.add(path, "status removed", breaking=is_success)
        for match in matches:
            replies.message(was[status], now[match], path, is_needed=is_success)
            # An enum reports its own new values. Elsewhere they would be folded into the wording.
            known = _outcomes(changes.old, was[status])
            for value, source in _outcomes(changes.new, now[match]).items():
                if value not in known and source != "enum":
                    changes.add(f"{path} $.outcome", f"new outcome {_show(value)} in the {source}")
    for status in sorted(added):
        changes.add(f"{name} reply {status}", "new status")


def _credential(document: Json, scheme_name: str) -> str:
    """How the credential of an auth scheme is sent. Only a name in a query keeps its case."""
    scheme = document["components"]["securitySchemes"].get(scheme_name, {})
    text = str([scheme.get(keyword) for keyword in _AUTH_KEYWORDS])
    return text if scheme.get("in") == "query" else text.lower()


def _ways_in(document: Json, operation: Json) -> set[str]:
    """The credentials and scopes of each way to be let in. "{}" needs none."""
    ways = [{_credential(document, it): way[it] for it in way} for way in operation["security"]]
    return set(map(walk.canonical, ways))


def _outcomes(document: Json, reply: Json) -> dict[Any, str]:
    """The outcomes of a reply, each with where it is named: "enum", "examples" or "description"."""
    media = walk.json_media(reply)
    found = dict.fromkeys(walk.example_outcomes(document, media), "examples")
    for body in walk.branches(document, media.get("schema", {})):
        field = body.fields.get("outcome", {})
        for branch in walk.branches(document, field):
            found |= dict.fromkeys(map(str, walk.values(branch.schema)), "enum")
        text = str(walk.all_notes(document, field).get("description", ""))
        if words := re.findall("[a-z_-]+", " ".join(_NAMED_IN_PROSE.findall(text))):
            # A field's name, or a value of some other enum, is not an outcome.
            others = json.dumps([document["components"], "and", "or"])
            found = {word: "description" for word in words if f'"{word}"' not in others} | found
    return found


class _Changes:
    """Collects what differs between two normal forms."""

    def __init__(self, old: Json, new: Json) -> None:
        self.old, self.new = old, new
        self.found: list[Change] = []

    def add(self, path: str, reason: str, breaking: bool = False) -> None:
        self.found.append(Change(breaking, path, reason))

    def add_unjudged(self, path: str, reason: str) -> None:
        self.found.append(Change(True, path, f"{reason}, which is not judged", judged=False))

    def shared(self, old: Json, new: Json, path: str, noun: str, needed: bool = True) -> list[str]:
        """The names that both maps have. Each of the others is a change."""
        for name in sorted(old.keys() ^ new.keys()):
            reason = f"new {noun}" if name in new else f"{noun} removed"
            self.add(f"{path} {name}".strip(), reason, breaking=needed and name in old)
        return [name for name in old if name in new]

    def compare(self, old: Json, new: Json, path: str, judged: Collection[str]) -> None:
        """List each difference outside the `judged` keywords."""
        self.compare_notes(old, new, path)
        for keyword in walk.without(walk.rules(old | new), *judged):
            if _meaning(self.old, old, keyword) != _meaning(self.new, new, keyword):
                self.add_unjudged(path, _describe(keyword, old, new))

    def compare_notes(self, old: Json, new: Json, path: str) -> None:
        keywords = [key for key in walk.notes(old | new) if old.get(key) != new.get(key)]
        if "deprecated" in keywords and new.get("deprecated"):
            self.add(path, "now deprecated")
        elif "default" in keywords and "default" in old and "default" in new:
            self.add(path, _describe("default", old, new))
        elif keywords:
            self.found.append(Change(False, path, f"{', '.join(keywords)} changed", True, True))


def _meaning(document: Json, holder: Json, keyword: str) -> str:
    """Text that stands for a keyword and every schema that it leads to, without its wording."""
    schemas = document["components"]["schemas"]
    value = [holder[keyword]] if keyword in holder else []
    names = schemas if keyword == "$dynamicRef" else walk.reachable(document, value)
    text = json.dumps([value, *(schemas[name] for name in sorted(names))])
    return walk.canonical(json.loads(text, object_hook=_without_wording))


def _without_wording(node: Json) -> Json:
    # A field that is named "title" has a schema for its value, and stays.
    return walk.without(node, *[key for key in walk.notes(node) if isinstance(node[key], str)])


def _describe(keyword: str, old: Json, new: Json) -> str:
    """Says that a keyword changed, with its values if they are short."""
    was, now = (_show(holder[keyword]) if keyword in holder else "none" for holder in (old, new))
    is_short = was != now and len(was + now) <= 120
    return f"{keyword} changed from {was} to {now}" if is_short else f"{keyword} changed"


def _show(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


class _Side:
    """Compares what travels in one direction, which is "request" or "reply".

    A pair of schemas is compared once, and reported under the first path that leads to it.
    """

    def __init__(self, changes: _Changes, side: str) -> None:
        self.changes, self.old, self.new = changes, changes.old, changes.new
        self.is_request, self.absent_flag = side == "request", walk.ABSENT_FLAG[side]
        # A queue, not recursion, since a chain of references can be of any length.
        self.pending: deque[tuple[Json, Json, str]] = deque()
        self.seen: dict[tuple[int, int, str], object] = {}
        self.answer_path = ""

    def message(self, old: Json, new: Json, path: str, is_needed: bool) -> None:
        """Compare two request bodies or responses. `is_needed` is false for an error's."""
        self.changes.compare(old, new, path, ("content", "headers", "required"))
        headers = [
            [header | {"in": "header", "name": name} for name, header in headers.items()]
            for headers in (old.get("headers", {}), new.get("headers", {}))
        ]
        self.parameters(headers[0], headers[1], path)
        was, now = old.get("content", {}), new.get("content", {})
        for name in self.changes.shared(was, now, path, "body", is_needed):
            self.changes.compare(was[name], now[name], path, ["schema"])
            self.compare(was[name]["schema"], now[name]["schema"], f"{path} $", is_needed)

    def parameters(self, old: list[Json], new: list[Json], path: str) -> None:
        was, now = ({walk.parameter_name(it): it for it in side} for side in (old, new))
        for name in was | now:
            place = f"{path} {name}"
            required = [bool(it[name].get("required")) if name in it else None for it in (was, now)]
            self.presence(required[0], required[1], place, "parameter")
            if name in was and name in now:
                self.changes.compare(was[name], now[name], place, ("name", "required", "schema"))
                self.compare(was[name]["schema"], now[name]["schema"], place)

    def presence(
        self, old: bool | None, new: bool | None, path: str, noun: str, advice: str = ""
    ) -> None:
        """Judge a field or parameter by whether it is required. None means that it is absent."""
        if new is None:
            self.changes.add(path, f"{noun} removed", breaking=True)
        elif new and not old:
            reason = f"new required {noun}" if old is None else "made required"
            self.changes.add(path, reason + advice, breaking=self.is_request)
        elif old is None:
            self.changes.add(path, f"new optional {noun}")
        elif old and not new:
            self.changes.add(path, "made optional", breaking=not self.is_request)

    def compare(self, old: Json, new: Json, path: str, is_answer: bool = False) -> None:
        """Compare two schemas and all that they lead to. An answer is the body of a success."""
        self.answer_path = path if is_answer else ""
        self.pending.append((old, new, path))
        while self.pending:
            self.schema(*self.pending.popleft())

    def sender_first[T](self, old: T, new: T) -> tuple[T, T]:
        """The sender's and then the receiver's. Applied to those, it gives old and new again."""
        return (old, new) if self.is_request else (new, old)

    def is_first_visit(self, old: Json, new: Json, kind: str = "") -> bool:
        pair = (old, new)  # It is kept, so that no other schema gets these ids.
        return self.seen.setdefault((id(old), id(new), kind), pair) is pair

    def schema(self, old: Json, new: Json, path: str) -> None:
        """Each branch that the sender may use needs one of the receiver's that takes it."""
        if not self.is_first_visit(walk.deref(self.old, old), walk.deref(self.new, new)):
            self.changes.compare_notes(old, new, path)
            return
        notes = walk.all_notes(self.old, old), walk.all_notes(self.new, new)
        self.changes.compare_notes(*notes, path)
        was, now = walk.branches(self.old, old), walk.branches(self.new, new)
        sent, taken = self.sender_first(was, now)
        pairs = [(branch, _counterpart(branch, sent, taken)) for branch in sent]

        is_lost = any(match is None for _, match in pairs)
        before, after = (sorted(branch.type for branch in side) for side in (was, now))
        if is_lost or before != after:
            verb = "type changed" if is_lost else "widened" if self.is_request else "narrowed"
            reason = f"{verb} from {_names(was)} to {_names(now)}"
            if sorted([*before, "null"]) == after:
                reason = "made nullable"
            elif sorted([*after, "null"]) == before:
                reason = "no longer nullable"
            self.changes.add(path, reason, breaking=is_lost)

        # A new branch of a `oneOf` can break an old one.
        exclusive = [branch for branch in now if branch.in_one_of]
        has_grown = len(exclusive) > sum(branch.in_one_of for branch in was)
        if has_grown and any(walk.may_fit_several(branch, exclusive) for branch in was):
            self.changes.add_unjudged(path, "the branches of oneOf may overlap")
        for branch, match in pairs:
            if match and self.is_first_visit(branch.schema, match.schema, branch.type):
                self.branch(*self.sender_first(branch, match), path)

    def branch(self, old: Branch, new: Branch, path: str) -> None:
        if len(path) > 200 and old.name:
            path = walk.SCHEMAS + old.name
        # The notes of a schema without a name were compared with those of its field.
        was, now = old.schema, new.schema
        if not (old.name and new.name):
            was, now = walk.rules(was), walk.rules(now)
        self.changes.compare(was, now, path, [*_SCHEMA_KEYWORDS, *_LIMITS, *walk.CLOSERS])
        self.values(was, now, path)
        sender, receiver = self.sender_first(old, new)
        for keyword in [keyword for keyword in _LIMITS if was.get(keyword) != now.get(keyword)]:
            breaking = _may_refuse(keyword, receiver, sender)
            if breaking or _may_refuse(keyword, sender, receiver):  # Else it is only respelled.
                self.changes.add(path, _describe(keyword, was, now), breaking)
        if not walk.rules(receiver.schema) and old.type != new.type:  # It takes anything.
            return

        self.fields(old, new, path)
        if "items" in was or "items" in now:
            items = was.get("items", walk.ANYTHING), now.get("items", walk.ANYTHING)
            self.pending.append((*items, f"{path}[]"))
        before, after = walk.other_keys(was), walk.other_keys(now)
        if (before is False) != (after is False):
            reason = f"unknown keys are now {'refused' if after is False else 'allowed'}"
            self.changes.add(path, reason, breaking=self.is_request and after is False)
        elif before or after:
            self.pending.append((before, after, f"{path}.*"))

    def values(self, old: Json, new: Json, path: str) -> None:
        """A reply's enum is always read as open, so only a request's can break anything."""
        is_closed = self.is_request and "enum" in new
        was, now = ({_show(value): value for value in walk.values(it)} for it in (old, new))
        if "enum" in new and "enum" not in old:
            self.changes.add(path, f"limited to {_show(walk.values(new))}", breaking=is_closed)
            return
        if added := [now[key] for key in now if key not in was]:
            self.changes.add(path, f"enum values added: {_show(added)}")
        if "enum" in old and "enum" not in new:
            self.changes.add(path, "no longer a closed enum")
        elif removed := [was[key] for key in was if key not in now]:
            self.changes.add(path, f"enum values removed: {_show(removed)}", breaking=is_closed)

    def fields(self, old: Branch, new: Branch, path: str) -> None:
        advice = ""
        if self.answer_path and not self.is_request:
            loss = "every call will fail" if path == self.answer_path else "its object is refused"
            advice = f": regenerate only once the server sends it, or {loss}"
        was, now = self.sent_fields(self.old, old), self.sent_fields(self.new, new)
        flag = self.absent_flag.replace("Only", "-only")
        for name in old.fields | new.fields:
            place = f"{path}.{name}"
            if name in now:
                before = name in old.required if name in was else None
                self.presence(before, name in new.required, place, "field", advice)
                if name in was or walk.other_keys(old.schema):  # An unlisted key had a schema too.
                    self.pending.append(
                        (was.get(name, walk.other_keys(old.schema)), now[name], place)
                    )
            elif name in was:
                reason = f"made {flag}" if name in new.fields else "field removed"
                self.changes.add(place, reason, breaking=True)
            elif name not in old.fields:
                self.changes.add(place, f"new {flag} field")

    def sent_fields(self, document: Json, branch: Branch) -> Json:
        """The fields that travel on this side."""
        fields, flag = branch.fields.items(), self.absent_flag
        return {name: it for name, it in fields if not walk.all_notes(document, it).get(flag)}


def _names(branches: list[Branch]) -> str:
    names = [it.name if it.type == "object" and it.name else it.type for it in branches]
    return " or ".join(sorted(names, key=lambda name: (name == "null", name))) or "nothing"


def _counterpart(branch: Branch, sent: list[Branch], taken: list[Branch]) -> Branch | None:
    """The receiver's branch that is most like one of the sender's, if any takes its type."""
    if branch in taken:
        return taken[taken.index(branch)]

    def shared_tags(other: Branch) -> int:
        return sum(branch.tags.get(name) == values for name, values in other.tags.items())

    def likeness(other: Branch) -> tuple[int, ...]:
        return (
            shared_tags(other),
            bool(branch.name) and other.name == branch.name,
            walk.rules(other.schema) == walk.rules(branch.schema),
            other.type == branch.type,
            -len({*branch.fields, *branch.schema} ^ {*other.fields, *other.schema}),
            -len({*branch.required} ^ {*other.required}),
        )

    # A named branch that is gone is one change, and not a list of how a sibling differs.
    siblings = {other.name for other in sent if branch.name} - {branch.name, ""}
    candidates = [other for other in taken if walk.allows([other.type], branch.type)]
    candidates = [it for it in candidates if it.name not in siblings or shared_tags(it)]
    return max(candidates, key=likeness, default=None)


def _may_refuse(keyword: str, receiver: Branch, sender: Branch) -> bool:
    """Whether the receiver's limit can refuse a value that the sender's branch allows."""
    limit, other = receiver.schema.get(keyword), sender.schema.get(keyword)
    if limit is None or limit is False or limit in ("int64", "double"):
        return False
    if keyword in walk.BOUNDS:
        return _bound(receiver, keyword) > _bound(sender, keyword)
    return not (keyword == "multipleOf" and other and other % limit == 0)


def _bound(branch: Branch, keyword: str) -> tuple[Any, bool]:
    """A bound in either spelling, signed so that more is tighter, and whether it is exclusive."""
    keyword = keyword.replace("exclusiveM", "m")
    sign = 1 if keyword.startswith("min") else -1
    loosest = 0 if sign == 1 and keyword != "minimum" else -sign * math.inf  # No size is negative.
    inclusive = sign * branch.schema.get(keyword, loosest)
    exclusive = sign * branch.schema.get(f"exclusive{keyword.title()}", -sign * math.inf)
    is_whole = branch.type == "integer" and isinstance(exclusive, int)
    return max((inclusive, False), (exclusive + 1, False) if is_whole else (exclusive, True))
