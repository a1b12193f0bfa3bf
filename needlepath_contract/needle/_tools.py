"""Tool definitions, compiled once each, and the check of a call's arguments against one."""

import contextlib
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NoReturn, get_type_hints
from urllib.parse import quote

import jsonschema_rs

from needlepath_contract._contract.exchange import parse
from needlepath_contract._contract.schema import MAX_FLAWS, Flaw, Json, explain, explainer
from needlepath_contract.errors import ConfigurationError

ToolDefinition = Mapping[str, Any] | Callable[..., Any]

_SCOPES = ("$defs", "definitions")
_NAMED = ("properties", "patternProperties", "dependentSchemas", *_SCOPES)
_DATA = ("const", "enum", "default", "examples")


class Tools:
    """The tools of one agent, by name. Each is compiled when a turn first calls it."""

    def __init__(self, definitions: Iterable[ToolDefinition] | str) -> None:
        self._by_name: dict[str, tuple[Any, Any]] = {}
        for index, given in enumerate(_listed(definitions)):
            spec = getattr(given, "_needle_tool", given)
            if isinstance(spec, type) and hasattr(spec, "model_json_schema"):
                schema = spec.model_json_schema()
                spec = {"name": schema.get("title", spec.__name__), "parameters": schema}
            if isinstance(spec, Mapping) and isinstance(spec.get("function"), Mapping):
                spec = spec["function"]
            if not isinstance(spec, Mapping) or not isinstance(spec.get("name"), str):
                raise ConfigurationError(
                    f"tools[{index}] is neither a schema with a name nor a @needle.tool function"
                )
            self._by_name[spec["name"]] = (spec.get("parameters") or {}, given)

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def flaws(self, name: str, arguments: Json) -> list[Flaw]:
        try:
            # The text is the cache key, so a schema that is edited in place is compiled afresh.
            parameters = _compile(json.dumps(self._by_name[name][0], default=dict))
        except (TypeError, ValueError, AttributeError, RecursionError) as error:
            problem = str(error).partition("\n")[0]
            raise ConfigurationError(f"the schema of tool {name} is unusable: {problem}") from None
        return list(parameters.flaws(arguments))[:MAX_FLAWS]

    def defaults(self, name: str) -> Json:
        """Values for the parameters that the schema calls optional and Python does not."""
        function = self._by_name[name][1]
        return _defaults(function) if inspect.isroutine(function) else {}


def _listed(definitions: Iterable[ToolDefinition] | str) -> Iterable[Any]:
    """Needle itself also takes its tools as one JSON array."""
    listed = parse(definitions) if isinstance(definitions, str) else definitions
    if isinstance(listed, str | Mapping) or not isinstance(listed, Iterable):
        raise ConfigurationError("tools must be a list of tools, or a JSON array of their schemas")
    return listed


@lru_cache(maxsize=1024)
def _defaults(function: Callable[..., Any]) -> Json:
    schema = function._needle_tool.get("parameters") or {}  # type: ignore[attr-defined]
    optional = schema.get("properties", {}).keys() - schema.get("required", [])
    found: Json = {}
    hints = {}
    with contextlib.suppress(NameError, TypeError):  # Needle's builder goes without them too.
        hints = get_type_hints(function, include_extras=True)
    for name, parameter in inspect.signature(function).parameters.items():
        default = parameter.default
        if name not in optional:
            continue
        if default is parameter.empty:
            extras = getattr(hints.get(name, parameter.annotation), "__metadata__", ())
            found[name] = next((_default_of(e) for e in extras if hasattr(e, "has_default")), None)
        elif hasattr(default, "has_default"):
            found[name] = _default_of(default)
    return found


def _default_of(field: Any) -> Any:
    return field.default if field.has_default() else None


def _never_fetch(uri: str) -> NoReturn:
    raise ValueError("a remote $ref is never fetched")


class _Parameters:
    def __init__(self, text: str) -> None:
        self._schema = _rescope(json.loads(text), "#", {})
        self._compiled = jsonschema_rs.Draft202012Validator(self._schema, retriever=_never_fetch)
        parts = list(self._parts(self._schema, 0))
        self._names = {name for part in parts for name in part.get("properties", {})}
        self._open = any(p.get("additionalProperties", False) is not False for p in parts)
        self._open |= any("patternProperties" in part for part in parts)

    def _parts(self, schema: Any, depth: int) -> Iterator[Json]:
        """The schemas that describe the arguments object itself."""
        if isinstance(schema, dict) and depth < 8:
            yield schema
            inner = [s for key in ("allOf", "anyOf", "oneOf") for s in schema.get(key, [])]
            if match := re.fullmatch(r"#/([^/]+)/([^/]+)", schema.get("$ref", "")):
                inner.append(self._schema.get(match[1], {}).get(match[2]))
            for part in inner:
                yield from self._parts(part, depth + 1)

    def flaws(self, arguments: Json) -> Iterator[Flaw]:
        for name in () if self._open else arguments:
            if name not in self._names:
                yield Flaw((str(name),), "invented", "an argument of the tool", "an invented one")
        try:
            if self._compiled.is_valid(arguments):
                return
            first = next(self._compiled.iter_errors(arguments))
            keyword = str(first.schema_path[-1]) if first.schema_path else "schema"
            verdict = [Flaw(tuple(first.instance_path), keyword, f"its {keyword}", "another value")]
        except ValueError:
            verdict = [Flaw((), "type", "JSON values", "something else")]
        explained = []
        # Python cannot read every pattern that JSON Schema allows.
        with contextlib.suppress(re.error, RecursionError):
            explained = list(dict.fromkeys(self._explain(arguments)))
        yield from explained or verdict

    def _explain(self, arguments: Json) -> Iterator[Flaw]:
        for error in explainer()(self._schema).iter_errors(arguments):
            path = tuple(error.absolute_path)
            if error.validator == "required":
                for name in error.validator_value:
                    if name not in error.instance:
                        yield Flaw((*path, name), "required", "a value", "no such argument")
            else:
                yield explain(error, path)


_compile = lru_cache(maxsize=1024)(_Parameters)


def _rescope(node: Any, pointer: str, scope: dict[str, str], named: bool = False) -> Any:
    """Point each reference at the nearest `$defs` that has its name.

    Needle's builder nests a Pydantic model's `$defs` under a property, but leaves the references
    pointing at the root.
    """
    if isinstance(node, list):
        return [_rescope(item, f"{pointer}/{index}", scope) for index, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    for key in () if named else _SCOPES:
        scope = scope | {f"#/{key}/{n}": f"{pointer}/{key}/{_step(n)}" for n in node.get(key, {})}
    result = {}
    for key, value in node.items():
        if named or key not in ("$ref", "$id", "$schema", *_DATA):
            inside = f"{pointer}/{_step(key)}"
            result[key] = _rescope(value, inside, scope, not named and key in _NAMED)
        elif key not in ("$id", "$schema"):
            result[key] = scope.get(value, value) if key == "$ref" else value
    return result


def _step(name: str) -> str:
    return quote(name.replace("~", "~0").replace("/", "~1"), safe="$~")
