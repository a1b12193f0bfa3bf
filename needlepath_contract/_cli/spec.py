"""`spec diff` and `spec generate`."""

import json
import re
from argparse import Namespace
from collections import defaultdict
from importlib.util import find_spec

import attrs

from needlepath_contract._spec.diff import diff as find_changes
from needlepath_contract._spec.diff.changes import Change
from needlepath_contract._spec.load import Source
from needlepath_contract._spec.normal import normalise
from needlepath_contract._text import count, printable
from needlepath_contract.errors import UnusableInputError

_GENERATOR_TOOLS = ("openapi_python_client", "openapi_spec_validator", "mypy", "ruff")
# The reasons that say something where nothing was said before.
_ADDITION = re.compile(r"new |\w+( values)? added|\w+ changed from none|[\w ]+ from any to")
_FIRST_LIMIT = re.compile(r"^(\w*[Mm](in|ax)\w*|pattern|format) changed from none.*")


def diff(args: Namespace) -> int:
    changes = find_changes(normalise(Source(args.old)), normalise(Source(args.new)))
    formats = {"text": _text, "markdown": _markdown, "json": _json}
    print(formats[args.format](changes))
    return 1 if any(change.breaking for change in changes) else 0


def generate(args: Namespace) -> int:
    if not all(map(find_spec, _GENERATOR_TOOLS)):
        raise UnusableInputError(
            "the generator is not installed: run `make generate` in a checkout"
        )
    from needlepath_contract._spec import generate as generator

    result = generator.generate(args.root, check=args.check)
    if args.check and result.stale:
        _print_list("generated/ is stale, so run `make generate`. These differ:", result.stale)
        return 1
    if result.stale:
        print(f"Updated {count(len(result.stale), 'file')} in generated/.")
    else:
        print("generated/ is up to date.")
    if args.check:
        return 0

    if result.vendor_changes is not None:
        _print_overlay(result.vendor_changes, result.only_ours)
    places = {f"opened {kind}": names for kind, names in result.opened.items()}
    for heading, names in (places | {"left untyped": result.untyped}).items():
        if names:
            print(printable(f"{heading.capitalize()}: {', '.join(dict.fromkeys(names))}"))
    if result.changes is None:
        print("No changes are listed, as there was no readable source.json to compare with.")
    elif result.stale and result.changes != result.vendor_changes:
        print("Since the last run:", _text(_grouped(result.changes)), sep="\n")
    for warning in result.warnings:
        print("Warning:", printable(warning))
    return 0


def _print_overlay(changes: list[Change], only_ours: dict[str, list[str]]) -> None:
    added: list[str] = []
    differing: list[str] = []
    changes = [
        attrs.evolve(change, reason=_FIRST_LIMIT.sub("new limits", change.reason))
        for change in changes
        if not change.is_wording
    ]
    for change in _grouped(changes):
        lines = added if _ADDITION.match(change.reason) else differing
        lines.append(f"{change.path}: {change.reason}")
    _print_list("The vendor's document adds:", added)
    _print_list("It disagrees with ours, and wins:", differing)
    holders = defaultdict(list)  # The two shapes of a request lack the same fields.
    for holder, names in only_ours.items():
        holders[", ".join(map(str, names))].append(holder)
    kept = [f"{', '.join(holders[names])}: {names}" for names in holders if names]
    _print_list("Only ours has these, which stay:", kept)


def _print_list(heading: str, lines: list[str]) -> None:
    if lines:
        print(heading, *map(printable, lines), sep="\n  ")


def _grouped(changes: list[Change]) -> list[Change]:
    """One change for all the routes, or all the fields of one message, that changed alike."""
    groups: dict[Change, list[str]] = defaultdict(list)
    for change in changes:
        message, root, field = change.path.partition(" $")
        if change.is_wording:
            groups[change] = []
        elif root:
            groups[attrs.evolve(change, path=f"{message} ")].append(f"${field}")
        else:
            groups[attrs.evolve(change, path="")].append(message)
    return [attrs.evolve(it, path=it.path + ", ".join(dict.fromkeys(groups[it]))) for it in groups]


def _with_wording_folded(changes: list[Change]) -> list[Change]:
    wording = [change for change in changes if change.is_wording]
    if len(wording) < 2:
        return changes
    folded = Change(False, count(len(wording), "place"), "wording or examples changed")
    return [change for change in changes if not change.is_wording] + [folded]


def _label(change: Change) -> str:
    if not change.judged:
        return "NOT JUDGED"
    return "BREAKING" if change.breaking else "compatible"


def _summary(changes: list[Change]) -> str:
    if not changes:
        return "No changes"
    labels = [_label(change) for change in changes]
    summary = f"{labels.count('BREAKING')} breaking, {labels.count('compatible')} compatible"
    if unjudged := labels.count("NOT JUDGED"):
        summary += f", {unjudged} not judged"
    return summary


def _text(changes: list[Change]) -> str:
    changes = _with_wording_folded(changes)
    lines = [f"{_label(change):<10} {change.path}: {change.reason}" for change in changes]
    return "\n".join([*map(printable, lines), _summary(changes) + "."])


def _markdown(changes: list[Change]) -> str:
    changes = _with_wording_folded(changes)
    lines = [f"### API spec: {_summary(changes).lower()}", ""]
    for change in changes:
        label = _label(change).lower()
        lines.append(f"- **{label}** {_code_span(change.path)}: {_code_span(change.reason)}")
    return "\n".join(lines)


def _code_span(text: str) -> str:
    """Text that Markdown shows as it is, whatever backticks it holds."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (longest_run + 1)
    return f"{fence} {printable(text)} {fence}"


def _json(changes: list[Change]) -> str:
    keys = ("breaking", "path", "reason", "judged")
    report = {
        "version": 1,
        "breaking": any(change.breaking for change in changes),
        "changes": [{key: getattr(change, key) for key in keys} for change in changes],
    }
    return json.dumps(report, indent=2)
