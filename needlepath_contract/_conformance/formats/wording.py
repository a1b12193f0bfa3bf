"""What the formats say, apart from how each lays it out."""

import json
from collections.abc import Iterator

from needlepath_contract._conformance.report import (
    ClauseResult,
    Comparison,
    Finding,
    Latency,
    Report,
)
from needlepath_contract._text import count

Table = list[list[str]]
"""Rows of cells. The first row is the header."""

DRIFT_HEADING = "Drift from the spec (news, not a failure)"
ROLLOUT_HEADING = "If these calls were live"
_SERVERS = {True: "the stand-in, not the vendor's service", False: "not the stand-in"}
_PERCENTILES = ["p50 ms", "p95 ms", "p99 ms"]


def verdict(report: Report) -> str:
    counts = [f"{number} {status.replace('_', ' ')}" for status, number in report.summary.items()]
    known = sum(clause.known_failure for clause in report.clauses)
    summary = ", ".join(counts) + (f" ({known} known)" if known else "")
    if report.exit_status == 2:
        return f"NOT OK, for lack of evidence: {summary}"
    return f"{'OK' if report.ok else 'NOT OK'}: {summary}"


def problems(report: Report) -> list[str]:
    """What is wrong with the run as a whole."""
    stale = [f"Known failure {entry}: remove the entry." for entry in report.stale_known_failures]
    return [*missing_evidence(report), *stale]


def missing_evidence(result: Report | Comparison) -> list[str]:
    return [f"Missing evidence: {cause}" for cause in result.missing_evidence]


def facts(report: Report) -> dict[str, str]:
    server = "recorded" if "replies" in report.totals else "no reply"
    totals = [
        f"{name.replace('_', ' ')} {value:,}"
        for name, value in report.totals.items()
        if isinstance(value, int)
    ]
    return {
        "Target": report.target,
        "Server": server if report.standin is None else _SERVERS[report.standin],
        "Policy version": ", ".join(report.policy_versions) or "not reported",
        "Totals": ", ".join(totals) or "none",
    }


def status(result: ClauseResult) -> str:
    if result.known_failure:
        return "known failure"
    return "FAILED" if result.status == "failed" else result.status.replace("_", " ")


def worst_first(results: list[ClauseResult]) -> list[ClauseResult]:
    """The results with findings: failures, then warnings, then what is known."""
    with_findings = [result for result in results if result.findings]
    return sorted(with_findings, key=lambda result: (result.known_failure, result.status))


def case_outcome(result: ClauseResult) -> str:
    """A case's reason and saving. Empty for a clause, or a case that was not sent."""
    return f"{result.reason}, saved {result.saving or 0:.0%}" if result.reason else ""


def headline(result: ClauseResult) -> str:
    outcome = case_outcome(result)
    return f"{result.text} ({outcome})" if outcome else result.text


def details(finding: Finding) -> dict[str, str]:
    times = f" ({finding.count:,} times)" if finding.count > 1 else ""
    said = {"server": finding.server_message} if finding.server_message else {}
    return {
        "at": finding.path,
        "expected": finding.expected,
        "actual": finding.actual,
        **said,
        "seen in": "; ".join(finding.where) + times,
    }


def finding_lines(findings: list[Finding], *, with_curl: bool) -> Iterator[str]:
    for index, finding in enumerate(findings):
        for name, value in details(finding).items():
            yield f"{name + ':':<10}{value}"
        if with_curl and finding.curl and index == 0:
            yield finding.curl


def unexercised_by_cause(report: Report) -> dict[str, list[str]]:
    """The ids under each cause, the commonest cause first."""
    by_cause: dict[str, list[str]] = {}
    for result in report.clauses:
        if result.cause:
            by_cause.setdefault(result.cause, []).append(result.id)
    return dict(sorted(by_cause.items(), key=lambda item: -len(item[1])))


def drift_lines(report: Report) -> Iterator[str]:
    for entry in report.drift:
        yield f"new {entry.kind} {json.dumps(entry.name)} in {entry.path}"
        yield f"  add to {entry.paste_at}:"
        yield f"    {entry.paste}"


def rollout_table(report: Report) -> Table:
    header = ["operating point", "calls", "errors", "tokens before", "saved if live", "billed"]
    rows = [[*header, *_PERCENTILES]]
    for point in report.operating_points:
        row = [
            point.operating_point,
            f"{point.calls:,}",
            f"{point.errors:,}",
            f"{point.tokens_before:,}",
            share(point.tokens_saved_if_live, point.tokens_before),
            f"{point.tokens_billed:,}",
        ]
        rows.append(row + _percentiles(point.latency_ms))
    return rows


def latency_remarks(report: Report) -> list[str]:
    latencies = [point.latency_ms for point in report.operating_points]
    if any(latency and latency.source == "engine" for latency in latencies):
        return ["* The engine's own time, since the round trip was not recorded."]
    return []


def share(part: int, whole: int) -> str:
    return f"{part:,} ({part / whole:.0%})" if whole > 0 else f"{part:,}"


def milliseconds(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:g}"


def _percentiles(latency: Latency | None) -> list[str]:
    if latency is None:
        return ["-"] * 3
    mark = "*" if latency.source == "engine" else ""
    return [milliseconds(value) + mark for value in (latency.p50, latency.p95, latency.p99)]


def comparison_verdict(comparison: Comparison) -> str:
    if comparison.exit_status == 2:
        return "NOT OK, for lack of evidence"
    first = comparison.operating_points[0].operating_point
    if comparison.ok:
        return f"OK: every case that passes under {first} passes under the others"
    regressions = sum(len(label.regressions) for label in comparison.operating_points)
    return f"NOT OK: {count(regressions, 'regression')} from {first}"


def comparison_table(comparison: Comparison) -> Table:
    rows = [["operating point", "cases passed", "tokens saved", "tokens billed", *_PERCENTILES]]
    for label in comparison.operating_points:
        row = [
            label.operating_point,
            f"{label.passed} of {len(label.cases)}",
            share(label.tokens_saved, label.tokens_before),
            f"{label.tokens_billed:,}",
        ]
        rows.append(row + _percentiles(label.latency_ms))
    return rows


def comparison_failures(comparison: Comparison) -> list[tuple[bool, str, ClauseResult]]:
    """Whether each failed case is a regression, with a heading for it. Regressions come first."""
    failures = []
    for label in comparison.operating_points:
        for case in worst_first(label.cases):
            is_regression = case.id in label.regressions
            word = "REGRESSED" if is_regression else "failed"
            failures.append((is_regression, f"{word} under {label.operating_point}", case))
    return sorted(failures, key=lambda failure: not failure[0])
