"""Add up verdicts, in constant memory, into a `Report`."""

import fnmatch
import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from needlepath_contract._conformance.files import read_text
from needlepath_contract._conformance.report.fields import Drift
from needlepath_contract._conformance.report.model import (
    CASE_PREFIX,
    ClauseResult,
    Finding,
    Report,
    Status,
    made_printable,
)
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.table import Clause, ClauseTable, Coverage, Fact, probe_need
from needlepath_contract._text import count
from needlepath_contract.errors import UnusableInputError, Violation

_MOST_FINDINGS = 20
_MOST_PLACES = 5
_MOST_POLICIES_SHOWN = 10
_MOST_LABELS = 1000
_ARRAY_INDEX = re.compile(r"\[\d+\]")


@attrs.frozen(kw_only=True)
class Options:
    """Which results a run reports, and which of them may fail. The first two hold patterns."""

    only: Sequence[str] = ()
    known_failures: Sequence[str] = ()
    strict: bool = False

    def chooses(self, result_id: str) -> bool:
        return not self.only or any(_matching(pattern, [result_id]) for pattern in self.only)

    def excuses(self, result_id: str) -> bool:
        return any(_matching(pattern, [result_id]) for pattern in self.known_failures)

    def check_only(self, result_ids: Collection[str]) -> None:
        for pattern in self.only:
            if not _matching(pattern, result_ids):
                raise UnusableInputError(f"--only {pattern} matches no clause or case")


def _matching(pattern: str, result_ids: Iterable[str]) -> list[str]:
    """A pattern is an id, a group such as `echo`, or a glob."""
    group = pattern.rstrip("/") + "/"
    return [
        name
        for name in result_ids
        if name == pattern or name.startswith(group) or fnmatch.fnmatchcase(name, pattern)
    ]


def read_known_failures(path: Path) -> list[str]:
    """One pattern to a line. `#` starts a comment."""
    lines = read_text(path, 1_000_000).splitlines()
    return list(filter(None, (line.partition("#")[0].strip() for line in lines)))


class Origin(NamedTuple):
    """Where an exchange came from. All but `place` are known only for a probe."""

    place: object
    """Made into a string only if something is found there."""
    seconds: float = 0.0
    curl: str | None = None
    server_message: str | None = None


class ReportBuilder:
    """Runs a table of clauses on each exchange, and keeps only the sums."""

    def __init__(
        self,
        table: ClauseTable[Any],
        stage: Stage,
        options: Options,
        case_ids: Collection[str] = (),
    ) -> None:
        self.options = options
        self.cases: list[ClauseResult] = []
        self.notes: list[str] = []
        self.missing_evidence: list[str] = []
        self.policies_by_label: dict[str, str] = {}
        """The `policy_version` that each operating point first gave."""
        self.policies: dict[str, str] = {}
        """Each `policy_version` that ran, and what may be shown of it."""
        self.exchanges = 0

        self._table = table
        self._could_judge_all = True
        self._stage = stage
        self._all_ids = [*table.clauses, *case_ids]
        self._started = time.monotonic()
        self._coverage = Coverage()
        self._findings: dict[str, dict[str, Finding]] = {}
        self._seconds: dict[str, float] = {}
        self._drift = Drift()
        options.check_only(self._all_ids)

    def add(self, exchange: Exchange, origin: Origin) -> tuple[list[Violation], set[str]]:
        """Judge one exchange. Returns its violations and the clauses that held, chosen or not."""
        self.exchanges += 1
        coverage = Coverage(needs_met=self._coverage.needs_met)
        violations = self._table.judge(exchange, coverage)
        self._coverage.passed |= coverage.passed
        for violation in violations:
            self.add_violation(violation, origin)
        for clause_id in coverage.passed if origin.seconds else ():
            self._note_time(clause_id, origin.seconds)

        if exchange.reply and 200 <= exchange.status < 300:
            self._drift.add(exchange)
        if exchange.is_answer:
            self._note_policy(exchange)
        return violations, coverage.passed

    def add_violation(self, violation: Violation, origin: Origin) -> None:
        """Violations of one clause at one path are grouped, under the first of them."""
        findings = self._findings.setdefault(violation.clause, {})
        path = _ARRAY_INDEX.sub("[]", violation.path)
        if path not in findings and len(findings) >= _MOST_FINDINGS:
            path = next(reversed(findings))
        if path not in findings:
            findings[path] = Finding(
                path=violation.path,
                expected=violation.expected,
                actual=violation.found,
                curl=origin.curl,
                server_message=origin.server_message,
            )

        finding = findings[path]
        finding.count += 1
        if len(finding.where) < _MOST_PLACES and str(origin.place) not in finding.where:
            finding.where.append(str(origin.place))
        self._note_time(violation.clause, origin.seconds)

    def add_unjudged(self, cause: str) -> None:
        """Note input that could not be read, or a clause that crashed."""
        self.missing_evidence.append(cause)
        self._could_judge_all = False

    def build(self, **details: Any) -> Report:
        """The report. `details` are those of its fields that only the caller knows."""
        chosen = filter(self.options.chooses, sorted(self._table.clauses))
        results = [*map(self._result, chosen), *self.cases]
        results = [self._excuse(result) for result in results]
        missing_evidence = self.missing_evidence or self._why_nothing_counts(results)
        report = Report(
            policy_versions=sorted(set(self.policies.values())),
            strict=self.options.strict,
            seconds=round(time.monotonic() - self._started, 3),
            missing_evidence=missing_evidence,
            could_judge_all=self._could_judge_all,
            clauses=results,
            stale_known_failures=self._stale_known_failures(results),
            drift=self._drift.entries(),
            notes=self.notes,
            **details,
        )
        return made_printable(report)

    def _note_time(self, clause_id: str, seconds: float) -> None:
        self._seconds[clause_id] = max(seconds, self._seconds.get(clause_id, 0.0))

    def _note_policy(self, exchange: Exchange) -> None:
        policy, label = exchange.reply.get("policy_version"), exchange.operating_point
        if not isinstance(policy, str):
            return
        if label and len(self.policies_by_label) < _MOST_LABELS:
            self.policies_by_label.setdefault(label, policy)
        if policy not in self.policies and len(self.policies) < _MOST_POLICIES_SHOWN:
            self.policies[policy] = exchange.redact(policy)

    def _result(self, clause_id: str) -> ClauseResult:
        clause = self._table.clauses[clause_id]
        findings = list(self._findings.get(clause.id, {}).values())
        status: Status
        cause = None
        if findings:
            status = "failed" if clause.level == "MUST" or self.options.strict else "warned"
        elif clause.id in self._coverage.passed:
            status = "passed"
        else:
            status = "not_exercised"
            cause = _why_not_exercised(clause, self._coverage, self._stage)
        return ClauseResult(
            id=clause.id,
            level=clause.level,
            text=clause.text,
            status=status,
            findings=findings,
            cause=cause,
            seconds=round(self._seconds.get(clause.id, 0.0), 3),
        )

    def _excuse(self, result: ClauseResult) -> ClauseResult:
        is_known = bool(result.findings) and self.options.excuses(result.id)
        return attrs.evolve(result, known_failure=is_known)

    def _why_nothing_counts(self, results: list[ClauseResult]) -> list[str]:
        """A pass needs a result that could have failed the run, and one for each `--only`."""
        by_id = {result.id: result for result in results}
        problems = []
        for pattern in self.options.only or ["*"]:
            asked_for = [by_id[result_id] for result_id in _matching(pattern, by_id)]
            if all(result.status == "not_exercised" for result in asked_for):
                subject = f"--only {pattern}" if self.options.only else "the run"
                problems.append(f"{subject} exercised no clause: {asked_for[0].cause}")
        if problems:
            return problems

        exercised = [result for result in results if result.status != "not_exercised"]
        if all(self.options.excuses(result.id) for result in exercised):
            covered = count(len(exercised), "result")
            return [f"the known failures cover all that was tested ({covered}), so none could fail"]
        return []

    def _stale_known_failures(self, results: list[ClauseResult]) -> list[str]:
        statuses = {result.id: result.status for result in results}
        stale = []
        for pattern in self.options.known_failures:
            if pattern.startswith(CASE_PREFIX) and not _matching("case", self._all_ids):
                continue  # One file can serve runs with and without the cases.
            covered = _matching(pattern, self._all_ids)
            seen = {statuses.get(result_id) for result_id in covered} - {"not_exercised"}
            if not covered:
                stale.append(f"{pattern} matches no clause")
            elif seen == {"passed"} and not self.missing_evidence:
                stale.append(f"{pattern} now passes")
        return stale


