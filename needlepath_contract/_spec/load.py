"""Read an OpenAPI file into plain JSON data whose references all resolve."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from needlepath_contract._text import decode
from needlepath_contract.errors import UnusableInputError

Json = dict[str, Any]

MAX_BYTES = 20_000_000
MAX_VALUES = 1_000_000
MAX_DEPTH = 100

_DATA = {"example", "default", "enum", "const", "value"}
# The keys of these maps are names that the author chose, so none of them is a keyword.
_NAMED = {"properties", "patternProperties", "$defs", "definitions", "schemas", "responses"}


class _Constructor(SafeConstructor):
    """JSON has no dates, so an unquoted one stays as it was written."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def child(pointer: str, *keys: object) -> str:
    return "/".join([pointer, *(str(key).replace("~", "~0").replace("/", "~1") for key in keys)])


def resolve(document: Json, ref: str) -> Any:
    node: Any = document
    for part in unquote(ref).split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        node = node[int(key)] if isinstance(node, list) else node[key]
    return node


class Source:
    """A parsed spec that knows where each of its objects stands."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._places: dict[int, str] = {}
        self._values = 0
        self.document = self._copy(self._parse(), "#", 0)
        version = self.document.get("openapi") if isinstance(self.document, dict) else None
        if not str(version).startswith(("3.0", "3.1")):
            raise self.error("#/openapi", "this is not an OpenAPI 3.0 or 3.1 document")
        self._check_references(self.document, named=False)

    def error(self, place: str | Json, problem: str) -> UnusableInputError:
        where = place if isinstance(place, str) else self._places.get(id(place), "#")
        return UnusableInputError(f"{self.path}: {where}: {problem}")

    def follow(self, node: Json) -> Json:
        """The object at the end of a chain of references."""
        while "$ref" in node:
            node = resolve(self.document, node["$ref"])
        return node

    def _parse(self) -> Any:
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _Constructor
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
        except RecursionError:
            raise self.error("#", f"nested more than {MAX_DEPTH} deep") from None
        except (YAMLError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else "#"
            problem = getattr(error, "problem", None) or error
            raise self.error(place, f"not valid YAML or JSON: {problem}") from None

    def _copy(self, node: Any, pointer: str, depth: int) -> Any:
        """Expand YAML aliases, and turn keys such as 200 into strings."""
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            limits = f"{MAX_DEPTH} levels of nesting or {MAX_VALUES:,} values"
            raise self.error(pointer[:120], f"over the limit of {limits}")
        if isinstance(node, list):
            return [self._copy(item, f"{pointer}/{i}", depth + 1) for i, item in enumerate(node)]
        if isinstance(node, dict):
            node = {str(k): self._copy(v, child(pointer, k), depth + 1) for k, v in node.items()}
            self._places[id(node)] = pointer
        elif not isinstance(node, str | int | float | None):
            raise self.error(pointer, f"JSON has no {type(node).__name__} values")
        return node

    def _check_references(self, node: Any, named: bool) -> None:
        if isinstance(node, list):
            for item in node:
                self._check_references(item, named=False)
        elif isinstance(node, dict):
            if not named:
                self._check_chain(node)
            for key, value in node.items():
                examples = key == "examples" and isinstance(value, list)
                if named or not (examples or key in _DATA or key.startswith("x-")):
                    self._check_references(value, named=not named and key in _NAMED)

    def _check_chain(self, node: Any) -> None:
        seen = set()
        while isinstance(node, dict) and "$ref" in node:
            ref = str(node["$ref"])
            if not ref.startswith("#"):
                raise self.error(node, f"$ref {ref} is remote and is not fetched: copy it in")
            if ref in seen:
                raise self.error(node, f"$ref {ref} leads only back to itself")
            seen.add(ref)
            try:
                target = resolve(self.document, ref) if ref.startswith("#/") else None
            except (LookupError, TypeError, ValueError):
                target = None
            if not isinstance(target, dict | bool):
                raise self.error(node, f"$ref {ref} points at nothing")
            node = target
