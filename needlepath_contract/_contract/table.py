"""A table of clauses. One table feeds the client's warnings, the suite, the audit and the docs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

import attrs

from needlepath_contract._contract.exchange import Exchange
from needlepath_contract.errors import ContractError, Violation


class Miss(NamedTuple):
    path: str
    expected: object
    found: object


# True if the clause holds, None if this exchange cannot tell, or how it is broken.
Verdict = Literal[True] | Miss | list[Miss] | None
Check = Callable[[Exchange], Verdict]


@attrs.frozen
class Clause:
    """A rule, and the facts without which it is not checked.

    `$.x` needs that field in the reply, and `request.x` in the request. Any other need is one of
    the exchange's own facts.
    """

    id: str
    level: Literal["MUST", "SHOULD"]
    text: str
    needs: frozenset[str]
    check: Check
    fatal: bool = False


class Table:
    def __init__(self, situation: Callable[[Exchange], str] = lambda _: "") -> None:
        """`situation` gives one more fact, from the values in the reply."""
        self.clauses: dict[str, Clause] = {}
        self._situation = situation
        self._reply_keys: frozenset[str] = frozenset()
        self._request_keys: frozenset[str] = frozenset()
        self._plan = lru_cache(maxsize=512)(self._applicable)

    def must(self, id: str, text: str, needs: str, fatal: bool = False) -> Callable[[Check], Check]:
        return lambda check: self._add(
            Clause(id, "MUST", text, frozenset(needs.split()), check, fatal)
        )

    def should(self, id: str, text: str, needs: str) -> Callable[[Check], Check]:
        return lambda check: self._add(Clause(id, "SHOULD", text, frozenset(needs.split()), check))

    def _add(self, clause: Clause) -> Check:
        self.clauses[clause.id] = clause
        self._reply_keys |= {need[2:] for need in clause.needs if need.startswith("$.")}
        self._request_keys |= {need[8:] for need in clause.needs if need.startswith("request.")}
        return clause.check

    def _applicable(
        self, reply: frozenset[str], request: frozenset[str], situation: str, own: tuple[str, ...]
    ) -> list[tuple[str, Check]]:
        facts = {situation, *own, *(f"$.{k}" for k in reply), *(f"request.{k}" for k in request)}
        return [(c.id, c.check) for c in self.clauses.values() if c.needs <= facts]

    def judge(self, x: Exchange, passed: set[str] | None = None) -> list[Violation]:
        """Check every clause that applies. The ids of those that hold are added to `passed`."""
        violations: list[Violation] = []
        reply, request = (
            self._reply_keys.intersection(x.reply),
            self._request_keys.intersection(x.request),
        )
        for id, check in self._plan(reply, request, self._situation(x), x.facts):
            try:
                verdict = check(x)
            except (TypeError, KeyError, AttributeError, OverflowError):
                if self.clauses[id].fatal:
                    raise
                continue  # A regenerated spec may allow a type that this clause cannot judge.
            if verdict is True:
                if passed is not None:
                    passed.add(id)
            elif verdict:
                for miss in verdict if isinstance(verdict, list) else [verdict]:
                    violations.append(Violation(id, miss.path, str(miss.expected), str(miss.found)))
        return violations

    def enforce(self, x: Exchange) -> list[Violation]:
        """The warnings of a usable reply. Any other raises, with all of its violations."""
        violations = self.judge(x)
        if violations and any(self.clauses[violation.clause].fatal for violation in violations):
            raise ContractError(violations)
        return violations


def add_shape_clauses(table: Table) -> None:
    """The clauses that come from a reply's schema alone."""

    @table.must("body/json-object", "The body is a JSON object.", "body", fatal=True)
    def _(x: Exchange) -> Verdict:
        return isinstance(x.raw, dict) or Miss("$", "a JSON object", x.describe_body())

    def add(register: Callable[[Check], Check], group: str) -> None:
        register(lambda x: not x.flaws or _flaws(x, group) or True)

    text = "Every required field is there and is not null."
    add(table.must("fields/required", text, "object", fatal=True), "absent")
    text = "Every required field has its JSON type."
    add(table.must("fields/required-types", text, "object", fatal=True), "mistyped")
    text = "A documented optional field has its JSON type when it is there."
    add(table.must("fields/optional-types", text, "object"), "optional")
    text = "Nested and undocumented fields agree with the spec."
    add(table.should("fields/details", text, "object"), "detail")


def _flaws(x: Exchange, group: str) -> list[Miss]:
    misses = []
    for flaw in x.flaws:
        name = str(flaw.path[0])
        listed = x.schema.schema["properties"].get(name) or {}
        if name in x.schema.required and name not in x.reply:
            kind = "absent" if x.raw.get(name) is None else "mistyped"
        elif len(flaw.path) == 1 and listed.get("x-conformance") != "should":
            kind = "optional"
        else:
            kind = "detail"
        if kind == group:
            misses.append(Miss(flaw.where, flaw.expected, flaw.found))
    return misses
