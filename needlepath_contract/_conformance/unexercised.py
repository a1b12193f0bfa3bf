"""Why a clause was not exercised. Clauses that share a cause get the very same sentence."""

from typing import Any

from needlepath_contract._contract.exchange import Stage
from needlepath_contract._contract.table import Clause, Coverage, Fact, probe_need

_NO_REQUEST = "no request was recorded with its reply"
_WHEN_ABSENT = {
    Fact.ANSWER: "no valid request was answered with a success",
    Fact.OBJECT: "no reply was a JSON object",
    Fact.REQUEST: _NO_REQUEST,
    Fact.FROM_SERVER: "no reply is known to have come straight from a server",
    Fact.SELECTION: "no reply was a selection",
    Fact.ENGINE_FAILURE: "the engine never failed",
    Fact.STAND_DOWN: "the engine never stood down",
    Fact.ESCALATION: "the engine never escalated",
    Fact.CALLS: "no turn had function calls",
    Fact.TOOLS: "no --tools were given",
}
_READ_OFF_THE_OUTCOME = {Fact.SELECTION, Fact.ENGINE_FAILURE, Fact.STAND_DOWN, Fact.ESCALATION}
_NEVER_APPLIED = "nothing came up to test it"


def cause(clause: Clause[Any], coverage: Coverage, stage: Stage) -> str:
    """The most basic of the clause's needs that the run never met."""
    met = coverage.needs_met
    if clause.stage > stage:
        return "only the live suite can test it"
    if clause.probe:
        return _NEVER_APPLIED if probe_need(clause.probe) in met else "no probe for it was sent"

    for fact in (Fact.ANSWER, Fact.OBJECT):
        if fact not in met:
            return _WHEN_ABSENT[fact]
    if clause.facts & _READ_OFF_THE_OUTCOME and "outcome" not in met:
        return _no_field("outcome")
    if clause.request and Fact.REQUEST not in met:
        return _NO_REQUEST

    absent_facts = sorted(clause.facts - met)
    absent_fields = sorted(clause.reply - met)
    if absent_facts:
        return _WHEN_ABSENT[absent_facts[0]]
    return _no_field(absent_fields[0]) if absent_fields else _NEVER_APPLIED


def _no_field(name: str) -> str:
    return f"no reply had a usable `{name}`"
