# ruff: noqa: E501
"""Writes docs/clauses.md from the clause tables."""

from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract.needle import _rules as rules
from tests.support import ROOT

PAGE = ROOT / "docs/clauses.md"
_TEXT = """\
# Clauses

The contract makes three promises about every reply:

| Promise | Clauses | Enforced in |
| --- | --- | --- |
| The required fields are there, with their types. | `fields/required`, `fields/required-types` | [fields.py](../needlepath_contract/_contract/fields.py), from [the spec](../openapi/needlepath.yaml) |
| `request_id` is echoed byte for byte. | `echo/exact`, `echo/absent-id` | [echo.py](../needlepath_contract/_contract/clauses/echo.py) |
| `outcome` is an open enum, so a new value never fails. | `outcome/open-enum` | [outcome.py](../needlepath_contract/_contract/outcome.py) |

This page is generated from the code. A MUST is stated or plainly implied by the vendor's API
reference. A SHOULD comes from secondary sources like its SDK, and only warns. A malformed optional
field is dropped whole, with a warning, and stays in `Selection.raw`.

Each clause starts to run in one of three places. A `client` clause runs on every call: one in bold
raises `ContractError`, and any other is a warning. [`check`](recordings.md) adds the `audit` clauses,
and [`conformance`](conformance.md) runs them all.

## Needlepath

{}

## Foreign text

A text is foreign if its new words outnumber yours, and there are over 50 different ones, or 15
with no quotation of yours among them.

A quotation is four words in a row from your records, whatever their case, spacing and escaping. So
is a shorter line, a listed excerpt, or a table row made of your JSON's keys and values. Numbers and
UUIDs are words. Your task, ids and titles count for neither side. A text many times as long as your
input is refused unread.

This catches most replies that were meant for another request. It misses a paragraph slipped into a
real selection, and often a reply made from the same template as your records. Excerpts, and the
replies to the suite's own probes, have to quote the input however short they are.

## Needle

{}
"""


def _table(table):
    rows = ["| Clause | Level | From | Rule |", "| --- | --- | --- | --- |"]
    for name, clause in sorted(table.clauses.items()):
        shown = f"**`{name}`**" if clause.fatal else f"`{name}`"
        rows.append(f"| {shown} | {clause.level} | {clause.stage.name.lower()} | {clause.text} |")
    return "\n".join(rows)


def render():
    return _TEXT.format(_table(CLAUSES), _table(rules.CLAUSES))


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
