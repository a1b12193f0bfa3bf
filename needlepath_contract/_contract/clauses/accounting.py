"""Tokens, budgets and the receipt."""

import re

from needlepath_contract._contract.clauses.base import is_screened, must, should
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import Json
from needlepath_contract._contract.table import Miss, Verdict

_COUNTS = ("tokens_before", "tokens_after", "records_available", "records_selected")
_COUNTS_AND_TIME = (*_COUNTS, "engine_latency_ms")


def estimate_input_tokens(request: Json) -> int:
    """The vendor's published estimate of what a request is billed for."""
    task = request.get("task", {})
    texts = [task.get("prompt"), *task.get("recent_prompts", []), request.get("text")]
    texts += [r.get(key) for r in request.get("records", []) for key in ("text", "title")]
    return sum(max(len(re.findall(r"\w+|[^\w\s]", t)), len(t) // 4, 1) for t in texts if t)


def _ladder(budget: Json) -> list[int] | None:
    """The rungs that were asked for, or None on the fixed path."""
    adaptive = budget.get("adaptive")
    if not adaptive:
        return [] if budget.get("mode") == "adaptive" else None
    return [adaptive["initial_tokens"], *adaptive.get("escalation_tokens", [])]


@must(
    "tokens/non-negative",
    "No count, and no latency, is below zero.",
    " ".join(f"$.{name}" for name in _COUNTS_AND_TIME),
)
def _(x: Exchange) -> Verdict:
    reply = x.reply
    for name in _COUNTS_AND_TIME:
        if reply[name] < 0:
            return Miss(f"$.{name}", "0 or more", reply[name])
    return True


@must(
    "tokens/saved",
    "`tokens_saved` is `tokens_before` less `tokens_after`. It may be 0 after screening made the"
    " text grow, or when an outcome such as `escalated` selects nothing.",
    "$.tokens_before $.tokens_after $.tokens_saved",
)
def _(x: Exchange) -> Verdict:
    reply = x.reply
    saved, difference = reply["tokens_saved"], reply["tokens_before"] - reply["tokens_after"]
    if saved == difference:
        return True
    aside = reply.get("outcome") not in ("engaged", "stood_down")
    grew = difference < 0 and (aside or is_screened(x))
    excused = saved == 0 and (grew or (aside and not reply.get("records_selected")))
    return excused or Miss("$.tokens_saved", difference, saved)


@must(
    "tokens/not-grown",
    "A selection is no larger than its input, unless screening rewrote it.",
    "selection $.tokens_before $.tokens_after",
)
def _(x: Exchange) -> Verdict:
    before, after = x.reply["tokens_before"], x.reply["tokens_after"]
    return after <= before or is_screened(x) or Miss("$.tokens_after", f"at most {before}", after)


@must(
    "tokens/ratio",
    "`reduction_ratio` is `tokens_saved` over `tokens_before` to two places, or 0 with no input.",
    "$.reduction_ratio $.tokens_before $.tokens_saved",
)
def _(x: Exchange) -> Verdict:
    reply = x.reply
    ratio, before = reply["reduction_ratio"], reply["tokens_before"]
    expected = reply["tokens_saved"] / before if before else 0
    close = bool(abs(ratio - expected) <= 0.00501)
    return close or Miss("$.reduction_ratio", round(expected, 4), ratio)


@must(
    "budget/respected",
    "A selection fits its budget, unless required records or screening force it over.",
    "selection $.tokens_after request.budget request.task",
)
def _(x: Exchange) -> Verdict:
    budget, after = x.request["budget"], x.reply["tokens_after"]
    limit = budget["max_context_tokens"]
    if ladder := _ladder(budget):
        reported = x.reply.get("budget_tokens", int(after))
        limit = min(reported, max(limit, *ladder))
    if after <= limit:
        return True
    if x.request["task"].get("required_record_ids") or is_screened(x):
        return None
    return Miss("$.tokens_after", f"at most {limit}", after)


@must(
    "budget/reported",
    "On the fixed path, a selection's `budget_tokens` is the budget that was sent.",
    "selection $.budget_tokens request.budget",
)
def _(x: Exchange) -> Verdict:
    budget, reported = x.request["budget"], x.reply["budget_tokens"]
    if _ladder(budget) is not None or budget.get("capacity_cap_tokens") is not None:
        return None
    asked = budget["max_context_tokens"]
    return reported == asked or Miss("$.budget_tokens", asked, reported)


@must(
    "budget/no-ladder-when-fixed",
    "`attempted_budget_tokens` is empty on the fixed path.",
    "$.attempted_budget_tokens request.budget",
)
def _(x: Exchange) -> Verdict:
    if _ladder(x.request["budget"]) is not None:
        return None
    tried = x.reply["attempted_budget_tokens"]
    return not tried or Miss("$.attempted_budget_tokens", [], tried[:10])


@must(
    "budget/ladder-in-order",
    "An adaptive selection lists the rungs it tried from the first on, with its own among them.",
    "selection $.attempted_budget_tokens request.budget",
)
def _(x: Exchange) -> Verdict:
    budget, tried = x.request["budget"], x.reply["attempted_budget_tokens"]
    ladder = _ladder(budget)
    # Only a rising ladder under the ceiling leaves the engine nothing to tidy.
    if not ladder or budget.get("mode") != "adaptive" or ladder != sorted(set(ladder)):
        return None
    if ladder[-1] > budget["max_context_tokens"] or budget.get("capacity_cap_tokens") is not None:
        return None
    if not tried or tried != [*ladder, budget["max_context_tokens"]][: len(tried)]:
        return Miss("$.attempted_budget_tokens", f"the start of {ladder[:10]}", tried[:10])
    used = x.reply.get("budget_tokens", tried[-1])
    return used in tried or Miss("$.budget_tokens", f"one of {tried[:10]}", used)


@must(
    "budget/no-verdict-when-fixed",
    "`safety` is null on the fixed path, unless coverage was asked for.",
    "$.safety request.budget",
)
def _(x: Exchange) -> Verdict:
    budget = x.request["budget"]
    if _ladder(budget) is not None or budget.get("require_evidence_coverage"):
        return None
    return x.reply["safety"] is None or Miss("$.safety", "null", "a verdict")


@should(
    "budget/caps",
    "A selection keeps to `max_records` and `max_excerpt_tokens_per_record`.",
    "selection $.records_selected request.budget",
)
def _(x: Exchange) -> Verdict:
    budget = x.request["budget"]
    most, longest = budget.get("max_records"), budget.get("max_excerpt_tokens_per_record")
    if not (most or longest) or x.request.get("task", {}).get("required_record_ids"):
        return None
    if most and x.reply["records_selected"] > most:
        return Miss("$.records_selected", f"at most {most}", x.reply["records_selected"])
    for index, item in enumerate(x.reply.get("selected", [])):
        if longest and (size := item.get("selected_tokens", 0)) > longest:
            return Miss(f"$.selected[{index}].selected_tokens", f"at most {longest}", size)
    return True


@must(
    "usage/larger-than-before",
    "`usage.input_tokens` is above `tokens_before`, since it counts the prompt. A free call may"
    " say zero.",
    "$.usage $.tokens_before",
)
def _(x: Exchange) -> Verdict:
    billed, before = x.reply["usage"].get("input_tokens"), x.reply["tokens_before"]
    if billed is None or (billed == 0 and x.reply.get("fallback_used")):
        return None
    if billed > before:
        return True
    if "records_expanded" in x.reply or is_screened(x):  # Pieces may overlap, and markers add.
        return None
    if billed == before and not x.request.get("task", {}).get("prompt"):
        return None
    return Miss("$.usage.input_tokens", f"more than {before}", billed)


@should(
    "usage/published-estimate",
    "`usage.input_tokens` follows the vendor's published estimate.",
    "probe $.usage request.records",
)
def _(x: Exchange) -> Verdict:
    if not (billed := x.reply["usage"].get("input_tokens")):
        return None
    estimate = estimate_input_tokens(x.request)
    return billed == estimate or Miss("$.usage.input_tokens", estimate, billed)


@must(
    "metrics/no-client-latency",
    "The server does not send `client_latency_ms`, which is a client's to add.",
    "http $.format_metrics",
)
def _(x: Exchange) -> Verdict:
    absent = "client_latency_ms" not in x.reply["format_metrics"]
    return absent or Miss("$.format_metrics.client_latency_ms", "no such key", "one")
