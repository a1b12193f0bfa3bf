"""An agent's tools: reading them from any of their forms, and holding a call to its schema."""

import contextlib
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NoReturn, get_type_hints
from urllib.parse import quote

import jsonschema_rs

from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.schema import Json, Mismatch
from needlepath_contract._contract.validation import MAX_MISMATCHES, explain
from needlepath_contract.errors import ConfigurationError

ToolDefinition = Mapping[str, Any] | Callable[..., Any]

# As Needle and OpenAI, Anthropic, and MCP spell it.
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_OUTPUT_KEYS = ("output_schema", "outputSchema", "returns", "response")
_KEYWORDS_THAT_TAKE_OBJECTS = frozenset(
    {"properties", "patternProperties", "additionalProperties", "unevaluatedProperties"}
    | {"$defs", "definitions", "propertyNames", "dependentRequired", "dependentSchemas"}
    | {"not", "if", "then", "else", "default", "example"}
)
_SCOPES = ("$defs", "definitions")
# The keys of these maps are names that an author chose, so none of them is a keyword.
_NAMED = ("properties", "patternProperties", "dependentSchemas", *_SCOPES)
_DATA = ("const", "enum", "default", "examples")
_DEEPEST_COMPOSITION = 8


class Tools:
    """The tools of one agent, by name. Each is compiled when a turn first calls it."""

    def __init__(self, definitions: Iterable[ToolDefinition] | str) -> None:
        self._schemas: dict[str, Any] = {}
        self._given: dict[str, ToolDefinition] = {}
        for index, given in enumerate(_as_list(definitions)):
            description = _describe(given, index)
            self._schemas[description["name"]] = _schema_in(description)
            self._given[description["name"]] = given

    def __contains__(self, name: str) -> bool:
        return name in self._schemas

    def parameters(self, name: str) -> "Parameters":
        try:
            # The text is the cache key, so a schema that is edited in place is compiled afresh.
            return _compile(json.dumps(self._schemas[name], default=dict))
        except (TypeError, ValueError, AttributeError, RecursionError) as error:
            problem = str(error).partition("\n")[0]
            raise ConfigurationError(f"the schema of tool {name} is unusable: {problem}") from None

    def defaults(self, name: str) -> Json:
        """Values for the parameters that the schema calls optional and Python does not."""
        given = self._given[name]
        return _defaults(given) if inspect.isroutine(given) else {}


def _as_list(definitions: Iterable[ToolDefinition] | str) -> Iterable[Any]:
    """Needle itself also takes its tools as one JSON array."""
    listed = parse(definitions) if isinstance(definitions, str) else definitions
    if isinstance(listed, str | Mapping) or not isinstance(listed, Iterable):
        raise ConfigurationError("tools must be a list of tools, or a JSON array of their schemas")
    return listed


def _describe(given: Any, index: int) -> Mapping[str, Any]:
    """A tool as a mapping with its name and its schema."""
    description = getattr(given, "_needle_tool", given)
    if isinstance(description, type) and hasattr(description, "model_json_schema"):
        schema = description.model_json_schema()
        return {"name": schema.get("title", description.__name__), "parameters": schema}
    if callable(description):
        name = getattr(description, "__name__", type(description).__name__)
        raise ConfigurationError(
            f"tools[{index}], {name}, has no schema: decorate it with @needle.tool, or pass"
            f" needle.tool({name})"
        )
    if isinstance(description, Mapping) and isinstance(description.get("function"), Mapping):
        description = description["function"]
    if not isinstance(description, Mapping) or not isinstance(description.get("name"), str):
        raise ConfigurationError(
            f"tools[{index}] is neither a schema with a name nor a @needle.tool function"
        )
    return description


def _schema_in(description: Mapping[str, Any]) -> Any:
    """The schema of a tool's arguments. To overlook one would let a missing argument pass."""
    for key in _SCHEMA_KEYS:
        if description.get(key):
            return _checked_schema(description[key], description["name"], key)
    for key, value in description.items():
        is_schema = isinstance(value, Mapping) and (key == "properties" or "properties" in value)
        if is_schema and key not in _OUTPUT_KEYS:
            raise ConfigurationError(
                f"the tool {description['name']} has a schema under {key}: put it under parameters"
            )
    return {}


def _checked_schema(schema: Any, name: str, key: str) -> Mapping[str, Any]:
    """JSON Schema ignores keywords that it does not know, so any other form would check nothing."""
    if isinstance(schema, Mapping) and list(schema) == ["json"]:  # As Bedrock wraps it.
        schema = schema["json"]
    if isinstance(schema, Mapping):
        keywords = [word for word, value in schema.items() if not _is_a_parameter(word, value)]
        if len(keywords) == len(schema) or "properties" in keywords:
            return schema
    raise ConfigurationError(
        f"the {key} of the tool {name} is not a JSON Schema with its arguments in properties"
    )


def _is_a_parameter(word: str, value: Any) -> bool:
    return isinstance(value, Mapping) and word not in _KEYWORDS_THAT_TAKE_OBJECTS


@lru_cache(maxsize=1024)
def _defaults(function: Any) -> Json:
    """A `Field(default=...)` or an `Optional` annotation makes a parameter optional to Needle."""
    schema = _schema_in(function._needle_tool)
    optional = schema.get("properties", {}).keys() - schema.get("required", [])
    hints = {}
    with contextlib.suppress(NameError, TypeError):  # Needle's builder goes without them too.
        hints = get_type_hints(function, include_extras=True)

    defaults: Json = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in optional:
            continue
        if parameter.default is parameter.empty:
            annotation = hints.get(name, parameter.annotation)
            fields = filter(_is_field, getattr(annotation, "__metadata__", ()))
            defaults[name] = next(map(_default_of, fields), None)
        elif _is_field(parameter.default):
            defaults[name] = _default_of(parameter.default)
    return defaults


def _is_field(value: Any) -> bool:
    return hasattr(value, "has_default")


def _default_of(field: Any) -> Any:
    return field.default if field.has_default() else None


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
        return [*mismatches, *self._validate(arguments)][:MAX_MISMATCHES]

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

    def _validate(self, arguments: Json) -> Iterator[Mismatch]:
        try:
            errors = list(self._validator.iter_errors(arguments))
        except ValueError:
            yield Mismatch("", "JSON values", "something else")
            return
        for error in errors:
            steps = error.instance_path
            path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
            if error.kind.name == "required":
                missing = error.kind.as_dict()["property"]
                yield Mismatch(f"{path}.{missing}", "a value", "no such argument")
            else:
                yield explain(error, path)


_compile = lru_cache(maxsize=1024)(Parameters)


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
