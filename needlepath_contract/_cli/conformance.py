"""`conformance`: run the suite, and a team's own cases, against a server."""

import sys
from argparse import Namespace
from functools import partial

from needlepath_contract._cli import output, target, tell
from needlepath_contract._conformance.cases.loading import load_cases
from needlepath_contract._conformance.live.baseline import read_baseline
from needlepath_contract._conformance.live.run import Plan, Run, make_plan
from needlepath_contract._conformance.report.model import Report
from needlepath_contract.errors import UnusableInputError


def run(args: Namespace) -> int:
    if args.dry_run:
        if args.baseline:
            read_baseline(args.baseline)
        output.print_dry_run(_plan(args).requests, target.name(args), args.max_requests)
        return 0

    # The JSON report may replace its own baseline, so that is read before anything is written.
    inputs = [args.cases, args.known_failures]
    if args.baseline and (not args.json or args.json.resolve() != args.baseline.resolve()):
        inputs.append(args.baseline)
    files = output.ReportFiles(args, output.REPORT_FORMATS, inputs)
    try:
        baseline = read_baseline(args.baseline) if args.baseline else None
    except UnusableInputError:
        with files.not_ok_on_error(Report):
            raise

    with files.not_ok_on_error(partial(Report, snapshot=baseline)):
        plan = _plan(args)
        with target.connect(args, args.fault) as server:
            report = Run(
                plan,
                server,
                timeout=args.timeout,
                max_requests=args.max_requests,
                baseline=baseline,
                progress=_show_progress,
            ).report()
    if _is_watched():
        tell("\r\x1b[K")
    return output.publish(report, files, verbose=args.verbose)


def _plan(args: Namespace) -> Plan:
    return make_plan(
        target.operating_point(args),
        output.options(args),
        load_cases(args.cases) if args.cases else [],
        key_in_url=args.probe_key_in_url,
        oversize=args.probe_oversize,
    )


def _is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _show_progress(done: int, total: int) -> None:
    if _is_watched():
        tell(f"\r\x1b[K{done}/{total} requests")
    elif done % 15 == 0 or done == total:
        tell(f"{done}/{total} requests\n")
