"""The check of a call's arguments against the JSON Schema of its tool."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn
from urllib.parse import quote

import jsonschema_rs

from needlepath_contract._contract.pruning import MAX_MISMATCHES
from needlepath_contract._contract.schema import Json, Mismatch, explain, explaining_validator

_SCOPES = ("$defs", "definitions")
# The keys of these maps are names that an author chose, so none of them is a keyword.
_NAMED = ("properties", "patternProperties", "dependentSchemas", *_SCOPES)
_DATA = ("const", "enum", "default", "examples")
_DEEPEST_COMPOSITION = 8


class Parameters:
    """One tool's schema, compiled. The paths of its mismatches start inside the arguments."""

    def __init__(self, schema_text: str) -> None:
        self._schema = _rescope(json.loads(schema_text), "#", {})
        self._validator = jsonschema_rs.Draft202012Validator(self._schema, retriever=_never_fetch)
        # Needle's schemas never forbid other properties, but `tool(**arguments)` does.
        self._names: set[str] = set()
        self._takes_any_name = False
        for part in self._parts(self._schema, depth=0):
            self._names.update(part.get("properties", {}))
            if part.get("additionalProperties", False) is not False or "patternProperties" in part:
                self._takes_any_name = True

    def check(self, arguments: Json) -> list[Mismatch]:
        invented = [] if self._takes_any_name else [n for n in arguments if n not in self._names]
        mismatches = [
            Mismatch(f".{name}", "an argument of the tool", "an invented one") for name in invented
        ]
        return (mismatches + self._validate(arguments))[:MAX_MISMATCHES]

    def _parts(self, schema: Any, depth: int) -> Iterator[Json]:
        """The schemas that describe the arguments object itself."""
        if not isinstance(schema, dict) or depth == _DEEPEST_COMPOSITION:
            return
        yield schema
        inner = [*schema.get("allOf", []), *schema.get("anyOf", []), *schema.get("oneOf", [])]
        reference = re.fullmatch(r"#/([^/]+)/([^/]+)", schema.get("$ref", ""))
        if reference:
            scope, name = reference.groups()
            inner.append(self._schema.get(scope, {}).get(name))
        for part in inner:
            yield from self._parts(part, depth + 1)

    def _validate(self, arguments: Json) -> list[Mismatch]:
        try:
            if self._validator.is_valid(arguments):
                return []
            first = next(self._validator.iter_errors(arguments))
            keyword = first.schema_path[-1] if first.schema_path else "schema"
            summary = Mismatch(_path(first.instance_path), f"its {keyword}", "another value")
        except ValueError:
            summary = Mismatch("", "JSON values", "something else")

        explained = []
        # Python cannot read every pattern that JSON Schema allows.
        with contextlib.suppress(re.error, RecursionError):
            explained = list(dict.fromkeys(self._explain(arguments)))
        return explained or [summary]

    def _explain(self, arguments: Json) -> Iterator[Mismatch]:
        for error in explaining_validator()(self._schema).iter_errors(arguments):
            path = _path(error.absolute_path)
            if error.validator != "required":
                yield explain(error, path)
                continue
            for name in error.validator_value:
                if name not in error.instance:
                    yield Mismatch(f"{path}.{name}", "a value", "no such argument")


def _path(steps: Iterable[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)


def _never_fetch(uri: str) -> NoReturn:
    raise ValueError("a remote $ref is never fetched")


def _rescope(node: Any, pointer: str, scope: dict[str, str]) -> Any:
    """Point each reference at the nearest `$defs` that has its name.

    Needle's builder nests a Pydantic model's `$defs` under a property, but leaves the references
    pointing at the root. `scope` maps each such reference to where its target really is.
    """
    if isinstance(node, list):
        return [_rescope(item, f"{pointer}/{index}", scope) for index, item in enumerate(node)]
    if not isinstance(node, dict):
        return node

    scope = dict(scope)
    for keyword in _SCOPES:
        for name in node.get(keyword, {}):
            scope[f"#/{keyword}/{name}"] = _child(pointer, keyword, name)

    result: Json = {}
    for keyword, value in node.items():
        if keyword == "$ref":
            result[keyword] = scope.get(value, value)
        elif keyword in _DATA:
            result[keyword] = value
        elif keyword in _NAMED and isinstance(value, dict):
            result[keyword] = {
                name: _rescope(schema, _child(pointer, keyword, name), scope)
                for name, schema in value.items()
            }
        elif keyword not in ("$id", "$schema"):
            result[keyword] = _rescope(value, _child(pointer, keyword), scope)
    return result


def _child(pointer: str, *names: str) -> str:
    steps = [quote(name.replace("~", "~0").replace("/", "~1"), safe="$~") for name in names]
    return "/".join([pointer, *steps])
