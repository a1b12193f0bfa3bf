"""A report or a comparison as text: for a terminal, or as HTML, JUnit XML or JSON.

The strings of a report are printable already, and XML and HTML are built as trees, so nothing here
escapes text by hand.
"""

import json
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import attrs

from needlepath_contract._conformance.report import layout
from needlepath_contract._conformance.report.layout import Block, Chart, Curl
from needlepath_contract._conformance.report.model import JSON_VERSION, Comparison, Report

_COLOURS = {"passed": 32, "failed": 31, "warned": 33, "not_exercised": 2, "": 1}
_CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; --line: #8884; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; line-height: 1.3; } h2 { font-size: 1.05rem; margin: 0; }
section, body > details { border-top: 1px solid var(--line); padding: .8rem 0; }
section:first-child { border: 0; } summary { cursor: pointer; } summary h2 { display: inline; }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .1rem 1rem; }
dt { opacity: .7; } dd { margin: 0; } dd, p, h1, h2 { overflow-wrap: anywhere; }
p, dl, div { margin: .5rem 0; } div { overflow-x: auto; } table { border-collapse: collapse; }
td, th { text-align: right; white-space: nowrap; padding: .3rem 1.2rem .3rem 0;
  border-bottom: 1px solid var(--line); } :is(td, th):first-child { text-align: left; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8882; padding: .6rem; }
.passed { color: light-dark(#17692f, #6fdc8c); } .failed { color: light-dark(#b3261e, #ff8a80); }
.warned { color: light-dark(#8a5a00, #ffd166); } .not_exercised { opacity: .65; }
figure { display: inline-block; vertical-align: top; width: 20rem; margin: 0 1.5rem 0 0; }
figcaption { font-weight: 600; } svg { width: 6rem; height: .7rem; fill: #8596ad; }
"""


def as_json(result: Report | Comparison) -> str:
    verdict: dict[str, object] = {"version": JSON_VERSION, "ok": result.ok}
    if isinstance(result, Report):
        verdict["summary"] = result.summary
    return json.dumps(verdict | attrs.asdict(result), indent=2) + "\n"


def as_text(result: Report | Comparison, *, colour: bool = False, verbose: bool = False) -> str:
    """For a terminal. Unless `verbose`, one fault fits on a screen."""
    lines = []
    for section in layout.sections(result, in_full=verbose):
        heading = section.heading
        lines += [f"\x1b[{_COLOURS[section.style]}m{heading}\x1b[0m" if colour else heading]
        lines += [*(f"  {line}" for line in _lines(section.blocks)), ""]
    return "\n".join(lines)


def _lines(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, str):
            yield block
        elif isinstance(block, dict):
            width = max(map(len, block)) + 2
            yield from (f"{name + ':':<{width}}{value}" for name, value in block.items())
        elif isinstance(block, list):
            yield from columns(block)
        elif isinstance(block, Curl):
            yield block.line


def columns(rows: list[list[str]]) -> list[str]:
    """A table as lines. The first column is set to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)])
        for name, *cells in rows
    ]


def as_html(result: Report | Comparison) -> str:
    """One page that needs no other file, and runs no script."""
    page = Element("html", lang="en")
    head, body = _add(page, "head"), _add(page, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _CONTENT_POLICY})
    title = f"{result.contract.title()} conformance" if isinstance(result, Report) else "Comparison"
    _add(head, "title", f"{'OK' if result.ok else 'NOT OK'}: {title}")
    _add(head, "style", _STYLE)

    for number, section in enumerate(layout.sections(result, in_full=True)):
        parent = _add(body, "details" if section.is_folded else "section")
        holder = _add(parent, "summary") if section.is_folded else parent
        _add(holder, "h2" if number else "h1", section.heading, section.style)
        for block in section.blocks:
            _add_block(parent, block)
    return "<!doctype html>\n" + tostring(page, "unicode", method="html") + "\n"


def _add(parent: Element, tag: str, text: str | None = None, style: str = "") -> Element:
    child = SubElement(parent, tag, {"class": style} if style else {})
    child.text = text
    return child


def _add_block(parent: Element, block: Block) -> None:
    if isinstance(block, str):
        _add(parent, "p", block)
    elif isinstance(block, dict):
        listing = _add(parent, "dl")
        for name, value in block.items():
            _add(listing, "dt", name)
            _add(listing, "dd", value)
    elif isinstance(block, list):
        table = _add(_add(parent, "div"), "table")
        for number, cells in enumerate(block):
            row = _add(table, "tr")
            for cell in cells:
                _add(row, "td" if number else "th", cell)
    elif isinstance(block, Curl):
        details = _add(parent, "details")
        _add(details, "summary", "Reproduce with curl")
        _add(details, "pre", block.line)
    else:
        _add_chart(_add(parent, "figure"), block)


def _add_chart(figure: Element, chart: Chart) -> None:
    _add(figure, "figcaption", chart.title)
    listing, largest = _add(figure, "dl"), max(1, *chart.bars.values())
    for name, value in chart.bars.items():
        _add(listing, "dt", name)
        bar = _add(_add(listing, "dd"), "svg")
        SubElement(bar, "rect", width=f"{max(0, value) / largest:.1%}", height="100%")
        bar.tail = f" {value:,}"


def as_junit(report: Report) -> str:
    """One test for each change, each fault of the run itself, and each clause or case."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=f"{report.contract} conformance")
    suite.set("timestamp", report.time.removesuffix("+00:00"))
    properties = SubElement(suite, "properties")
    for name, value in layout.facts(report).items():
        SubElement(properties, "property", name=name, value=value)

    def add_test(group: str, name: str, seconds: float = 0.0) -> Element:
        return SubElement(suite, "testcase", classname=group, name=name, time=f"{seconds:.3f}")

    faults = [("baseline", f"changed: {each.name}", each.detail) for each in report.changes]
    if report.missing_evidence:
        faults.append(("evidence", "evidence", "NOT OK: " + "; ".join(report.missing_evidence)))
    if report.has_too_many_errors:
        faults.append(("errors", "error-rate", layout.error_rate(report)))
    for entry in report.stale_known_failures:
        faults.append(("known-failures", entry, f"{entry}: remove the entry"))
    for group, name, message in faults:
        SubElement(add_test(group, name), "failure", message=message).text = message

    for result in report.clauses:
        test = add_test(result.id.split("/")[0], result.id, result.seconds)
        details = "\n".join(_lines(layout.finding_blocks(result.findings, with_curl=True)))
        if result.known_failure or result.status == "not_exercised":
            why = "known failure" if result.known_failure else "not exercised"
            SubElement(test, "skipped", message=why).text = result.cause or details
        elif result.status == "failed":
            SubElement(test, "failure", message=layout.headline(result)).text = details
        elif result.status == "warned":
            SubElement(test, "system-out").text = f"warned: {result.text}\n{details}"
        elif result.reason:
            SubElement(test, "system-out").text = layout.case_outcome(result)
    SubElement(suite, "system-out").text = as_text(report)

    paths = {"tests": "testcase", "failures": "*/failure", "skipped": "*/skipped"}
    totals = {name: str(len(suite.findall(path))) for name, path in paths.items()}
    for element in (root, suite):
        element.attrib.update(totals, errors="0", time=f"{report.seconds:.3f}")
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, "unicode") + "\n"
