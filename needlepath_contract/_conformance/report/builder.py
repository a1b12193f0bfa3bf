"""Add up verdicts, in constant memory, into a `Report`."""

import fnmatch
import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from needlepath_contract._conformance.files import read_text
from needlepath_contract._conformance.report import model
from needlepath_contract._conformance.report.drift import Drift
from needlepath_contract._conformance.report.model import ClauseResult, Finding, Report
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.table import Clause, ClauseTable, Coverage, Fact
from needlepath_contract._text import count
from needlepath_contract.errors import UnusableInputError, Violation

_MOST_FINDINGS = 20
_MOST_PLACES = 5
_MOST_POLICIES = 50
_ARRAY_INDEX = re.compile(r"\[\d+\]")


@attrs.frozen(kw_only=True)
class Options:
    """Which results a run reports, and which of them may fail. The first two hold patterns."""

    only: Sequence[str] = ()
    known_failures: Sequence[str] = ()
    strict: bool = False

    def chooses(self, result_id: str) -> bool:
        return not self.only or any(_matches(pattern, result_id) for pattern in self.only)

    def excuses(self, result_id: str) -> bool:
        return any(_matches(pattern, result_id) for pattern in self.known_failures)

    def check_only(self, result_ids: Collection[str]) -> None:
        for pattern in self.only:
            if not any(_matches(pattern, result_id) for result_id in result_ids):
                raise UnusableInputError(f"--only {pattern} matches no clause or case")


def _matches(pattern: str, result_id: str) -> bool:
    """A pattern is an id, a group such as `echo`, or a glob."""
    is_within = f"{result_id}/".startswith(pattern.rstrip("/") + "/")
    return is_within or fnmatch.fnmatchcase(result_id, pattern)


def read_known_failures(path: Path) -> list[str]:
    """One pattern to a line. `#` starts a comment."""
    lines = read_text(path, 1_000_000).splitlines()
    return list(filter(None, (line.partition("#")[0].strip() for line in lines)))


class Origin(NamedTuple):
    """Where an exchange came from. All but `place` are known only for a probe."""

    place: str
    seconds: float = 0.0
    curl: str | None = None
    server_message: str | None = None


