"""One report as terminal text, JSON, JUnit XML and HTML. Its strings are printable already."""

import json
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from needlepath_contract._contract.schema import Json

_WORDS = {
    "passed": "passed",
    "failed": "FAILED",
    "warned": "warned",
    "not_exercised": "not exercised",
}
_COLOURS = {"passed": 32, "failed": 31, "warned": 33, "not_exercised": 2}
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --passed: light-dark(#17692f, #6fdc8c);
  --failed: light-dark(#b3261e, #ff8a80); --warned: light-dark(#8a5a00, #ffd166); }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.15rem; margin-top: 2rem; }
h3 { font-size: 1rem; margin: 0; }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .1rem 1rem; }
dt { opacity: .7; } dd { margin: 0; } dd, td, p { overflow-wrap: anywhere; }
section { border: 1px solid var(--line); border-radius: 6px; padding: .8rem 1rem; margin: .8rem 0; }
table { border-collapse: collapse; width: 100%; }
td, th { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0;
  border-top: 1px solid var(--line); }
@media (min-width: 50rem) { td:not(:last-child) { white-space: nowrap; } }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8882; padding: .6rem;
  font-size: 12px; }
.passed { color: var(--passed); } .failed { color: var(--failed); }
.warned { color: var(--warned); } .not_exercised { opacity: .65; font-style: italic; }
"""


def _facts(report: Json) -> dict[str, str]:
    server = {
        True: "the stand-in, not the vendor's service",
        False: "not the stand-in",
        None: "recorded",
    }
    totals = (
        f"{name.replace('_', ' ')} {value:,}"
        for name, value in report["totals"].items()
        if value is not None
    )
    return {
        "Target": report["target"],
        "Server": server[report["standin"]],
        "Policy version": ", ".join(report["policy_versions"]) or "not reported",
        "Totals": ", ".join(totals),
    }


def _verdict(report: Json) -> str:
    counts = ", ".join(f"{n} {_WORDS[status].lower()}" for status, n in report["summary"].items())
    known = sum(clause["known_failure"] for clause in report["clauses"])
    return f"{'OK' if report['ok'] else 'NOT OK'}: {counts}" + (
        f" ({known} known)" if known else ""
    )


def _status(clause: Json) -> str:
    return "known failure" if clause["known_failure"] else _WORDS[clause["status"]]


def _details(finding: Json) -> dict[str, str]:
    times = f" ({finding['count']:,} times)" if finding["count"] > 1 else ""
    return {
        "at": finding["path"],
        "expected": finding["expected"],
        "actual": finding["actual"],
        "seen in": "; ".join(finding["where"]) + times,
    }


def _finding_lines(clause: Json) -> Iterator[str]:
    for index, finding in enumerate(clause["findings"]):
        yield from (f"{name + ':':<10}{value}" for name, value in _details(finding).items())
        if finding["curl"] and index == 0:
            yield finding["curl"]


def _drift_lines(report: Json) -> Iterator[str]:
    for entry in report["drift"]:
        yield f"new {entry['kind']} {json.dumps(entry['name'])} in {entry['path']}"
        yield f"  add to {entry['paste_at']}:"
        yield f"    {entry['paste']}"


def _remarks(report: Json) -> list[str]:
    stale = (
        f"Known failure {problem}: remove the entry." for problem in report["stale_known_failures"]
    )
    return [*stale, *report["notes"]]


def terminal(report: Json, colour: bool = False) -> str:
    def paint(text: str, status: str) -> str:
        return f"\x1b[{_COLOURS[status]}m{text}\x1b[0m" if colour else text

    clauses = report["clauses"]
    lines = [f"{paint(f'{_status(c):<14}', c['status'])} {c['level']:<7}{c['id']}" for c in clauses]
    for clause in (clause for clause in clauses if clause["findings"]):
        lines += [
            "",
            f"{paint(_status(clause), clause['status'])} {clause['id']}: {clause['text']}",
        ]
        lines += [f"  {line}" for line in _finding_lines(clause)]
    if report["drift"]:
        lines += ["", "Drift from the spec (news, not a failure):"]
        lines += [f"  {line}" for line in _drift_lines(report)]
    lines += ["", *(f"{name + ':':<16}{value}" for name, value in _facts(report).items())]
    lines += [*_remarks(report), paint(_verdict(report), "passed" if report["ok"] else "failed")]
    return "\n".join(lines) + "\n"


def as_json(report: Json) -> str:
    return json.dumps(report, indent=2) + "\n"


def _add(parent: Element, tag: str, text: str | None = None, style: str = "") -> Element:
    child = SubElement(parent, tag, {"class": style} if style else {})
    child.text = text
    return child


def junit(report: Json) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=f"{report['contract']} conformance", errors="0")
    properties = _add(suite, "properties")
    for name, value in _facts(report).items():
        SubElement(properties, "property", name=name, value=value)
    for clause in report["clauses"]:
        case = SubElement(
            suite, "testcase", classname=clause["id"].split("/")[0], name=clause["id"]
        )
        details = "\n".join(_finding_lines(clause))
        if clause["known_failure"] or clause["status"] == "not_exercised":
            _add(case, "skipped", details).set("message", _status(clause))
        elif clause["status"] == "failed":
            _add(case, "failure", details).set("message", clause["text"])
        elif details:
            _add(case, "system-out", f"warned: {clause['text']}\n{details}")
    for problem in report["stale_known_failures"]:
        case = SubElement(suite, "testcase", classname="known-failures", name=problem)
        SubElement(case, "failure", message=f"{problem}: remove the entry")
    _add(suite, "system-out", "\n".join([*_drift_lines(report), *report["notes"]]))
    for attribute, path in (
        ("tests", "testcase"),
        ("failures", "*/failure"),
        ("skipped", "*/skipped"),
    ):
        suite.set(attribute, str(len(suite.findall(path))))
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, "unicode") + "\n"


def _definitions(parent: Element, facts: dict[str, str]) -> None:
    listing = _add(parent, "dl")
    for name, value in facts.items():
        _add(listing, "dt", name)
        _add(listing, "dd", value)


def html(report: Json) -> str:
    page, title = Element("html", lang="en"), f"{report['contract'].title()} conformance"
    head, body = _add(page, "head"), _add(page, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": policy})
    _add(head, "title", title)
    _add(head, "style", _STYLE)
    _add(body, "h1", title)
    _add(body, "h2", _verdict(report), "passed" if report["ok"] else "failed")
    _definitions(body, _facts(report) | {"Run": f"{report['time']}, {report['tool']}"})
    for remark in _remarks(report):
        _add(body, "p", remark)
    broken = [clause for clause in report["clauses"] if clause["findings"]]
    for clause in sorted(broken, key=lambda clause: (clause["known_failure"], clause["status"])):
        section = _add(body, "section")
        _add(section, "h3", f"{_status(clause)}: {clause['id']}", clause["status"])
        _add(section, "p", clause["text"].replace("`", ""))
        for finding in clause["findings"]:
            _definitions(section, _details(finding))
            if finding["curl"]:
                details = _add(section, "details")
                _add(details, "summary", "Reproduce with curl")
                _add(details, "pre", finding["curl"])
    if report["drift"]:
        _add(body, "h2", "Drift from the spec (news, not a failure)")
        _add(body, "pre", "\n".join(_drift_lines(report)))
    _add(body, "h2", "All clauses")
    table = _add(body, "table")
    header = _add(table, "tr")
    for name in ("Result", "Clause", "Level", "Rule"):
        _add(header, "th", name)
    for clause in report["clauses"]:
        row = _add(table, "tr")
        _add(row, "td", _status(clause), clause["status"])
        for text in (clause["id"], clause["level"], clause["text"].replace("`", "")):
            _add(row, "td", text)
    return "<!doctype html>\n" + tostring(page, "unicode", method="html") + "\n"
