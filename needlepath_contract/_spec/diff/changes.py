"""The list of changes, and the rule that keeps it safe.

The code that compares two objects says which of their keywords it has judged. A difference in any
other keyword is listed as not judged, and counts as breaking.
"""

import json
from collections.abc import Collection
from typing import Any

import attrs

from needlepath_contract._spec import walk
from needlepath_contract._spec.load import Json

# In these, a key such as "title" is a name or data, and not a note.
_MAPS = {*walk.HOLDS_MAP, "headers", "responses", "encoding", "mapping", "webhooks", "dependencies"}


@attrs.frozen
class Change:
    breaking: bool
    path: str
    reason: str
    judged: bool = True
    is_wording: bool = False
    """Whether only words or examples changed, so that nobody has to act."""


class Changes:
    """Collects what differs between two normal forms."""

    def __init__(self, old: Json, new: Json) -> None:
        self.old, self.new = old, new
        self.found: list[Change] = []

    def add(self, path: str, reason: str, *, breaking: bool) -> None:
        self.found.append(Change(breaking, path, reason))

    def add_unjudged(self, path: str, reason: str) -> None:
        self.found.append(Change(True, path, f"{reason}, which is not judged", judged=False))

    def compare_notes(self, old: Json, new: Json, path: str) -> None:
        keywords = [key for key in walk.notes(old | new) if old.get(key) != new.get(key)]
        if "deprecated" in keywords and new.get("deprecated"):
            self.add(path, "now deprecated", breaking=False)
        elif "default" in keywords and "default" in old and "default" in new:
            self.add(path, describe("default", old, new), breaking=False)
        elif keywords:
            self.found.append(
                Change(False, path, f"{', '.join(keywords)} changed", is_wording=True)
            )

    def compare_rules(self, old: Json, new: Json, path: str, judged: Collection[str] = ()) -> None:
        """List each difference outside the notes and the `judged` keywords."""
        for keyword in walk.without(walk.rules(old | new), *judged):
            if _meaning(self.old, old, keyword) != _meaning(self.new, new, keyword):
                self.add_unjudged(path, describe(keyword, old, new))

    def compare(self, old: Json, new: Json, path: str, judged: Collection[str] = ()) -> None:
        self.compare_notes(old, new, path)
        self.compare_rules(old, new, path, judged)


def describe(keyword: str, old: Json, new: Json) -> str:
    """Says that a keyword changed, with its values if they are short."""
    was, now = (show(holder[keyword]) if keyword in holder else "none" for holder in (old, new))
    if was != now and max(len(was), len(now)) <= 80:
        return f"{keyword} changed from {was} to {now}"
    return f"{keyword} {'added' if was == 'none' else 'removed' if now == 'none' else 'changed'}"


def show(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _meaning(document: Json, holder: Json, keyword: str) -> str:
    """Text that stands for a keyword and every schema that it leads to, without their notes."""
    schemas = document["components"]["schemas"]
    value = {keyword: holder[keyword]} if keyword in holder else {}
    names = schemas if "$dynamicRef" in value else walk.reachable(document, value)
    return walk.canonical(_without_notes([value, *(schemas[name] for name in sorted(names))]))


def _without_notes(value: Any, keyword: str = "") -> Any:
    if isinstance(value, list) and keyword != "enum":
        return [_without_notes(item) for item in value]
    if not isinstance(value, dict):
        return value
    if keyword == "scopes":  # Each has a description for its value.
        return sorted(value)
    if keyword in _MAPS:
        return {name: _without_notes(item) for name, item in value.items()}
    notes = walk.notes(value).keys() - walk.ABSENT_FLAG.values()
    return {key: _without_notes(item, key) for key, item in value.items() if key not in notes}
