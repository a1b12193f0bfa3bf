"""Writes docs/clauses.md from the clause tables."""

from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Stage
from needlepath_contract.needle import _rules as rules
from tests.support import ROOT

PAGE = ROOT / "docs/clauses.md"
_TEXT = """\
# Clauses

This page is generated from the clause tables. For Needlepath, a MUST is stated or plainly implied
by the vendor's API reference. A SHOULD comes from secondary sources like its SDK, and only warns.

| Runs in | Meaning |
| --- | --- |
| client | On every call. A clause in bold raises `ContractError`, and any other is a warning. |
| audit | In `check`, on [recorded traffic](recordings.md) |
| suite | In [`conformance`](conformance.md), on its own probes |

## Needlepath

{}

## Needle

{}
"""


def _table(table, stages):
    rows = ["| Clause | Level | Runs in | Rule |", "| --- | --- | --- | --- |"]
    for name, clause in sorted(table.clauses.items()):
        shown = f"**`{name}`**" if clause.fatal else f"`{name}`"
        places = ", ".join(stage.name.lower() for stage in stages if stage >= clause.stage)
        rows.append(f"| {shown} | {clause.level} | {places} | {clause.text} |")
    return "\n".join(rows)


def render():
    needle = _table(rules.CLAUSES, [Stage.CLIENT, Stage.AUDIT])
    return _TEXT.format(_table(CLAUSES, list(Stage)), needle)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