class ReportBuilder:
    """Runs a table of clauses on each exchange, and keeps only the sums."""

    def __init__(
        self, table: ClauseTable[Any], stage: Stage, options: Options, case_ids: Sequence[str] = ()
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
        self._has_cases = bool(case_ids)
        self._started = time.monotonic()
        self._coverage = Coverage()
        self._findings: dict[str, dict[str, Finding]] = {}
        self._seconds: dict[str, float] = defaultdict(float)
        self._calls: Counter[str] = Counter()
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
            self._seconds[clause_id] = max(self._seconds[clause_id], origin.seconds)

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
            shown = violation.path, violation.expected, violation.found
            findings[path] = Finding(*shown, curl=origin.curl, server_message=origin.server_message)

        finding = findings[path]
        finding.count += 1
        if len(finding.where) < _MOST_PLACES and origin.place not in finding.where:
            finding.where.append(origin.place)
        self._seconds[violation.clause] = max(self._seconds[violation.clause], origin.seconds)

    def count_call(self, exchange: Exchange | None) -> None:
        """Note whether a valid select call worked. `exchange` is None if it got no reply."""
        if exchange is None:
            self._calls["no reply"] += 1
        elif not exchange.is_answer:
            self._calls[f"HTTP {exchange.status}" if exchange.status else "an error body"] += 1
        elif not isinstance(exchange.raw_reply, dict):
            self._calls["not a JSON object"] += 1
        else:
            self._calls["selection_error" if exchange.raw("selection_error") else "worked"] += 1

    def add_unjudged(self, cause: str) -> None:
        """Note input that could not be read, or a clause that crashed."""
        self.missing_evidence.append(cause)
        self._could_judge_all = False

    def build(self, **details: Any) -> Report:
        """The report. `details` are those of its fields that only the caller knows."""
        chosen = filter(self.options.chooses, sorted(self._table.clauses))
        results = [
            attrs.evolve(each, known_failure=bool(each.findings) and self.options.excuses(each.id))
            for each in [*map(self._result, chosen), *self.cases]
        ]
        # Most clauses never apply to a failed call, so when most calls fail, they prove little.
        calls, worked = self._calls.total(), self._calls.pop("worked", 0)
        if worked * 2 < calls:
            failed = f"{calls - worked:,} of {count(calls, 'call')} failed"
            self.missing_evidence.append(f"{failed} ({tally(self._calls)})")
        report = Report(
            policy_versions=sorted(set(self.policies.values())),
            strict=self.options.strict,
            seconds=round(time.monotonic() - self._started, 3),
            missing_evidence=self.missing_evidence or self._why_nothing_counts(results),
            could_judge_all=self._could_judge_all,
            clauses=results,
            stale_known_failures=self._stale_known_failures(results),
            drift=[self._drift[key] for key in sorted(self._drift)],
            notes=self.notes,
            **details,
        )
        return model.made_printable(report)

    def _note_policy(self, exchange: Exchange) -> None:
        policy, label = exchange.reply.get("policy_version"), exchange.operating_point
        if not isinstance(policy, str):
            return
        if label and len(self.policies_by_label) < _MOST_POLICIES:
            self.policies_by_label.setdefault(label, policy)
        if policy not in self.policies and len(self.policies) < _MOST_POLICIES:
            self.policies[policy] = exchange.redact(policy)

    def _result(self, clause_id: str) -> ClauseResult:
        clause = self._table.clauses[clause_id]
        findings = list(self._findings.get(clause.id, {}).values())
        status: model.Status = "passed" if clause.id in self._coverage.passed else "not_exercised"
        if findings:
            status = "failed" if clause.level == "MUST" or self.options.strict else "warned"
        return ClauseResult(
            id=clause.id,
            level=clause.level,
            text=clause.text,
            status=status,
            findings=findings,
            cause=self._why_not_exercised(clause) if status == "not_exercised" else None,
            seconds=round(self._seconds[clause.id], 3),
        )

    def _why_not_exercised(self, clause: Clause[Any]) -> str:
        """The first of the clause's needs that the run never met. Reports group by it."""
        if clause.stage > self._stage:
            return "only the live suite can test it"
        if clause.probe:
            return "no probe tested it"
        request = [Fact.REQUEST] if clause.request else []
        for need in [Fact.ANSWER, *request, *sorted(clause.facts), *sorted(clause.reply)]:
            if need not in self._coverage.needs_met:
                return str(need) if isinstance(need, StrEnum) else f"no reply had a usable `{need}`"
        return "nothing came up to test it"

    def _why_nothing_counts(self, results: list[ClauseResult]) -> list[str]:
        """A pass needs a result that could have failed the run, and one for each `--only`."""
        for pattern in self.options.only or ["*"]:
            asked_for = [result for result in results if _matches(pattern, result.id)]
            if all(result.status == "not_exercised" for result in asked_for):
                subject = f"--only {pattern}" if self.options.only else "the run"
                return [f"{subject} exercised no clause: {asked_for[0].cause}"]
        exercised = [result for result in results if result.status != "not_exercised"]
        if all(self.options.excuses(result.id) for result in exercised):
            covered = count(len(exercised), "result")
            return [f"the known failures cover all that was tested ({covered}), so none could fail"]
        return []

    def _stale_known_failures(self, results: list[ClauseResult]) -> list[str]:
        statuses = {result.id: result.status for result in results}
        stale = []
        for pattern in self.options.known_failures:
            if pattern.startswith(model.CASE_PREFIX) and not self._has_cases:
                continue  # This run has no cases, and one file can serve runs with and without.
            covered = [result_id for result_id in self._all_ids if _matches(pattern, result_id)]
            seen = {statuses.get(result_id) for result_id in covered} - {"not_exercised"}
            if not covered:
                stale.append(f"{pattern} matches no clause")
            elif seen == {"passed"} and not self.missing_evidence:
                stale.append(f"{pattern} now passes")
        return stale


def tally(counts: Counter[str]) -> str:
    """The commonest few, as in "stood_down: 12, escalated: 2"."""
    return ", ".join(f"{name}: {number:,}" for name, number in counts.most_common(5))
