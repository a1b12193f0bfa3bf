"""Budgets, fixed and adaptive. An adaptive budget is a ladder of sizes, tried in turn."""

from needlepath_contract._contract.clauses.base import at_most, must, should
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import Json, Mismatch
from needlepath_contract._contract.table import Fact, Verdict


def _ladder(budget: Json) -> list[int] | None:
    """The rungs that were asked for, or None on the fixed path."""
    adaptive = budget.get("adaptive")
    if not adaptive:
        return [] if budget.get("mode") == "adaptive" else None
    return [adaptive["initial_tokens"], *(adaptive.get("escalation_tokens") or [])]


def _highest(budget: Json) -> int:
    return int(max([budget["max_context_tokens"], *(_ladder(budget) or [])]))


def _is_within(limit: int, exchange: Exchange) -> Verdict:
    verdict = at_most(limit, exchange.reply["tokens_after"], "$.tokens_after")
    if verdict is not True and (exchange.required_ids or exchange.was_rewritten):
        return None
    return verdict


def _is_a_tidy_ladder(budget: Json) -> bool:
    """Whether the rungs rise and stay under the ceiling, so that the engine need change nothing."""
    ladder = _ladder(budget)
    if not ladder or budget.get("mode") != "adaptive" or ladder != sorted(set(ladder)):
        return False
    return ladder[-1] <= budget["max_context_tokens"] and budget.get("capacity_cap_tokens") is None


@must(
    "budget/respected",
    "A selection is at most a quarter over its budget, or over 64 tokens if that is more, unless"
    " required records or screening force it.",
    facts=[Fact.SELECTION],
    reply=["tokens_after"],
    request=["budget", "task"],
)
def selection_is_near_the_budget(exchange: Exchange) -> Verdict:
    # The reference does not say that headings count, nor that a tiny budget is taken at its word.
    return _is_within(max(_highest(exchange.request["budget"]), 64) * 5 // 4, exchange)


@should(
    "budget/exact",
    "A selection is not one token over its budget, or over the rung that it was made for.",
    facts=[Fact.SELECTION],
    reply=["tokens_after"],
    request=["budget", "task"],
)
def selection_fits_the_budget(exchange: Exchange) -> Verdict:
    budget = exchange.request["budget"]
    rung = exchange.reply.get("budget_tokens") if _ladder(budget) else None
    return _is_within(min(_highest(budget), rung or _highest(budget)), exchange)


@should(
    "budget/reported",
    "On the fixed path, a selection's `budget_tokens` is the budget that was sent.",
    facts=[Fact.SELECTION],
    reply=["budget_tokens"],
    request=["budget"],
)
def fixed_budget_is_reported(exchange: Exchange) -> Verdict:
    budget, reported = exchange.request["budget"], exchange.reply["budget_tokens"]
    if _ladder(budget) is not None or budget.get("capacity_cap_tokens") is not None:
        return None
    asked = budget["max_context_tokens"]
    return reported == asked or Mismatch("$.budget_tokens", asked, reported)


@must(
    "budget/no-ladder-when-fixed",
    "`attempted_budget_tokens` is empty on the fixed path.",
    reply=["attempted_budget_tokens"],
    request=["budget"],
)
def fixed_budget_has_no_ladder(exchange: Exchange) -> Verdict:
    if _ladder(exchange.request["budget"]) is not None:
        return None
    tried = exchange.reply["attempted_budget_tokens"]
    return not tried or Mismatch("$.attempted_budget_tokens", [], tried[:10])


@must(
    "budget/ladder-in-order",
    "The rungs of a rising ladder are listed in the order of climbing.",
    facts=[Fact.SELECTION],
    reply=["attempted_budget_tokens"],
    request=["budget"],
)
def ladder_is_climbed_in_order(exchange: Exchange) -> Verdict:
    tried = exchange.reply["attempted_budget_tokens"]
    if not tried or not _is_a_tidy_ladder(exchange.request["budget"]):
        return None
    rising = sorted(tried)
    return tried == rising or Mismatch("$.attempted_budget_tokens", rising[:10], tried[:10])


@should(
    "budget/ladder-as-sent",
    "An adaptive selection lists the rungs that were sent from the first on, its own among them.",
    facts=[Fact.SELECTION],
    reply=["attempted_budget_tokens"],
    request=["budget"],
)
def ladder_is_the_one_sent(exchange: Exchange) -> Verdict:
    budget, tried = exchange.request["budget"], exchange.reply["attempted_budget_tokens"]
    ladder, ceiling = _ladder(budget), budget["max_context_tokens"]
    if not ladder or not _is_a_tidy_ladder(budget):
        return None
    if not tried or tried != [*ladder, ceiling][: len(tried)]:
        return Mismatch("$.attempted_budget_tokens", f"the start of {ladder[:10]}", tried[:10])
    used = exchange.reply.get("budget_tokens") or tried[-1]
    return used in tried or Mismatch("$.budget_tokens", f"one of {tried[:10]}", used)


@must(
    "budget/no-verdict-when-fixed",
    "`safety` is null on the fixed path, unless coverage was asked for.",
    request=["budget"],
)
def fixed_budget_has_no_verdict(exchange: Exchange) -> Verdict:
    budget = exchange.request["budget"]
    may_have_one = _ladder(budget) is not None or budget.get("require_evidence_coverage")
    if may_have_one or "safety" not in exchange.reply:
        return None
    return exchange.reply["safety"] is None or Mismatch("$.safety", "null", "a verdict")


@should(
    "budget/caps",
    "A selection keeps to `max_records` and `max_excerpt_tokens_per_record`.",
    facts=[Fact.SELECTION],
    reply=["records_selected"],
    request=["budget"],
)
def selection_keeps_to_the_caps(exchange: Exchange) -> Verdict:
    budget, count = exchange.request["budget"], exchange.reply["records_selected"]
    most_records = budget.get("max_records")
    most_tokens = budget.get("max_excerpt_tokens_per_record")
    if not (most_records or most_tokens) or exchange.required_ids:
        return None
    for index, entry in enumerate(exchange.reply.get("selected") or []):
        if most_tokens and (size := entry.get("selected_tokens") or 0) > most_tokens:
            return at_most(most_tokens, size, f"$.selected[{index}].selected_tokens")
    return at_most(most_records or count, count, "$.records_selected")
