"""A checked turn."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import attrs

from needlepath_contract._contract.parsing import parse
from needlepath_contract.errors import Violation
from needlepath_contract.needle._rules import CLAUSES, ENVELOPE, Status, Turn
from needlepath_contract.needle._tools import ToolDefinition, Tools
from needlepath_generated.models import NeedleEnvelope

_COPIED = ("reasoning", "confidence", "error", "error_code")
_FIGURES = ("prefill_tps", "decode_tps", "peak_ram_mb")


class TurnType(str):
    """The envelope's `type`. Any string is one."""

    __slots__ = ()

    @property
    def is_known(self) -> bool:
        return self in ENVELOPE.fields["type"].known_values


@attrs.frozen
class Call:
    """A tool to run, as `tool(**arguments)`."""

    name: str
    arguments: dict[str, Any] = attrs.field(repr=False)


@attrs.frozen(slots=False, kw_only=True)
class Completion:
    """One turn of the model, checked."""

    status: Status
    calls: list[Call]
    """Empty unless `status` is `calls`."""
    type: TurnType
    success: bool
    reasoning: str | None = attrs.field(repr=False)
    confidence: float | None
    error: str | None = attrs.field(repr=False)
    error_code: str | int | None
    prefill_tps: float | None
    decode_tps: float | None
    peak_ram_mb: float | None
    ungrounded: list[str]
    """Arguments that the engine could not trace to the prompt, each as `tool.argument`."""
    negation: bool
    """Whether the engine thinks that the prompt says not to do this."""
    warnings: list[Violation]
    raw: dict[str, Any] = attrs.field(repr=False)
    _reply: dict[str, Any] = attrs.field(repr=False, alias="reply")

    @cached_property
    def envelope(self) -> NeedleEnvelope:
        """The generated model, with unknown keys in its `additional_properties`."""
        return NeedleEnvelope.from_dict(self._reply)


def check_completion(
    envelope: Mapping[str, Any] | str | bytes, tools: Iterable[ToolDefinition] | str | None = None
) -> Completion:
    """Check one turn, and with `tools`, its calls. An unsafe turn raises `ContractError`."""
    known = None if tools is None else Tools(tools)
    turn = Turn.build(ENVELOPE, parse(envelope), tools=known)
    warnings = CLAUSES.enforce(turn)
    reply = turn.reply

    calls = []
    if turn.meaning is Status.CALLS:
        for call in reply["function_calls"]:
            defaults = known.defaults(call["name"]) if known else {}
            calls.append(Call(call["name"], defaults | (call.get("arguments") or {})))

    # A doubt in the wrong type is still a doubt, so these two are read from the raw envelope.
    validation = turn.raw("validation")
    doubts = validation if isinstance(validation, dict) else {}
    flagged = doubts.get("ungrounded") or []
    return Completion(
        status=turn.meaning,
        calls=calls,
        type=TurnType(reply["type"]),
        success=reply["success"],
        ungrounded=[str(item) for item in (flagged if isinstance(flagged, list) else [flagged])],
        negation=bool(doubts.get("negation")),
        warnings=warnings,
        raw=turn.raw_reply,
        reply=reply,
        **{name: reply.get(name) for name in (*_COPIED, *_FIGURES)},
    )
