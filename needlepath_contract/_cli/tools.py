"""The commands for trying things by hand: `select` and `serve`."""

import contextlib
import signal
import sys
import threading
from argparse import Namespace

from needlepath_contract._cli import target, tell
from needlepath_contract._client.sync import Client
from needlepath_contract._conformance.files import read_record
from needlepath_contract._contract.choice import Reason
from needlepath_contract._contract.selection import Selection
from needlepath_contract._standin.server import DEFAULT_KEY, Server
from needlepath_contract._standin.service import NOTICE
from needlepath_contract._text import printable


def select(args: Namespace) -> int:
    """Print what a model would get from some files."""
    records = [read_record(name, name) for name in dict.fromkeys(args.files)]
    label = target.operating_point(args)
    with (
        target.connect(args) as server,
        Client(server.key, server.name, label, timeout=args.timeout) as client,
    ):
        selection = client.select(records=records, task=args.task, budget=args.budget)

    print(printable(selection.context, keep="\n\t") if sys.stdout.isatty() else selection.context)
    engine = "; stand-in, not the vendor's engine" if args.local else ""
    tell(f"{_describe(selection)} ({selection.reason}{engine})\n")
    for warning in selection.warnings:
        tell(f"{printable(str(warning))}\n")
    return 0


def _describe(selection: Selection) -> str:
    if selection.reason is Reason.WITHHELD:
        return "screening left no usable text: this is a notice in its place"
    before = selection.metadata()["tokens_before"] or 0
    saving = f"saved {selection.tokens_saved:,} of {before:,} tokens"
    if selection.reason is Reason.SCREENED:
        return f"{saving}: screening flagged some text, which is left out"
    return saving if selection.applied else f"{saving}: this is the original text"


def serve(args: Namespace) -> int:
    """Run the stand-in until it is interrupted."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    api_keys = [key.strip() for key in args.api_key] or [DEFAULT_KEY]
    with (
        contextlib.suppress(KeyboardInterrupt),
        Server(api_keys, port=args.port, faults=args.fault) as server,
    ):
        print(f"Serving {server.url} ({NOTICE})", flush=True)
        threading.Event().wait()
    return 0
