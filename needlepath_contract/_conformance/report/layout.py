"""What a report says, and in which order, as sections that the terminal and the HTML page share.

The verdict and its cause come first. What was not exercised comes last, and short.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from needlepath_contract._conformance.report.fields import describe_drift
from needlepath_contract._conformance.report.model import (
    CASE_PREFIX,
    ClauseResult,
    Comparison,
    FailedCalls,
    Finding,
    Latency,
    Report,
    RolloutFigures,
    Trial,
)
from needlepath_contract._text import count

_SERVERS = {True: "the stand-in, not the vendor's service", False: "not the stand-in"}
_PERCENTILES = ["p50 ms", "p95 ms", "p99 ms"]
_FAULTS = ("call_failed", "selection_error", "foreign_text")
_MOST_NAMED = 4


class Table(NamedTuple):
    rows: list[list[str]]
    """The first is the header."""
    has_figures: bool = True
    """If so, all columns but the first are set to the right."""


class Code(NamedTuple):
    text: str


class Bar(NamedTuple):
    name: str
    value: float
    text: str
    style: str = "plain"


class Chart(NamedTuple):
    """Only the HTML page draws these."""

    title: str
    groups: dict[str, list[Bar]]


Block = str | dict[str, str] | Table | Code | Chart
"""A string is a sentence, and a dict is a list of names and values."""


class Section(NamedTuple):
    heading: str
    blocks: list[Block]
    style: str = ""
    """A status, which gives the heading its colour."""
    is_folded: bool = False
    """Whether the HTML page hides the blocks until the heading is clicked."""


def report_sections(report: Report, *, in_full: bool) -> list[Section]:
    """`in_full` adds every finding, its curl line, and the list of all clauses."""
    head = [*_problems(report), *([] if report.ok or not report.clauses else [_counts(report)])]
    with_findings = sorted(
        (result for result in report.clauses if result.findings),
        key=lambda result: (result.known_failure, result.status),
    )
    sections = [
        Section("Changed since the baseline", list(_changes(report)), "failed"),
        Section("News since the baseline (not failures)", list(report.news)),
        Section("Failed calls", list(_failed_calls(report))),
        *(_findings(_status(result), result, in_full=in_full) for result in with_findings),
        Section("If these calls were live", list(_rollout(report.operating_points))),
        Section("Drift from the spec (news, not a failure)", list(_drift(report))),
        Section("This run", [facts(report), *report.notes]),
        _every_result(report) if in_full else Section("Passed", list(_passes(report)), "passed"),
        Section("Not exercised", list(_unexercised(report)), "not_exercised"),
    ]
    top = Section(_verdict(report), [*head], "passed" if report.ok else "failed")
    return [top, *(section for section in sections if section.blocks)]


def _verdict(report: Report) -> str:
    if report.ok:
        unchanged = (
            "nothing that held in the baseline has changed; " if report.baseline_time else ""
        )
        return f"OK: {unchanged}{_counts(report)}"
    if report.exit_status == 2:
        return f"NOT OK, for lack of evidence: {report.missing_evidence[0]}"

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


def _problems(report: Report) -> list[str]:
    """What is wrong with the run as a whole, and is not in the verdict."""
    missing = report.missing_evidence[1 if report.exit_status == 2 else 0 :]
    stale = [f"Known failure {entry}: remove the entry." for entry in report.stale_known_failures]
    return [*(f"Missing evidence: {cause}" for cause in missing), *stale]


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
    counts = Counter(_status(result).lower() for result in report.clauses)
    known = counts.pop("known failure", 0)
    order = ("passed", "failed", "warned", "not exercised")
    listed = [f"{counts[status]} {status}" for status in order if counts[status]]
    return ", ".join([*listed, count(known, "known failure")] if known else listed)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def _changes(report: Report) -> Iterator[Block]:
    for detail, names in _grouped((each.detail, each.name) for each in report.changes).items():
        yield f"{detail}: {', '.join(names)}"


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


def finding_blocks(findings: list[Finding], *, with_curl: bool) -> Iterator[Block]:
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
            yield Code(finding.curl)


def _findings(word: str, result: ClauseResult, *, in_full: bool = True) -> Section:
    shown = result.findings if in_full or result.reason else result.findings[:3]
    blocks = list(finding_blocks(shown, with_curl=in_full))
    if len(shown) < len(result.findings):
        blocks.append(f"and at {count(len(result.findings) - len(shown), 'more path')}")
    if shown[0].curl and not in_full and not result.ok:
        blocks.append("--verbose shows a curl line.")
    return Section(f"{word} {result.id}: {headline(result)}", blocks, result.status)


def _passes(report: Report) -> Iterator[Block]:
    passed = [result for result in report.clauses if result.status == "passed"]
    groups = Counter(result.id.split("/")[0] for result in passed if not result.reason)
    if groups:
        yield ", ".join(f"{group}\xa0{number}" for group, number in groups.items())
    yield from (f"{case.id} ({case_outcome(case)})" for case in passed if case.reason)


def _every_result(report: Report) -> Section:
    rows = [[_status(each), each.level, each.id, headline(each)] for each in report.clauses]
    table = Table([["Result", "Level", "Clause", "Rule"], *rows], has_figures=False)
    return Section("All clauses", [table] if rows else [], is_folded=True)


def _unexercised(report: Report) -> Iterator[Block]:
    by_cause = _grouped((result.cause, result.id) for result in report.clauses if result.cause)
    groups = sorted(by_cause.items(), key=lambda group: -len(group[1]))
    for cause, ids in groups[:_MOST_NAMED]:
        noun = "case" if ids[0].startswith(CASE_PREFIX) else "clause"
        yield f"{', '.join(ids) if len(ids) <= 2 else count(len(ids), noun)}: {cause}"
    if rest := sum(len(ids) for _, ids in groups[_MOST_NAMED:]):
        yield f"and {rest} more"


def _drift(report: Report) -> Iterator[Block]:
    for entry in report.drift:
        yield describe_drift(entry.kind, entry.name, entry.path)
        yield {"add to": entry.paste_at, "this": entry.paste}


def _kind_of_failure(failed: FailedCalls) -> str:
    return f"{failed.error} (HTTP {failed.status})" if failed.status else failed.error


def _failed_calls(report: Report) -> Iterator[Block]:
    calls = report.totals.get("calls", 0)
    if rows := [
        [_kind_of_failure(each), _share(each.calls, calls)] for each in report.failed_calls
    ]:
        yield Table([["error", f"of {count(calls, 'call')}"], *rows])


def _rollout(points: list[RolloutFigures]) -> Iterator[Block]:
    if not points:
        return
    header = ["operating point", "calls", "errors", "tokens", "saved if live", "billed"]
    rows = [
        [point.operating_point, *_sums([point]), *_percentiles(point.latency_ms)]
        for point in points
    ]
    if len(points) > 1:
        rows.append(["(all)", *_sums(points), *_percentiles(None)])
    yield Table([header + _PERCENTILES, *rows])
    if any(point.latency_ms and point.latency_ms.source == "engine" for point in points):
        yield "* The engine's own time, since the round trip was not recorded."
    if any(point.tokens_in_all_calls != point.tokens_before for point in points):
        yield "The saving is over all calls. Failed ones save nothing, and their size is estimated."
    yield {
        point.operating_point: ", ".join(f"{why}\xa0{n:,}" for why, n in point.reasons.items())
        for point in points
    }
    for title, bars_of in _CHARTS.items():
        if groups := {point.operating_point: bars for point in points if (bars := bars_of(point))}:
            yield Chart(title, groups)
    for point in points:
        if point.tokens_before or len(points) == 1:
            yield _break_even(point, f" with {point.operating_point}" if len(points) > 1 else "")


def _sums(points: list[RolloutFigures]) -> list[str]:
    names = ("calls", "errors", "tokens_in_all_calls", "tokens_saved_if_live", "tokens_billed")
    calls, errors, sent, saved, billed = (sum(getattr(p, name) for p in points) for name in names)
    return [f"{calls:,}", f"{errors:,}", f"{sent:,}", _share(saved, sent), f"{billed:,}"]


def _break_even(point: RolloutFigures, with_label: str) -> str:
    if not point.tokens_saved_if_live:
        return f"Going live{with_label} would save nothing, so it pays at no price."
    if point.break_even is None:
        return f"Going live{with_label} pays at any price, since nothing was billed."
    saved, ratio = point.tokens_saved_if_live, point.break_even
    is_exact = ratio == round(saved / max(1, point.tokens_billed), 4)
    bill = f"{point.tokens_billed:,} billed" if is_exact else "a bill estimated without `usage`"
    return (
        f"Going live{with_label} pays if a Needlepath token costs less than {ratio:.2f} of a"
        f" model's input token, or {ratio:.0%} of its price ({saved:,} saved for {bill})."
    )


def _reason_bars(point: RolloutFigures) -> list[Bar]:
    styles = {"selected": "passed", "screened": "passed"} | dict.fromkeys(_FAULTS, "failed")
    return [
        Bar(reason, calls, _share(calls, point.calls), styles.get(reason, "plain"))
        for reason, calls in point.reasons.items()
    ]


def _token_bars(point: RolloutFigures) -> list[Bar]:
    sent, saved, billed = point.tokens_in_all_calls, point.tokens_saved_if_live, point.tokens_billed
    return [
        Bar("in all calls", sent, f"{sent:,}"),
        Bar("saved if live", saved, _share(saved, sent), "passed"),
        Bar("billed", billed, f"{billed:,}"),
    ]


def _latency_bars(point: RolloutFigures) -> list[Bar]:
    latency = point.latency_ms
    values = (latency.p50, latency.p95, latency.p99) if latency else ()
    return list(map(Bar, _PERCENTILES, values, _percentiles(latency)))


_CHARTS = {"Calls by reason": _reason_bars, "Tokens": _token_bars, "Latency": _latency_bars}


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({part / whole:.0%})" if whole > 0 else f"{part:,}"


def _percentiles(latency: Latency | None) -> list[str]:
    if latency is None:
        return ["-"] * 3
    mark = "*" if latency.source == "engine" else ""
    values = (latency.p50, latency.p95, latency.p99)
    return [(f"{value:,.0f}" if value >= 100 else f"{value:g}") + mark for value in values]


def comparison_sections(comparison: Comparison, *, in_full: bool) -> list[Section]:
    trials = comparison.operating_points
    missing = comparison.missing_evidence[1 if comparison.exit_status == 2 else 0 :]
    head: list[Block] = [f"Missing evidence: {cause}" for cause in missing]
    if len(comparison.smallest_budgets) > 1:
        head += [f"Under {_budget_verdict(*each)}." for each in comparison.smallest_budgets.items()]
    rows = [["operating point", "cases passed", "trimmed", "tokens saved", "billed", *_PERCENTILES]]
    for trial in trials:
        figures = [f"{trial.passed} of {len(trial.cases)}", str(trial.trimmed)]
        figures += [_share(trial.tokens_saved, trial.tokens_before), f"{trial.tokens_billed:,}"]
        rows.append([_trial_name(trial), *figures, *_percentiles(trial.latency_ms)])
    head += [Table(rows)] if trials else []

    regressed, failed = [], []
    for trial in trials:
        for case in trial.cases:
            if case.id in trial.regressions:
                regressed.append(_findings(f"REGRESSED under {_trial_name(trial)}:", case))
            elif case.findings:
                failed.append(_findings(f"failed under {_trial_name(trial)}:", case))
    run = {"Target": comparison.target, "Run": f"{comparison.time}, {comparison.tool}"}
    return [
        Section(_comparison_verdict(comparison), head, "passed" if comparison.ok else "failed"),
        *regressed,
        *failed,
        *([_every_case(trials)] if in_full and trials else []),
        Section("This run", [run, *comparison.notes]),
    ]


def _comparison_verdict(comparison: Comparison) -> str:
    if comparison.exit_status == 2:
        return f"NOT OK, for lack of evidence: {comparison.missing_evidence[0]}"
    first = comparison.operating_points[0].operating_point
    regressions = [name for trial in comparison.operating_points for name in trial.regressions]
    if regressions:
        names = _some(list(dict.fromkeys(regressions)))
        return f"NOT OK: {count(len(regressions), 'regression')} from {first} ({names})"
    if len(comparison.smallest_budgets) == 1:
        answer = _budget_verdict(first, comparison.smallest_budgets[first])
        return f"{'OK' if comparison.ok else 'NOT OK'}: under {answer}"
    return f"OK: every case that passes under {first} passes under the others"


def _budget_verdict(label: str, budget: int | None) -> str:
    if budget is None:
        return f"{label}, there is no budget that trims and lets every case pass"
    return f"{label}, the smallest budget at which every case passes is {budget}"


def _trial_name(trial: Trial) -> str:
    return f"{trial.operating_point} at {trial.budget}" if trial.budget else trial.operating_point


def _every_case(trials: list[Trial]) -> Section:
    rows = [["Case", *map(_trial_name, trials)]]
    for results in zip(*(trial.cases for trial in trials), strict=True):
        cells = [f"{_status(each)}: {case_outcome(each) or each.cause}" for each in results]
        rows.append([results[0].id, *cells])
    return Section("All cases", [Table(rows, has_figures=False)])
