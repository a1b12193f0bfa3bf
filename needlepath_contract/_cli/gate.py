"""The commands that end in a verdict on a server: `conformance`, `compare` and `check`."""

import os
import sys
from argparse import Namespace
from functools import partial
from typing import Any

from needlepath_contract._cli import output, target
from needlepath_contract._conformance.audit.rollout import SelectAudit
from needlepath_contract._conformance.cases.comparison import compare as compare_labels
from needlepath_contract._conformance.cases.loading import load_cases
from needlepath_contract._conformance.cases.running import Case
from needlepath_contract._conformance.live.baseline import read_baseline
from needlepath_contract._conformance.live.run import Plan, Run, refuse_key_as_label
from needlepath_contract._conformance.pacing import Pacer
from needlepath_contract._conformance.report.builder import Options, read_known_failures
from needlepath_contract._conformance.report.formats import as_html, as_json, as_junit, as_text
from needlepath_contract._conformance.report.model import Comparison, Report, made_printable
from needlepath_contract._http.target import environment
from needlepath_contract.errors import UnusableInputError

_FORMATS: dict[str, Any] = {"json": as_json, "junit": as_junit, "html": as_html}


def conformance(args: Namespace) -> int:
    if args.dry_run:
        output.print_dry_run(_plan(args).requests, target.name(args), args.max_requests)
        return 0

    # The JSON report may replace its own baseline, so that is read before anything is written.
    is_rolling = args.baseline and args.json and args.json.resolve() == args.baseline.resolve()
    inputs = [args.cases, args.known_failures, None if is_rolling else args.baseline]
    files = output.ReportFiles(args, _FORMATS, inputs)
    try:
        baseline = read_baseline(args.baseline) if args.baseline else None
    except UnusableInputError:
        with files.not_ok_on_error(Report):
            raise

    with files.not_ok_on_error(partial(Report, snapshot=baseline)):
        plan = _plan(args)
        with target.connect(args, args.fault) as server:
            limits = {"timeout": args.timeout, "max_requests": args.max_requests}
            report = Run(plan, server, baseline=baseline, **limits).report()
    # A run that reached no server has nothing to show but its cause.
    return output.finish(report, files, "" if report.standin is None else _text(report, args))


def _plan(args: Namespace) -> Plan:
    cases = load_cases(args.cases) if args.cases else []
    opt_in = {"key_in_url": args.probe_key_in_url, "oversize": args.probe_oversize}
    return Plan(target.operating_point(args), _options(args), cases, **opt_in)


def compare(args: Namespace) -> int:
    if args.dry_run:
        cases, labels, budgets = _what_to_compare(args)
        trials = [f"{label} at {size}" if size else label for label in labels for size in budgets]
        requests = [(f"{trial} {case.id}", case.tokens) for trial in trials for case in cases]
        output.print_dry_run(requests, target.name(args), args.max_requests)
        return 0

    files = output.ReportFiles[Comparison](args, {"json": as_json, "html": as_html}, [args.cases])
    with files.not_ok_on_error(Comparison):
        cases, labels, budgets = _what_to_compare(args)
        with target.connect(args) as server, Pacer(args.max_requests) as pacer:
            result = compare_labels(cases, labels, budgets, server, pacer, args.timeout)
    result = made_printable(result)
    if args.local:
        result.notes.append("This is the stand-in, whose labels differ only in screening.")
    return output.finish(result, files, _text(result, args) if result.operating_points else "")


def _what_to_compare(args: Namespace) -> tuple[list[Case], list[str], list[int | None]]:
    labels = list(dict.fromkeys(label.strip() for label in args.labels))
    budgets = sorted(set(args.budget or ()))
    if not all(labels) or (len(labels) < 2 and not budgets):
        raise UnusableInputError("compare needs two labels that differ, or else --budget")
    for label in labels:
        refuse_key_as_label(label, environment("api_key"))
    return load_cases(args.cases, min(budgets, default=None)), labels, budgets or [None]


def check(args: Namespace) -> int:
    files = output.ReportFiles(args, _FORMATS, [*args.files, args.tools, args.known_failures])
    with files.not_ok_on_error(Report):
        options, api_key = _options(args), environment("api_key")
        if args.contract == "needle":
            from needlepath_contract._conformance.audit.needle import audit_turns

            report = audit_turns(args.files, options, api_key, args.tools)
        elif args.tools:
            raise UnusableInputError("--tools needs --contract needle")
        else:
            report = SelectAudit(options, api_key).report(args.files, args.max_error_rate)
    saw_calls = report.totals["replies"] or report.operating_points
    return output.finish(report, files, _text(report, args) if saw_calls else "")


def _options(args: Namespace) -> Options:
    only = [pattern.strip() for given in args.only for pattern in given.split(",")]
    known_failures = read_known_failures(args.known_failures) if args.known_failures else []
    return Options(only=only, known_failures=known_failures, strict=args.strict)


def _text(result: Report | Comparison, args: Namespace) -> str:
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return as_text(result, colour=colour, verbose=getattr(args, "verbose", False))