_READ_OFF_THE_OUTCOME = {Fact.SELECTION, Fact.ENGINE_FAILURE, Fact.STAND_DOWN, Fact.ESCALATION}
_NEVER_APPLIED = "nothing came up to test it"


def _why_not_exercised(clause: Clause[Any], coverage: Coverage, stage: Stage) -> str:
    """The most basic of the clause's needs that the run never met. Reports group by it."""
    met = coverage.needs_met
    if clause.stage > stage:
        return "only the live suite can test it"
    if clause.probe:
        return _NEVER_APPLIED if probe_need(clause.probe) in met else "no probe for it was sent"

    for fact in (Fact.ANSWER, Fact.OBJECT):
        if fact not in met:
            return fact.value
    if clause.facts & _READ_OFF_THE_OUTCOME and "outcome" not in met:
        return _no_field("outcome")
    if clause.request and Fact.REQUEST not in met:
        return Fact.REQUEST.value

    absent_facts = sorted(clause.facts - met)
    absent_fields = sorted(clause.reply - met)
    if absent_facts:
        return absent_facts[0].value
    return _no_field(absent_fields[0]) if absent_fields else _NEVER_APPLIED


def _no_field(name: str) -> str:
    return f"no reply had a usable `{name}`"


class Evidence:
    """Counts what became of valid select calls.

    Most clauses hold for a server that fails every time, since they never apply to it. So when
    most calls fail, the rest prove little.
    """

    def __init__(self) -> None:
        self._calls = 0
        self._failures: Counter[str] = Counter()

    def add(self, exchange: Exchange | None) -> None:
        """`exchange` is None for a call that got no reply."""
        self._calls += 1
        if exchange is None:
            self._failures["no reply"] += 1
        elif not 200 <= exchange.status < 300:
            self._failures[f"HTTP {exchange.status}" if exchange.status else "an error body"] += 1
        elif not isinstance(exchange.raw_reply, dict):
            self._failures["not a JSON object"] += 1
        elif exchange.raw_reply.get("selection_error"):
            self._failures["selection_error"] += 1

    def why_too_little(self) -> list[str]:
        failed = self._failures.total()
        if failed * 2 <= self._calls:
            return []
        return [f"{failed:,} of {count(self._calls, 'call')} failed ({tally(self._failures)})"]


def tally(counts: Counter[str]) -> str:
    """The commonest few, as in "stood_down: 12, escalated: 2"."""
    return ", ".join(f"{name}: {number:,}" for name, number in counts.most_common(5))
