"""Judge a change to a schema by its direction.

An old client sends requests by the old spec and reads replies by it, while the server follows the
new one. A change breaks it when the sender may now use a value that the receiver does not take.
"""

from collections import deque
from typing import Any, TypeVar

from needlepath_contract._spec import limits, walk
from needlepath_contract._spec.changes import Changes, canonical, describe, show
from needlepath_contract._spec.forms import Flattened, Flattener, Form, Pair, pair_up
from needlepath_contract._spec.load import Json

Item = TypeVar("Item")

_JUDGED = {
    *limits.KEYWORDS,
    "enum",
    "properties",
    "required",
    "additionalProperties",
    "items",
}
_FLAG_WORDS = {"readOnly": "read-only", "writeOnly": "write-only"}
# Past this length, a path starts again from the name of the schema that it has reached.
_MAX_PATH = 200
_ANYTHING: Json = {}


class Comparison:
    """Compares the schemas of two normal forms on one side, "request" or "reply".

    A pair of schemas is compared once, and reported under the first path that leads to it.
    """

    def __init__(self, old: Json, new: Json, side: str, changes: Changes) -> None:
        self.old, self.new = Flattener(old), Flattener(new)
        self.is_request = side == "request"
        self.absent_flag = walk.ABSENT_FLAG[side]
        self.changes = changes
        # A queue, not recursion, since a chain of references can be of any length.
        self._pending: deque[tuple[Any, Any, str]] = deque()
        self._seen: dict[tuple[int, int], object] = {}

    def schemas(self, old: Any, new: Any, path: str) -> None:
        """Compare two schemas, and all that they lead to."""
        self._pending.append((old, new, path))
        while self._pending:
            self._schema(*self._pending.popleft())

    def presence(self, old: bool | None, new: bool | None, path: str, noun: str) -> None:
        """Judge a field, parameter or header by whether it is required. None means absent."""
        if new is None:
            self.changes.add(path, f"{noun} removed", breaking=True)
        elif old is None:
            reason = f"new {'required' if new else 'optional'} {noun}"
            self.changes.add(path, reason, breaking=self.is_request and new)
        elif old != new:
            reason = "made required" if new else "made optional"
            self.changes.add(path, reason, breaking=new == self.is_request)

    def _sender_first(self, old: Item, new: Item) -> tuple[Item, Item]:
        """The sender's and then the receiver's. Applied to those, it gives old and new again."""
        return (old, new) if self.is_request else (new, old)

    def _is_first_visit(self, old: object, new: object) -> bool:
        key = (id(old), id(new))
        if key in self._seen:
            return False
        self._seen[key] = (old, new)  # Held, so that their ids stay their own.
        return True

    def _schema(self, old: Any, new: Any, path: str) -> None:
        was, now = walk.deref(self.old.document, old), walk.deref(self.new.document, new)
        if was and now and not self._is_first_visit(was, now):
            if old is not was and new is not now:
                self.changes.compare_notes(old, new, path)
            return
        old_notes = walk.all_notes(self.old.document, old)
        self.changes.compare_notes(old_notes, walk.all_notes(self.new.document, new), path)

        before, after = self.old.flatten(old), self.new.flatten(new)
        sent, taken = self._sender_first(before.forms, after.forms)
        pairs = pair_up(sent, taken)
        self._alternatives(before.forms, after.forms, pairs, path)
        self._exclusiveness(before, after, path)
        if self.is_request and len(after.forms) > len(before.forms):
            self._new_branches(after, pairs, path)
        self._discriminators(before, after, path)
        for form, match in pairs:
            if match and self._is_first_visit(form, match):
                self._form(*self._sender_first(form, match), path)

    def _alternatives(self, old: list[Form], new: list[Form], pairs: list[Pair], path: str) -> None:
        _, taken = self._sender_first(old, new)
        lost = [form.type for form, match in pairs if match is None]
        retyped = any(match and form.type != match.type for form, match in pairs)
        matched = {match for _, match in pairs if match}
        unused = {form.fingerprint for form in taken if form not in matched}
        if unused:
            unused -= {form.fingerprint for form in matched}

        if lost == ["null"] and not self.is_request:
            self.changes.add(path, "made nullable", breaking=True)
        elif lost:
            reason = f"type changed from {_names(old)} to {_names(new)}"
            self.changes.add(path, reason, breaking=True)
        elif unused and _names(old) == _names(new):
            reason = "a branch was added" if self.is_request else "a branch was removed"
            self.changes.add(path, reason, breaking=False)
        elif retyped or unused:
            verb = "widened" if self.is_request else "narrowed"
            self.changes.add(path, f"{verb} from {_names(old)} to {_names(new)}", breaking=False)

    def _exclusiveness(self, old: Flattened, new: Flattened, path: str) -> None:
        """`oneOf` refuses a value that fits two branches, which `anyOf` takes."""
        if old.one_of_marks == new.one_of_marks:
            return
        was, now = self.old.union_keywords(old), self.new.union_keywords(new)
        for first, second in (("anyOf", "oneOf"), ("oneOf", "anyOf")):
            if was.count(first) > now.count(first) and was.count(second) < now.count(second):
                _, receiver = self._sender_first(first, second)
                if receiver == "oneOf":
                    self.changes.add_unjudged(path, f"{first} changed to {second}")
                else:
                    self.changes.add(path, f"{first} changed to {second}", breaking=False)

    def _new_branches(self, new: Flattened, pairs: list[Pair], path: str) -> None:
        """A new branch of a `oneOf` refuses the values that it shares with an old one."""
        matched = {match for _, match in pairs}
        added = [form for form in new.forms if form not in matched]
        overlaps = any(form.may_share_values_with(old) for form in added for old, _ in pairs)
        if overlaps and any(new.one_of_marks) and "oneOf" in self.new.union_keywords(new):
            self.changes.add_unjudged(path, "a new branch of oneOf may overlap an old one")

    def _discriminators(self, old: Flattened, new: Flattened, path: str) -> None:
        was = [schema["discriminator"] for schema in old.schemas if "discriminator" in schema]
        now = [schema["discriminator"] for schema in new.schemas if "discriminator" in schema]
        if len(was) != len(now):
            verb = "added" if len(now) > len(was) else "removed"
            self.changes.add_unjudged(path, f"discriminator {verb}")
            return
        for before, after in zip(was, now, strict=True):
            if self._is_first_visit(before, after):
                self.changes.compare(before, after, f"{path} discriminator", judged=["mapping"])
                self._mapping(before["mapping"], after["mapping"], path)

    def _mapping(self, old: Json, new: Json, path: str) -> None:
        _, receiver = self._sender_first(old, new)
        for tag in old | new:
            if tag not in old or tag not in new:
                reason = f"discriminator tag {show(tag)} {'added' if tag in new else 'removed'}"
                self.changes.add(path, reason, breaking=tag not in receiver)
                continue
            was, now = walk.ref_name(old[tag]), walk.ref_name(new[tag])
            is_renamed = was and now and was not in self.new.document["components"]["schemas"]
            if old[tag] != new[tag] and not is_renamed:
                self.changes.add_unjudged(path, f"discriminator tag {show(tag)} has another schema")
            elif was:
                self._pending.append((old[tag], new[tag], path))

    def _form(self, old: Form, new: Form, path: str) -> None:
        if len(path) > _MAX_PATH and old.name:
            path = walk.SCHEMAS + old.name
        if old.notes is not None and new.notes is not None:
            self.changes.compare_notes(old.notes, new.notes, path)
        self.changes.compare_rest(old.keywords, new.keywords, path, _JUDGED)
        self._values(old.keywords, new.keywords, path)
        self._limits(old, new, path)

        # A receiver that takes anything has no fields or items to compare.
        _, receiver = self._sender_first(old, new)
        if old.type != new.type and receiver.type == "any" and not receiver.keywords:
            return
        self._fields(old, new, path)
        self._other_keys(old.keywords, new.keywords, path)
        if "items" in old.keywords or "items" in new.keywords:
            was, now = old.keywords.get("items", _ANYTHING), new.keywords.get("items", _ANYTHING)
            self._pending.append((was, now, f"{path}[]"))

    def _values(self, old: Json, new: Json, path: str) -> None:
        """A reply's enum is always read as open, so only a request's can break anything."""
        is_closed = self.is_request and "enum" in new
        if "enum" in new and "enum" not in old:
            self.changes.add(path, f"limited to {show(new['enum'])}", breaking=is_closed)
            return
        if "enum" in old and "enum" not in new:
            self.changes.add(path, "no longer a closed enum", breaking=False)
            return
        was, now = _listed_values(old), _listed_values(new)
        if added := [now[key] for key in now if key not in was]:
            self.changes.add(path, f"enum values added: {show(added)}", breaking=False)
        if removed := [was[key] for key in was if key not in now]:
            self.changes.add(path, f"enum values removed: {show(removed)}", breaking=is_closed)

    def _limits(self, old: Form, new: Form, path: str) -> None:
        sender, receiver = self._sender_first(old, new)
        for keyword in limits.KEYWORDS:
            was, now = old.keywords.get(keyword), new.keywords.get(keyword)
            if was is not now and canonical(was) != canonical(now):
                breaking = limits.may_refuse(keyword, receiver, sender)
                self.changes.add(path, describe(keyword, was, now), breaking=breaking)

    def _fields(self, old: Form, new: Form, path: str) -> None:
        old_required = set(old.keywords.get("required", []))
        new_required = set(new.keywords.get("required", []))
        for name in old.fields | new.fields:
            place = f"{path}.{name}"
            was = self._absence(self.old.document, old.fields.get(name))
            now = self._absence(self.new.document, new.fields.get(name))
            if not was and not now:
                self.presence(name in old_required, name in new_required, place, "field")
                self._pending.append((old.fields[name], new.fields[name], place))
            elif not now:
                self.presence(None, name in new_required, place, "field")
                # Until now, this key had to fit the schema for other keys.
                if others := old.keywords.get("additionalProperties"):
                    self._pending.append((others, new.fields[name], place))
            elif was != now:
                self._field_gone(was, now, place)

    def _absence(self, document: Json, field: Any) -> str:
        """Why a field does not travel on this side, or nothing if it does."""
        if field is None:
            return "unlisted"
        if field is False:
            return "forbidden"
        if walk.is_marked(document, field, self.absent_flag):
            return _FLAG_WORDS[self.absent_flag]
        return ""

    def _field_gone(self, was: str, now: str, path: str) -> None:
        if now == "unlisted":
            reason = f"{was} field removed".strip()
        elif was == "unlisted":
            reason = f"new {now} field"
        else:
            reason = f"made {now}"
        is_refused = self.is_request and (was, now) == ("unlisted", "forbidden")
        self.changes.add(path, reason, breaking=not was or is_refused)

    def _other_keys(self, old: Json, new: Json, path: str) -> None:
        was = old.get("additionalProperties", _ANYTHING)
        now = new.get("additionalProperties", _ANYTHING)
        if was is not False and now is False:
            self.changes.add(path, "unknown keys are now refused", breaking=self.is_request)
        elif was is False and now is not False:
            self.changes.add(path, "unknown keys are now allowed", breaking=False)
        elif was or now:
            self._pending.append((was, now, f"{path}.*"))


def _names(forms: list[Form]) -> str:
    return " or ".join(dict.fromkeys(form.name or form.type for form in forms)) or "nothing"


def _listed_values(keywords: Json) -> Json:
    values = keywords.get("enum") or keywords.get("x-extensible-enum", [])
    return {canonical(value): value for value in values}
