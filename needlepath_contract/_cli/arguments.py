"""The commands and their options."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from needlepath_contract._version import __version__


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError("expected a whole number above 0")
    return int(text)


def seconds(text: str) -> float:
    if not 0 < float(text) <= 3600:
        raise ArgumentTypeError("expected seconds above 0 and at most 3600")
    return float(text)


def share(text: str) -> float:
    if text.endswith("%") or not 0 <= float(text) <= 1:
        raise ArgumentTypeError("expected a share from 0 to 1, such as 0.05")
    return float(text)


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="needlepath-contract",
        description="An independent conformance suite and toolbox for the Needlepath API.",
        epilog="Exit status: 0 all is well, 1 something was found, 2 the evidence is missing or the"
        " job could not be done.",
    )
    root.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    for add_command in (_conformance, _compare, _check, _replay, _select, _serve, _spec):
        add_command(commands)
    return root


def _command(commands: Any, name: str, run: str, summary: str) -> ArgumentParser:
    """`run` names the module and the function that do the job."""
    command: ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    command.set_defaults(run=run)
    return command


def _conformance(commands: Any) -> None:
    command = _command(commands, "conformance", "gate:conformance", "run the suite on a server")
    _target_options(command)
    _clause_options(command)
    _report_options(command, "json", "junit", "html")
    _cost_options(command)
    add = command.add_argument
    add("--cases", type=Path, metavar="FILE", help="also run your own cases")
    add("--baseline", type=Path, metavar="F", help="fail on changes since this JSON report")
    add("--probe-key-in-url", action="store_true", help="also try the real key in a URL")
    add("--probe-oversize", action="store_true", help="also send a body over 6 MB")
    add("--fault", action="append", default=[], metavar="CLAUSE", help="with --local: break this")


def _compare(commands: Any) -> None:
    summary = "run your cases under several operating points or budgets"
    command = _command(commands, "compare", "gate:compare", summary)
    add = command.add_argument
    add("labels", nargs="+", metavar="LABEL", help="the one in use, then those to hold to it")
    add("--cases", required=True, type=Path, metavar="FILE", help="YAML, JSON or JSON Lines")
    add("--budget", nargs="+", action="extend", type=positive, metavar="N", help="try each")
    _target_options(command, with_label=False)
    _report_options(command, "json", "html")
    _cost_options(command)


def _check(commands: Any) -> None:
    command = _command(commands, "check", "gate:check", "audit recorded traffic offline")
    add = command.add_argument
    add("files", nargs="+", metavar="FILE", help="JSON, JSON Lines or HAR; - is standard input")
    explanation = "fail if more of the select calls than this failed (default: 0.05)"
    add("--max-error-rate", type=share, default=0.05, metavar="SHARE", help=explanation)
    add("--contract", choices=["needlepath", "needle"], default="needlepath")
    add("--tools", metavar="FILE", help="with --contract needle: a JSON array of tool schemas")
    _clause_options(command)
    _report_options(command, "json", "junit", "html")


def _replay(commands: Any) -> None:
    summary = "measure the trimmer on recorded agent runs"
    command = _command(commands, "replay", "replay:run", summary)
    add = command.add_argument
    explanation = "JSON Lines with `messages`, gzipped or not, or a folder; - is standard input"
    add("runs", nargs="+", metavar="RUNS", help=explanation)
    add("--budget", nargs="+", action="extend", type=positive, metavar="N", help="default: 2000")
    _target_options(command)
    _report_options(command, "json")
    _cost_options(command)


def _select(commands: Any) -> None:
    command = _command(commands, "select", "tools:select", "try a selection on files")
    add = command.add_argument
    add("files", nargs="+", metavar="FILE", help="one record each; - is standard input")
    add("--task", required=True, metavar="TEXT", help="what the context is for")
    add("--budget", required=True, type=positive, metavar="N", help="the most tokens to keep")
    _target_options(command)


def _serve(commands: Any) -> None:
    add = _command(commands, "serve", "tools:serve", "run the stand-in on loopback").add_argument
    add("--port", type=int, default=8787, metavar="N", help="0 picks a free one (default: 8787)")
    explanation = "accept this key; repeat it for tenants (default: np_test_standin)"
    add("--api-key", action="append", default=[], metavar="KEY", help=explanation)
    add("--fault", action="append", default=[], metavar="CLAUSE", help="break this clause")


def _spec(commands: Any) -> None:
    spec = commands.add_parser("spec", help="compare specs, or rebuild the bindings")
    spec_commands = spec.add_subparsers(required=True, metavar="COMMAND")

    summary = "list changes; exit 1 if any breaks a client or cannot be judged"
    add = _command(spec_commands, "diff", "spec:diff", summary).add_argument
    add("old", type=Path, metavar="OLD")
    add("new", type=Path, metavar="NEW")
    add("--format", choices=["text", "markdown", "json"], default="text")

    summary = "rebuild generated/ from openapi/"
    add = _command(spec_commands, "generate", "spec:generate", summary).add_argument
    add("--root", type=Path, default=Path(), metavar="DIR", help="the checkout (default: here)")
    add("--check", action="store_true", help="change nothing; exit 1 if generated/ is stale")


def _target_options(command: ArgumentParser, *, with_label: bool = True) -> None:
    where = command.add_mutually_exclusive_group()
    where.add_argument("--base-url", metavar="URL", help="default: NEEDLEPATH_BASE_URL")
    where.add_argument("--local", action="store_true", help="use the embedded stand-in")
    add = command.add_argument
    add("--timeout", type=seconds, default=30.0, metavar="S", help="for each call (default: 30)")
    if with_label:
        add("--operating-point", metavar="LABEL", help="default: NEEDLEPATH_OPERATING_POINT")


def _cost_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--dry-run", action="store_true", help="show the requests and their cost; send nothing")
    add("--max-requests", type=positive, metavar="N", help="send at most N, retries included")


def _clause_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--strict", action="store_true", help="fail on SHOULD clauses too")
    add("--only", action="append", default=[], metavar="CLAUSE", help="an id, group or glob")
    add("--known-failures", type=Path, metavar="F", help="clauses that may fail, one to a line")
    add("--verbose", action="store_true", help="list every clause, and show curl lines")


def _report_options(command: ArgumentParser, *formats: str) -> None:
    for name in formats:
        command.add_argument(f"--{name}", type=Path, metavar="F", help="also write this report")
