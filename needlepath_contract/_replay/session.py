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

from needlepath_contract import Client, Reason, Selection, Trimmer
from needlepath_contract._conformance.pacing import HeldBackError, Pacer
from needlepath_contract._conformance.report.model import TOOL, now
from needlepath_contract._contract.request import to_json_value
from needlepath_contract._contract.tokens import estimate_request_tokens
from needlepath_contract._replay.figures import Row, Score, make_row, score, shown_by, truncate
from needlepath_contract._replay.runs import Run
from needlepath_contract.errors import NeedlepathError, RequestTooLargeError, UnusableInputError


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
    """A client that sends under the cap and adds up the bill. Its pacer does the retrying."""

    def __init__(self, key: str, url: str, label: str | None, pacer: Pacer, timeout: float) -> None:
        super().__init__(key, url, label, timeout=timeout, max_retries=0, circuit_breaker=False)
        self.pacer = pacer
        self.calls: list[Score] = []

    def try_select(self, **request: Any) -> Selection:
        try:
            selection = self.pacer.send(partial(super().select, **request))
        except RequestTooLargeError as error:  # The trimmer goes on with the start and the end.
            return Selection(context="", reason=Reason.CALL_FAILED, error=error)
        billed = _estimate(request) if selection.tokens_billed is None else selection.tokens_billed
        self.calls.append(Counter(calls=1, selections=int(selection.applied), tokens_billed=billed))
        return selection


class _NoService(Client):
    """Sends nothing and chooses nothing, so a cut keeps the start and the end in its place."""

    def __init__(self) -> None:
        super().__init__("unused", "http://127.0.0.1", "none", shadow=False)
        self.tokens: list[int] = []
        """What each request would have been billed."""

    def try_select(self, **request: Any) -> Selection:
        self.tokens.append(_estimate(request))
        return Selection(context="", applied=True, reason=Reason.SELECTED)


def _estimate(request: dict[str, Any]) -> int:
    return estimate_request_tokens(to_json_value(request))


def plan(runs: Iterable[Run], budgets: Sequence[int]) -> list[tuple[str, int]]:
    """The name and the tokens of each request that a replay would send."""
    requests = []
    for run in runs:
        for budget in budgets:
            Trimmer(client := _NoService(), budget=budget).trim(run.messages)
            requests += [(f"{run.where} at {budget}", tokens) for tokens in client.tokens]
    return requests


def replay(runs: Iterable[Run], budgets: Sequence[int], client: MeteredClient) -> Replay:
    """A failure ends the replay. The runs before it have been paid for, and are still reported."""
    totals: dict[tuple[str, int | None], dict[str, Score]] = defaultdict(
        lambda: defaultdict(Counter)
    )
    problem = None
    try:
        for run in runs:
            scores = [("no_trimming", None, score(run, [run.results] * len(run.turns)))]
            scores += [each for budget in budgets for each in _score_methods(run, budget, client)]
            for method, budget, counts in scores:
                totals[method, budget][run.kind].update(counts)
    except HeldBackError:
        problem = client.pacer.explain_holding_back(f"the runs from {run.where} on")
    except UnusableInputError as error:
        problem = str(error)
    except NeedlepathError as error:
        problem = f"{run.where}: a call failed, so the replay stopped there: {error}"

    rows = [make_row(*method, kinds) for method, kinds in totals.items()]
    problems = [problem] if problem else _what_was_not_tested(rows)
    sent = client.pacer.requests
    return Replay(target=client.base_url, requests=sent, missing_evidence=problems, rows=rows)


def _score_methods(run: Run, budget: int, client: MeteredClient) -> list[tuple[str, Any, Score]]:
    # After a failed call a result would stay whole, and so count as one that lost nothing.
    trimmer = Trimmer(client, budget=budget, on_error="raise")
    turns, tool = len(run.turns), json.dumps(trimmer.recall_tool)
    client.calls.clear()
    truncated = {position: truncate(text, budget) for position, text in run.results.items()}
    unaided, trimmed = shown_by(Trimmer(_NoService(), budget=budget), run), shown_by(trimmer, run)
    return [
        ("start_and_end", budget, score(run, [truncated] * turns)),
        ("without_service", budget, score(run, [unaided] * turns, tool)),
        ("with_service", budget, sum(client.calls, score(run, [trimmed] * turns, tool))),
    ]


def _what_was_not_tested(rows: list[Row]) -> list[str]:
    if not rows[0]["values"]:
        return ["no values to judge: the model never repeated anything from a tool result"]
    if any(row["calls"] for row in rows) and not any(row["selections"] for row in rows):
        return ["the service never selected anything, so its choices were not tested"]
    return []
