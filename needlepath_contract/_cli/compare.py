"""`compare`: run a team's cases under several operating points."""

from argparse import Namespace

import attrs

from needlepath_contract._cli import output, target
from needlepath_contract._conformance.case_files import load_cases
from needlepath_contract._conformance.comparison import compare
from needlepath_contract._conformance.plan import refuse_key_as_label
from needlepath_contract._conformance.report import Comparison
from needlepath_contract._http.target import environment
from needlepath_contract.errors import UnusableInputError

_STANDIN_NOTE = (
    "This is the stand-in, not the vendor's engine. Its labels differ only in screening."
)


def run(args: Namespace) -> int:
    labels = [label.strip() for label in args.labels]
    if len(labels) < 2 or not all(labels):
        raise UnusableInputError(
            "compare needs two labels or more: the one in use, then the others"
        )
    for label in labels:
        refuse_key_as_label(label, environment("api_key"))
    if args.dry_run:
        cases = load_cases(args.cases)
        requests = [(f"{label} {case.id}", case.tokens) for label in labels for case in cases]
        output.print_dry_run(requests, target.name(args), args.max_requests)
        return 0

    files = output.ReportFiles(args, output.COMPARISON_FORMATS, [args.cases])
    with files.not_ok_on_error(Comparison):
        cases = load_cases(args.cases)
        with target.connect(args) as server:
            comparison = compare(
                cases, labels, server, timeout=args.timeout, max_requests=args.max_requests
            )
    if args.local:
        comparison = attrs.evolve(comparison, notes=[*comparison.notes, _STANDIN_NOTE])
    shown = output.terminal().comparison(comparison) if comparison.operating_points else ""
    return output.finish(comparison, files, shown)
