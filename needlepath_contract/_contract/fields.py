"""The required fields, and the other clauses that come from a reply's schema alone.

Which fields are required, and their types, is read from the spec. Every clause table starts with
these five.
"""

from typing import Any

from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.parsing import describe
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Check, ClauseTable, Fact, Verdict
from needlepath_contract._contract.validation import Flaw, find_mismatches


def add_schema_clauses(table: ClauseTable[Any]) -> None:
    text = "The body is a JSON object."
    table.add("body/json-object", "MUST", text, is_an_object, facts=[Fact.ANSWER], fatal=True)

    facts = [Fact.OBJECT]
    text, check = "Every required field is there and is not null.", _has_no(Flaw.REQUIRED_ABSENT)
    table.add("fields/required", "MUST", text, check, facts=facts, fatal=True)
    text, check = "Every required field has its JSON type.", _has_no(Flaw.REQUIRED_MISTYPED)
    table.add("fields/required-types", "MUST", text, check, facts=facts, fatal=True)
    text = (
        "A documented optional field has its JSON type when it is there. With the vendor's own"
        " spec, so has each field that it states, at any depth."
    )
    table.add("fields/optional-types", "MUST", text, has_documented_types)
    text = "Other nested and undocumented fields agree with the spec."
    table.add("fields/details", "SHOULD", text, _has_no(Flaw.DETAIL), facts=facts)


def is_an_object(exchange: Exchange) -> Verdict:
    if isinstance(exchange.raw_reply, dict):
        return True
    return Mismatch("$", "a JSON object", describe(exchange.raw_reply))


def has_documented_types(exchange: Exchange) -> Verdict:
    if not isinstance(exchange.raw_reply, dict):
        return None
    if exchange.is_answer:
        return exchange.mismatches.get(Flaw.DOCUMENTED) or True
    # The clauses of the other routes only warn, but what the vendor states there is a MUST too.
    is_other_route = any(tag.startswith("routes/") for tag in exchange.probe_tags)
    if is_other_route and 200 <= exchange.status < 300:
        return find_mismatches(exchange.schema, exchange.raw_reply, only_stated=True) or None
    return None


def _has_no(flaw: Flaw) -> Check[Exchange]:
    return lambda exchange: exchange.mismatches.get(flaw) or True
