"""The `needlepath-contract` command.

`arguments` defines the commands, and the module of each is imported only when it runs. A
command returns its exit status: 0 if it had the evidence and all is well, 1 if something was found,
and 2 if the evidence is missing or the job could not be done. Any exception is a 2, with its cause.
"""

import contextlib
import io
import os
import sys
import traceback
from importlib import import_module
from importlib.util import find_spec
from typing import TextIO

from needlepath_contract._cli.arguments import parser
from needlepath_contract._text import printable
from needlepath_contract.errors import NeedlepathError

_EXTRA = ("starlette", "uvicorn", "ruamel")
_INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    if not all(map(find_spec, _EXTRA)):
        return fail("the command needs the cli extra: pip install 'needlepath-contract[cli]'")
    if sys.stdout is None:
        return fail("standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")

    args = parser().parse_args(argv)
    module, function = args.run.split(":")
    try:
        status: int = getattr(import_module(f"{__name__}.{module}"), function)(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        _flush_or_discard(sys.stdout)
        return fail(explain(error))
    return status


def explain(error: Exception) -> str:
    """The cause of any exception, in one line."""
    if isinstance(error, NeedlepathError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'input or output failed'}: {error.strerror}"
    # The message of an exception that we did not expect could quote the key or record text.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"unexpected {type(error).__name__} at {frame.filename}:{frame.lineno}"


def fail(message: str) -> int:
    tell("needlepath-contract: " + printable(message, keep="\n") + "\n")
    return 2


def tell(text: str) -> None:
    """Write to standard error. If that is closed or full, the exit status has to speak alone."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            sys.stderr.write(text)
        _flush_or_discard(sys.stderr)


def _flush_or_discard(stream: TextIO) -> None:
    """Python flushes again at exit, and a second failure would change the exit status."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
