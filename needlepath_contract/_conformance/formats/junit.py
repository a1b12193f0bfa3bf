"""JUnit XML, with one test for each clause or case, and one for each fault of the run itself."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from needlepath_contract._conformance.formats import wording
from needlepath_contract._conformance.report import ClauseResult, Report

_COUNTS = {
    "tests": "testcase",
    "failures": "*/failure",
    "errors": "*/error",
    "skipped": "*/skipped",
}


def report(report: Report) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=f"{report.contract} conformance")
    suite.set("timestamp", report.time.removesuffix("+00:00"))
    properties = SubElement(suite, "properties")
    for name, value in wording.facts(report).items():
        SubElement(properties, "property", name=name, value=value)

    for result in report.clauses:
        _add_result(suite, result)
    if report.missing_evidence:
        message = "NOT OK: " + "; ".join(report.missing_evidence)
        failure = SubElement(_add_test(suite, "evidence", "evidence"), "failure", message=message)
        failure.text = "\n".join(wording.missing_evidence(report))
    for entry in report.stale_known_failures:
        test = _add_test(suite, "known-failures", entry)
        SubElement(test, "failure", message=f"{entry}: remove the entry")
    remarks = [*wording.drift_lines(report), *report.notes, wording.verdict(report)]
    SubElement(suite, "system-out").text = "\n".join(remarks)

    totals = {name: str(len(suite.findall(path))) for name, path in _COUNTS.items()}
    for element in (root, suite):
        element.attrib.update(totals, time=f"{report.seconds:.3f}")
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, "unicode") + "\n"


def _add_test(suite: Element, group: str, name: str, seconds: float = 0.0) -> Element:
    return SubElement(suite, "testcase", classname=group, name=name, time=f"{seconds:.3f}")


def _add_result(suite: Element, result: ClauseResult) -> None:
    test = _add_test(suite, result.id.split("/")[0], result.id, result.seconds)
    details = "\n".join(wording.finding_lines(result.findings, with_curl=True))
    if result.known_failure or result.status == "not_exercised":
        SubElement(test, "skipped", message=wording.status(result)).text = result.cause or details
    elif result.status == "failed":
        SubElement(test, "failure", message=wording.headline(result)).text = details
    elif result.status == "warned":
        SubElement(test, "system-out").text = f"warned: {result.text}\n{details}"
    elif result.reason:
        SubElement(test, "system-out").text = wording.case_outcome(result)
