"""`select`: print what a model would get from some files."""

import sys
from argparse import Namespace

from needlepath_contract._cli import target, tell
from needlepath_contract._client.sync import Client
from needlepath_contract._conformance.files import read_record
from needlepath_contract._contract.choice import Reason
from needlepath_contract._contract.selection import Selection
from needlepath_contract._text import printable


def run(args: Namespace) -> int:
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
    facts = selection.metadata()
    before, after = facts["tokens_before"] or 0, facts["tokens_after"] or 0
    saving = f"saved {selection.tokens_saved:,} of {before:,} tokens"
    if selection.reason is Reason.WITHHELD:
        return "screening left no usable text: this is a notice in its place"
    if selection.reason is Reason.SCREENED:
        return f"{saving}, leaving {after:,}: screening flagged some text, which is left out"
    if selection.applied:
        return f"{saving}, leaving {after:,}"
    return f"{saving}: this is the original text"
