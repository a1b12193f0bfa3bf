"""`budget.autochunk`, which lets the engine split long records into pieces."""

from needlepath_contract._contract.clauses.base import must, should
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Fact, Verdict


def autochunk_flag(exchange: Exchange) -> bool | None:
    """What the request said, or None if it did not say."""
    flag: bool | None = exchange.request["budget"].get("autochunk")
    return flag


@must(
    "records/expanded-only-with-autochunk",
    "`records_expanded` is absent, not zero, unless the request set `autochunk`.",
    facts=[Fact.OBJECT],
    request=["budget"],
)
def expansion_needs_autochunk(exchange: Exchange) -> Verdict:
    if autochunk_flag(exchange) is not None:
        return None
    if "records_expanded" in exchange.raw_reply:
        return Mismatch("$.records_expanded", "no such key", "one")
    return True


@should(
    "records/autochunk-honoured",
    "A selection for a request that set `autochunk` has `records_expanded`.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    request=["records", "budget"],
)
def autochunk_is_not_ignored(exchange: Exchange) -> Verdict:
    if not autochunk_flag(exchange):
        return None
    if exchange.raw("records_expanded") is None:
        return Mismatch("$.records_expanded", "a count, even if it is 0", "none")
    return True


@must(
    "records/expanded-count",
    "`records_expanded` is the number of candidates less the number of records sent.",
    reply=["records_expanded", "records_available"],
    request=["records", "budget"],
)
def expansion_is_counted(exchange: Exchange) -> Verdict:
    if not autochunk_flag(exchange):
        return None
    sent = len(exchange.request["records"])
    extra, available = exchange.reply["records_expanded"], exchange.reply["records_available"]
    # `records_available` may count the candidates that were considered, or the records behind them.
    if available == sent + extra or (extra >= 0 and available <= sent):
        return True
    return Mismatch("$.records_expanded", max(0, available - sent), extra)
