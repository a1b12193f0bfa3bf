"""Run the same cases under several operating points, as a team does before it moves its pin."""

from collections.abc import Sequence
from contextlib import closing

from needlepath_contract._conformance.cases import Case, CaseOutcome, CaseRunner, unsent_result
from needlepath_contract._conformance.latency import Histogram
from needlepath_contract._conformance.pacing import Pacer
from needlepath_contract._conformance.report import Comparison, LabelResult, made_printable
from needlepath_contract._http.target import Target
from needlepath_contract._text import count
from needlepath_contract.errors import BadRequestError, UnusableInputError

Outcomes = list[CaseOutcome | None]
"""What came of each case under one label. None for a case that was held back."""


def compare(
    cases: list[Case],
    labels: Sequence[str],
    target: Target,
    *,
    timeout: float,
    max_requests: int | None,
) -> Comparison:
    """The first label is the one in use, which the others are held to."""
    notes = [
        f"The operating point that {case.id} pins was set aside."
        for case in cases
        if case.own_operating_point
    ]
    cases = [case.without_own_operating_point() for case in cases]
    pacer = Pacer(max_requests)
    runs: list[Outcomes] = []
    missing_evidence = []
    with pacer:
        for label in labels:
            try:
                runs.append(_run_all(cases, CaseRunner(target, label, pacer, timeout), pacer))
            except UnusableInputError as error:
                missing_evidence.append(f"{label}: {error}")
                break

    held_back = sum(outcomes.count(None) for outcomes in runs)
    if held_back:
        missing_evidence.append(pacer.explain_holding_back(count(held_back, "call")))
    results = [
        _summarise(label, cases, outcomes, runs[0])
        for label, outcomes in zip(labels, runs, strict=False)
    ]
    if results and not held_back:
        missing_evidence += _why_no_baseline(results, runs[0])
    finished = [outcome for outcomes in runs for outcome in outcomes if outcome]
    if finished and not any(outcome.applied for outcome in finished):
        missing_evidence.append("no case got a selection under any label, so none was put at risk")
    policies = {outcome.policy_version for outcome in finished}
    if len(runs) > 1 and len(policies) == 1 and None not in policies:
        notes.append(f"Every label ran the same policy, {policies.pop()}, so none could differ.")
    notes += [
        f"Nothing was saved under {result.operating_point}, so no fact was at risk there."
        for result in results
        if result.passed and not result.tokens_saved
    ]
    comparison = Comparison(
        target=target.name,
        requests=pacer.requests,
        missing_evidence=missing_evidence,
        operating_points=results,
        notes=notes,
    )
    return made_printable(comparison)


def _run_all(cases: list[Case], runner: CaseRunner, pacer: Pacer) -> Outcomes:
    with closing(runner):
        outcomes = list(pacer.map(runner.run, cases))
    errors = [outcome.error for outcome in outcomes if outcome]
    if errors and all(isinstance(error, BadRequestError) for error in errors):
        raise UnusableInputError(f"the label is likely unknown, since every case got {errors[0]}")
    return outcomes


def _summarise(
    label: str, cases: list[Case], outcomes: Outcomes, baseline: Outcomes
) -> LabelResult:
    finished = [outcome for outcome in outcomes if outcome]
    latencies = Histogram()
    for outcome in finished:
        latencies.add(outcome.latency_ms)

    passed = _ids_with("passed", outcomes)
    failed = _ids_with("failed", outcomes)
    passed_at_first = set(_ids_with("passed", baseline))
    return LabelResult(
        operating_point=label,
        passed=len(passed),
        failed=len(failed),
        tokens_before=sum(outcome.tokens_before for outcome in finished),
        tokens_saved=sum(outcome.tokens_saved for outcome in finished),
        tokens_billed=sum(outcome.tokens_billed or 0 for outcome in finished),
        latency_ms=latencies.percentiles("client"),
        cases=[
            outcome.result if outcome else unsent_result(case)
            for case, outcome in zip(cases, outcomes, strict=True)
        ],
        lost={outcome.result.id: outcome.lost for outcome in finished if outcome.lost},
        regressions=[case_id for case_id in failed if case_id in passed_at_first],
    )


def _ids_with(status: str, outcomes: Outcomes) -> list[str]:
    return [
        outcome.result.id for outcome in outcomes if outcome and outcome.result.status == status
    ]


def _why_no_baseline(results: list[LabelResult], baseline: Outcomes) -> list[str]:
    """A regression shows only in a case that works under the first label."""
    first, *others = results
    if not first.passed:
        return [f"no case passes under {first.operating_point}, so none could regress"]

    failing_elsewhere = {case.id for other in others for case in other.cases if not case.ok}
    return [
        f"the call of {outcome.result.id} failed under {first.operating_point}, so its failure"
        " under another label has nothing to be compared with"
        for outcome in baseline
        if outcome and outcome.broke_down and outcome.result.id in failing_elsewhere
    ]
