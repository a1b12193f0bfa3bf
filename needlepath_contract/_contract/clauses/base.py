"""The table, and the facts that its clauses can ask for.

body, object   a successful select reply, and one that is a JSON object
request        its request is known
selection      the engine engaged and did not fail
stood_down, escalated, failed   the other situations that a clause singles out
http           the reply came straight from a server
audit          there is time to read record text, which the client does not spend
probe          the suite made the request, and probe:NAME says what it was testing
"""

from needlepath_contract._contract.choice import SCREENED_OUTCOMES
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.table import Table, add_shape_clauses


def _situation(x: Exchange) -> str:
    outcome = x.reply.get("outcome")
    if outcome == "stood_down" or outcome == "escalated":
        return str(outcome)
    if outcome != "engaged":
        return ""
    return (
        "failed" if x.reply.get("fallback_used") or x.reply.get("selection_error") else "selection"
    )


def is_screened(x: Exchange) -> bool:
    """Whether screening rewrote text, which can lengthen it."""
    return x.reply.get("outcome") in SCREENED_OUTCOMES or x.is_quarantined()


CLAUSES = Table(_situation)
add_shape_clauses(CLAUSES)
must, should = CLAUSES.must, CLAUSES.should
