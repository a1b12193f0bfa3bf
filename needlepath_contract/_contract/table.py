"""A table of clauses. One table feeds the client's warnings, the audit, the suite and the docs.

A clause is a function of an `Exchange`, with an id, a sentence and its needs. It is run only when
all of its needs are met, and is otherwise "not exercised".
"""

from collections.abc import Callable, Iterable
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal

import attrs

from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract.errors import ContractError, NeedlepathError, Violation

Level = Literal["MUST", "SHOULD"]
type Verdict = Literal[True] | Mismatch | list[Mismatch] | None
"""True if the clause holds, None if this exchange cannot tell, or else how it is broken."""
type Check[E] = Callable[[E], Verdict]
type Decorator[E] = Callable[[Check[E]], Check[E]]


class Fact(StrEnum):
    """What a clause can require of an exchange. A report shows the value if it was never true."""

    ANSWER = "no valid request was answered with a success"
    OBJECT = "no reply was a JSON object"
    REQUEST = "no request was recorded with its reply"
    FROM_SERVER = "no reply is known to have come straight from a server"
    SELECTION = "no reply was a selection"
    ENGINE_FAILURE = "the engine never failed"
    STAND_DOWN = "the engine never stood down"
    ESCALATION = "the engine never escalated"


@attrs.frozen
class Clause[E: Exchange]:
    id: str
    level: Level
    text: str
    check: Check[E]
    fatal: bool = False
    """Whether a client raises `ContractError` when this is broken. Otherwise it only warns."""
    stage: Stage = Stage.CLIENT
    """The first stage that runs it."""
    reply: frozenset[str] = attrs.field(default=(), converter=frozenset)
    """The fields that the reply must have, well typed and not null."""
    request: frozenset[str] = attrs.field(default=(), converter=frozenset)
    facts: frozenset[StrEnum] = attrs.field(default=(), converter=frozenset)
    probe: str | None = None
    """The tag of the suite's probes that it is about."""

    @cached_property
    def needs(self) -> set[str]:
        """The last four in one set, which is quick to compare with the needs that are met."""
        probe = [self.probe] if self.probe else []
        return {*self.reply, *(f"request.{name}" for name in self.request), *self.facts, *probe}


@attrs.define
class Coverage:
    """What a series of exchanges has shown. It tells why a clause was never exercised."""

    passed: set[str] = attrs.Factory(set)
    """The ids of the clauses that held at least once."""
    needs_met: set[str] = attrs.Factory(set)


class ClauseCrashError(Exception):
    """A clause raised an exception. That is a bug here, and says nothing about the server."""


class ClauseTable[E: Exchange]:
    def __init__(self, own_facts: Callable[[E], Iterable[StrEnum]] = lambda exchange: ()) -> None:
        """`own_facts` reads off a reply the facts that only this contract knows."""
        self.clauses: dict[str, Clause[E]] = {}
        self._own_facts = own_facts
        self._reply_fields: set[str] = set()
        self._request_fields: set[str] = set()
        self._by_stage: dict[Stage, list[Clause[E]]] = {stage: [] for stage in Stage}

    def must(self, id: str, text: str, **options: Any) -> Decorator[E]:
        """Decorates a rule that the vendor's API reference states or plainly implies."""
        return lambda check: self.add(id, "MUST", text, check, **options)

    def should(self, id: str, text: str, **options: Any) -> Decorator[E]:
        """Decorates a rule that is known only from a secondary source."""
        return lambda check: self.add(id, "SHOULD", text, check, **options)

    def add(self, id: str, level: Level, text: str, check: Check[E], **options: Any) -> Check[E]:
        """`options` are the other fields of a `Clause`."""
        if "probe" in options:
            options["stage"] = Stage.SUITE
        clause = self.clauses[id] = Clause(id, level, text, check, **options)
        self._reply_fields |= clause.reply
        self._request_fields |= clause.request
        for stage, clauses in self._by_stage.items():
            if stage >= clause.stage:
                clauses.append(clause)
        return check

    def judge(self, exchange: E, coverage: Coverage | None = None) -> list[Violation]:
        """Run every clause that applies, and add to `coverage` what was seen and what held.

        If a clause crashes, the audit and the suite stop with `ClauseCrashError`. A client reports
        it as a violation of that clause, so that our bug does not take down a caller's request.
        """
        violations: list[Violation] = []
        needs_met = self._needs_met(exchange)
        coverage = coverage or Coverage()
        coverage.needs_met |= needs_met
        for clause in self._by_stage[exchange.stage]:
            if not clause.needs <= needs_met:
                continue
            try:
                verdict = clause.check(exchange)
            except NeedlepathError:
                raise  # The caller's own mistake, and no fault of the clause.
            except Exception as error:
                name = type(error).__name__  # Its message could quote the reply.
                if exchange.stage is not Stage.CLIENT:
                    raise ClauseCrashError(f"the clause {clause.id} crashed with {name}") from error
                verdict = Mismatch("$", "a verdict", f"that the clause crashed with {name}")
            if verdict is True:
                coverage.passed.add(clause.id)
            elif verdict:
                for path, expected, found in verdict if isinstance(verdict, list) else [verdict]:
                    violations.append(Violation(clause.id, path, _show(expected), _show(found)))
        return violations

    def any_is_fatal(self, violations: Iterable[Violation]) -> bool:
        """Whether a client would raise `ContractError` for these."""
        return any(self.clauses[violation.clause].fatal for violation in violations)

    def enforce(self, exchange: E) -> list[Violation]:
        """The warnings of a usable reply. Any other reply raises, with all of its violations."""
        violations = self.judge(exchange)
        if violations and self.any_is_fatal(violations):
            raise ContractError(violations)
        return violations

    def _needs_met(self, exchange: E) -> set[str]:
        met = set(exchange.probe_tags)
        if not exchange.is_answer:
            return met
        met.add(Fact.ANSWER)
        if exchange.from_server:
            met.add(Fact.FROM_SERVER)
        if isinstance(exchange.raw_reply, dict):
            met.update([Fact.OBJECT, *self._own_facts(exchange)])
            if exchange.raw_request is not None:
                met.add(Fact.REQUEST)
        reply, request = exchange.reply, exchange.request
        met |= {name for name in self._reply_fields if reply.get(name) is not None}
        met |= {f"request.{name}" for name in self._request_fields if request.get(name) is not None}
        return met


def _show(value: object) -> str:
    # Python refuses to print an integer of thousands of digits, and nobody wants to read one.
    is_huge = isinstance(value, int) and abs(value) >= 10**30
    return "a huge number" if is_huge else str(value)
