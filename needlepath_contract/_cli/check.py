"""`check`: audit recorded traffic."""

from argparse import Namespace

from needlepath_contract._cli import output
from needlepath_contract._conformance.audit.rollout import SelectAudit
from needlepath_contract._conformance.report.model import Report
from needlepath_contract._http.target import environment
from needlepath_contract.errors import UnusableInputError


def run(args: Namespace) -> int:
    inputs = [*args.files, args.tools, args.known_failures]
    files = output.ReportFiles(args, output.REPORT_FORMATS, inputs)
    with files.not_ok_on_error(Report):
        options, api_key = output.options(args), environment("api_key")
        if args.contract == "needle":
            from needlepath_contract._conformance.audit.needle import audit_turns

            report = audit_turns(args.files, options, api_key, args.tools)
        elif args.tools:
            raise UnusableInputError("--tools needs --contract needle")
        else:
            report = SelectAudit(options, api_key).report(args.files, args.max_error_rate)
    return output.publish(report, files, verbose=args.verbose)
