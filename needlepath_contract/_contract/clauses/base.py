"""The table of Needlepath's clauses, and the words that their needs can use.

The fields are listed here, and not read from the spec, so that a team's own spec may lack some.
"""

from needlepath_contract._contract.exchange import SCREENED_OUTCOMES, Exchange
from needlepath_contract._contract.fields import add_schema_clauses
from needlepath_contract._contract.table import ClauseTable, Fact

_REPLY_FIELDS = (
    "attempted_budget_tokens",
    "budget_tokens",
    "engine_latency_ms",
    "fallback_used",
    "format_metrics",
    "outcome",
    "policy_version",
    "records_available",
    "records_expanded",
    "records_selected",
    "reduction_ratio",
    "rendered_context",
    "request_id",
    "selected",
    "selection_error",
    "selection_trace",
    "tokens_after",
    "tokens_before",
    "tokens_saved",
    "usage",
)
_REQUEST_FIELDS = ("budget", "records", "request_id", "return_per_record", "task", "text")
_PROBE_TAGS = ("documented", "invalid")


def _what_the_engine_did(exchange: Exchange) -> list[Fact]:
    reply = exchange.reply
    match reply.get("outcome"):
        case "stood_down":
            return [Fact.STAND_DOWN]
        case "escalated":
            return [Fact.ESCALATION]
        case "engaged" if reply.get("fallback_used") or reply.get("selection_error"):
            return [Fact.ENGINE_FAILURE]
        case "engaged":
            return [Fact.SELECTION]
        case str() if _selected_under_another_name(exchange):
            return [Fact.SELECTION]
    return []


def _selected_under_another_name(exchange: Exchange) -> bool:
    """The outcomes are an open set, so a selection can come under one that we do not know."""
    reply = exchange.reply
    if reply["outcome"] in SCREENED_OUTCOMES:
        return False
    fell_back = reply.get("fallback_used") or reply.get("selection_error")
    return bool(reply.get("records_selected") and reply.get("rendered_context") and not fell_back)


CLAUSES = ClauseTable[Exchange](
    reply_fields=_REPLY_FIELDS,
    request_fields=_REQUEST_FIELDS,
    probe_tags=_PROBE_TAGS,
    own_facts=_what_the_engine_did,
)
add_schema_clauses(CLAUSES)
must = CLAUSES.must
should = CLAUSES.should
