"""Score one way of trimming on one run, and turn the scores of many runs into figures."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from statistics import fmean
from typing import Any

from needlepath_contract import Trimmer
from needlepath_contract._agents.history import find_results
from needlepath_contract._contract.tokens import fits, start_of
from needlepath_contract._replay.runs import Run, part_size
from needlepath_contract._replay.values import Text

# The price of an input token under a provider's prompt cache, where an ordinary one costs 1.
_CACHED_PRICE = 0.1
_NEW_PRICE = 1.25

type Shown = Mapping[int, str]
"""The text that the model is shown for each tool result, by the result's position in its run."""

type Score = Counter[str]
"""Counts that can be added up over runs."""

type Row = dict[str, Any]
"""The figures of one way of trimming, as the JSON report has them."""

_TOTALS = ("runs", "results", "values", "model_tokens", "calls", "selections", "tokens_billed")
# Each share is one count over another.
_SHARES = {
    "kept": ("kept", "values"),
    "kept_with_context": ("kept_with_context", "values"),
    "clean": ("clean", "runs"),
    "model_cost": ("model_tokens", "untrimmed"),
    "bill": ("tokens_billed", "untrimmed"),
}


def shown_by(trimmer: Trimmer, run: Run) -> Shown:
    results = find_results(trimmer.trim(run.messages))
    return dict(zip(run.results, (result.text for result in results), strict=True))


def truncate(text: str, budget: int) -> str:
    """As much of the start and the end of `text` as fits in `budget` tokens."""
    if fits(text, budget):
        return text
    half = max(budget // 2 - 1, 0)
    return f"{start_of(text, half)}\n…\n{start_of(text[::-1], half)[::-1]}"


def score(run: Run, prompts: Sequence[Shown], tool: str = "") -> Score:
    """`prompts` is what the model is shown at each turn, and `tool` a definition added to each."""
    counts = Counter(runs=1, results=len(run.results))
    searchable = cache(Text)
    for values, shown in zip(run.turns.values(), prompts, strict=True):
        for value in values:
            results = (searchable(shown[position]) for position in value.sources)
            holders = [result for result in results if result.find(value.text) is not None]
            counts["values"] += 1
            counts["kept"] += bool(holders)
            counts["kept_with_context"] += any(map(value.has_context_in, holders))
    counts["clean"] = int(counts["kept"] == counts["values"])
    counts["model_tokens"] = _model_cost(run, prompts, part_size(tool) if tool else 0)
    counts["untrimmed"] = _model_cost(run, [run.results] * len(prompts), 0)
    return counts


def _model_cost(run: Run, prompts: Sequence[Shown], tool_size: int) -> int:
    """What the prompts cost, if the parts that each starts with are cached from the one before."""
    cost = 0.0
    sizes_so_far = [tool_size]  # Item n is the size of the prompt up to position n.
    previous = None
    for turn, shown in zip(run.turns, prompts, strict=True):
        if previous is not None and shown is not previous:
            # A result that has changed since the last turn ends the cached part of the prompt.
            changed = (position for position, text in previous.items() if shown[position] != text)
            del sizes_so_far[min(changed, default=turn) + 1 :]
        cached = 0 if previous is None else sizes_so_far[-1]
        for position in range(len(sizes_so_far) - 1, turn):
            is_cut = shown.get(position) != run.results.get(position)
            size = part_size(shown[position]) if is_cut else run.sizes[position]
            sizes_so_far.append(sizes_so_far[-1] + size)
        cost += _CACHED_PRICE * cached + _NEW_PRICE * (sizes_so_far[-1] - cached)
        previous = shown
    return round(cost)


def make_row(method: str, budget: int | None, kinds: dict[str, Score]) -> Row:
    by_kind = {name: _figures([counts]) for name, counts in sorted(kinds.items())}
    return {"method": method, "budget": budget, **_figures(kinds.values()), "kinds": by_kind}


def _figures(kinds: Collection[Score]) -> Row:
    """The totals, and each share as its mean over the kinds of run, so that all weigh the same."""
    found: Row = {name: sum(kind[name] for kind in kinds) for name in _TOTALS}
    for name, (part, whole) in _SHARES.items():
        shares = [kind[part] / kind[whole] for kind in kinds if kind[whole]]
        found[name] = round(fmean(shares), 4) if shares else None
    return found
