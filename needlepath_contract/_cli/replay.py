"""`replay`: measure the trimmer on recorded agent runs."""

import json
from argparse import Namespace
from pathlib import Path

import attrs

from needlepath_contract._cli import output, target
from needlepath_contract._conformance.pacing import Pacer
from needlepath_contract._conformance.report.formats import columns
from needlepath_contract._conformance.report.model import made_printable
from needlepath_contract._replay.figures import Row
from needlepath_contract._replay.runs import find_files, read_file, read_runs
from needlepath_contract._replay.session import MeteredClient, Replay, plan, replay
from needlepath_contract._text import count

_REPORT_VERSION = 1
_DEFAULT_BUDGET = 2000
# To be worth anything, the service has to beat each free method by this much in some figure.
_MARGIN = 0.01

METHODS = {
    "no_trimming": "no trimming",
    "start_and_end": "plain start and end",
    "without_service": "our cut, without the service",
    "with_service": "our cut, with the service",
}
TITLES = ["Values kept", "With context", "Clean runs", "Model cost", "Bill"]
_SURVIVAL = ("kept", "kept_with_context", "clean")


def run(args: Namespace) -> int:
    names, budgets = find_files(args.runs), sorted(set(args.budget or [_DEFAULT_BUDGET]))
    if args.dry_run:
        output.print_dry_run(plan(read_runs(names), budgets), target.name(args), args.max_requests)
        return 0

    files = output.ReportFiles(args, {"json": _as_json}, names)
    pacer = Pacer(args.max_requests)
    with (
        files.not_ok_on_error(Replay),
        target.connect(args) as server,
        MeteredClient(
            server.key, server.name, target.operating_point(args), pacer, args.timeout
        ) as client,
        pacer,
    ):
        # A first reading finds any bad line before a request is billed. A pipe has only one.
        for name in names:
            if name != "-" and not Path(name).is_fifo():
                for _ in read_file(name):
                    pass
        report = made_printable(replay(read_runs(names), budgets, client))
    return output.finish(report, files, _as_text(report, args.local) if report.rows else "")


def _as_json(report: Replay) -> str:
    verdict = {"version": _REPORT_VERSION, "ok": report.exit_status == 0}
    return json.dumps(verdict | attrs.asdict(report), indent=2) + "\n"


def cells(row: Row) -> list[str]:
    formats = dict.fromkeys(_SURVIVAL, ".1%") | {"model_cost": ".2f", "bill": ".2f"}
    return ["-" if row[name] is None else f"{row[name]:{spec}}" for name, spec in formats.items()]


def _as_text(report: Replay, is_local: bool) -> str:
    untrimmed = report.rows[0]
    table = [[METHODS[row["method"]], str(row["budget"] or ""), *cells(row)] for row in report.rows]
    lines = [
        f"{count(untrimmed['runs'], 'run')}, {count(untrimmed['values'], 'value')} taken from tool"
        f" results, {count(report.requests, 'request')} sent.\n",
        *columns([["Trimming", "Budget", *TITLES], *table]),
        f"\nModel cost and bill are shares of the untrimmed cost, {untrimmed['model_tokens']:,}"
        " tokens.\nNo model ran, so these figures are not task success.",
    ]
    if len(untrimmed["kinds"]) > 1:
        lines.append(f"Each figure is the mean over {len(untrimmed['kinds'])} kinds of run.")
    if is_local:
        lines.append("This is the stand-in. It says nothing of the vendor's engine.")
    if not report.missing_evidence:
        lines.append("")
        for budget in dict.fromkeys(row["budget"] for row in report.rows[1:]):
            *free, ours = (row for row in report.rows if row["budget"] in (None, budget))
            lines.append(f"At budget {budget}, the service {_verdict(ours, free)}.")
    return "\n".join(lines) + "\n"


def _verdict(ours: Row, free: list[Row]) -> str:
    """Whether the service earns its price. We know no prices, so a gain is set beside its bill."""
    if not ours["selections"]:
        return "never selected anything" if ours["calls"] else "had no result large enough to cut"
    for other in free:
        gains = [ours[name] - other[name] for name in _SURVIVAL]
        if max(*gains, other["model_cost"] - ours["model_cost"]) < _MARGIN:
            return f'does not earn its price: "{METHODS[other["method"]]}" does as well, for free'
    billed = count(ours["tokens_billed"], "token")
    return f"earns its price if its gain over the row above it is worth {billed} billed"
