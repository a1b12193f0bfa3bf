"""What a report says, and in which order, as sections that the terminal and the HTML page share.

The verdict and its cause come first. What was not exercised comes last, and short.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from needlepath_contract._conformance.report import model
from needlepath_contract._conformance.report.drift import describe_drift
from needlepath_contract._conformance.report.model import ClauseResult, Comparison, Report
from needlepath_contract._text import count

_SERVERS = {True: "the stand-in, not the vendor's service", False: "not the stand-in"}
_PERCENTILES = ["p50 ms", "p95 ms", "p99 ms"]
_MOST_NAMED = 4


class Curl(NamedTuple):
    line: str


class Chart(NamedTuple):
    """Only the HTML page draws these."""

    title: str
    bars: dict[str, float]


type Block = str | dict[str, str] | list[list[str]] | Curl | Chart
"""A string is a sentence, a dict is names beside values, and a list is a table with its header."""


class Section(NamedTuple):
    heading: str
    blocks: list[Block]
    style: str = ""
    """A status, which gives the heading its colour."""
    is_folded: bool = False
    """Whether the HTML page hides the blocks until the heading is clicked."""


def sections(result: Report | Comparison, *, in_full: bool) -> list[Section]:
    """`in_full` adds every finding, its curl line, and the list of all results."""
    if isinstance(result, Report):
        top, *rest = _report_sections(result, in_full)
    else:
        top, *rest = _comparison_sections(result, in_full)
    verdict, missing = top.heading, result.missing_evidence
    if result.exit_status == 2:
        verdict, missing = f"NOT OK, for lack of evidence: {missing[0]}", missing[1:]
    head = [*(f"Missing evidence: {cause}" for cause in missing), *filter(None, top.blocks)]
    top = Section(verdict, head, "passed" if result.ok else "failed")
    return [top, *(section for section in rest if any(section.blocks))]


def _report_sections(report: Report, in_full: bool) -> Iterator[Section]:
    stale = [f"Known failure {entry}: remove the entry." for entry in report.stale_known_failures]
    yield Section(_verdict(report), [*stale, "" if report.ok else _counts(report)])
    changes = {change.name: change.detail for change in report.changes}
    yield Section("Changed since the baseline", [changes], "failed")
    yield Section("News since the baseline (not failures)", [*report.news])
    calls = report.totals.get("calls", 0)
    failures = {_kind_of_failure(each): _share(each.calls, calls) for each in report.failed_calls}
    yield Section("Failed calls", [failures])
    for result in sorted(report.clauses, key=lambda each: (each.known_failure, each.status)):
        yield _findings(_status(result), result, in_full=in_full)
    yield Section("If these calls were live", [*_rollout(report.operating_points)])
    yield Section("Drift from the spec (news, not a failure)", [*_drift(report)])
    cases = {case.id: case_outcome(case) for case in report.clauses if case.reason and case.ok}
    yield Section("Cases", [cases])
    yield Section("This run", [facts(report), *report.notes])
    if in_full:
        results = {r.id: f"{_status(r)} ({r.level}): {headline(r)}" for r in report.clauses}
        yield Section("All clauses", [results], is_folded=True)
    yield Section("Not exercised", [*_unexercised(report)], "not_exercised")


def _verdict(report: Report) -> str:
    if report.ok:
        unchanged = "no change since the baseline; " if report.baseline_time else ""
        return f"OK: {unchanged}{_counts(report)}"
    causes = []
    if report.changes:
        names = _some([change.name for change in report.changes])
        causes.append(f"{count(len(report.changes), 'change')} since the baseline ({names})")
    if failed := [result.id for result in report.clauses if not result.ok]:
        causes.append(f"{_some(failed)} failed")
    if report.has_too_many_errors:
        causes.append(error_rate(report))
    if report.stale_known_failures:
        causes.append("the known failures are out of date")
    return f"NOT OK: {'; '.join(causes)}"


def error_rate(report: Report) -> str:
    calls, rate = report.totals["calls"], report.error_rate or 0
    shares = f"{100 * rate:.3g}%, over the limit of {100 * report.max_error_rate:g}%"
    failed = f"{round(rate * calls):,} of {count(calls, 'call')} failed ({shares})"
    return f"{failed}, most often with {_kind_of_failure(report.failed_calls[0])}"


def facts(report: Report) -> dict[str, str]:
    server = "recorded" if "replies" in report.totals else "no reply"
    totals = [
        f"{name.replace('_', ' ')} {value:,}"
        for name, value in report.totals.items()
        if isinstance(value, int) and not ("tokens" in name and report.operating_points)
    ]
    return {
        "Target": report.target,
        "Server": server if report.standin is None else _SERVERS[report.standin],
        "Policy version": ", ".join(report.policy_versions) or "not reported",
        "Totals": ", ".join(totals) or "none",
        "Run": f"{report.time}, {report.tool}",
        **({"Baseline": report.baseline_time} if report.baseline_time else {}),
    }


def _counts(report: Report) -> str:
    """A known failure is counted apart, so that "0 failed" goes with OK."""
    counts = Counter(result.status for result in report.clauses if not result.known_failure)
    listed = [f"{counts[status]} {status.replace('_', ' ')}" for status in report.summary]
    known = len(report.clauses) - counts.total()
    return ", ".join([*listed, count(known, "known failure")] if known else listed)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _status(result: ClauseResult) -> str:
    if result.known_failure:
        return "known failure"
    return "FAILED" if result.status == "failed" else result.status.replace("_", " ")


def case_outcome(result: ClauseResult) -> str:
    """A case's reason and saving. Empty for a clause, or a case that was not sent."""
    return f"{result.reason}, saved {result.saving or 0:.0%}" if result.reason else ""


