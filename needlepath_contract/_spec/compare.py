"""Judge a change to a schema by its direction: requests may only widen, replies may only narrow."""

import json
from collections.abc import Iterator
from typing import Any

import attrs

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json
from needlepath_contract._text import json_type

# Rules with no order among their values: adding or changing one can refuse a request.
_RULES: tuple[str, ...] = (
    "pattern",
    "format",
    "multipleOf",
    "uniqueItems",
    "dependentRequired",
    "propertyNames",
)
_RULES += ("patternProperties", "dependentSchemas", "then", "else", *walk.TESTS)


@attrs.frozen
class Change:
    breaking: bool
    path: str
    reason: str


def wording(old: Any, new: Any, path: str) -> Iterator[Change]:
    notes = (*walk.WORDING, "default")
    if keys := [key for key in notes if (old or {}).get(key) != (new or {}).get(key)]:
        yield Change(False, path, f"{', '.join(keys)} changed")


class Comparison:
    """Compares schemas of two normal forms, on one side. Each pair is reported once."""

    def __init__(self, old: Json, new: Json, request: bool) -> None:
        self.old, self.new, self.request = old, new, request
        self.seen: dict[tuple[int, int], object] = {}

    def fields(
        self, old: Json, new: Json, path: str, noun: str = "field", separator: str = "."
    ) -> Iterator[Change]:
        """Compare `properties` and `required`."""
        was, now = _fields(old), _fields(new)
        for name in {**was, **now}:
            at = f"{path}{separator}{name}"
            needed, needs = name in old.get("required", []), name in new.get("required", [])
            if name not in now:
                yield Change(True, at, f"{noun} removed")
            elif name not in was:
                kind = "required" if needs else "optional"
                yield Change(self.request and needs, at, f"new {kind} {noun}")
            else:
                if needed != needs:
                    reason = "made required" if needs else "made optional"
                    yield Change(needs == self.request, at, reason)
                yield from self.schemas(was[name], now[name], at)

    def schemas(self, old: Any, new: Any, path: str) -> Iterator[Change]:
        was, now = walk.deref(self.old, old), walk.deref(self.new, new)
        if (id(was), id(now)) in self.seen and isinstance(was, dict):
            return
        self.seen[id(was), id(now)] = (was, now)  # Held, so that the ids stay theirs.
        yield from wording({**(was or {}), **(old or {})}, {**(now or {}), **(new or {})}, path)
        before, after = _forms(self.old, old), _forms(self.new, new)
        # Every form that the sender may use needs a form on the receiver's side that takes it.
        sent, taken = (before, after) if self.request else (after, before)
        pairs = [(form, _best_match(form, sent, taken)) for form in sent]
        names = f"from {_names(before)} to {_names(after)}"
        if lost := [form for form, match in pairs if match is None]:
            nullable = not self.request and [form["type"] for form in lost] == ["null"]
            yield Change(True, path, "made nullable" if nullable else f"type changed {names}")
        elif sorted(form["type"] for form in before) != sorted(form["type"] for form in after):
            yield Change(False, path, f"{'widened' if self.request else 'narrowed'} {names}")
        for form, match in pairs:
            if match is not None:
                a, b = (form, match) if self.request else (match, form)
                yield from self.form(a, b, path)

    def form(self, old: Json, new: Json, path: str) -> Iterator[Change]:
        if old["type"] == "null":
            return
        yield from self.values(old, new, path)
        for key in (*walk.LOWER_BOUNDS, *walk.UPPER_BOUNDS, *_RULES):
            a, b = old.get(key), new.get(key)
            if a != b:
                tighter = _is_tighter(key, old, new)
                retyped = key == "format" and old["type"] == "string" and a is not None
                breaking = tighter if self.request else retyped
                yield Change(breaking, path, f"{key} changed from {_show(a)} to {_show(b)}")
        if old["type"] == new["type"] == "object":
            yield from self.fields(old, new, path)
            a, b = (
                form.get("additionalProperties", form.get("unevaluatedProperties", {}))
                for form in (old, new)
            )
            if (a is False) != (b is False):
                reason = "unknown keys are now " + ("refused" if b is False else "allowed")
                yield Change(self.request and b is False, path, reason)
            elif a or b:
                yield from self.schemas(a, b, f"{path}.*")
        elif old["type"] == new["type"] == "array":
            yield from self.schemas(old.get("items", {}), new.get("items", {}), f"{path}[]")
            was, now = (
                {str(i): s for i, s in enumerate(f.get("prefixItems", []))} for f in (old, new)
            )
            yield from self.fields({"properties": was}, {"properties": now}, path, "position")

    def values(self, old: Json, new: Json, path: str) -> Iterator[Change]:
        if ("enum" in old) != ("enum" in new):
            closed = "enum" in new
            reason = f"limited to {_show(new['enum'])}" if closed else "no longer a closed enum"
            yield Change(self.request and closed, path, reason)
            return
        was, now = (form.get("enum") or form.get("x-extensible-enum") or [] for form in (old, new))
        if added := [value for value in now if value not in was]:
            yield Change(False, path, f"enum values added: {_show(added)}")
        if gone := [value for value in was if value not in now]:
            breaking = self.request and "enum" in new
            yield Change(breaking, path, f"enum values removed: {_show(gone)}")


