"""The token arithmetic, and the billing receipt."""

from needlepath_contract._contract.clauses.base import at_most, lacks, must, should
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Fact, Verdict
from needlepath_contract._contract.tokens import estimate_request_tokens

_COUNTS = ("tokens_before", "tokens_after", "records_available", "records_selected")
_NEVER_NEGATIVE = (*_COUNTS, "engine_latency_ms")
_RATIO_TOLERANCE = 0.00501  # Half a unit in the second decimal place, and a hair for floats.


@must("tokens/non-negative", "No count, and no latency, is below zero.", reply=_NEVER_NEGATIVE)
def nothing_is_negative(exchange: Exchange) -> Verdict:
    for name in _NEVER_NEGATIVE:
        if exchange.reply[name] < 0:
            return Mismatch(f"$.{name}", "0 or more", exchange.reply[name])
    return True


@must(
    "tokens/saved",
    "`tokens_saved` is `tokens_before` less `tokens_after`. It may be 0 when the text grew, on a"
    " fallback, or when an outcome such as `escalated` selects nothing.",
    reply=["tokens_before", "tokens_after", "tokens_saved"],
)
def saving_is_the_difference(exchange: Exchange) -> Verdict:
    reply, saved = exchange.reply, exchange.reply["tokens_saved"]
    difference = int(reply["tokens_before"]) - int(reply["tokens_after"])
    stood_aside = reply.get("fallback_used") or reply.get("outcome") == "stood_down"
    selected_nothing = reply.get("outcome") != "engaged" and not reply.get("records_selected")
    if saved == difference or (saved == 0 and (difference < 0 or stood_aside or selected_nothing)):
        return True
    return Mismatch("$.tokens_saved", difference, saved)


@should(
    "tokens/not-grown",
    "A selection is no larger than its input, unless screening rewrote it.",
    facts=[Fact.SELECTION],
    reply=["tokens_before", "tokens_after"],
)
def selection_has_not_grown(exchange: Exchange) -> Verdict:
    before, after = exchange.reply["tokens_before"], exchange.reply["tokens_after"]
    return exchange.was_rewritten or at_most(before, after, "$.tokens_after")


@must(
    "tokens/ratio",
    "`reduction_ratio` is `tokens_saved` over `tokens_before` to two places, or 0 with no input.",
    reply=["reduction_ratio", "tokens_before", "tokens_saved"],
)
def ratio_is_the_share_saved(exchange: Exchange) -> Verdict:
    reply = exchange.reply
    ratio, before = reply["reduction_ratio"], reply["tokens_before"]
    try:
        expected = reply["tokens_saved"] / before if before else 0
    except OverflowError:  # JSON can hold integers that a float cannot.
        return None
    if expected - _RATIO_TOLERANCE <= ratio <= expected + _RATIO_TOLERANCE:
        return True
    return Mismatch("$.reduction_ratio", round(expected, 4), ratio)


@must(
    "usage/larger-than-before",
    "`usage.input_tokens` is above `tokens_before`, since it counts the prompt. A free call may"
    " say zero.",
    reply=["usage", "tokens_before"],
)
def bill_is_above_the_input(exchange: Exchange) -> Verdict:
    reply = exchange.reply
    billed, before = reply["usage"].get("input_tokens"), reply["tokens_before"]
    is_free = reply.get("fallback_used") or reply["usage"].get("outcome") == "fallback"
    if billed is None or (billed == 0 and is_free):
        return None
    if billed > before:
        return True
    if "records_expanded" in reply or exchange.was_rewritten:
        return None  # Pieces may overlap, and markers add tokens.
    if billed == before and not exchange.request.get("task", {}).get("prompt"):
        return None
    return Mismatch("$.usage.input_tokens", f"more than {before}", billed)


@should(
    "usage/published-estimate",
    "`usage.input_tokens` follows the vendor's published estimate.",
    stage=Stage.AUDIT,
    reply=["usage"],
    request=["records", "task"],
)
def bill_follows_the_estimate(exchange: Exchange) -> Verdict:
    billed = exchange.reply["usage"].get("input_tokens")
    if not billed:
        return None
    estimate = estimate_request_tokens(exchange.request)
    return billed == estimate or Mismatch("$.usage.input_tokens", estimate, billed)


@must(
    "metrics/no-client-latency",
    "The server does not send `client_latency_ms`, which is a client's to add.",
    facts=[Fact.FROM_SERVER],
    reply=["format_metrics"],
)
def server_sends_no_client_latency(exchange: Exchange) -> Verdict:
    return lacks("client_latency_ms", exchange.reply["format_metrics"], "$.format_metrics")
