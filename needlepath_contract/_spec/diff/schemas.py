"""Judge a change to a schema by its direction.

An old client sends requests by the old spec and reads replies by it, while the server follows the
new one. A change breaks it when the sender may now use a value that the receiver does not take.
"""

import math
from collections import deque
from fractions import Fraction
from typing import Any, TypeVar

from needlepath_contract._spec import walk
from needlepath_contract._spec.diff.changes import Changes, describe, show
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.walk import Branch

Item = TypeVar("Item")

_LIMITS = sorted(walk.LOWER_BOUNDS | walk.UPPER_BOUNDS)
_LIMITS += ["multipleOf", "uniqueItems", "pattern", "format"]
_JUDGED = {"type", "enum", walk.OPEN_ENUM, "properties", "required", "items"}
_JUDGED |= {*_LIMITS, *walk.CLOSERS}
_FLAG_WORDS = {"readOnly": "read-only", "writeOnly": "write-only"}
_WIDEST_FORMATS = ("int64", "double", "password")
_WAIT = ": regenerate only once the server sends it, or "


class Comparison:
    """Compares the schemas of two normal forms on one side, "request" or "reply".

    A pair of schemas is compared once, and reported under the first path that leads to it.
    """

    def __init__(self, changes: Changes, side: str) -> None:
        self.changes, self.old, self.new = changes, changes.old, changes.new
        self.is_request = side == "request"
        self.absent_flag = walk.ABSENT_FLAG[side]
        # A queue, not recursion, since a chain of references can be of any length.
        self.pending: deque[tuple[Json, Json, str]] = deque()
        self.seen: dict[tuple[int, int, str], object] = {}
        self.answer_path = ""

    def compare(self, old: Json, new: Json, path: str, is_answer: bool = False) -> None:
        """Compare two schemas and all that they lead to. An answer is the body of a success."""
        self.answer_path = path if is_answer else ""
        self.pending.append((old, new, path))
        while self.pending:
            self.schema(*self.pending.popleft())

    def presence(
        self, old: bool | None, new: bool | None, path: str, noun: str, wait: str = ""
    ) -> None:
        """Judge a field, parameter or header by whether it is required. None means absent.

        `wait` is added to the reason if it has become required.
        """
        if new is None:
            self.changes.add(path, f"{noun} removed", breaking=True)
        elif new and not old:
            reason = f"new required {noun}" if old is None else "made required"
            self.changes.add(path, reason + wait, breaking=self.is_request)
        elif old is None:
            self.changes.add(path, f"new optional {noun}", breaking=False)
        elif old and not new:
            self.changes.add(path, "made optional", breaking=not self.is_request)

    def sender_first(self, old: Item, new: Item) -> tuple[Item, Item]:
        """The sender's and then the receiver's. Applied to those, it gives old and new again."""
        return (old, new) if self.is_request else (new, old)

    def is_first_visit(self, old: Json, new: Json, kind: str) -> bool:
        pair = (old, new)  # It is kept, so that no other schema gets these ids.
        return self.seen.setdefault((id(old), id(new), kind), pair) is pair

    def schema(self, old: Json, new: Json, path: str) -> None:
        """Each branch that the sender may use needs one of the receiver's that takes it."""
        if not self.is_first_visit(walk.deref(self.old, old), walk.deref(self.new, new), ""):
            self.changes.compare_notes(old, new, path)
            return
        notes = walk.all_notes(self.old, old), walk.all_notes(self.new, new)
        self.changes.compare_notes(*notes, path)
        was, now = walk.branches(self.old, old), walk.branches(self.new, new)
        sent, taken = self.sender_first(was, now)
        pairs = [(branch, self.counterpart(branch, sent, taken)) for branch in sent]

        lost = [branch.type for branch, match in pairs if match is None]
        before, after = (sorted(branch.type for branch in side) for side in (was, now))
        if lost or before != after:
            verb = "type changed" if lost else "widened" if self.is_request else "narrowed"
            reason = f"{verb} from {_names(was)} to {_names(now)}"
            if sorted([*before, "null"]) == after:
                reason = "made nullable"
            elif sorted([*after, "null"]) == before:
                reason = "no longer nullable"
            elif _names(was) == _names(now):
                reason = "its branches changed"
            self.changes.add(path, reason, breaking=bool(lost))
        self.exclusiveness(was, now, path)
        for branch, match in pairs:
            if match and self.is_first_visit(branch.schema, match.schema, branch.type):
                self.branch(*self.sender_first(branch, match), path)

    def counterpart(self, branch: Branch, sent: list[Branch], taken: list[Branch]) -> Branch | None:
        """The receiver's branch that is most like one of the sender's, if any takes its type."""
        candidates = [other for other in taken if walk.allows([other.type], branch.type)]
        if branch in candidates:
            return candidates[candidates.index(branch)]
        sender, receiver = self.sender_first(self.old, self.new)
        tags = walk.tags(sender, branch)

        def shared_tags(other: Branch) -> int:
            return sum(tags.get(name) == enum for name, enum in walk.tags(receiver, other).items())

        def likeness(other: Branch) -> tuple[int, ...]:
            return (
                walk.rules(other.schema) == walk.rules(branch.schema),
                shared_tags(other),
                bool(branch.name) and other.name == branch.name,
                other.type == branch.type,
                -len(branch.fields.keys() ^ other.fields.keys()),
                other.required == branch.required,
            )

        # A named branch that is gone is one change, and not a list of how a sibling differs.
        siblings = {other.name for other in sent if branch.name} - {branch.name, ""}
        candidates = [it for it in candidates if it.name not in siblings or shared_tags(it)]
        return max(candidates, key=likeness, default=None)

    def exclusiveness(self, old: list[Branch], new: list[Branch], path: str) -> None:
        """`oneOf` refuses a value that fits two branches, so a new branch can break an old one."""
        was, now = ([branch for branch in side if branch.in_one_of] for side in (old, new))
        if len(was) > 1 and len(new) > 1 and not now:
            self.changes.add(path, "oneOf changed to anyOf", breaking=False)

        def fits_more(branch: Branch) -> bool:
            before = sum(self.may_fit(branch, other, self.old) for other in was)
            return sum(self.may_fit(branch, other, self.new) for other in now) > max(before, 1)

        objects_overlap = len(now) > max(len(was), 1) and any(map(fits_more, old))
        scalars_overlap = sum(it.overlaps for it in now) > sum(it.overlaps for it in was)
        if objects_overlap or (scalars_overlap and self.is_request):
            self.changes.add_unjudged(path, "the branches of oneOf may overlap")

    def may_fit(self, old: Branch, other: Branch, document: Json) -> bool:
        """False if a type, a tag or a required field keeps an old branch's values from `other`."""
        if not (walk.allows([old.type], other.type) or walk.allows([other.type], old.type)):
            return False
        is_free_form = not old.fields or old.schema.get("additionalProperties")
        if not is_free_form and any(name not in old.fields for name in other.required):
            return False
        tags, other_tags = walk.tags(self.old, old), walk.tags(document, other)
        # A tag that may be left out keeps nothing apart, but a discriminator's is always sent.
        sent = tags if "discriminator" in old.schema else old.required + other.required
        shared = [name for name in sent if name in tags and name in other_tags]
        return all(any(value in other_tags[name] for value in tags[name]) for name in shared)

    def branch(self, old: Branch, new: Branch, path: str) -> None:
        if len(path) > 200 and old.name:
            path = walk.SCHEMAS + old.name
        was, now = old.schema, new.schema
        if old.name and new.name:  # A field's own description can hide its component's.
            self.changes.compare_notes(was, now, path)
        self.changes.compare_rules(was, now, path, _JUDGED)
        self.values(was, now, path)
        sender, receiver = self.sender_first(old, new)
        for keyword in _LIMITS:
            if was.get(keyword) != now.get(keyword):
                breaking = _may_refuse(keyword, receiver, sender)
                if breaking or _may_refuse(keyword, sender, receiver):  # Else it is only respelled.
                    self.changes.add(path, describe(keyword, was, now), breaking=breaking)
        if walk.rules(receiver.schema) or old.type == new.type:  # Else it takes anything.
            self.fields(old, new, path)
            self.other_keys(was, now, path)
            if "items" in was or "items" in now:
                items = was.get("items", walk.ANYTHING), now.get("items", walk.ANYTHING)
                self.pending.append((*items, f"{path}[]"))

    def values(self, old: Json, new: Json, path: str) -> None:
        """A reply's enum is always read as open, so only a request's can break anything."""
        is_closed = self.is_request and "enum" in new
        was, now = ({show(value): value for value in walk.values(it)} for it in (old, new))
        if "enum" in new and "enum" not in old:
            self.changes.add(path, f"limited to {show(walk.values(new))}", breaking=is_closed)
            return
        if "enum" in old and "enum" not in new:
            self.changes.add(path, "no longer a closed enum", breaking=False)
            was = {key: was[key] for key in was if key in now}
        if added := [now[key] for key in now if key not in was]:
            self.changes.add(path, f"enum values added: {show(added)}", breaking=False)
        if removed := [was[key] for key in was if key not in now]:
            self.changes.add(path, f"enum values removed: {show(removed)}", breaking=is_closed)

    def fields(self, old: Branch, new: Branch, path: str) -> None:
        wait = ""
        if self.answer_path and not self.is_request:
            is_top = path == self.answer_path
            wait = _WAIT + ("every call will fail" if is_top else "what holds it will be refused")
        old_fields, new_fields = old.fields, new.fields
        for name in old_fields | new_fields:
            place = f"{path}.{name}"
            was, now = old_fields.get(name), new_fields.get(name)
            was_absent, is_absent = self.absence(self.old, was), self.absence(self.new, now)
            if now is not None and not is_absent:
                before = None if was_absent else name in old.required
                self.presence(before, name in new.required, place, "field", wait)
                if was_absent:  # Until it was listed, the key had to fit the schema for other keys.
                    was = old.schema.get("additionalProperties") or None
                if was is not None:
                    self.pending.append((was, now, place))
            elif not was_absent:
                reason = "field removed" if now is None else f"made {is_absent}"
                self.changes.add(place, reason, breaking=True)
            elif was is None:
                is_refused = self.is_request and is_absent == "forbidden"
                self.changes.add(place, f"new {is_absent} field", breaking=is_refused)

    def absence(self, document: Json, field: Json | None) -> str:
        """Why a field does not travel on this side, or nothing if it does."""
        if field is None or walk.rules(field) == walk.NOTHING:
            return "forbidden" if field else "unlisted"
        is_flagged = walk.all_notes(document, field).get(self.absent_flag)
        return _FLAG_WORDS[self.absent_flag] if is_flagged else ""

    def other_keys(self, old: Json, new: Json, path: str) -> None:
        was: Any = old.get("additionalProperties", old.get("unevaluatedProperties", walk.ANYTHING))
        now: Any = new.get("additionalProperties", new.get("unevaluatedProperties", walk.ANYTHING))
        if (was is False) != (now is False):
            reason = f"unknown keys are now {'refused' if now is False else 'allowed'}"
            self.changes.add(path, reason, breaking=self.is_request and now is False)
        elif was or now:
            self.pending.append((was, now, f"{path}.*"))


