"""The `needlepath-contract` command. A command's module is imported only when it runs."""

import io
import os
import sys
from importlib import import_module
from importlib.util import find_spec

from needlepath_contract._cli.arguments import parser
from needlepath_contract._text import printable
from needlepath_contract.errors import NeedlepathError

_EXTRA = ("starlette", "uvicorn", "ruamel")


def main(argv: list[str] | None = None) -> int:
    """Returns 0 if all is well, 1 if something was found, and 2 if the job could not be done."""
    if not all(map(find_spec, _EXTRA)):
        return fail("the command needs the cli extra: pip install 'needlepath-contract[cli]'")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = parser().parse_args(argv)
    module, function = args.run.split(":")
    try:
        status: int = getattr(import_module(f"{__name__}.{module}"), function)(args)
        sys.stdout.flush()
    except NeedlepathError as error:
        return fail(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    except OSError as error:
        return fail(f"{error.filename}: {error.strerror}")
    except KeyboardInterrupt:
        return 130
    return status


def fail(message: str) -> int:
    print("needlepath-contract:", printable(message, keep="\n"), file=sys.stderr)
    return 2
