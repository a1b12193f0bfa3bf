"""`conformance` and `check`."""

import os
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from needlepath_contract._cli import fail, target
from needlepath_contract._conformance import reports
from needlepath_contract._conformance.tally import Options, Tally, read_known_failures
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.schema import Json
from needlepath_contract._contract.table import ClauseTable
from needlepath_contract._text import count
from needlepath_contract.errors import UnusableInputError

_WRITERS = {"json": reports.as_json, "junit": reports.junit, "html": reports.html}


def conformance(args: Namespace) -> int:
    from needlepath_contract._conformance.probes import plan
    from needlepath_contract._conformance.runner import Run, needed
    from needlepath_contract._http.target import Target

    tally, label = _tally(CLAUSES, args), target.operating_point(args)
    probes = needed(plan(label, args.probe_key_in_url, args.probe_oversize), tally)
    if args.dry_run:
        where = "the stand-in" if args.local else Target(target.base_url(args), "unused").name
        probes = probes[: args.max_requests]
        for probe in probes:
            print(f"{probe.name:<26}{probe.tokens:>6,} tokens")
        cost = count(sum(probe.tokens for probe in probes), "input token")
        print(f"{count(len(probes), 'request')} to {where}, about {cost}. Nothing was sent.")
        return 0
    _prepare_outputs(args, [])
    if label is None:
        tally.notes.append("No operating point was pinned, so the server's default ran.")
    with target.connect(args) as (url, key):
        report = Run(Target(url, key), tally, args.timeout, args.max_requests)(probes, _progress)
    return _publish(report, args)


def check(args: Namespace) -> int:
    from needlepath_contract._conformance import audit, recordings
    from needlepath_contract.needle import _rules as rules
    from needlepath_contract.needle._tools import Tools

    tools = None
    if args.tools:
        if args.contract != "needle":
            raise UnusableInputError("--tools needs --contract needle")
        found = [value for _, value in recordings.values(args.tools)]
        if error := next((v for v in found if isinstance(v, UnusableInputError)), None):
            raise error
        tools = Tools(
            tool for value in found for tool in (value if isinstance(value, list) else [value])
        )
    needle = args.contract == "needle"
    tally = _tally(rules.CLAUSES if needle else CLAUSES, args)
    _prepare_outputs(args, [*args.files, args.tools])
    read = partial(audit.read_envelope, tools) if needle else audit.read_selection
    problems = audit.audit(args.files, read, tally, target.variable("API_KEY"))
    status = 2
    if tally.exchanges:
        tally.notes += [f"Not read: {problem}" for problem in problems]
        report = tally.report(args.contract, ", ".join(args.files), None, replies=tally.exchanges)
        status = _publish(report | {"ok": report["ok"] and not problems}, args)
    return fail("\n".join(problems)) if problems else status


def _tally(table: ClauseTable[Any], args: Namespace) -> Tally:
    only = [pattern.strip() for given in args.only for pattern in given.split(",")]
    known = read_known_failures(args.known_failures) if args.known_failures else []
    return Tally(table, Options(only, known, args.strict))


def _prepare_outputs(args: Namespace, inputs: list[str | None]) -> None:
    """Find out now if a report cannot be written, before any request is billed."""
    taken = {Path(name).resolve() for name in [*inputs, args.known_failures] if name}
    for path in filter(None, (getattr(args, name) for name in _WRITERS)):
        if path.resolve() in taken:
            raise UnusableInputError(f"{path} is an input or another report: choose another name")
        taken.add(path.resolve())
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UnusableInputError(f"{path}: cannot be written")


def _progress(done: int, total: int, name: str) -> None:
    if sys.stderr.isatty():
        line = f"{done}/{total} {name}" if done < total else ""
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
    elif done % 15 == 0 or done == total:
        print(f"{done}/{total} probes", file=sys.stderr)


def _publish(report: Json, args: Namespace) -> int:
    for name, write in _WRITERS.items():
        if path := getattr(args, name):
            path.write_text(write(report), "utf-8")
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    sys.stdout.write(reports.terminal(report, colour))
    return 0 if report["ok"] else 1
