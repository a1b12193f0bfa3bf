"""Values for the required fields that only the spec knows about.

The stand-in and the probes write their bodies by hand. When a regenerated spec demands a new field,
they get a value for it here: the first of the spec's examples, its default and its enum values that
is valid, or else a plain value of the right type.
"""

import copy
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import jsonschema_rs

from needlepath_contract._routes import load_bundle

Json = dict[str, Any]

_STRING_FORMATS = {
    "date": "2026-01-01",
    "date-time": "2026-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "duration": "PT1S",
    "email": "sample@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def fill_required(side: str, schema_name: str, value: Json) -> Json:
    """A copy of `value` with a sample in each required field that it lacks, at any depth.

    `side` is "request" or "reply". `value` is never changed, but the copy shares the parts that
    needed nothing. A field that is present stays as it is, even when it is invalid.
    """
    sampler = _sampler(side)
    return dict(sampler.fill(sampler.schemas.get(schema_name, {}), value))


@cache
def _sampler(side: str) -> "Sampler":
    return Sampler(load_bundle()[side])


class Sampler:
    """Makes values for the schemas of one side of the bundle."""

    def __init__(self, schemas: Json) -> None:
        self.schemas = schemas
        self._validators: dict[int, tuple[Json, jsonschema_rs.Draft202012Validator]] = {}

    def fill(self, schema: Any, value: Any, inside: tuple[str, ...] = ()) -> Any:
        """`value` with the required fields added. `inside` names the samples being built."""
        schema = self._resolve(schema)
        if not isinstance(value, dict | list) or self._accepts(schema, value):
            return value
        if "anyOf" in schema and "properties" not in schema:
            return self._fill_union(schema, value, inside)
        if isinstance(value, list):
            return [self.fill(schema.get("items"), item, inside) for item in value]

        properties = schema.get("properties", {})
        filled = {}
        for name, item in value.items():
            item_schema = properties.get(name, schema.get("additionalProperties"))
            filled[name] = self.fill(item_schema, item, inside)
        for name in schema.get("required", []):
            if name not in filled:
                filled[name] = self._sample(properties.get(name), inside)
        return filled

    def _fill_union(self, schema: Json, value: Any, inside: tuple[str, ...]) -> Any:
        attempts = [self.fill(branch, value, inside) for branch in schema["anyOf"]]
        valid = [attempt for attempt in attempts if self._accepts(schema, attempt)]
        changed = [attempt for attempt in attempts if attempt != value]
        return min(valid or changed, key=len, default=value)

    def _sample(self, schema: Any, inside: tuple[str, ...]) -> Any:
        """The first valid candidate. If none is valid, as a `pattern` can cause, the first."""
        candidates = []
        for candidate in self._candidates(schema, inside):
            if self._accepts(self._resolve(schema), candidate):
                return copy.deepcopy(candidate)
            candidates.append(candidate)
        return copy.deepcopy(candidates[0]) if candidates else None

    def _candidates(self, schema: Any, inside: tuple[str, ...]) -> Iterator[Any]:
        if not isinstance(schema, dict):
            schema = {}
        for keyword in ("examples", "enum", "x-extensible-enum"):
            yield from schema.get(keyword, [])

        if "$ref" in schema:
            if schema["$ref"] not in inside:
                yield from self._candidates(self._resolve(schema), (*inside, schema["$ref"]))
        elif "anyOf" in schema and "properties" not in schema:
            for branch in schema["anyOf"]:
                yield from self._candidates(branch, inside)
        else:
            implied = "object" if "properties" in schema else "string"
            for kind in sorted(schema.get("type", [implied]), key=lambda kind: kind == "null"):
                yield from self._plain_values(kind, schema, inside)

    def _plain_values(self, kind: str, schema: Json, inside: tuple[str, ...]) -> list[Any]:
        if kind == "string":
            return _strings(schema)
        if kind in ("integer", "number"):
            return _numbers(schema)
        if kind == "array":
            leading = schema.get("prefixItems", [])
            rest = [schema.get("items")] * (schema.get("minItems", 0) - len(leading))
            return [[self._sample(item, inside) for item in leading + rest]]
        if kind == "object":
            return [self.fill(schema, {}, inside)]
        return [False] if kind == "boolean" else [None]

    def _resolve(self, schema: Any) -> Json:
        if isinstance(schema, dict) and "$ref" in schema:
            return self._resolve(self.schemas[schema["$ref"].removeprefix("#/$defs/")])
        return schema if isinstance(schema, dict) else {}

    def _accepts(self, schema: Json, value: Any) -> bool:
        if not schema:
            return True
        if id(schema) not in self._validators:
            validator = jsonschema_rs.Draft202012Validator({**schema, "$defs": self.schemas})
            self._validators[id(schema)] = (schema, validator)  # Held, so that the id stays its.
        _, validator = self._validators[id(schema)]
        try:
            return validator.is_valid(value)
        except ValueError:  # A lone surrogate, or an object that is not JSON.
            return False


def _strings(schema: Json) -> list[str]:
    """A word of a lawful length, and then others for the commonest patterns."""
    texts = []
    if schema.get("format") in _STRING_FORMATS:
        texts.append(_STRING_FORMATS[schema["format"]])
    for word in ("sample", "SAMPLE", "1"):
        padded = word.ljust(schema.get("minLength", 0), word[-1])
        texts.append(padded[: schema.get("maxLength")])
    return texts


def _numbers(schema: Json) -> list[float]:
    """1, then the multiples around each bound, then the middle of the range."""
    keywords = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
    bounds = [schema[keyword] for keyword in keywords if keyword in schema]
    step = schema.get("multipleOf", 1)
    numbers = [step]
    for bound in bounds:
        below = math.floor(bound / step)
        numbers += [below * step, (below + 1) * step, (below - 1) * step]
    if bounds:
        numbers.append((min(bounds) + max(bounds)) / 2)
    return numbers
