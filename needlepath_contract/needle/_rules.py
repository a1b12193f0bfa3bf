"""What a turn means, and the clauses of the envelope."""

import json
from enum import StrEnum

import attrs

from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.fields import add_schema_clauses
from needlepath_contract._contract.schema import Mismatch, named_schema
from needlepath_contract._contract.table import ClauseTable, Verdict
from needlepath_contract._text import json_type, printable
from needlepath_contract.needle._tools import Tools

ENVELOPE = named_schema("reply", "NeedleEnvelope")


class Status(StrEnum):
    """What a turn means. Only `calls` has anything to run."""

    CALLS = "calls"
    REFUSED = "refused"
    WITHHELD = "withheld"
    FINISHED = "finished"
    TEXT = "text"
    FAILED = "failed"
    UNKNOWN = "unknown"


@attrs.frozen(slots=False, repr=False)
class Turn(Exchange):
    """An envelope, and the tools that its calls are held to."""

    tools: Tools | None = None

    @property
    def meaning(self) -> Status:
        if self.reply.get("success") is not True:
            return Status.FAILED
        # Needle's own `run()` ignores the calls of any other type of turn.
        if self.reply.get("type") == "call" and self.reply.get("function_calls"):
            return Status.CALLS
        suppressed = self.raw("suppressed_calls")
        if suppressed and isinstance(suppressed, list):
            return Status.WITHHELD
        if self.reply.get("type") in ("call", "refuse"):
            return Status.REFUSED
        by_type = {"respond": Status.FINISHED, "text": Status.TEXT}
        return by_type.get(self.reply.get("type", ""), Status.UNKNOWN)


class TurnFact(StrEnum):
    CALLS = "no turn had function calls"
    TOOLS = "no --tools were given"


def _facts(turn: Turn) -> list[TurnFact]:
    facts = [] if turn.tools is None else [TurnFact.TOOLS]
    return [*facts, TurnFact.CALLS] if turn.meaning is Status.CALLS else facts


CLAUSES = ClauseTable(_facts)
add_schema_clauses(CLAUSES)
must, should = CLAUSES.must, CLAUSES.should
_CALLS, _CALLS_AND_TOOLS = [TurnFact.CALLS], [TurnFact.CALLS, TurnFact.TOOLS]


@must("calls/arguments-object", "Arguments are an object, or left out.", facts=_CALLS, fatal=True)
def arguments_are_an_object(turn: Turn) -> Verdict:
    for index, call in enumerate(turn.raw("function_calls")):
        arguments = call.get("arguments")
        if not isinstance(arguments, dict | None):
            return Mismatch(f"$.function_calls[{index}].arguments", "object", json_type(arguments))
    return True


@must("calls/known-tool", "A call names one of the tools.", facts=_CALLS_AND_TOOLS, fatal=True)
def calls_name_known_tools(turn: Turn) -> Verdict:
    mismatches = []
    for index, call in enumerate(turn.reply["function_calls"]):
        if turn.tools and call["name"] not in turn.tools.schemas:
            path, name = f"$.function_calls[{index}].name", json.dumps(call["name"][:80])
            mismatches.append(Mismatch(path, "one of the tools", name))
    return mismatches or True


@must(
    "calls/valid-arguments",
    "No argument is missing, invented, mistyped or out of range.",
    facts=_CALLS_AND_TOOLS,
    fatal=True,
)
def arguments_fit_their_tools(turn: Turn) -> Verdict:
    mismatches = []
    for index, call in enumerate(turn.reply["function_calls"]):
        name, arguments = call["name"], call.get("arguments") or {}
        if turn.tools and name in turn.tools.schemas:
            for path, expected, found in turn.tools.check(name, arguments):
                whole_path = printable(f"$.function_calls[{index}].arguments{path}"[:200])
                mismatches.append(Mismatch(whole_path, f"{expected} for {name}", found))
    return mismatches or True


@should(
    "calls/type",
    "A turn with calls has the type `call`. Those of any other turn are not offered.",
    reply=["type", "function_calls"],
)
def only_a_call_turn_has_calls(turn: Turn) -> Verdict:
    if not turn.reply["function_calls"] or turn.meaning is Status.FAILED:
        return None
    turn_type = turn.reply["type"]
    return turn_type == "call" or Mismatch("$.type", '"call"', turn.quote(turn_type))
