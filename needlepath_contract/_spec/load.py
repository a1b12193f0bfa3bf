"""Read an OpenAPI file into plain JSON data that can name the place of any fault in it."""

import json
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from needlepath_contract._text import decode, json_type
from needlepath_contract.errors import UnusableInputError

Json = dict[str, Any]
Member = TypeVar("Member", Json, list[Any], str, bool)

MAX_BYTES = 20_000_000
MAX_VALUES = 1_000_000
MAX_DEPTH = 100

_TOO_BIG = f"over the limit of {MAX_DEPTH} levels of nesting or {MAX_VALUES:,} values"
_TYPE_NAMES = {dict: "an object", list: "an array", str: "a string", bool: "a boolean"}


def child(pointer: str, *keys: object) -> str:
    """The JSON pointer to something inside `pointer`."""
    escaped = [str(key).replace("~", "~0").replace("/", "~1") for key in keys]
    return "/".join([pointer, *escaped])


def plain_number(number: float) -> float:
    """1.0 and 1 are one number in JSON, so both are read as 1."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


class Source:
    """A parsed spec. Its parts are read through methods that check their types."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self.dynamic_anchors: list[Json] = []
        self._places: dict[int, str] = {}
        self._chain_ends: dict[str, Any] = {}
        self.document = self._copy(self._parse(), "#", 0)
        version = self.document.get("openapi") if isinstance(self.document, dict) else None
        if not str(version).startswith(("3.0", "3.1")):
            raise self.error("#/openapi", "this is not an OpenAPI 3.0 or 3.1 document")

    def place(self, holder: object, *keys: object) -> str:
        """The pointer to an object or array of the document, or to one of its members."""
        return child(self._places.get(id(holder), "#"), *keys)

    def error(self, place: str, problem: str) -> UnusableInputError:
        return UnusableInputError(f"{self.path}: {place}: {problem}")

    def wrong_type(self, holder: Any, key: str | int, expected: str) -> UnusableInputError:
        found = json_type(holder[key])
        return self.error(self.place(holder, key), f"expected {expected}, found {found}")

    def member(self, holder: Any, key: str | int, kind: type[Member]) -> Member:
        """A member that has to be there."""
        if isinstance(holder, dict) and key not in holder:
            raise self.error(self.place(holder), f"{key} is missing")
        value = holder[key]
        if not isinstance(value, kind):
            raise self.wrong_type(holder, key, _TYPE_NAMES[kind])
        return value

    def optional(self, holder: Json, key: str, kind: type[Member]) -> Member:
        """A member that counts as empty when it is absent or null."""
        return kind() if holder.get(key) is None else self.member(holder, key, kind)

    def strings(self, holder: Json, key: str) -> list[str]:
        """An optional array of strings."""
        items = self.optional(holder, key, list)
        return [self.member(items, index, str) for index in range(len(items))]

    def follow_member(self, holder: Any, key: str | int) -> Json:
        """A member that is an object, or a reference to one."""
        given = self.member(holder, key, dict)
        found = self.follow(given)
        if not isinstance(found, dict):
            raise self.error(self.place(given), f"$ref {given['$ref']} is not an object")
        return found

    def object_list(self, holder: Json, key: str) -> list[Json]:
        """An optional array of objects."""
        items = self.optional(holder, key, list)
        return [self.follow_member(items, index) for index in range(len(items))]

    def object_map(self, holder: Json, key: str) -> dict[str, Json]:
        """An optional map of objects. A name with nothing after it counts as an empty object."""
        items = self.optional(holder, key, dict)
        return {
            name: {} if items[name] is None else self.follow_member(items, name) for name in items
        }

    def follow(self, node: Any) -> Any:
        """What stands at the end of a chain of references."""
        chain: set[str] = set()
        while isinstance(node, dict) and "$ref" in node:
            ref = self.member(node, "$ref", str)
            if ref in chain:
                raise self.error(self.place(node), f"$ref {ref} leads only back to itself")
            chain.add(ref)
            node = self._chain_ends[ref] if ref in self._chain_ends else self.target(node)
        self._chain_ends.update(dict.fromkeys(chain, node))
        return node

    def target(self, reference: Json) -> Any:
        """What one reference points at, which may be another."""
        ref = self.member(reference, "$ref", str)
        if not ref.startswith("#"):
            problem = "is remote and is not fetched: copy it in"
        elif isinstance(found := self.look_up(ref), dict | bool):
            return found
        else:
            problem = "points at nothing"
        raise self.error(self.place(reference), f"$ref {ref} {problem}")

    def look_up(self, pointer: str) -> Any:
        """The value at a JSON pointer, or None."""
        if not pointer.startswith("#/"):
            return None
        node = self.document
        for step in unquote(pointer).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            try:
                node = node[int(key)] if isinstance(node, list) else node[key]
            except (LookupError, TypeError, ValueError):
                return None
        return node

    def _parse(self) -> Any:
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = BoundedConstructor
        try:
            if self.path.stat().st_size > MAX_BYTES:
                raise self.error("#", f"the file is over the limit of {MAX_BYTES:,} bytes")
            text = decode(self.path.read_bytes())
            try:
                return json.loads(text)
            except json.JSONDecodeError:
                return yaml.load(text)
        except OSError as error:
            raise UnusableInputError(f"{self.path}: {error.strerror}") from None
        except (RecursionError, ExpandsTooFarError):
            raise self.error("#", _TOO_BIG) from None
        except (YAMLError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else "#"
            problem = getattr(error, "problem", None) or error
            raise self.error(place, f"not valid YAML or JSON: {problem}") from None

    def _copy(self, node: Any, pointer: str, depth: int) -> Any:
        """Expand YAML aliases, turn keys such as 200 into strings, and note each place."""
        self.size += 1
        if depth > MAX_DEPTH or self.size > MAX_VALUES:
            raise self.error(pointer[:120], _TOO_BIG)
        if isinstance(node, float):
            return plain_number(node)
        if isinstance(node, str | int | None):
            return node

        copy: Any
        if isinstance(node, list):
            copy = []
            for index, item in enumerate(node):
                copy.append(self._copy(item, f"{pointer}/{index}", depth + 1))
        elif isinstance(node, dict):
            copy = {}
            for key, item in node.items():
                copy[str(key)] = self._copy(item, child(pointer, key), depth + 1)
            if "$dynamicAnchor" in copy:
                self.dynamic_anchors.append(copy)
        else:
            raise self.error(pointer, f"JSON has no {type(node).__name__} values")
        self._places[id(copy)] = pointer
        return copy


def read_yaml(text: str) -> list[Any]:
    """The documents in `text`. Raises YAMLError for bad syntax, and ValueError past a limit."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = BoundedConstructor
    try:
        return list(yaml.load_all(text))
    except (RecursionError, ExpandsTooFarError):
        raise ValueError(_TOO_BIG) from None


class ExpandsTooFarError(Exception):
    pass


class BoundedConstructor(SafeConstructor):
    """Builds YAML's values as JSON would have them."""

    def construct_document(self, node: Any) -> Any:
        # Merge keys are copied out during construction, which can double the size at each level.
        if _expanded_size(node, {}) > MAX_VALUES:
            raise ExpandsTooFarError
        return super().construct_document(node)


# JSON has no dates, so an unquoted one stays as it was written.
BoundedConstructor.add_constructor(
    "tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str
)


def _expanded_size(node: Node, known: dict[int, int]) -> int:
    """How many values `node` would hold with every alias written out."""
    if isinstance(node, MappingNode):
        members = [member for pair in node.value for member in pair]
    elif isinstance(node, SequenceNode):
        members = node.value
    else:
        return 1
    if id(node) not in known:
        plain_keys = len(node.value) if isinstance(node, MappingNode) else 0
        known[id(node)] = 1 + sum(_expanded_size(member, known) for member in members) - plain_keys
    return known[id(node)]
