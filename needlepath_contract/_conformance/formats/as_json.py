"""JSON, for programs. A version may gain keys, and none of its keys changes its meaning."""

import json

import attrs

from needlepath_contract._conformance.report import Comparison, Report

REPORT_VERSION = 1
COMPARISON_VERSION = 1


def report(report: Report) -> str:
    verdict = {"version": REPORT_VERSION, "ok": report.ok, "summary": report.summary}
    return json.dumps(verdict | attrs.asdict(report), indent=2) + "\n"


def comparison(comparison: Comparison) -> str:
    verdict = {"version": COMPARISON_VERSION, "ok": comparison.ok}
    return json.dumps(verdict | attrs.asdict(comparison), indent=2) + "\n"
