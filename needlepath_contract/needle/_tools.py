"""An agent's tools: reading them from any of their forms, and holding a call to its schema."""

import contextlib
import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, get_type_hints
from urllib.parse import quote

import jsonschema_rs

from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.schema import Error, Json, Mismatch
from needlepath_contract._contract.validation import MAX_MISMATCHES, explain
from needlepath_contract.errors import ConfigurationError

type ToolDefinition = Mapping[str, Any] | Callable[..., Any]

# As Needle and OpenAI, Anthropic, and MCP spell it.
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_OUTPUT_KEYS = ("output_schema", "outputSchema", "returns", "response")
_SCOPES = ("$defs", "definitions")
# The keys of these maps are names that an author chose, so none of them is a keyword.
_NAMED = ("properties", "patternProperties", "dependentSchemas", *_SCOPES)
_DATA = ("const", "enum", "default", "examples")


class Tools:
    """The tools of one agent, by name. Each is compiled when a turn first calls it."""

    def __init__(self, definitions: Iterable[ToolDefinition] | str) -> None:
        listed = parse(definitions) if isinstance(definitions, str) else definitions
        if isinstance(listed, str | Mapping) or not isinstance(listed, Iterable):
            raise ConfigurationError("tools must be a list of tools, or a JSON array of schemas")
        self.schemas: dict[str, Any] = {}
        self._given: dict[str, ToolDefinition] = {}
        for index, given in enumerate(listed):
            description = _describe(given, index)
            self.schemas[description["name"]] = _schema_in(description)
            self._given[description["name"]] = given

    def check(self, name: str, arguments: Json) -> list[Mismatch]:
        """What is wrong with a call. The paths start inside its arguments."""
        try:
            # The text is the cache key, so a schema that is edited in place is compiled afresh.
            validator, names = _compile(json.dumps(self.schemas[name], default=dict))
        except (TypeError, ValueError, AttributeError, RecursionError) as error:
            problem = str(error).partition("\n")[0]
            raise ConfigurationError(f"the schema of tool {name} is unusable: {problem}") from None
        try:
            mismatches = [_explain(error) for error in validator.iter_errors(arguments)]
        except ValueError:
            mismatches = [Mismatch("", "JSON values", "something else")]
        # Needle's schemas never forbid other properties, but `tool(**arguments)` does.
        others = [] if names is None else [each for each in arguments if each not in names]
        invented = [Mismatch(f".{each}", "a known argument", "an invented one") for each in others]
        return [*invented, *mismatches][:MAX_MISMATCHES]

    def defaults(self, name: str) -> Json:
        """Values for the parameters that the schema calls optional and Python does not."""
        given = self._given[name]
        return _defaults(given) if inspect.isroutine(given) else {}


def _describe(given: Any, index: int) -> Mapping[str, Any]:
    """A tool as a mapping with its name and its schema."""
    description = getattr(given, "_needle_tool", given)
    if isinstance(description, type) and hasattr(description, "model_json_schema"):
        schema = description.model_json_schema()
        return {"name": schema.get("title", description.__name__), "parameters": schema}
    if callable(description):
        name = getattr(description, "__name__", type(description).__name__)
        advice = f"decorate it with @needle.tool, or pass needle.tool({name})"
        raise ConfigurationError(f"tools[{index}], {name}, has no schema: {advice}")
    if isinstance(description, Mapping) and isinstance(description.get("function"), Mapping):
        description = description["function"]
    if not isinstance(description, Mapping) or not isinstance(description.get("name"), str):
        raise ConfigurationError(f"tools[{index}] is neither a named schema nor a @needle.tool")
    return description


def _schema_in(description: Mapping[str, Any]) -> Any:
    """The schema of a tool's arguments. To overlook one would let a missing argument pass."""
    name = description["name"]
    for key in _SCHEMA_KEYS:
        if schema := description.get(key):
            if isinstance(schema, Mapping) and list(schema) == ["json"]:  # As Bedrock wraps it.
                schema = schema["json"]
            if not _is_a_schema(schema):
                raise ConfigurationError(f"the {key} of the tool {name} is not a JSON Schema")
            return schema
    for key, value in description.items():
        is_schema = isinstance(value, Mapping) and (key == "properties" or "properties" in value)
        if is_schema and key not in _OUTPUT_KEYS:
            raise ConfigurationError(f"the tool {name} has a schema under {key}, not parameters")
    return {}


def _is_a_schema(schema: Any) -> bool:
    """A bare map of parameters is not one: as unknown keywords, they would check nothing."""
    if not isinstance(schema, Mapping):
        return False
    holds_schemas = any(isinstance(value, Mapping) for value in schema.values())
    return not holds_schemas or not schema.keys().isdisjoint([*_NAMED, "additionalProperties"])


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
        metadata = getattr(hints.get(name, parameter.annotation), "__metadata__", ())
        is_bare = parameter.default is parameter.empty
        candidates = metadata if is_bare else [parameter.default]
        field = next((each for each in candidates if hasattr(each, "has_default")), None)
        if name in optional and (is_bare or field):
            defaults[name] = field.default if field and field.has_default() else None
    return defaults


@lru_cache(maxsize=1024)
def _compile(schema_text: str) -> tuple[jsonschema_rs.Draft202012Validator, set[str] | None]:
    """A tool's validator, and the names of its arguments unless it takes any name."""

    def never_fetch(uri: str) -> None:
        raise ValueError("a remote $ref is never fetched")

    schema = _rescope(json.loads(schema_text), "#", {})
    validator = jsonschema_rs.Draft202012Validator(schema, retriever=never_fetch)
    names: set[str] = set()
    for part in _parts(schema, schema, set()):
        if part.get("additionalProperties", False) is not False or "patternProperties" in part:
            return validator, None
        names.update(part.get("properties", {}))
    return validator, names


def _parts(schema: Any, root: Json, seen: set[int]) -> Iterator[Json]:
    """The schemas that describe the arguments object itself."""
    if isinstance(schema, dict) and id(schema) not in seen:
        seen.add(id(schema))
        yield schema
        scope, _, name = schema.get("$ref", "").removeprefix("#/").partition("/")
        inner = [*schema.get("allOf", []), *schema.get("anyOf", []), *schema.get("oneOf", [])]
        for part in [*inner, root.get(scope, {}).get(name)]:
            yield from _parts(part, root, seen)


def _explain(error: jsonschema_rs.ValidationError) -> Mismatch:
    steps, keyword = tuple(error.instance_path), error.kind.name
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    rule = next(iter(error.kind.as_dict().values()), None)
    if keyword == "required":
        return Mismatch(f"{path}.{rule}", "a value", "no such argument")
    return explain(Error(steps, keyword, rule, error.instance), path)


def _rescope(node: Any, pointer: str, scope: dict[str, str]) -> Any:
    """Point each reference at the nearest `$defs` that has its name.

    Needle's builder nests a Pydantic model's `$defs` under a property, but leaves the references
    pointing at the root. `scope` maps each such reference to where its target really is.
    """
    if isinstance(node, list):
        return [_rescope(item, f"{pointer}/{index}", scope) for index, item in enumerate(node)]
    if not isinstance(node, dict):
        return node

    defined = [(keyword, name) for keyword in _SCOPES for name in node.get(keyword, {})]
    scope = scope | {f"#/{word}/{name}": _child(pointer, word, name) for word, name in defined}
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
