"""What `conformance`, `check` and `compare` share: their options, and where their results go."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from needlepath_contract._cli import explain, fail
from needlepath_contract._conformance.formats import as_json, html, junit
from needlepath_contract._conformance.formats.terminal import Terminal
from needlepath_contract._conformance.options import Options, read_known_failures
from needlepath_contract._conformance.report import Comparison, Report, made_printable
from needlepath_contract._text import count, printable
from needlepath_contract.errors import UnusableInputError

Result = TypeVar("Result", Report, Comparison)

REPORT_FORMATS = {"json": as_json.report, "junit": junit.report, "html": html.report}
COMPARISON_FORMATS = {"json": as_json.comparison, "html": html.comparison}


def options(args: Namespace) -> Options:
    only = [pattern.strip() for given in args.only for pattern in given.split(",")]
    known_failures = read_known_failures(args.known_failures) if args.known_failures else []
    return Options(only=only, known_failures=known_failures, strict=args.strict)


class ReportFiles(Generic[Result]):
    """The files that a command was asked to write."""

    def __init__(
        self,
        args: Namespace,
        formats: Mapping[str, Callable[[Result], str]],
        inputs: Iterable[str | Path | None],
    ) -> None:
        """Finds out now if one cannot be written, before any request is billed."""
        self._files: dict[Path, Callable[[Result], str]] = {}
        taken = {Path(name).resolve() for name in inputs if name}
        for name, render in formats.items():
            path = getattr(args, name)
            if path is None:
                continue
            if path.resolve() in taken:
                raise UnusableInputError(f"{path} is an input or another report: rename it")
            taken.add(path.resolve())
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise UnusableInputError(f"{path}: cannot be written")
            self._files[path] = render

    def write(self, result: Result) -> None:
        """Write all that can be written, and then raise for any that could not."""
        problems = []
        for path, render in self._files.items():
            try:
                path.write_text(render(result), "utf-8")
            except OSError as error:
                problems.append(f"{path}: {error.strerror}")
        if problems:
            raise UnusableInputError("\n".join(problems))

    @contextmanager
    def not_ok_on_error(self, kind: type[Result]) -> Iterator[None]:
        """If the job cannot be done, say so in each file, so that no earlier OK is left there."""
        try:
            yield
        except Exception as error:
            self.write(made_printable(kind(target="none", missing_evidence=[explain(error)])))
            raise


def terminal(*, verbose: bool = False) -> Terminal:
    return Terminal(colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR"), verbose=verbose)


def publish(report: Report, files: ReportFiles[Report], *, verbose: bool) -> int:
    """Show and write a report, and return its exit status."""
    # A run that saw nothing has nothing to show but its cause.
    saw_calls = report.totals.get("replies") or report.totals.get("calls")
    saw_a_server = report.standin is not None
    shown = terminal(verbose=verbose).report(report) if saw_calls or saw_a_server else ""
    return finish(report, files, shown)


def finish(result: Result, files: ReportFiles[Result], shown: str) -> int:
    try:
        files.write(result)
    finally:
        sys.stdout.write(shown)
        sys.stdout.flush()
    for cause in result.missing_evidence:
        fail(f"NOT OK: {cause}")
    return result.exit_status


def print_dry_run(requests: list[tuple[str, int]], target: str, max_requests: int | None) -> None:
    """`requests` are the name and the tokens of each."""
    width = max(len(name) for name, _ in requests) + 2
    allowed = requests[:max_requests]
    for name, tokens in allowed:
        print(printable(f"{name:<{width}}{tokens:>7,} tokens"))
    cost = count(sum(tokens for _, tokens in allowed), "input token")
    print(f"{count(len(allowed), 'request')} to {target}, about {cost}. Nothing was sent.")
    if len(allowed) < len(requests):
        print(
            f"--max-requests would hold back {len(requests) - len(allowed):,} more, so the run"
            f" could not pass: it needs {len(requests):,}, and some to spare for retries."
        )
