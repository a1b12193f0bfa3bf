"""`spec diff` and `spec generate`."""

import json
import re
from argparse import Namespace
from importlib.util import find_spec

import attrs

from needlepath_contract._spec.changes import Change
from needlepath_contract._spec.diff import diff as find_changes
from needlepath_contract._spec.load import Source
from needlepath_contract._spec.normal import normalise
from needlepath_contract._text import count, printable
from needlepath_contract.errors import UnusableInputError

_GENERATOR_TOOLS = ("openapi_python_client", "mypy", "ruff")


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
    if result.stale and args.check:
        heading = "generated/ is stale, so run `make generate`. These differ:"
        print(heading, *map(printable, result.stale), sep="\n  ")
        return 1

    if result.stale:
        print(f"Updated {count(len(result.stale), 'file')} in generated/.")
    else:
        print("generated/ is up to date.")
    for opening in result.openings:
        print("opened    ", printable(opening))
    if result.changes is None:
        print("No changes are listed, as there was no readable source.json to compare with.")
    elif result.stale:
        print(_text(result.changes))
    return 0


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
    lines = [f"{_label(change):<10} {change.path}: {change.reason}" for change in changes]
    return "\n".join([*map(printable, lines), _summary(changes) + "."])


def _markdown(changes: list[Change]) -> str:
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
    report = {
        "version": 1,
        "breaking": any(change.breaking for change in changes),
        "changes": [attrs.asdict(change) for change in changes],
    }
    return json.dumps(report, indent=2)
