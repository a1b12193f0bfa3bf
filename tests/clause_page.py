"""Writes docs/clauses.md from the clause tables."""

from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract.needle import _rules as rules
from tests.support import ROOT

PAGE = ROOT / "docs/clauses.md"
_TEXT = """\
# Clauses

This page is generated from the clause tables. For Needlepath, a MUST comes from the vendor's API
reference, and a SHOULD from its SDK or other secondary sources. A SHOULD only warns. In the
library, a clause in bold raises `ContractError`, and any other that applies is a warning.

## Needlepath

{}

## Needle

{}
"""


def _table(table):
    rows = (
        f"| {f'**`{id}`**' if clause.fatal else f'`{id}`'} | {clause.level} | {clause.text} |"
        for id, clause in sorted(table.clauses.items())
    )
    return "\n".join(["| Clause | Level | Rule |", "| --- | --- | --- |", *rows])


def render():
    return _TEXT.format(_table(CLAUSES), _table(rules.CLAUSES))


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