def _fields(schema: Json) -> Json:
    listed = {name: {} for name in schema.get("required", [])} | schema.get("properties", {})
    return {name: inner for name, inner in listed.items() if inner is not False}


def _forms(document: Json, schema: Any, inside: frozenset[str] = frozenset()) -> list[Json]:
    """The alternatives that `schema` allows, each with a single `type` and no `anyOf`."""
    name, schema = walk.ref_name(schema), walk.deref(document, schema)
    if schema is False or name in inside:
        return []
    base = {k: v for k, v in schema.items() if k != "anyOf"} | ({"name": name} if name else {})
    implied = {json_type(value) for value in base.get("enum", [])}
    implied = implied or {"object" for key in ("properties", "required") if key in base}
    kinds = walk.types(base) or sorted(implied) or ["any"]
    if "enum" in base:
        kinds = [kind for kind in kinds if kind != "null" or None in base["enum"]]
        base["enum"] = [value for value in base["enum"] if value is not None]
    if "anyOf" not in schema:
        return [base | {"type": kind} for kind in kinds]
    forms: list[Json] = []
    for branch in schema["anyOf"]:
        for form in _forms(document, branch, inside | {name} - {""}):
            for kind in kinds if form["type"] == "any" else [form["type"]]:
                joined = _join(base, form) | {"type": kind}
                same = [f for f in forms if f["type"] == kind and "enum" in f and "enum" in joined]
                if same:
                    same[0]["enum"] = same[0]["enum"] + joined["enum"]
                else:
                    forms.append(joined)
    return forms


def _join(base: Json, branch: Json) -> Json:
    fields = dict(base.get("properties", {}))
    for name, inner in branch.get("properties", {}).items():
        plain = name in fields and inner and not walk.ref_name(fields[name] or inner)
        fields[name] = {**fields[name], **inner} if plain and fields[name] else inner
    required = base.get("required", []) + branch.get("required", [])
    return base | branch | {"properties": fields, "required": required}


def _best_match(form: Json, siblings: list[Json], candidates: list[Json]) -> Json | None:
    kinds = {form["type"], "any", "number" if form["type"] == "integer" else "any"}
    fitting = [other for other in candidates if other["type"] in kinds]

    def likeness(one: Json, other: Json) -> tuple[object, ...]:
        ours, theirs = _fields(one), _fields(other)
        shared = ours.keys() & theirs.keys()
        return (
            one.get("name", 0) == other.get("name", 1),
            one["type"] == other["type"],
            len(shared) / (len(ours.keys() | theirs.keys()) or 1),
            sum(ours[key] == theirs[key] for key in shared),
            sum(one[key] == other.get(key) for key in one),
        )

    match = max(fitting, key=lambda other: likeness(form, other), default=None)
    # A named alternative that is gone is one change, not a list of differences from its sibling.
    name = match and match.get("name")
    if name and name != form.get("name", name) and any(s.get("name") == name for s in siblings):
        return None
    return match


def _is_tighter(key: str, old: Json, new: Json) -> bool:
    if key in (*walk.LOWER_BOUNDS, *walk.UPPER_BOUNDS):
        lower = key in walk.LOWER_BOUNDS
        return _bound(new, key, lower) > _bound(old, key, lower)
    if key == "multipleOf" and key in old and key in new:
        return bool(old[key] % new[key])
    if key == "format" and new.get(key) in ("int64", "double", "password"):
        return False
    return bool(new.get(key)) or (key in new and key != "uniqueItems")


def _bound(form: Json, key: str, lower: bool) -> tuple[float, bool]:
    """How hard a bound presses, counting its inclusive and exclusive spellings as one."""
    sign, keys = (1, walk.LOWER_BOUNDS) if lower else (-1, walk.UPPER_BOUNDS)
    sized = key not in keys[:2]
    whole = form["type"] == "integer"
    bounds = [(0.0 if sized and lower else float("-inf"), False)]
    for name in filter(form.__contains__, [key] if sized else keys[:2]):
        strict = name == keys[1]
        bounds.append((sign * form[name] + (strict and whole), strict and not whole))
    return max(bounds)


def _names(forms: list[Json]) -> str:
    return " or ".join(dict.fromkeys(f.get("name") or f["type"] for f in forms)) or "nothing"


def _show(value: Any) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)