def headline(result: ClauseResult) -> str:
    remark = result.cause or case_outcome(result)
    return f"{result.text} ({remark})" if remark else result.text


def finding_blocks(findings: list[model.Finding], *, with_curl: bool) -> Iterator[Block]:
    for finding in findings:
        times = f" ({finding.count:,} times)" if finding.count > 1 else ""
        yield {
            "at": finding.path,
            "expected": finding.expected,
            "actual": finding.actual,
            **({"server": finding.server_message} if finding.server_message else {}),
            "seen in": "; ".join(finding.where) + times,
        }
        if with_curl and finding.curl:
            yield Curl(finding.curl)


def _findings(status: str, result: ClauseResult, *, in_full: bool = True) -> Section:
    shown = result.findings if in_full or result.reason else result.findings[:3]
    blocks = list(finding_blocks(shown, with_curl=in_full))
    if len(shown) < len(result.findings):
        blocks.append(f"and at {count(len(result.findings) - len(shown), 'more path')}")
    return Section(f"{status} {result.id}: {headline(result)}", blocks, result.status)


def _unexercised(report: Report) -> Iterator[str]:
    causes = Counter(result.cause for result in report.clauses if result.cause)
    for cause, number in causes.most_common(_MOST_NAMED):
        ids = [result.id for result in report.clauses if result.cause == cause]
        yield f"{', '.join(ids) if number <= 2 else count(number, 'clause')}: {cause}"
    if rest := causes.most_common()[_MOST_NAMED:]:
        yield f"and {sum(number for _, number in rest)} more"


def _drift(report: Report) -> Iterator[Block]:
    for entry in report.drift:
        yield describe_drift(entry.kind, entry.name, entry.path)
        yield {"add to": entry.paste_at, "this": entry.paste}


def _kind_of_failure(failed: model.FailedCalls) -> str:
    return f"{failed.error} (HTTP {failed.status})" if failed.status else failed.error


