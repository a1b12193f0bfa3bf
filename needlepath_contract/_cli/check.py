"""`check`: audit recorded traffic."""

from argparse import Namespace

from needlepath_contract._cli import output
from needlepath_contract._conformance.audit import Audit, NeedleAudit, SelectAudit, read_tools
from needlepath_contract._conformance.report import Report
from needlepath_contract._http.target import environment
from needlepath_contract.errors import UnusableInputError


def run(args: Namespace) -> int:
    inputs = [*args.files, args.tools, args.known_failures]
    files = output.ReportFiles(args, output.REPORT_FORMATS, inputs)
    with files.not_ok_on_error(Report):
        report = _audit(args).report(args.files)
    return output.publish(report, files, verbose=args.verbose)


def _audit(args: Namespace) -> Audit:
    options, api_key = output.options(args), environment("api_key")
    if args.contract == "needle":
        return NeedleAudit(options, api_key, read_tools(args.tools) if args.tools else None)
    if args.tools:
        raise UnusableInputError("--tools needs --contract needle")
    return SelectAudit(options, api_key)
