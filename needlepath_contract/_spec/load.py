"""Read an OpenAPI file within limits, as plain JSON data that can name the place of a fault."""

import json
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from needlepath_contract._text import decode, json_type
from needlepath_contract.errors import UnusableInputError

Json = dict[str, Any]

_MAX_BYTES = 20_000_000
_MAX_VALUES = 1_000_000
_MAX_DEPTH = 100
_TOO_BIG = f"over the limit of {_MAX_DEPTH} levels of nesting or {_MAX_VALUES:,} values"


class Source:
    """A parsed spec. Its parts are read through methods that check their types."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, 0  # The size is how many values it has.
        self._places: dict[int, str] = {}
        self.document = self._copy(self._parse(), "#", 0)
        version = self.document.get("openapi") if isinstance(self.document, dict) else None
        if version != 3 and not str(version).startswith(("3.0", "3.1")):  # YAML reads 3.0 as 3.
            raise self.error("#/openapi", "this is not an OpenAPI 3.0 or 3.1 document")

    def place(self, holder: object, *keys: object) -> str:
        """The JSON pointer to an object or array of the document, or to something inside it."""
        return "/".join([self._places.get(id(holder), "#"), *map(_escape, keys)])

    def error(self, place: str, problem: str) -> UnusableInputError:
        return UnusableInputError(f"{self.path}: {place}: {problem}")

    def get[T: (Json, list[Any], str)](self, holder: Any, key: str | int, kind: type[T]) -> T:
        """A member of the given type. One that is absent or null counts as empty."""
        value = holder.get(key) if isinstance(holder, dict) else holder[key]
        if value is not None and not isinstance(value, kind):
            problem = f"expected {json_type(kind())}, found {json_type(value)}"
            raise self.error(self.place(holder, key), problem)
        return kind() if value is None else value

    def resolve(self, holder: Any, key: str | int) -> Json:
        """A member that is an object, or a chain of references to one."""
        node, chain = self.get(holder, key, dict), set()
        while "$ref" in node:
            chain.add(id(node))
            node = self.target(node)
            if id(node) in chain:
                raise self.error(self.place(node), f"$ref {node['$ref']} leads back to itself")
        return node

    def array(self, holder: Json, key: str) -> list[Json]:
        """A member that is an array of objects."""
        items = self.get(holder, key, list)
        return [self.resolve(items, index) for index in range(len(items))]

    def map(self, holder: Json, key: str) -> dict[str, Json]:
        """A member that is a map of objects."""
        items = self.get(holder, key, dict)
        return {name: self.resolve(items, name) for name in items}

    def target(self, reference: Json) -> Json:
        """What one reference points at, which may be another."""
        ref, node = self.get(reference, "$ref", str), self.document
        for step in unquote(ref).split("/")[1:]:
            members = {str(n): item for n, item in enumerate(node)} if type(node) is list else node
            key = step.replace("~1", "/").replace("~0", "~")
            node = members.get(key) if isinstance(members, dict) else None
        if not ref.startswith("#/") or not isinstance(node, dict):
            raise self.error(self.place(reference), f"$ref {ref} points at no object")
        return node

    def _parse(self) -> Any:
        try:
            if self.path.stat().st_size > _MAX_BYTES:
                raise ValueError(f"over the limit of {_MAX_BYTES:,} bytes")
            text = decode(self.path.read_bytes())
            try:
                return json.loads(text)
            except json.JSONDecodeError:
                documents = [document for document in read_yaml(text) if document]
                return documents[0] if len(documents) == 1 else None
        except OSError as error:
            raise UnusableInputError(f"{self.path}: {error.strerror}") from None
        except RecursionError:
            raise self.error("#", _TOO_BIG) from None
        except (YAMLError, ValueError, TypeError) as error:
            mark = getattr(error, "problem_mark", None)
            place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else "#"
            problem = getattr(error, "problem", None) or error
            raise self.error(place, f"cannot be read as YAML or JSON: {problem}") from None

    def _copy(self, node: Any, pointer: str, depth: int) -> Any:
        """Expand YAML aliases, turn keys such as 200 into strings, and note each place."""
        self.size += 1
        if depth > _MAX_DEPTH or self.size > _MAX_VALUES:
            raise self.error(pointer[:120], _TOO_BIG)
        if isinstance(node, float) and node.is_integer() and abs(node) < 2**53:
            return int(node)  # 1.0 and 1 are one number in JSON.
        if isinstance(node, str):
            return node.encode(errors="replace").decode()  # Half a surrogate pair becomes "?".
        if isinstance(node, int | float | None):
            return node
        if not isinstance(node, list | dict):
            raise self.error(pointer, f"JSON has no {type(node).__name__} values")

        members = {}
        for key, item in enumerate(node) if isinstance(node, list) else node.items():
            if key in ("$ref", "$dynamicRef") and isinstance(item, str) and item[:1] != "#":
                raise self.error(pointer, f"{key} {item} is remote and is not fetched: copy it in")
            if key != "$id" or not isinstance(item, str):  # An $id makes "#..." remote too.
                members[str(key)] = self._copy(item, f"{pointer}/{_escape(key)}", depth + 1)
        copy = list(members.values()) if isinstance(node, list) else members
        self._places[id(copy)] = pointer
        return copy


def _escape(key: object) -> str:
    return str(key).replace("~", "~0").replace("/", "~1")


def read_yaml(text: str) -> list[Any]:
    """The documents in `text`. Raises YAMLError for bad syntax, and ValueError past a limit."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _BoundedConstructor
    try:
        return list(yaml.load_all(text))
    except RecursionError:
        raise ValueError(_TOO_BIG) from None


class _BoundedConstructor(SafeConstructor):
    """Refuses a document before it is built, since merge keys can double its size at each level."""

    def construct_document(self, node: Any) -> Any:
        @cache
        def count_inside(node: Node) -> int:
            if isinstance(node, MappingNode):
                return sum(1 + count_inside(key) + count_inside(item) for key, item in node.value)
            items = node.value if isinstance(node, SequenceNode) else []
            return sum(1 + count_inside(item) for item in items)

        if count_inside(node) > _MAX_VALUES:
            raise ValueError(_TOO_BIG)
        return super().construct_document(node)


# JSON has no dates, so an unquoted one stays as it was written.
_TIMESTAMP = "tag:yaml.org,2002:timestamp"
_BoundedConstructor.add_constructor(_TIMESTAMP, SafeConstructor.construct_yaml_str)
