"""Add up verdicts, in constant memory, into a `Report`."""

import re
import time
from collections.abc import Collection
from typing import Any, NamedTuple

import attrs

from needlepath_contract._conformance import unexercised
from needlepath_contract._conformance.drift import Drift
from needlepath_contract._conformance.options import Options, matching
from needlepath_contract._conformance.report import (
    CASE_PREFIX,
    ClauseResult,
    Finding,
    Report,
    Status,
    made_printable,
)
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.table import Clause, ClauseTable, Coverage
from needlepath_contract._text import count
from needlepath_contract.errors import UnusableInputError, Violation

_MOST_FINDINGS = 20
_MOST_PLACES = 5
_MOST_POLICIES_SHOWN = 10
_MOST_LABELS = 1000
_LONGEST_LABEL_AND_POLICY = 500
_ARRAY_INDEX = re.compile(r"\[\d+\]")


class Origin(NamedTuple):
    """Where an exchange came from. All but `place` are known only for a probe."""

    place: object
    """Made into a string only if something is found there."""
    seconds: float = 0.0
    curl: str | None = None
    server_message: str | None = None


class ReportBuilder:
    def __init__(
        self,
        table: ClauseTable[Any],
        stage: Stage,
        options: Options,
        case_ids: Collection[str] = (),
    ) -> None:
        self.options = options
        self.chosen = [clause for clause in table.clauses.values() if options.chooses(clause.id)]
        self.notes: list[str] = []
        self.missing_evidence: list[str] = []
        self.policies_by_label: dict[str, str] = {}
        """The `policy_version` that each operating point first gave."""
        self.exchanges = 0

        self._table = table
        self._could_judge_all = True
        self._stage = stage
        self._all_ids = [*table.clauses, *case_ids]
        self._has_cases = bool(case_ids)
        self._started = time.monotonic()
        self._coverage = Coverage()
        self._findings: dict[str, dict[str, Finding]] = {}
        self._seconds: dict[str, float] = {}
        self._cases: list[ClauseResult] = []
        self._shown_policies: dict[str, str] = {}
        self._drift = Drift()

        for pattern in options.only:
            if not matching(pattern, self._all_ids):
                raise UnusableInputError(f"--only {pattern} matches no clause or case")

    def add(
        self, exchange: Exchange, origin: Origin, *, skip_slow: bool = False
    ) -> list[Violation]:
        """Judge one exchange. Returns all of its violations, chosen or not."""
        self.exchanges += 1
        # A probe's time is noted on the clauses that it tested, so its coverage is kept apart.
        coverage = Coverage() if origin.seconds else self._coverage
        violations = self._table.judge(exchange, coverage, skip_slow=skip_slow)
        for violation in violations:
            self.add_violation(violation, origin)
        if origin.seconds:
            self._add_timed_coverage(coverage, origin.seconds)

        if exchange.reply and 200 <= exchange.status < 300:
            self._drift.add(exchange)
            self._note_policy(exchange)
        return violations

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

    def add_case(self, result: ClauseResult) -> None:
        self._cases.append(result)

    def add_unjudged(self, cause: str) -> None:
        """Note input that could not be read, or a clause that crashed."""
        self.missing_evidence.append(cause)
        self._could_judge_all = False

    def build(self, **details: Any) -> Report:
        """The report. `details` are those of its fields that only the caller knows."""
        clauses = sorted(self.chosen, key=lambda clause: clause.id)
        results = [*map(self._result, clauses), *self._cases]
        results = [self._excuse(result) for result in results]
        missing_evidence = self.missing_evidence or self._why_nothing_counts(results)
        report = Report(
            policy_versions=sorted(set(self._shown_policies.values())),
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

    def _add_timed_coverage(self, coverage: Coverage, seconds: float) -> None:
        self._coverage.passed |= coverage.passed
        self._coverage.needs_met |= coverage.needs_met
        for clause_id in coverage.passed:
            self._note_time(clause_id, seconds)

    def _note_time(self, clause_id: str, seconds: float) -> None:
        self._seconds[clause_id] = max(seconds, self._seconds.get(clause_id, 0.0))

    def _note_policy(self, exchange: Exchange) -> None:
        policy, label = exchange.reply.get("policy_version"), exchange.operating_point
        if not isinstance(policy, str):
            return
        if label and label not in self.policies_by_label and exchange.is_answer:
            is_short = len(label) + len(policy) <= _LONGEST_LABEL_AND_POLICY
            if is_short and len(self.policies_by_label) < _MOST_LABELS:
                self.policies_by_label[label] = policy
        if policy not in self._shown_policies and len(self._shown_policies) < _MOST_POLICIES_SHOWN:
            self._shown_policies[policy] = exchange.redact(policy)

    def _result(self, clause: Clause[Any]) -> ClauseResult:
        findings = list(self._findings.get(clause.id, {}).values())
        status: Status
        cause = None
        if findings:
            status = "failed" if clause.level == "MUST" or self.options.strict else "warned"
        elif clause.id in self._coverage.passed:
            status = "passed"
        else:
            status = "not_exercised"
            cause = unexercised.cause(clause, self._coverage, self._stage)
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
            asked_for = [by_id[result_id] for result_id in matching(pattern, by_id)]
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
            if pattern.startswith(CASE_PREFIX) and not self._has_cases:
                continue  # One file can serve runs with and without the cases.
            covered = matching(pattern, self._all_ids)
            seen = {statuses.get(result_id) for result_id in covered} - {"not_exercised"}
            if not covered:
                stale.append(f"{pattern} matches no clause")
            elif seen == {"passed"} and not self.missing_evidence:
                stale.append(f"{pattern} now passes")
        return stale
