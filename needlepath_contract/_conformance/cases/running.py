"""A team's own case: a select call, and what the model's context must then hold or lack.

A case goes through the real `Client`, so it is judged on what the model would get. Its reply is
held to the clauses too, as a recorded one would be.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs

from needlepath_contract import errors
from needlepath_contract._client.sync import Client
from needlepath_contract._conformance.pacing import HeldBackError, Pacer
from needlepath_contract._conformance.report.builder import Origin, ReportBuilder
from needlepath_contract._conformance.report.model import ClauseResult, Finding, Status
from needlepath_contract._contract.choice import Reason
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.original import default_original
from needlepath_contract._contract.schema import Json, Mismatch, reply_schema
from needlepath_contract._contract.selection import Selection
from needlepath_contract._http.target import Target
from needlepath_contract._text import hide_key

type CaseSource = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
"""The path of a cases file, or the cases themselves."""

# With these, the client falls back because something broke, and not because the engine chose to.
# Every `keep` would then hold on the original, and prove nothing.
BREAKDOWNS = (
    Reason.CALL_FAILED,
    Reason.SELECTION_ERROR,
    Reason.FOREIGN_TEXT,
    Reason.UNKNOWN_RECORD,
    Reason.UNREADABLE,
)
# No other case would fare better after one of these.
_ENDS_THE_RUN = (errors.UnusableInputError, errors.AuthenticationError, errors.TransportError)
_DEMAND = "The model's context must be as the case demands."


@attrs.frozen(kw_only=True, repr=False, eq=False)
class Case:
    id: str
    request: Json
    """The keywords of `select` that are fields of the request, as they are sent."""
    keywords: Json
    """Its other keywords, such as `original`."""
    keep: list[str]
    drop: list[str]
    min_saving: float | None
    tokens: int
    """What its call should be billed."""

    def with_budget(self, **fields: Any) -> Case:
        budget = self.request["budget"] | fields
        return attrs.evolve(self, request=self.request | {"budget": budget})

    def unsent_result(self) -> ClauseResult:
        return ClauseResult(self.id, "MUST", _DEMAND, "not_exercised", cause="it was not sent")

    def result(self, failures: list[Mismatch], **details: Any) -> ClauseResult:
        findings = [Finding(f.path, str(f.expected), str(f.found), 1, [self.id]) for f in failures]
        status: Status = "failed" if findings else "passed"
        return ClauseResult(self.id, "MUST", _DEMAND, status, findings=findings, **details)


@attrs.frozen
class CaseOutcome:
    result: ClauseResult
    exchange: Exchange | None = None
    """None if there was no usable reply."""
    selection: Selection | None = None
    lost: list[str] = attrs.Factory(list)
    """The strings of `keep` that the context lacks."""
    is_trimmed: bool = False
    """Whether the server gave the model something other than the original."""
    error: errors.NeedlepathError | None = None


def run_cases(
    cases: list[Case],
    label: str,
    target: Target,
    pacer: Pacer,
    timeout: float,
    builder: ReportBuilder,
) -> Iterator[CaseOutcome]:
    """Send each case under `label`, unless it pins its own, and add its reply to `builder`."""
    # The pacer does the retrying, since it has to count every request.
    client = Client(
        target.key, target.name, label, timeout=timeout, max_retries=0, circuit_breaker=False
    )

    def send(case: Case) -> Selection | errors.NeedlepathError | None:
        try:
            return pacer.send(lambda: client.select(**case.request, **case.keywords))
        except HeldBackError:
            return None
        except errors.NeedlepathError as error:
            if isinstance(error, _ENDS_THE_RUN):
                raise errors.UnusableInputError(f"{error} ({case.id})") from None
            return error

    cases = [
        case.with_budget(operating_point=case.request["budget"]["operating_point"] or label)
        for case in cases
    ]
    with client:
        for case, answer in zip(cases, pacer.map(send, cases), strict=True):
            if answer is None:
                yield CaseOutcome(case.unsent_result())
            elif isinstance(answer, Selection):
                yield _judge(case, answer, builder, target.key)
            else:
                for violation in getattr(answer, "violations", ()):
                    builder.add_violation(violation, Origin(case.id))
                failure = Mismatch("call", "a usable reply", f"{type(answer).__name__}: {answer}")
                result = case.result([failure], reason=Reason.CALL_FAILED.value, saving=0.0)
                yield CaseOutcome(result, error=answer)


def _judge(case: Case, selection: Selection, builder: ReportBuilder, api_key: str) -> CaseOutcome:
    request = {**(case.keywords.get("extra_body") or {}), **case.request}
    exchange = Exchange.build(
        reply_schema("select"),
        selection.raw,
        request | {"request_id": selection.request_id},
        stage=Stage.AUDIT,  # Unlike a probe's, these records are the team's, and are not shown.
        from_server=True,
        earlier_policies=builder.policies_by_label,
        api_key=api_key,
    )
    violations, _ = builder.add(exchange, Origin(case.id))

    context, before = selection.context, exchange.reply.get("tokens_before", 0)
    saving = selection.tokens_saved / before if selection.tokens_saved else 0.0
    lost = [hide_key(text, api_key) for text in case.keep if text not in context]
    kept = [hide_key(text, api_key) for text in case.drop if text in context]

    failures = []
    if selection.reason in BREAKDOWNS:
        failures.append(Mismatch("call", "a usable reply", f"a fallback ({selection.reason})"))
    failures += [Mismatch("keep", f'"{text}" in the context', "it was lost") for text in lost]
    failures += [Mismatch("drop", f'no "{text}" in the context', "it is there") for text in kept]
    if saving < (case.min_saving or 0):
        failures.append(Mismatch("min_saving", f"at least {case.min_saving}", f"{saving:.4f}"))
    for violation in violations:
        is_binding = builder.options.strict or CLAUSES.clauses[violation.clause].level == "MUST"
        if is_binding and not builder.options.excuses(violation.clause):
            failures.append(Mismatch("reply", f"one that keeps to {violation.clause}", violation))

    reason, seconds = selection.reason.value, round((selection.latency_ms or 0) / 1000, 3)
    result = case.result(failures, reason=reason, saving=round(saving, 4), seconds=seconds)
    originals = (case.keywords.get("original"), default_original(case.request))
    is_trimmed = selection.applied and context not in originals
    return CaseOutcome(result, exchange, selection, lost, is_trimmed)
