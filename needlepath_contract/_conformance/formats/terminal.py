"""For a terminal: failures first and passes folded, so that one fault fits on a screen."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator

from needlepath_contract._conformance.formats import wording
from needlepath_contract._conformance.report import CASE_PREFIX, ClauseResult, Comparison, Report
from needlepath_contract._text import count

_COLOURS = {"passed": 32, "failed": 31, "warned": 33, "not_exercised": 2}
_WIDTH = 100
_MARGIN = 16
_MOST_FINDINGS = 3
_MOST_IDS = 4


class Terminal:
    def __init__(self, *, colour: bool = False, verbose: bool = False) -> None:
        self._colour = colour
        self._verbose = verbose

    def report(self, report: Report) -> str:
        broken = wording.worst_first(report.clauses)
        facts = [f"{name + ':':<{_MARGIN}}{value}" for name, value in wording.facts(report).items()]
        verdict = self._paint(wording.verdict(report), "passed" if report.ok else "failed")
        return _paragraphs(
            *(self._findings(wording.status(result), result) for result in broken),
            [self._paint(problem, "failed") for problem in wording.problems(report)],
            self._every_result(report) if self._verbose else self._folded_results(report),
            _drift(report),
            _rollout(report),
            [*facts, *report.notes, *self._hint(broken), verdict],
        )

    def comparison(self, comparison: Comparison) -> str:
        failures = wording.comparison_failures(comparison)
        verdict = wording.comparison_verdict(comparison)
        return _paragraphs(
            [self._paint(problem, "failed") for problem in wording.missing_evidence(comparison)],
            *(self._findings(f"{heading}:", case) for _, heading, case in failures),
            _columns(wording.comparison_table(comparison)),
            [
                f"Target: {comparison.target}",
                *comparison.notes,
                self._paint(verdict, "passed" if comparison.ok else "failed"),
            ],
        )

    def _findings(self, heading: str, result: ClauseResult) -> Iterator[str]:
        yield f"{self._paint(heading, result.status)} {result.id}: {wording.headline(result)}"
        is_whole = self._verbose or result.id.startswith(CASE_PREFIX)
        shown = result.findings if is_whole else result.findings[:_MOST_FINDINGS]
        for line in wording.finding_lines(shown, with_curl=self._verbose):
            yield f"  {line}"
        if len(shown) < len(result.findings):
            yield f"  and at {count(len(result.findings) - len(shown), 'more path')}"

    def _every_result(self, report: Report) -> Iterator[str]:
        for result in report.clauses:
            remark = result.cause or wording.case_outcome(result)
            text = f"{result.level:<7}{result.id}" + (f" ({remark})" if remark else "")
            yield self._in_margin(wording.status(result), result.status) + text

    def _folded_results(self, report: Report) -> Iterator[str]:
        passed = [result for result in report.clauses if result.status == "passed"]
        cases = [result for result in passed if result.id.startswith(CASE_PREFIX)]
        groups = Counter(result.id.split("/")[0] for result in passed if not result.reason)
        listed = ", ".join(f"{group}\xa0{number}" for group, number in groups.items())
        for number, line in enumerate(textwrap.wrap(listed, _WIDTH - _MARGIN)):
            yield self._in_margin("" if number else "passed", "passed") + line.replace("\xa0", " ")
        for case in cases:
            yield f"{self._in_margin('passed', 'passed')}{case.id} ({wording.case_outcome(case)})"

        for number, (cause, ids) in enumerate(wording.unexercised_by_cause(report).items()):
            subject = ", ".join(ids) if len(ids) <= _MOST_IDS else _many(ids)
            margin = self._in_margin("" if number else "not exercised", "not_exercised")
            yield f"{margin}{subject}: {cause}"

    def _hint(self, broken: list[ClauseResult]) -> list[str]:
        has_curl = any(finding.curl for result in broken for finding in result.findings)
        return ["--verbose shows a curl line for each."] if has_curl and not self._verbose else []

    def _in_margin(self, word: str, status: str) -> str:
        return self._paint(f"{word:<{_MARGIN}}", status)

    def _paint(self, text: str, status: str) -> str:
        return f"\x1b[{_COLOURS[status]}m{text}\x1b[0m" if self._colour else text


def _paragraphs(*paragraphs: Iterable[str]) -> str:
    texts = ["\n".join(lines) for lines in paragraphs]
    return "\n\n".join(filter(None, texts)) + "\n"


def _many(ids: list[str]) -> str:
    return count(len(ids), "case" if ids[0].startswith(CASE_PREFIX) else "clause")


def _drift(report: Report) -> Iterator[str]:
    if report.drift:
        yield f"{wording.DRIFT_HEADING}:"
        yield from (f"  {line}" for line in wording.drift_lines(report))


def _rollout(report: Report) -> Iterator[str]:
    if not report.operating_points:
        return
    header, *rows = _columns(wording.rollout_table(report))
    yield f"{wording.ROLLOUT_HEADING}:"
    yield f"  {header}"
    for row, point in zip(rows, report.operating_points, strict=True):
        yield f"  {row}"
        yield "    " + ", ".join(f"{reason} {calls:,}" for reason, calls in point.reasons.items())
    yield from (f"  {remark}" for remark in wording.latency_remarks(report))


def _columns(table: wording.Table) -> list[str]:
    """The first column is set to the left, and the figures to the right."""
    name_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = []
    for name, *figures in table:
        cells = [figure.rjust(width) for figure, width in zip(figures, widths, strict=True)]
        lines.append("  ".join([name.ljust(name_width), *cells]))
    return lines
