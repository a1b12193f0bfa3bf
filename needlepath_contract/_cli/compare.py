"""`compare`: run a team's cases under several operating points, or at several budgets."""

from argparse import Namespace

from needlepath_contract._cli import output, target
from needlepath_contract._conformance.cases.comparison import compare
from needlepath_contract._conformance.cases.loading import load_cases
from needlepath_contract._conformance.cases.running import Case
from needlepath_contract._conformance.live.run import refuse_key_as_label
from needlepath_contract._conformance.report.formats import as_html, as_json
from needlepath_contract._conformance.report.model import Comparison
from needlepath_contract._http.target import environment
from needlepath_contract.errors import UnusableInputError

_STANDIN_NOTE = (
    "This is the stand-in, not the vendor's engine. Its labels differ only in screening."
)


def run(args: Namespace) -> int:
    if args.dry_run:
        cases, labels, budgets = _read_arguments(args)
        suffixes = [f" at {budget}" if budget else "" for budget in budgets]
        trials = [label + suffix for label in labels for suffix in suffixes]
        requests = [(f"{trial} {case.id}", case.tokens) for trial in trials for case in cases]
        output.print_dry_run(requests, target.name(args), args.max_requests)
        return 0

    files = output.ReportFiles[Comparison](args, {"json": as_json, "html": as_html}, [args.cases])
    with files.not_ok_on_error(Comparison):
        cases, labels, budgets = _read_arguments(args)
        with target.connect(args) as server:
            comparison = compare(
                cases, labels, budgets, server, timeout=args.timeout, max_requests=args.max_requests
            )
    if args.local:
        comparison.notes.append(_STANDIN_NOTE)
    shown = output.as_text(comparison) if comparison.operating_points else ""
    return output.finish(comparison, files, shown)


def _read_arguments(args: Namespace) -> tuple[list[Case], list[str], list[int | None]]:
    labels = list(dict.fromkeys(label.strip() for label in args.labels))
    budgets = sorted(set(args.budget or ()))
    if not all(labels) or (len(labels) < 2 and not budgets):
        raise UnusableInputError(
            "compare needs two labels or more that differ, the one in use first, or else --budget"
        )
    for label in labels:
        refuse_key_as_label(label, environment("api_key"))
    return load_cases(args.cases, min(budgets, default=None)), labels, budgets or [None]
