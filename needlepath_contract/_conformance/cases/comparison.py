"""Run the same cases under several labels or budgets, as a team does before it moves either.

Each label at each budget is one `Trial`. The first label is the one in use, and a regression is a
case that passes under it and fails under another.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import combinations

from needlepath_contract._conformance.cases.running import Case, CaseRunner, judge_case
from needlepath_contract._conformance.pacing import Pacer
from needlepath_contract._conformance.report.builder import Options, ReportBuilder, tally
from needlepath_contract._conformance.report.model import (
    Comparison,
    Histogram,
    Latency,
    Trial,
    made_printable,
)
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Stage
from needlepath_contract._http.target import Target
from needlepath_contract._text import count
from needlepath_contract.errors import BadRequestError, UnusableInputError


def compare(
    cases: list[Case],
    labels: Sequence[str],
    budgets: Sequence[int | None],
    target: Target,
    *,
    timeout: float,
    max_requests: int | None,
) -> Comparison:
    """`budgets` are in rising order. At a budget of None, each case keeps its own."""
    pacer = Pacer(max_requests)
    by_label: dict[str, list[Trial]] = {}
    policies: dict[str, set[str]] = {}
    missing_evidence = []
    with pacer:
        for label in labels:
            builder = ReportBuilder(CLAUSES, Stage.AUDIT, Options())
            try:
                with closing(CaseRunner(target, label, pacer, timeout)) as runner:
                    by_label[label] = [
                        _run_trial(cases, label, budget, runner, pacer, builder)
                        for budget in budgets
                    ]
            except UnusableInputError as error:
                missing_evidence.append(f"{label}: {error}")
                break
            _mark_regressions(by_label[label], by_label[labels[0]])
            policies[label] = set(builder.policies.values())

    trials = [trial for of_label in by_label.values() for trial in of_label]
    if held_back := sum(len(trial.cases) - trial.passed - trial.failed for trial in trials):
        missing_evidence.append(pacer.explain_holding_back(count(held_back, "call")))
    if not missing_evidence:
        missing_evidence += _why_untested(by_label, policies)
        missing_evidence += _why_no_reference(by_label) or _why_no_budget(by_label)
    smallest = {label: _smallest_budget(of_label) for label, of_label in by_label.items()}
    comparison = Comparison(
        target=target.name,
        requests=pacer.requests,
        missing_evidence=missing_evidence,
        smallest_budgets=smallest if any(budgets) else {},
        operating_points=trials,
        notes=list(_notes(cases, trials, smallest, policies)),
    )
    return made_printable(comparison)


def _run_trial(
    cases: list[Case],
    label: str,
    budget: int | None,
    runner: CaseRunner,
    pacer: Pacer,
    builder: ReportBuilder,
) -> Trial:
    fixed = {"max_context_tokens": budget, "mode": "fixed", "adaptive": None} if budget else {}
    pinned = [case.with_budget(operating_point=label, **fixed) for case in cases]
    calls = list(pacer.map(runner.send, pinned))
    if all(isinstance(call.error, BadRequestError) for call in calls):
        raise UnusableInputError(
            f"the label is likely unknown, since every case got {calls[0].error}"
        )

    outcomes = [judge_case(call, builder) for call in calls]
    statuses = Counter(outcome.result.status for outcome in outcomes)
    selections = [call.selection for call in calls if call.selection]
    latencies = Histogram()
    for selection in selections:
        latencies.add(selection.latency_ms)
    return Trial(
        operating_point=label,
        budget=budget,
        passed=statuses["passed"],
        failed=statuses["failed"],
        trimmed=sum(outcome.is_trimmed for outcome in outcomes),
        tokens_before=sum(int(each.metadata()["tokens_before"] or 0) for each in selections),
        tokens_saved=sum(each.tokens_saved for each in selections),
        tokens_billed=sum(each.tokens_billed or 0 for each in selections),
        latency_ms=Latency.of(latencies),
        cases=[outcome.result for outcome in outcomes],
        lost={outcome.result.id: outcome.lost for outcome in outcomes if outcome.lost},
        regressions=[],
    )


def _mark_regressions(trials: list[Trial], reference: list[Trial]) -> None:
    # A label that gave only unusable replies, such as blank ones, is untested rather than worse.
    is_tested = any(trial.trimmed for trial in trials)
    for trial, first in zip(trials, reference, strict=True):
        for case, case_at_first in zip(trial.cases, first.cases, strict=True):
            fails = any(is_tested or finding.path != "reply" for finding in case.findings)
            if fails and case_at_first.status == "passed":
                trial.regressions.append(case.id)


def _smallest_budget(trials: list[Trial]) -> int | None:
    """A budget at which every case got its original back does not count: nothing was at risk."""
    fit = [trial for trial in trials if trial.passed == len(trial.cases) and trial.trimmed]
    return fit[0].budget if fit else None


def _why_untested(by_label: dict[str, list[Trial]], policies: dict[str, set[str]]) -> Iterator[str]:
    for label, trials in by_label.items():
        if not any(trial.trimmed for trial in trials):
            reasons = Counter(str(case.reason) for trial in trials for case in trial.cases)
            yield f"no case got a selection under {label}, so it was not tested ({tally(reasons)})"
    for one, other in combinations(policies, 2):
        for policy in sorted(policies[one] & policies[other]):
            yield f"{one} and {other} ran the same policy, {policy}, so one of them was not tested"


def _why_no_reference(by_label: dict[str, list[Trial]]) -> list[str]:
    """A regression shows only in a case that works under the first label."""
    (label, reference), *others = by_label.items()
    if others and not any(trial.passed for trial in reference):
        return [f"no case passes under {label}, so none could regress"]
    broken_in_both = {
        case.id
        for _, trials in others
        for first, trial in zip(reference, trials, strict=True)
        for case_at_first, case in zip(first.cases, trial.cases, strict=True)
        if not case.ok and any(each.path in ("call", "reply") for each in case_at_first.findings)
    }
    return [
        f"the call of {case_id} failed or broke a clause under {label}, so its failure under"
        " another label has nothing to be compared with"
        for case_id in sorted(broken_in_both)
    ]


def _why_no_budget(by_label: dict[str, list[Trial]]) -> list[str]:
    """With a single label, cases that pass only where nothing is trimmed give no answer."""
    trials, *others = by_label.values()
    passing = [str(trial.budget) for trial in trials if not trial.failed]
    if others or not passing or _smallest_budget(trials) or not any(t.trimmed for t in trials):
        return []
    return [
        f"every case passes only at {' and '.join(passing)}, where each got its original back:"
        " try other budgets"
    ]


def _notes(
    cases: list[Case],
    trials: list[Trial],
    smallest: dict[str, int | None],
    policies: dict[str, set[str]],
) -> Iterator[str]:
    for case in cases:
        if case.request["budget"]["operating_point"]:
            yield f"The operating point that {case.id} pins was set aside."
    for label, ran in policies.items():
        if ran != {label}:
            yield f"Under {label}, the policy_version was {', '.join(sorted(ran)) or 'not given'}."
    for trial in trials:
        least = smallest[trial.operating_point]
        if least and trial.failed and (trial.budget or 0) > least:
            yield f"Under {trial.operating_point}, the larger budget {trial.budget} fails a case."
