"""What a turn means, and the clauses of the envelope."""

import json
from enum import StrEnum
from typing import Any

from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import json_path, shape
from needlepath_contract._contract.table import Miss, Table, Verdict, add_shape_clauses
from needlepath_contract._text import json_type, printable
from needlepath_contract.needle._tools import Tools

ENVELOPE = shape("reply", "NeedleEnvelope")


class Status(StrEnum):
    CALLS = "calls"
    REFUSED = "refused"
    WITHHELD = "withheld"
    FINISHED = "finished"
    TEXT = "text"
    FAILED = "failed"
    UNKNOWN = "unknown"


_WITHOUT_CALLS = {
    "call": Status.REFUSED,
    "refuse": Status.REFUSED,
    "respond": Status.FINISHED,
    "text": Status.TEXT,
}


def status_of(x: Exchange) -> Status:
    if x.reply.get("success") is not True:
        return Status.FAILED
    if x.reply.get("function_calls"):
        return Status.CALLS
    if isinstance(held := x.raw.get("suppressed_calls"), list) and held:
        return Status.WITHHELD
    return _WITHOUT_CALLS.get(x.reply.get("type", ""), Status.UNKNOWN)


class Turn(Exchange):
    def __init__(self, envelope: Any, tools: Tools | None) -> None:
        super().__init__(ENVELOPE, envelope, facts=() if tools is None else ("tools",))
        self.tools = tools


def _tools(x: Exchange) -> Tools:
    assert isinstance(x, Turn) and x.tools is not None
    return x.tools


CLAUSES = Table(status_of)
add_shape_clauses(CLAUSES)


@CLAUSES.must(
    "calls/arguments-object", "Arguments are an object, or left out.", "calls", fatal=True
)
def _(x: Exchange) -> Verdict:
    for index, call in enumerate(x.raw["function_calls"]):
        if not isinstance(given := call.get("arguments"), dict | None):
            return Miss(f"$.function_calls[{index}].arguments", "object", json_type(given))
    return True


@CLAUSES.must("calls/known-tool", "A call names one of the tools.", "calls tools", fatal=True)
def _(x: Exchange) -> Verdict:
    return [
        Miss(f"$.function_calls[{index}].name", "one of the tools", json.dumps(call["name"][:80]))
        for index, call in enumerate(x.reply["function_calls"])
        if call["name"] not in _tools(x)
    ] or True


@CLAUSES.must(
    "calls/valid-arguments",
    "No argument is missing, invented, mistyped or out of range.",
    "calls tools",
    fatal=True,
)
def _(x: Exchange) -> Verdict:
    misses, tools = [], _tools(x)
    for index, call in enumerate(x.reply["function_calls"]):
        name = call["name"]
        for flaw in tools.flaws(name, call.get("arguments") or {}) if name in tools else ():
            path = json_path(("function_calls", index, "arguments", *flaw.path))
            misses.append(Miss(printable(path[:200]), f"{flaw.expected} for {name}", flaw.found))
    return misses or True


@CLAUSES.should("calls/type", "A turn with calls is not typed as one without.", "calls $.type")
def _(x: Exchange) -> Verdict:
    kind = x.reply["type"]
    return kind == "call" or kind not in _WITHOUT_CALLS or Miss("$.type", '"call"', x.quote(kind))
