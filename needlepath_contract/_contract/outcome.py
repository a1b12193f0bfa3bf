"""The open enum of outcomes.

The service adds outcomes without a new API version, so `Outcome` is a string and not an `Enum`. One
that we do not know is kept as it came, and `choice` then goes by the reply's other fields.
"""

from typing import ClassVar

from needlepath_contract._contract.schema import reply_schema

_NAMED = ("engaged", "stood_down", "escalated", "sanitized_fallback", "blocked")


class Outcome(str):
    """What the engine did. Any string is an outcome, and compares and matches as that string."""

    __slots__ = ()

    ENGAGED: ClassVar[Outcome]
    STOOD_DOWN: ClassVar[Outcome]
    ESCALATED: ClassVar[Outcome]
    SANITIZED_FALLBACK: ClassVar[Outcome]
    BLOCKED: ClassVar[Outcome]

    @property
    def is_known(self) -> bool:
        """Whether the spec lists this value."""
        return self in _KNOWN


def as_outcome(value: object) -> Outcome | None:
    """The constant for a known value, a new `Outcome` for any other string, or else None."""
    if not isinstance(value, str):
        return None
    return _KNOWN.get(value) or Outcome(value)


def _values_in_the_spec() -> frozenset[str]:
    """The listed values of `outcome`. A spec that keeps an enum open may give them as examples."""
    field = reply_schema("select").fields.get("outcome")
    if field is None:
        return frozenset()
    examples = field.definition.get("examples", [])
    return field.known_values or frozenset(value for value in examples if isinstance(value, str))


_KNOWN = {value: Outcome(value) for value in _values_in_the_spec() or _NAMED}
for _value in {*_KNOWN, *_NAMED}:
    setattr(Outcome, _value.upper(), as_outcome(_value))
