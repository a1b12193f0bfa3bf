"""One HTML page that needs no other file, and runs no script."""

from xml.etree.ElementTree import Element, SubElement, tostring

from needlepath_contract._conformance.formats import wording
from needlepath_contract._conformance.formats.charts import rollout_charts
from needlepath_contract._conformance.report import ClauseResult, Comparison, Report

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --passed: light-dark(#17692f, #6fdc8c);
  --failed: light-dark(#b3261e, #ff8a80); --warned: light-dark(#8a5a00, #ffd166); }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.15rem; margin-top: 2rem; }
h3 { font-size: 1rem; margin: 0; }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .1rem 1rem; }
dt { opacity: .7; } dd { margin: 0; } dd, p, h3 { overflow-wrap: anywhere; }
section { border: 1px solid var(--line); border-radius: 6px; padding: .8rem 1rem; margin: .8rem 0; }
.results, .figures { overflow-x: auto; } table { border-collapse: collapse; width: 100%; }
td, th { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0;
  border-top: 1px solid var(--line); }
td:not(:last-child), .figures td { white-space: nowrap; }
.results td:last-child { min-width: 12rem; }
.figures :is(td, th):not(:first-child) { text-align: right; font-variant-numeric: tabular-nums; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8882; padding: .6rem;
  font-size: 12px; }
.passed { color: var(--passed); } .failed { color: var(--failed); }
.warned { color: var(--warned); } .not_exercised { opacity: .65; font-style: italic; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr));
  gap: 1.5rem 2rem; margin-top: 1.5rem; }
figure { margin: 0; } figcaption { font-weight: 600; border-bottom: 1px solid var(--line); }
svg { width: 100%; max-width: 32rem; font-size: 12px; fill: currentColor; }
.plain { fill: light-dark(#7d8da3, #8596ad); } .gain { fill: var(--passed); }
.fault { fill: var(--failed); }
"""


def report(report: Report) -> str:
    page, body = _new_page(f"{report.contract.title()} conformance")
    _add(body, "h2", wording.verdict(report), "passed" if report.ok else "failed")
    for problem in wording.problems(report):
        _add(body, "p", problem, "failed")
    _add_definitions(body, wording.facts(report) | {"Run": f"{report.time}, {report.tool}"})
    for note in report.notes:
        _add(body, "p", note)
    for result in wording.worst_first(report.clauses):
        _add_findings(body, wording.status(result), result)

    if report.operating_points:
        _add(body, "h2", wording.ROLLOUT_HEADING)
        _add_table(body, wording.rollout_table(report), "figures")
        for remark in wording.latency_remarks(report):
            _add(body, "p", remark)
        _add(body, "div", style="charts").extend(rollout_charts(report.operating_points))
    if report.drift:
        _add(body, "h2", wording.DRIFT_HEADING)
        _add(body, "pre", "\n".join(wording.drift_lines(report)))
    _add_unexercised(body, report)
    _add_every_result(body, report.clauses)
    return _as_text(page)


def comparison(comparison: Comparison) -> str:
    page, body = _new_page("Operating points compared")
    _add(
        body, "h2", wording.comparison_verdict(comparison), "passed" if comparison.ok else "failed"
    )
    for problem in wording.missing_evidence(comparison):
        _add(body, "p", problem, "failed")
    run = f"{comparison.time}, {comparison.tool}"
    _add_definitions(body, {"Target": comparison.target, "Run": run})
    for note in comparison.notes:
        _add(body, "p", note)
    if comparison.operating_points:
        _add_table(body, wording.comparison_table(comparison), "figures")
        for _, heading, case in wording.comparison_failures(comparison):
            _add_findings(body, heading, case)
        _add_every_case(body, comparison)
    return _as_text(page)


def _new_page(title: str) -> tuple[Element, Element]:
    page = Element("html", lang="en")
    head, body = _add(page, "head"), _add(page, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    _add(head, "title", title)
    _add(head, "style", _STYLE)
    _add(body, "h1", title)
    return page, body


def _as_text(page: Element) -> str:
    return "<!doctype html>\n" + tostring(page, "unicode", method="html") + "\n"


def _add(parent: Element, tag: str, text: str | None = None, style: str = "") -> Element:
    child = SubElement(parent, tag, {"class": style} if style else {})
    child.text = text
    return child


def _add_definitions(parent: Element, facts: dict[str, str]) -> None:
    listing = _add(parent, "dl")
    for name, value in facts.items():
        _add(listing, "dt", name)
        _add(listing, "dd", value)


def _add_table(parent: Element, rows: wording.Table, style: str) -> Element:
    table = _add(_add(parent, "div", style=style), "table")
    for number, cells in enumerate(rows):
        row = _add(table, "tr")
        for cell in cells:
            _add(row, "td" if number else "th", cell)
    return table


def _add_findings(body: Element, heading: str, result: ClauseResult) -> None:
    section = _add(body, "section")
    _add(section, "h3", f"{heading}: {result.id}", result.status)
    _add(section, "p", wording.headline(result).replace("`", ""))
    for finding in result.findings:
        _add_definitions(section, wording.details(finding))
        if finding.curl:
            details = _add(section, "details")
            _add(details, "summary", "Reproduce with curl")
            _add(details, "pre", finding.curl)


def _add_unexercised(body: Element, report: Report) -> None:
    by_cause = wording.unexercised_by_cause(report)
    if by_cause:
        _add(body, "h2", "Not exercised")
        rows = [[cause.replace("`", ""), ", ".join(ids)] for cause, ids in by_cause.items()]
        _add_table(body, [["Cause", "Clauses"], *rows], "results")


def _add_every_result(body: Element, results: list[ClauseResult]) -> None:
    if not results:
        return
    _add(body, "h2", "All clauses")
    table = _add_table(body, [["Result", "Clause", "Level", "Rule"]], "results")
    for result in results:
        row = _add(table, "tr")
        _add(row, "td", wording.status(result), result.status)
        for text in (result.id, result.level, wording.headline(result).replace("`", "")):
            _add(row, "td", text)


def _add_every_case(body: Element, comparison: Comparison) -> None:
    labels = comparison.operating_points
    _add(body, "h2", "All cases")
    table = _add_table(body, [["Case", *(label.operating_point for label in labels)]], "results")
    for results in zip(*(label.cases for label in labels), strict=True):
        row = _add(table, "tr")
        _add(row, "td", results[0].id)
        for result in results:
            words = filter(None, [wording.status(result), wording.case_outcome(result)])
            _add(row, "td", ": ".join(words), result.status)
