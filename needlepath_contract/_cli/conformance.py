"""`conformance`: run the suite, and a team's own cases, against a server."""

import sys
from argparse import Namespace

from needlepath_contract._cli import output, target, tell
from needlepath_contract._conformance.cases import Case
from needlepath_contract._conformance.plan import Plan, make_plan
from needlepath_contract._conformance.report import Report
from needlepath_contract._conformance.suite import Run
from needlepath_contract._text import printable

_REQUESTS_TO_A_LINE = 15


def run(args: Namespace) -> int:
    if args.dry_run:
        plan = _plan(args)
        requests = [(probe.name, probe.tokens) for probe in plan.probes]
        requests += [(case.id, case.tokens) for case in plan.cases]
        output.print_dry_run(requests, target.name(args), args.max_requests)
        return 0

    files = output.ReportFiles(args, output.REPORT_FORMATS, [args.cases, args.known_failures])
    with files.not_ok_on_error(Report):
        plan = _plan(args)
        with target.connect(args, args.fault) as server:
            report = Run(
                plan,
                server,
                timeout=args.timeout,
                max_requests=args.max_requests,
                progress=_show_progress,
            ).report()
    _end_progress()
    return output.publish(report, files, verbose=args.verbose)


def _plan(args: Namespace) -> Plan:
    cases: list[Case] = []
    if args.cases:
        from needlepath_contract._conformance.case_files import load_cases

        cases = load_cases(args.cases)
    return make_plan(
        target.operating_point(args),
        output.options(args),
        cases,
        key_in_url=args.probe_key_in_url,
        oversize=args.probe_oversize,
    )


def _is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _show_progress(done: int, total: int, name: str) -> None:
    if _is_watched():
        tell(f"\r\x1b[K{done}/{total} {printable(name)}")
    elif done % _REQUESTS_TO_A_LINE == 0 or done == total:
        tell(f"{done}/{total} requests\n")


def _end_progress() -> None:
    if _is_watched():
        tell("\r\x1b[K")
