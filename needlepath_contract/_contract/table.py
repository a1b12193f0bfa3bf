"""A table of clauses. One table feeds the client's warnings, the audit, the suite and the docs.

A clause is a function of an `Exchange`, with an id, a sentence and its needs. It is run only when
all of its needs are met, and is otherwise "not exercised":

    stage     the first `Stage` that runs it
    reply     fields that the reply must have, well typed and not null
    request   the same for the request
    facts     `Fact`s that must be true of the exchange
    probe     the tag of the suite's probes that it is about

Each need is checked against the table's vocabulary when the clause is defined, because a mistyped
one could never be met, and the clause would never run.
"""

from collections.abc import Callable, Collection, Iterable
from enum import StrEnum
from typing import Generic, Literal, TypedDict, TypeVar, Unpack

import attrs

from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract.errors import ContractError, NeedlepathError, Violation

E = TypeVar("E", bound=Exchange)
Level = Literal["MUST", "SHOULD"]

Verdict = Literal[True] | Mismatch | list[Mismatch] | None
"""True if the clause holds, None if this exchange cannot tell, or else how it is broken."""
Check = Callable[[E], Verdict]


class BaseFact(StrEnum):
    """Something that a clause can require of an exchange. Each contract can add its own.

    The value is what a report says when the fact was never true, so that the clause never ran.
    """


class Fact(BaseFact):
    ANSWER = "no valid request was answered with a success"
    OBJECT = "no reply was a JSON object"
    REQUEST = "no request was recorded with its reply"
    FROM_SERVER = "no reply is known to have come straight from a server"
    SELECTION = "no reply was a selection"
    ENGINE_FAILURE = "the engine never failed"
    STAND_DOWN = "the engine never stood down"
    ESCALATION = "the engine never escalated"


class Needs(TypedDict, total=False):
    stage: Stage
    reply: Collection[str]
    request: Collection[str]
    facts: Collection[BaseFact]
    probe: str


@attrs.frozen(kw_only=True)
class Clause(Generic[E]):
    id: str
    level: Level
    text: str
    check: Check[E]
    fatal: bool
    """Whether a client raises `ContractError` when this is broken. Otherwise it only warns."""
    stage: Stage
    reply: frozenset[str]
    request: frozenset[str]
    facts: frozenset[BaseFact]
    probe: str | None
    needs: frozenset[str] = attrs.field(init=False)
    """All of the above in one set, which is quick to compare with what an exchange offers."""

    @needs.default
    def _gather_needs(self) -> frozenset[str]:
        probe = [probe_need(self.probe)] if self.probe else []
        return frozenset([*self.reply, *map(_request_need, self.request), *self.facts, *probe])


def _request_need(field: str) -> str:
    return f"request.{field}"


def probe_need(tag: str) -> str:
    return f"probe.{tag}"


@attrs.define
class Coverage:
    """What a series of exchanges has shown. It tells why a clause was never exercised."""

    passed: set[str] = attrs.Factory(set)
    """The ids of the clauses that held at least once."""
    needs_met: set[str] = attrs.Factory(set)


class ClauseCrashError(Exception):
    """A clause raised an exception. That is a bug here, and says nothing about the server."""


class ClauseTable(Generic[E]):
    def __init__(
        self,
        *,
        reply_fields: Iterable[str] = (),
        request_fields: Iterable[str] = (),
        probe_tags: Iterable[str] = (),
        own_facts: Callable[[E], Iterable[BaseFact]] = lambda exchange: (),
    ) -> None:
        """The first three are the vocabulary. `own_facts` reads this contract's facts off a reply.

        A clause's own id is always a probe tag.
        """
        self.clauses: dict[str, Clause[E]] = {}
        self.reply_fields = frozenset(reply_fields)
        self.request_fields = frozenset(request_fields)
        self.probe_tags = frozenset(probe_tags)
        self._request_needs = {name: _request_need(name) for name in self.request_fields}
        self._own_facts = own_facts
        self._by_stage: dict[Stage, list[Clause[E]]] = {stage: [] for stage in Stage}

    def must(
        self, id: str, text: str, *, fatal: bool = False, **needs: Unpack[Needs]
    ) -> Callable[[Check[E]], Check[E]]:
        """Decorates a rule that the vendor's API reference states or plainly implies."""
        return lambda check: self.add(id, "MUST", text, check, fatal=fatal, **needs)

    def should(self, id: str, text: str, **needs: Unpack[Needs]) -> Callable[[Check[E]], Check[E]]:
        """Decorates a rule that is known only from a secondary source."""
        return lambda check: self.add(id, "SHOULD", text, check, **needs)

    def add(
        self,
        id: str,
        level: Level,
        text: str,
        check: Check[E],
        *,
        fatal: bool = False,
        stage: Stage = Stage.CLIENT,
        reply: Collection[str] = (),
        request: Collection[str] = (),
        facts: Collection[BaseFact] = (),
        probe: str | None = None,
    ) -> Check[E]:
        unknown = set(reply) - self.reply_fields
        unknown |= set(request) - self.request_fields
        unknown |= {fact for fact in facts if not isinstance(fact, BaseFact)}
        if probe not in (None, id, *self.probe_tags):
            unknown.add(str(probe))
        if unknown:
            raise ValueError(f"the clause {id} has unknown needs: {', '.join(sorted(unknown))}")
        if id in self.clauses:
            raise ValueError(f"the clause {id} is defined twice")

        clause = self.clauses[id] = Clause(
            id=id,
            level=level,
            text=text,
            check=check,
            fatal=fatal,
            stage=Stage.SUITE if probe else stage,
            reply=frozenset(reply),
            request=frozenset(request),
            facts=frozenset(facts),
            probe=probe,
        )
        for running_stage, clauses in self._by_stage.items():
            if running_stage >= clause.stage:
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
                verdict = _report_crash(clause.id, error, exchange.stage)
            if verdict is True:
                coverage.passed.add(clause.id)
            elif verdict:
                violations += _violations(clause.id, verdict)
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
        met = set(map(probe_need, exchange.probe_tags))
        if not exchange.is_answer:
            return met

        met.add(Fact.ANSWER)
        if exchange.from_server:
            met.add(Fact.FROM_SERVER)
        if isinstance(exchange.raw_reply, dict):
            met.add(Fact.OBJECT)
            met.update(self._own_facts(exchange))
            if exchange.raw_request is not None:
                met.add(Fact.REQUEST)

        for name, value in exchange.reply.items():
            if value is not None and name in self.reply_fields:
                met.add(name)
        for name, value in exchange.request.items():
            if value is not None and name in self._request_needs:
                met.add(self._request_needs[name])
        return met


def _report_crash(clause_id: str, error: Exception, stage: Stage) -> Mismatch:
    # Only the type is named, since the message could quote the reply.
    name = type(error).__name__
    if stage is not Stage.CLIENT:
        raise ClauseCrashError(f"the clause {clause_id} crashed with {name}") from error
    return Mismatch("$", "a reply that this clause can judge", f"one that crashed it with {name}")


def _violations(clause_id: str, verdict: Mismatch | list[Mismatch]) -> list[Violation]:
    mismatches = verdict if isinstance(verdict, list) else [verdict]
    return [
        Violation(clause_id, path, _show(expected), _show(found))
        for path, expected, found in mismatches
    ]


def _show(value: object) -> str:
    # Python refuses to print an integer of thousands of digits, and nobody wants to read one.
    is_huge = isinstance(value, int) and abs(value) >= 10**30
    return "a huge number" if is_huge else str(value)
