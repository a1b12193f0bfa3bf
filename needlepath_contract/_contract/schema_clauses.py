"""The clauses that come from a reply's schema alone. Every clause table starts with these."""

from typing import Any

from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.parsing import describe
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import ClauseTable, Fact, Verdict


def add_schema_clauses(table: ClauseTable[Any]) -> None:
    text = "The body is a JSON object."
    table.add("body/json-object", "MUST", text, is_an_object, facts=[Fact.ANSWER], fatal=True)

    facts = [Fact.OBJECT]
    text = "Every required field is there and is not null."
    table.add("fields/required", "MUST", text, has_required_fields, facts=facts, fatal=True)
    text = "Every required field has its JSON type."
    table.add("fields/required-types", "MUST", text, has_required_types, facts=facts, fatal=True)
    text = "A documented optional field has its JSON type when it is there."
    table.add("fields/optional-types", "MUST", text, has_optional_types, facts=facts)
    text = "Nested and undocumented fields agree with the spec."
    table.add("fields/details", "SHOULD", text, has_valid_details, facts=facts)


def is_an_object(exchange: Exchange) -> Verdict:
    if isinstance(exchange.raw_reply, dict):
        return True
    return Mismatch("$", "a JSON object", describe(exchange.raw_reply))


def has_required_fields(exchange: Exchange) -> Verdict:
    return not exchange.mismatches or _mismatches_of_kind("absent", exchange)


def has_required_types(exchange: Exchange) -> Verdict:
    return not exchange.mismatches or _mismatches_of_kind("mistyped", exchange)


def has_optional_types(exchange: Exchange) -> Verdict:
    return not exchange.mismatches or _mismatches_of_kind("optional", exchange)


def has_valid_details(exchange: Exchange) -> Verdict:
    return not exchange.mismatches or _mismatches_of_kind("detail", exchange)


def _mismatches_of_kind(kind: str, exchange: Exchange) -> Verdict:
    found = []
    for name, mismatches in exchange.mismatches.items():
        found += [mismatch for mismatch in mismatches if _kind(name, mismatch, exchange) == kind]
    return found or True


def _kind(name: str, mismatch: Mismatch, exchange: Exchange) -> str:
    """Which of the four `fields/` clauses a mismatch in the field `name` belongs to."""
    if name in exchange.schema.required and name not in exchange.reply:
        return "absent" if exchange.raw(name) is None else "mistyped"
    definition = exchange.schema.definition["properties"].get(name) or {}
    is_documented = definition.get("x-conformance") != "should"
    return "optional" if is_documented and mismatch.path == f"$.{name}" else "detail"
