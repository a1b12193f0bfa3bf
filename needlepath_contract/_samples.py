"""Make a handwritten body fit a regenerated spec.

The stand-in and the suite's probes write their bodies by hand, so they know nothing of a field that
a new spec requires, or of a limit that it sets. A sample for a field is the first valid one of its
examples, its default, its enum values and the plain values of its type.
"""

import copy
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import jsonschema_rs

from needlepath_contract._routes import load_bundle

Json = dict[str, Any]

_FORMATS = {
    "date": "2026-01-01",
    "date-time": "2026-01-01T00:00:00Z",
    "email": "sample@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")


def fill_required(side: str, schema_name: str, value: Json) -> Json:
    """A copy of `value` that fits a schema of the "request" or the "reply" side, at any depth.

    A required field that is absent or invalid gets a sample. An invalid optional one is left out.
    """
    sampler = _sampler(side)
    return dict(sampler.fill(sampler.schemas.get(schema_name, {}), value))


@cache
def _sampler(side: str) -> Sampler:
    return Sampler(load_bundle()[side])


class Sampler:
    def __init__(self, schemas: Json) -> None:
        self.schemas = schemas
        self._validators: dict[int, tuple[Json, Any]] = {}

    def fill(self, schema: Any, value: Any, inside: tuple[str, ...] = ()) -> Any:
        """`value`, mended as far as it can be. `inside` names the samples being built."""
        if not isinstance(value, dict | list) or self._accepts(schema, value):
            return value
        if "$ref" in schema:
            return self.fill(self.schemas[schema["$ref"].split("/")[-1]], value, inside)
        if "anyOf" in schema and "properties" not in schema:
            attempts = (self.fill(branch, value, inside) for branch in schema["anyOf"])
            return next((attempt for attempt in attempts if self._accepts(schema, attempt)), value)
        if isinstance(value, list):
            return [self.fill(schema.get("items"), item, inside) for item in value]
        fields, filled = schema.get("properties", {}), {}
        for name, item in value.items():
            field = fields.get(name, schema.get("additionalProperties"))
            mended = self.fill(field, item, inside)
            # The label is the user's choice, and no other may be tested in its place.
            if name == "operating_point" or self._accepts(field, mended):
                filled[name] = mended
        missing = [name for name in schema.get("required", []) if name not in filled]
        return filled | {name: self._sample(fields.get(name, {}), inside) for name in missing}

    def _sample(self, schema: Json, inside: tuple[str, ...]) -> Any:
        """The first valid candidate. If none is valid, as a `pattern` can cause, the first."""
        candidates = list(self._candidates(schema, inside))
        valid = [candidate for candidate in candidates if self._accepts(schema, candidate)]
        return copy.deepcopy(next(iter(valid or candidates), None))

    def _candidates(self, schema: Json, inside: tuple[str, ...]) -> Iterator[Any]:
        for keyword in ("examples", "enum", "x-extensible-enum"):
            yield from schema.get(keyword, [])
        if "$ref" in schema and (name := schema["$ref"].split("/")[-1]) not in inside:
            yield from self._candidates(self.schemas[name], (*inside, name))
        for branch in schema.get("anyOf", []):
            yield from self._candidates(branch, inside)
        if "properties" in schema:
            yield self.fill(schema, {}, inside)
        if schema.keys() & {"$ref", "anyOf", "properties"}:
            return
        if count := schema.get("minItems", 0):
            yield [self._sample(schema.get("items", {}), inside)] * count
        for word in (_FORMATS.get(schema.get("format", ""), "sample"), "SAMPLE", "1"):
            yield word.ljust(schema.get("minLength", 0), word[-1])[: schema.get("maxLength")]
        # 1, then the multiples around each bound, then the middle of the range.
        step, bounds = schema.get("multipleOf", 1), [schema[it] for it in _BOUNDS if it in schema]
        yield step
        yield from ((math.floor(bound / step) + n) * step for bound in bounds for n in (0, 1, -1))
        yield from (sum(bounds) / 2, False, [], {}, None)

    def _accepts(self, schema: Any, value: Any) -> bool:
        if not schema:
            return True
        if id(schema) not in self._validators:  # The schema is kept, so that the id stays its own.
            validator = jsonschema_rs.Draft202012Validator({**schema, "$defs": self.schemas})
            self._validators[id(schema)] = (schema, validator)
        try:
            return bool(self._validators[id(schema)][1].is_valid(value))
        except ValueError:  # A lone surrogate, which is there on purpose.
            return True
