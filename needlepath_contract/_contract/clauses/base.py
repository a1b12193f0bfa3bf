"""The table of Needlepath's clauses, which the modules beside this one fill."""

from needlepath_contract._contract.exchange import SCREENED_OUTCOMES, Exchange
from needlepath_contract._contract.fields import add_schema_clauses
from needlepath_contract._contract.schema import Json, Mismatch
from needlepath_contract._contract.table import ClauseTable, Fact, Verdict


def _what_the_engine_did(exchange: Exchange) -> list[Fact]:
    reply = exchange.reply
    fell_back = reply.get("fallback_used") or reply.get("selection_error")
    match reply.get("outcome"):
        case "stood_down":
            return [Fact.STAND_DOWN]
        case "escalated":
            return [Fact.ESCALATION]
        case "engaged":
            return [Fact.ENGINE_FAILURE if fell_back else Fact.SELECTION]
        # The outcomes are an open set, so a selection can come under one that we do not know.
        case str(other) if other not in SCREENED_OUTCOMES and not fell_back:
            if reply.get("records_selected") and reply.get("rendered_context"):
                return [Fact.SELECTION]
    return []


CLAUSES = ClauseTable(_what_the_engine_did)
add_schema_clauses(CLAUSES)
must = CLAUSES.must
should = CLAUSES.should


def at_most(limit: int, found: int, path: str) -> Verdict:
    return found <= limit or Mismatch(path, f"at most {limit}", found)


def lacks(key: str, found: Json, path: str) -> Verdict:
    return key not in found or Mismatch(f"{path}.{key}", "no such key", "one")
