"""`select` and `serve`."""

import contextlib
import signal
import sys
import threading
from argparse import Namespace
from pathlib import Path

from needlepath_contract._cli import target
from needlepath_contract._text import decode, printable
from needlepath_contract.errors import RequestTooLargeError, UnusableInputError


def select(args: Namespace) -> int:
    from needlepath_contract._client.sync import Client
    from needlepath_contract._contract.encoding import MAX_REQUEST_BYTES
    from needlepath_contract._contract.request import Record

    names = {printable(name): name for name in args.files}
    records = [Record(text=_read(names[n], MAX_REQUEST_BYTES), id=n, title=n) for n in names]
    with (
        target.connect(args) as (url, key),
        Client(key, url, target.operating_point(args), timeout=args.timeout) as client,
    ):
        selection = client.select(records=records, task=args.task, budget=args.budget)
    print(printable(selection.context, keep="\n\t") if sys.stdout.isatty() else selection.context)
    facts = selection.metadata()
    before, after = facts["tokens_before"], facts["tokens_after"]
    if selection.applied:
        summary = f"saved {selection.tokens_saved:,} of {before:,} tokens, leaving {after:,}"
    else:
        summary = f"saved 0 of {before:,} tokens: this is the original text"
    engine = "; stand-in, not the vendor's engine" if args.local else ""
    print(f"{summary} ({selection.reason}{engine})", *selection.warnings, sep="\n", file=sys.stderr)
    return 0


def _read(name: str, limit: int) -> str:
    with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
        data = file.read(2 * limit + 1)  # UTF-16 can be twice the size of what is sent.
    if len(data) > 2 * limit:
        raise RequestTooLargeError(f"{name}: over the request limit of {limit:,} bytes")
    try:
        return decode(data).replace("\r\n", "\n")
    except UnicodeError:
        raise UnusableInputError(f"{name}: not UTF-8 or UTF-16 text; save it as UTF-8") from None


def serve(args: Namespace) -> int:
    from needlepath_contract._standin.server import DEFAULT_KEY, Server
    from needlepath_contract._standin.service import NOTICE

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    key = (args.api_key or DEFAULT_KEY).strip()
    with (
        contextlib.suppress(KeyboardInterrupt),
        Server(key, port=args.port, faults=args.fault) as server,
    ):
        print(f"Serving {server.url} ({NOTICE})", flush=True)
        threading.Event().wait()
    return 0
