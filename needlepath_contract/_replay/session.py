"""Send runs through the trimmer and the baselines, and report what each would have done.

The trimmer cuts a result when it arrives and never changes it afterwards. So one `trim` of a whole
run gives the text of every turn's prompt, and each result is billed once for each budget.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import attrs

from needlepath_contract._agents.trimmer import Trimmer, trim_without_service
from needlepath_contract._client.sync import Client
from needlepath_contract._conformance.cases.running import BREAKDOWNS
from needlepath_contract._conformance.pacing import HeldBackError, Pacer
from needlepath_contract._conformance.report.model import TOOL, now
from needlepath_contract._contract.choice import Reason
from needlepath_contract._contract.request import to_json_value
from needlepath_contract._contract.selection import Selection
from needlepath_contract._contract.tokens import estimate_request_tokens
from needlepath_contract._http.target import Target
from needlepath_contract._replay.figures import Row, Score, make_row, score, shown_in, truncate
from needlepath_contract._replay.runs import Run
from needlepath_contract.errors import AuthenticationError, NeedlepathError, UnusableInputError

_MAX_FAILED_RUNS = 5

Method = tuple[str, int | None]
"""A way of trimming, by its name and its budget."""


@attrs.define(kw_only=True)
class Replay:
    """What a replay found. The JSON report mirrors it."""

    tool: str = TOOL
    time: str = attrs.Factory(now)
    target: str
    requests: int = 0
    missing_evidence: list[str] = attrs.Factory(list)
    rows: list[Row] = attrs.Factory(list)

    @property
    def exit_status(self) -> int:
        return 2 if self.missing_evidence else 0


class MeteredClient(Client):
    """A client that sends under the cap, adds up the bill, and lets no failure pass."""

    def __init__(self, target: Target, label: str | None, pacer: Pacer, timeout: float) -> None:
        # The pacer does the retrying, since it has to count every request.
        super().__init__(
            target.key, target.name, label, timeout=timeout, max_retries=0, circuit_breaker=False
        )
        self.pacer = pacer
        self.calls: list[Score] = []

    def try_select(self, **request: Any) -> Selection:
        selection = self.pacer.send(partial(super().select, **request))
        if selection.reason in BREAKDOWNS:
            # The result would stay whole, and so count as one that lost nothing.
            raise NeedlepathError(f"the reply could not be used ({selection.reason})")
        billed = _estimate(request) if selection.tokens_billed is None else selection.tokens_billed
        self.calls.append(Counter(calls=1, selections=int(selection.applied), tokens_billed=billed))
        return selection


class _DryClient(Client):
    """A client that sends nothing, and notes what each request would be billed."""

    def __init__(self) -> None:
        super().__init__("unused", "http://127.0.0.1", "none")
        self.tokens: list[int] = []

    def try_select(self, **request: Any) -> Selection:
        self.tokens.append(_estimate(request))
        return Selection(context="", reason=Reason.STOOD_DOWN)


def _estimate(request: dict[str, Any]) -> int:
    return estimate_request_tokens(to_json_value(request))


def plan(runs: Iterable[Run], budgets: Sequence[int]) -> list[tuple[str, int]]:
    """The name and the tokens of each request that a replay would send."""
    requests = []
    with _DryClient() as client:
        for run in runs:
            for budget in budgets:
                Trimmer(client, budget=budget).trim(run.messages)
                requests += [(f"{run.where} at {budget}", tokens) for tokens in client.tokens]
                client.tokens.clear()
    return requests


def replay(runs: Iterable[Run], budgets: Sequence[int], client: MeteredClient) -> Replay:
    """A run with a failed call is left out of every row, so that the rows stay comparable."""
    totals: defaultdict[Method, dict[str, Score]] = defaultdict(lambda: defaultdict(Counter))
    problems = []
    try:
        for run in runs:
            try:
                for method, counts in _score_methods(run, budgets, client).items():
                    totals[method][run.kind].update(counts)
            except HeldBackError:
                problems.append(client.pacer.explain_holding_back(f"the runs from {run.where} on"))
                break
            except NeedlepathError as error:
                problems.append(f"{run.where}: a call failed, so this run is left out: {error}")
                is_final = isinstance(error, AuthenticationError | UnusableInputError)
                if is_final or len(problems) == _MAX_FAILED_RUNS:
                    problems.append("the replay stopped there")
                    break
    except UnusableInputError as error:  # The input is at fault. What was paid for is still shown.
        problems.append(str(error))

    rows = [make_row(*method, kinds) for method, kinds in totals.items()]
    return Replay(
        target=client.base_url,
        requests=client.pacer.requests,
        missing_evidence=problems or _what_was_not_tested(rows),
        rows=rows,
    )


def _score_methods(run: Run, budgets: Sequence[int], client: MeteredClient) -> dict[Method, Score]:
    turns = len(run.turns)
    scores: dict[Method, Score] = {("no_trimming", None): score(run, [run.results] * turns)}
    for budget in budgets:
        client.calls.clear()
        trimmer = Trimmer(client, budget=budget)
        tool = json.dumps(trimmer.recall_tool)
        truncated = {position: truncate(text, budget) for position, text in run.results.items()}
        unaided = shown_in(run, trim_without_service(run.messages, budget))
        trimmed = shown_in(run, trimmer.trim(run.messages))
        scores["start_and_end", budget] = score(run, [truncated] * turns)
        scores["without_service", budget] = score(run, [unaided] * turns, tool)
        scores["with_service", budget] = sum(client.calls, score(run, [trimmed] * turns, tool))
    return scores


def _what_was_not_tested(rows: list[Row]) -> list[str]:
    if not rows[0]["values"]:
        return ["no values to judge: the model never repeated anything from a tool result"]
    if any(row["calls"] for row in rows) and not any(row["selections"] for row in rows):
        return ["the service never selected anything, so its choices were not tested"]
    return []