def _names(branches: list[Branch]) -> str:
    names = [it.name if it.type == "object" and it.name else it.type for it in branches]
    return " or ".join(sorted(set(names), key=lambda name: (name == "null", name))) or "nothing"


def _may_refuse(keyword: str, receiver: Branch, sender: Branch) -> bool:
    """Whether the receiver's limit can refuse a value that the sender's branch allows."""
    limit, other = receiver.schema.get(keyword), sender.schema.get(keyword)
    if limit is None or limit is False or (keyword == "format" and limit in _WIDEST_FORMATS):
        return False
    if (end := keyword.removeprefix("exclusive").lower()) in ("minimum", "maximum"):
        return _bound(receiver, end) > _bound(sender, end)
    if keyword in walk.LOWER_BOUNDS:
        return bool(limit > (other or 0))
    if keyword in walk.UPPER_BOUNDS:
        return other is None or limit < other
    if keyword == "multipleOf" and other:
        return Fraction(str(other)) % Fraction(str(limit)) != 0
    return True


def _bound(branch: Branch, end: str) -> tuple[Any, bool]:
    """A "minimum" or "maximum", signed so that more is tighter, and whether it is exclusive."""
    sign = 1 if end == "minimum" else -1
    inclusive = sign * branch.schema.get(end, -sign * math.inf)
    exclusive = sign * branch.schema.get(f"exclusive{end.title()}", -sign * math.inf)
    is_whole = branch.type == "integer" and isinstance(exclusive, int)
    return max((inclusive, False), (exclusive + 1, False) if is_whole else (exclusive, True))
