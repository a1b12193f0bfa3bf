"""The open enum of outcomes."""

from typing import ClassVar

from needlepath_contract._contract.schema import shape

_NAMED = ("engaged", "stood_down", "escalated", "sanitized_fallback", "blocked")


class Outcome(str):
    """What the engine did. Any string is an outcome, and compares and matches as that string."""

    __slots__ = ()

    ENGAGED: ClassVar["Outcome"]
    STOOD_DOWN: ClassVar["Outcome"]
    ESCALATED: ClassVar["Outcome"]
    SANITIZED_FALLBACK: ClassVar["Outcome"]
    BLOCKED: ClassVar["Outcome"]

    @property
    def is_known(self) -> bool:
        """Whether the spec lists this value."""
        return self in KNOWN


def _listed() -> frozenset[str]:
    field = shape("reply", "ContextResponse").fields.get("outcome")
    if field is None:
        return frozenset()
    return field.known or frozenset(v for v in field.schema.get("examples", []) if type(v) is str)


KNOWN = {value: Outcome(value) for value in _listed() or _NAMED}
for _value in {*KNOWN, *_NAMED}:
    setattr(Outcome, _value.upper(), KNOWN.get(_value, Outcome(_value)))
