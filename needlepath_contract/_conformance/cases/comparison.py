"""Run the same cases under several labels or budgets, as a team does before it moves either.

Each label at each budget is one `Trial`. The first label is the one in use, and a regression is a
case that passes under it and fails under another.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from needlepath_contract._conformance.cases.running import Case, CaseOutcome, run_cases
from needlepath_contract._conformance.pacing import Pacer
from needlepath_contract._conformance.report.builder import Options, ReportBuilder, tally
from needlepath_contract._conformance.report.model import Comparison, Histogram, Trial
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
    pacer: Pacer,
    timeout: float,
) -> Comparison:
    """`budgets` are in rising order. At a budget of None, each case keeps its own."""
    by_label: dict[str, list[Trial]] = {}
    policies: dict[str, set[str]] = {}
    missing_evidence = []
    for label in labels:
        builder = ReportBuilder(CLAUSES, Stage.AUDIT, Options())
        try:
            for budget in budgets:
                fixed = {"max_context_tokens": budget, "mode": "fixed", "adaptive": None}
                changes = {"operating_point": label, **(fixed if budget else {})}
                pinned = [case.with_budget(**changes) for case in cases]
                outcomes = list(run_cases(pinned, label, target, pacer, timeout, builder))
                by_label.setdefault(label, []).append(_trial(label, budget, outcomes))
        except UnusableInputError as error:
            missing_evidence.append(f"{label}: {error}")
            break
        _mark_regressions(by_label[label], by_label[labels[0]])
        policies[label] = set(builder.policies.values())

    if pacer.held_back:
        missing_evidence.append(pacer.explain_holding_back(count(pacer.held_back, "request")))
    if not missing_evidence:
        missing_evidence = [*_why_untested(by_label, policies), *_why_no_reference(by_label)]
    smallest = {label: _smallest_budget(trials) for label, trials in by_label.items()}
    return Comparison(
        target=target.name,
        requests=pacer.requests,
        missing_evidence=missing_evidence,
        smallest_budgets=smallest if any(budgets) else {},
        operating_points=[trial for trials in by_label.values() for trial in trials],
        notes=[
            f"Under {label}, the policy_version was {', '.join(sorted(ran)) or 'not given'}."
            for label, ran in policies.items()
            if ran != {label}
        ],
    )


def _trial(label: str, budget: int | None, outcomes: list[CaseOutcome]) -> Trial:
    if all(isinstance(outcome.error, BadRequestError) for outcome in outcomes):
        cause = outcomes[0].error
        raise UnusableInputError(f"the label is likely unknown, since every case got {cause}")
    statuses = Counter(outcome.result.status for outcome in outcomes)
    selections = [outcome.selection for outcome in outcomes if outcome.selection]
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
        latency_ms=latencies.latency(),
        cases=[outcome.result for outcome in outcomes],
        lost={outcome.result.id: outcome.lost for outcome in outcomes if outcome.lost},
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


def _why_no_reference(by_label: dict[str, list[Trial]]) -> Iterator[str]:
    """A regression shows only in a case that works under the first label."""
    (label, reference), *others = by_label.items()
    if others and not any(trial.passed for trial in reference):
        yield f"no case passes under {label}, so none could regress"
        return
    broken_in_both = {
        case.id
        for _, trials in others
        for first, trial in zip(reference, trials, strict=True)
        for case_at_first, case in zip(first.cases, trial.cases, strict=True)
        if not case.ok and any(each.path in ("call", "reply") for each in case_at_first.findings)
    }
    for case_id in sorted(broken_in_both):
        yield f"{case_id} has nothing to be compared with: no sound reply came under {label}"