def _rollout(points: list[model.RolloutFigures]) -> Iterator[Block]:
    if not points:
        return
    rows = [["operating point", "calls", "errors", "tokens", "saved if live", "billed"]]
    rows[0] += _PERCENTILES
    rows += [[p.operating_point, *_sums([p]), *_percentiles(p.latency_ms)] for p in points]
    yield rows if len(points) == 1 else [*rows, ["(all)", *_sums(points), *_percentiles(None)]]
    if any(point.latency_ms and point.latency_ms.source == "engine" for point in points):
        yield "* The engine's own time, since the round trip was not recorded."
    if any(point.errors for point in points):
        yield "The saving is over all calls. Failed ones save nothing, and their size is estimated."
    for point in points:
        label, saved = point.operating_point, point.tokens_saved_if_live
        yield {label: ", ".join(f"{why} {calls:,}" for why, calls in point.reasons.items())}
        yield Chart("Calls by reason", {**point.reasons})
        sent, billed = point.tokens_in_all_calls, point.tokens_billed
        yield Chart("Tokens", {"in all calls": sent, "saved if live": saved, "billed": billed})
        if latency := point.latency_ms:
            yield Chart("Latency, ms", {"p50": latency.p50, "p95": latency.p95, "p99": latency.p99})
    yield from (_break_even(point) for point in points if point.tokens_before or len(points) == 1)


def _sums(points: list[model.RolloutFigures]) -> list[str]:
    names = ("calls", "errors", "tokens_in_all_calls", "tokens_saved_if_live", "tokens_billed")
    calls, errors, sent, saved, billed = (sum(getattr(p, name) for p in points) for name in names)
    return [f"{calls:,}", f"{errors:,}", f"{sent:,}", _share(saved, sent), f"{billed:,}"]


def _break_even(point: model.RolloutFigures) -> str:
    label, ratio = point.operating_point, point.break_even
    if not point.tokens_saved_if_live:
        return f"Going live with {label} would save nothing, so it pays at no price."
    if ratio is None:
        return f"Going live with {label} pays at any price, since nothing was billed."
    price = f"less than {ratio:.2f} of a model's input token, or {ratio:.0%} of its price"
    basis = label if point.tokens_billed else f"{label}, with a bill estimated without `usage`"
    return f"Going live pays if a Needlepath token costs {price} ({basis})."


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({part / whole:.0%})" if whole > 0 else f"{part:,}"


def _percentiles(latency: model.Latency | None) -> list[str]:
    if latency is None:
        return ["-"] * 3
    mark = "*" if latency.source == "engine" else ""
    values = (latency.p50, latency.p95, latency.p99)
    return [(f"{value:,.0f}" if value >= 100 else f"{value:g}") + mark for value in values]


def _comparison_sections(comparison: Comparison, in_full: bool) -> Iterator[Section]:
    trials = {
        trial.operating_point + (f" at {trial.budget}" if trial.budget else ""): trial
        for trial in comparison.operating_points
    }
    rows = [["operating point", "cases passed", "trimmed", "tokens saved", "billed", *_PERCENTILES]]
    for name, trial in trials.items():
        figures = [f"{trial.passed} of {len(trial.cases)}", str(trial.trimmed)]
        figures += [_share(trial.tokens_saved, trial.tokens_before), f"{trial.tokens_billed:,}"]
        rows.append([name, *figures, *_percentiles(trial.latency_ms)])
    budgets = [
        f"Under {label}, the smallest budget at which every case passes is {budget}"
        if budget
        else f"Under {label}, there is no budget that trims and lets every case pass"
        for label, budget in comparison.smallest_budgets.items()
    ]
    if regressions := [case_id for trial in trials.values() for case_id in trial.regressions]:
        verdict = f"{count(len(regressions), 'regression')} ({_some(sorted(set(regressions)))})"
    elif len(budgets) == 1:
        verdict = budgets.pop()
    else:
        verdict = "every case that passes under the first label passes under the others"
    verdict = f"{'OK' if comparison.ok else 'NOT OK'}: {verdict}"
    yield Section(verdict, [*budgets, rows if trials else ""])

    results = [(name, trial, case) for name, trial in trials.items() for case in trial.cases]
    for name, trial, case in sorted(results, key=lambda r: r[2].id not in r[1].regressions):
        status = "REGRESSED" if case.id in trial.regressions else "failed"
        yield _findings(f"{status} under {name}:", case)
    run = {"Target": comparison.target, "Run": f"{comparison.time}, {comparison.tool}"}
    yield Section("This run", [run, *comparison.notes])
    if in_full:
        cases = {f"{c.id} under {n}": f"{_status(c)}: {headline(c)}" for n, _, c in results}
        yield Section("All cases", [cases], is_folded=True)
