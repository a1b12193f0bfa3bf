"""What the commands that make reports share: where their results go, and the dry run."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from needlepath_contract._cli import explain, fail
from needlepath_contract._conformance.report.model import made_printable
from needlepath_contract._text import count, printable
from needlepath_contract.errors import UnusableInputError


class ReportFiles[Result]:
    """The files that a command was asked to write."""

    def __init__(
        self, args: Namespace, formats: Mapping[str, Callable[[Result], str]], inputs: Iterable[Any]
    ) -> None:
        """`formats` are by the name of their option. No report may replace one of `inputs`."""
        self._files: dict[Path, Callable[[Result], str]] = {}
        taken = {Path(name).resolve() for name in inputs if name}
        for name, render in formats.items():
            if path := getattr(args, name):
                if path.resolve() in taken:
                    raise UnusableInputError(f"{path} is an input or another report: rename it")
                taken.add(path.resolve())
                self._files[path] = render

    def write(self, result: Result, *, is_final: bool = True) -> None:
        """Write all that can be written, and then raise for any that could not."""
        problems = []
        for path, render in self._files.items():
            is_stream = path.is_fifo() or path.is_char_device()  # It cannot be written over.
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                if is_final or not is_stream:
                    path.write_text(render(result), "utf-8")
            except OSError as error:
                problems.append(f"{path}: {error.strerror}")
        if problems:
            raise UnusableInputError("\n".join(problems))

    @contextmanager
    def not_ok_on_error(self, make: Callable[..., Result]) -> Iterator[None]:
        """Have each file say NOT OK from the start, so that not even a kill leaves an old OK there.

        This also finds a file that cannot be written, before any request is billed.
        """

        def not_ok(cause: str) -> Result:
            return made_printable(make(target="none", missing_evidence=[cause]))

        self.write(not_ok("the run was interrupted, or has not finished yet"), is_final=False)
        try:
            yield
        except Exception as error:
            self.write(not_ok(explain(error)))
            raise


def finish(result: Any, files: ReportFiles[Any], shown: str) -> int:
    """Write the files and the text that is shown, and return the exit status."""
    try:
        files.write(result)
    finally:
        sys.stdout.write(shown)
        sys.stdout.flush()
    for cause in result.missing_evidence:
        fail(f"NOT OK: {cause}")
    return int(result.exit_status)


def print_dry_run(requests: list[tuple[str, int]], target: str, max_requests: int | None) -> None:
    """`requests` are the name and the tokens of each."""
    width = max((len(name) for name, _ in requests), default=0) + 2
    allowed = requests[:max_requests]
    for name, tokens in allowed:
        print(printable(f"{name:<{width}}{tokens:>7,} tokens"))
    cost = count(sum(tokens for _, tokens in allowed), "input token")
    print(f"{count(len(allowed), 'request')} to {target}, about {cost}. Nothing was sent.")
    if unsent := len(requests) - len(allowed):
        print(f"--max-requests would hold back {unsent:,} more, so the run could not pass.")
