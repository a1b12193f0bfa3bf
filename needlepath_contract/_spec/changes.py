"""The list of changes, and the rule that keeps it safe.

The code that compares two objects says which of their keywords it has judged. A difference in any
other keyword is listed as not judged, and counts as breaking.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import attrs

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json

_MAX_SHOWN = 80

# Where notes can stand inside a keyword's value: in an object or list of them, and in a map.
_HOLDS_OBJECTS = {
    *walk.SCHEMA_KEYWORDS,
    *walk.TEST_KEYWORDS,
    *walk.LIST_KEYWORDS,
    *walk.METHODS,
    "schema",
    "parameters",
    "requestBody",
}
_HOLDS_MAP = {
    *walk.MAP_KEYWORDS,
    "content",
    "headers",
    "responses",
    "encoding",
    "callbacks",
    "webhooks",
}


@attrs.frozen
class Change:
    breaking: bool
    path: str
    reason: str
    judged: bool = True


class Changes:
    """Collects what differs between two normal forms."""

    def __init__(self, old: Json, new: Json) -> None:
        self._found: list[Change] = []
        self._changed_schemas = _changed_schemas(old, new)

    def in_order(self) -> list[Change]:
        """Each change once: the breaking ones, then those not judged, then the rest."""
        distinct = dict.fromkeys(self._found)
        return sorted(distinct, key=lambda change: (not change.breaking, not change.judged))

    def add(self, path: str, reason: str, *, breaking: bool) -> None:
        self._found.append(Change(breaking, path, reason))

    def add_unjudged(self, path: str, reason: str) -> None:
        self._found.append(Change(True, path, f"{reason}, which is not judged", judged=False))

    def compare_notes(self, old: Json, new: Json, path: str) -> None:
        was, now = walk.notes(old), walk.notes(new)
        keywords = [key for key in was | now if canonical(was.get(key)) != canonical(now.get(key))]
        # An open enum's values are judged with the schema's other values.
        keywords = [key for key in keywords if key != "x-extensible-enum"]
        if keywords:
            self.add(path, f"{', '.join(keywords)} changed", breaking=False)

    def compare_rest(self, old: Json, new: Json, path: str, judged: Collection[str] = ()) -> None:
        """List each difference outside the notes and the `judged` keywords."""
        for keyword in old | new:
            if keyword in judged or walk.is_note(keyword):
                continue
            was, now = _meaning_of(old, keyword), _meaning_of(new, keyword)
            if canonical(was) != canonical(now):
                self.add_unjudged(path, describe(keyword, was.get(keyword), now.get(keyword)))
            elif changed := self._changed_schemas.intersection(_references(was)):
                self.add_unjudged(path, f"{keyword} uses {min(changed)}, and that changed")

    def compare(self, old: Json, new: Json, path: str, judged: Collection[str] = ()) -> None:
        self.compare_notes(old, new, path)
        self.compare_rest(old, new, path, judged)


def canonical(value: Any) -> str:
    """Text that is the same for equal JSON values. Unlike `==`, it tells true from 1."""
    return json.dumps(value, sort_keys=True)


def show(value: Any) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def describe(keyword: str, old: Any, new: Any) -> str:
    """Says that a keyword changed, with its values if they are short."""
    if max(len(show(old)), len(show(new))) <= _MAX_SHOWN:
        return f"{keyword} changed from {show(old)} to {show(new)}"
    if old is None or new is None:
        return f"{keyword} {'added' if old is None else 'removed'}"
    return f"{keyword} changed"


def meaning(value: Any) -> Any:
    """A schema or another OpenAPI object without its notes, at any depth."""
    if isinstance(value, list):
        return [meaning(item) for item in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for keyword, inner in value.items():
        if keyword in _HOLDS_OBJECTS:
            result[keyword] = meaning(inner)
        elif keyword in _HOLDS_MAP and isinstance(inner, dict):
            result[keyword] = {name: meaning(item) for name, item in inner.items()}
        elif not walk.is_note(keyword) or keyword in walk.ABSENT_FLAG.values():
            result[keyword] = inner
    return result


def _meaning_of(holder: Json, keyword: str) -> Any:
    return meaning({keyword: holder[keyword]}) if keyword in holder else {}


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if name := walk.ref_name(value):
            yield name
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _references(item)


def _changed_schemas(old: Json, new: Json) -> set[str]:
    """The components whose meaning changed, in themselves or in one that they lead to."""
    new_schemas = new["components"]["schemas"]
    pending = []
    users = defaultdict(list)
    for name, schema in old["components"]["schemas"].items():
        was = meaning(schema)
        if canonical(was) != canonical(meaning(new_schemas.get(name))):
            pending.append(name)
        for used in _references(was):
            users[used].append(name)

    changed = set()
    while pending:
        name = pending.pop()
        if name not in changed:
            changed.add(name)
            pending += users[name]
    return changed
