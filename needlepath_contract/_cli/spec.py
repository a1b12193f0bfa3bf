"""`spec diff` and `spec generate`."""

import json
import re
from argparse import Namespace
from collections import defaultdict
from importlib.util import find_spec

from needlepath_contract._spec.diff import Change
from needlepath_contract._spec.diff import diff as find_changes
from needlepath_contract._spec.load import Source
from needlepath_contract._spec.normal import normalise
from needlepath_contract._text import count, printable
from needlepath_contract.errors import UnusableInputError

_GENERATOR_TOOLS = ("openapi_python_client", "openapi_spec_validator", "mypy", "ruff")
# The reasons that say something where nothing was said before.
_ADDITION = re.compile(r"new |enum values added|\w+ changed from none|[\w ]+ from any to")
_FIRST_LIMIT = re.compile(r"^(\w*[Mm](in|ax)\w*|pattern|format) changed from none.*")


def diff(args: Namespace) -> int:
    changes = find_changes(normalise(Source(args.old)), normalise(Source(args.new)))
    is_breaking = any(change.breaking for change in changes)
    if args.format == "json":
        keys = ("breaking", "path", "reason", "judged")
        listed = [{key: getattr(change, key) for key in keys} for change in changes]
        print(json.dumps({"version": 1, "breaking": is_breaking, "changes": listed}, indent=2))
    else:
        _print_changes(changes, as_markdown=args.format == "markdown")
    return 1 if is_breaking else 0


def generate(args: Namespace) -> int:
    if not all(map(find_spec, _GENERATOR_TOOLS)):
        raise UnusableInputError("the generator is missing: run `make generate` in a checkout")
    from needlepath_contract._spec import generate as generator

    result = generator.generate(args.root, check=args.check)
    if not result.stale:
        print("generated/ is up to date.")
    if args.check:
        _print_list("generated/ is stale, so run `make generate`. These differ:", result.stale)
        return 1 if result.stale else 0

    if result.stale:
        print(f"Updated {count(len(result.stale), 'file')} in generated/.")
    _print_vendor_changes(result.vendor_changes)
    only_ours = [f"{key}: {', '.join(map(str, it))}" for key, it in result.only_ours.items() if it]
    _print_list("Only ours has these, which stay:", only_ours)
    for heading, places in (("Opened", result.opened), ("Left untyped", result.untyped)):
        if places:
            print(printable(f"{heading}: {', '.join(places)}"))
    if result.changes is None:
        print("No changes are listed, as there was no readable source.json to compare with.")
    elif result.stale and result.changes != result.vendor_changes:
        print("Since the last run:")
        _print_changes(result.changes)
    _print_list("Warning:", result.warnings)
    return 0


def _print_vendor_changes(changes: list[Change]) -> None:
    """One line for each kind of change, which names each request or reply once."""
    groups: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for change in changes:
        # An object that the vendor closes is opened again, and is listed as that.
        if not change.is_wording and not change.reason.startswith("unknown keys"):
            start = change.path.find(" $") + 1
            reason = _FIRST_LIMIT.sub("new limits", change.reason)
            groups[reason][change.path[:start]].append(change.path[start:])
    added: list[str] = []
    differing: list[str] = []
    for reason, messages in groups.items():
        places = [name + ", ".join(dict.fromkeys(fields)) for name, fields in messages.items()]
        (added if _ADDITION.match(reason) else differing).append(f"{reason} ({'; '.join(places)})")
    _print_list("The vendor's document adds:", added)
    _print_list("It disagrees with ours, and wins:", differing)


def _print_list(heading: str, lines: list[str]) -> None:
    if lines:
        print(heading, *map(printable, lines), sep="\n  ")


def _print_changes(changes: list[Change], as_markdown: bool = False) -> None:
    if len(wording := [change for change in changes if change.is_wording]) > 1:
        folded = Change(False, f"{len(wording)} places", "wording or examples changed")
        changes = [change for change in changes if not change.is_wording] + [folded]
    labels = [change.verdict for change in changes]
    summary = f"{labels.count('BREAKING')} breaking, {labels.count('compatible')} compatible"
    if unjudged := labels.count("NOT JUDGED"):
        summary += f", {unjudged} not judged"
    if as_markdown:
        print(f"### API spec: {summary if changes else 'no changes'}\n")
        for it in changes:
            print(f"- **{it.verdict.lower()}** {_code_span(it.path)}: {_code_span(it.reason)}")
    else:
        for it in changes:
            print(printable(f"{it.verdict:<10} {it.path}: {it.reason}"))
        print(f"{summary}." if changes else "No changes.")


def _code_span(text: str) -> str:
    """Text that Markdown shows as it is, whatever backticks it holds."""
    fence = "`" + max(re.findall("`+", text), key=len, default="")
    return f"{fence} {printable(text)} {fence}"
