"""`spec diff` and `spec generate`."""

import json
import re
from argparse import Namespace
from importlib.util import find_spec

import attrs

from needlepath_contract._spec import diff as changes
from needlepath_contract._spec.diff import Change
from needlepath_contract._spec.load import Source
from needlepath_contract._spec.normal import normalise
from needlepath_contract._text import count, printable
from needlepath_contract.errors import UnusableInputError


def diff(args: Namespace) -> int:
    found = changes.diff(normalise(Source(args.old)), normalise(Source(args.new)))
    print({"text": _text, "markdown": _markdown, "json": _json}[args.format](found))
    return int(any(change.breaking for change in found))


def generate(args: Namespace) -> int:
    if not all(map(find_spec, ("openapi_python_client", "mypy", "ruff"))):
        raise UnusableInputError(
            "the generator is not installed: run `make generate` in a checkout"
        )
    from needlepath_contract._spec import generate as generator

    result = generator.generate(args.root, check=args.check)
    if not result.stale:
        print("generated/ is up to date.")
    elif args.check:
        print(
            "generated/ is stale, so run `make generate`. These differ:", *result.stale, sep="\n  "
        )
        return 1
    else:
        print(f"Updated {count(len(result.stale), 'file')} in generated/.")
    for opening in result.openings:
        print("opened    ", printable(opening))
    if result.stale and result.changes is not None:
        print(_text(result.changes))
    return 0


def _summary(found: list[Change]) -> str:
    breaking = sum(change.breaking for change in found)
    return f"{breaking} breaking, {len(found) - breaking} compatible" if found else "No changes"


def _kind(change: Change) -> str:
    return "BREAKING" if change.breaking else "compatible"


def _text(found: list[Change]) -> str:
    lines = [printable(f"{_kind(c):<10} {c.path}: {c.reason}") for c in found]
    return "\n".join([*lines, _summary(found) + "."])


def _markdown(found: list[Change]) -> str:
    def code(text: str) -> str:
        fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
        return f"{fence} {printable(text)} {fence}"

    lines = [f"- **{_kind(c).lower()}** {code(c.path)}: {code(c.reason)}" for c in found]
    return "\n".join([f"### API spec: {_summary(found).lower()}", "", *lines])


def _json(found: list[Change]) -> str:
    listed = [attrs.asdict(change) for change in found]
    breaking = any(change.breaking for change in found)
    return json.dumps({"version": 1, "breaking": breaking, "changes": listed}, indent=2)
