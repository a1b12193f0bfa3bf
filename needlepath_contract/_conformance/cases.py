"""A team's own cases: a select call, and what the model's context must then hold or lack.

A case goes through the real `Client`, so it is judged on what the model would get.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import attrs

from needlepath_contract._client.sync import Client
from needlepath_contract._conformance.pacing import HeldBackError, Pacer
from needlepath_contract._conformance.report import CASE_PREFIX, ClauseResult, Finding
from needlepath_contract._contract.choice import Reason
from needlepath_contract._contract.redaction import hide_key
from needlepath_contract._contract.schema import Json
from needlepath_contract._contract.selection import Selection
from needlepath_contract._http.target import Target
from needlepath_contract._text import count
from needlepath_contract.errors import (
    AuthenticationError,
    InvalidRequestError,
    NeedlepathError,
    TransportError,
    UnusableInputError,
)

CaseSource = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
"""The path of a cases file, or the cases themselves."""

# With these, the client falls back because something broke, and not because the engine chose to.
# Every `keep` would then hold on the original, and prove nothing.
_BREAKDOWNS = (
    Reason.CALL_FAILED,
    Reason.SELECTION_ERROR,
    Reason.FOREIGN_TEXT,
    Reason.UNKNOWN_RECORD,
    Reason.UNREADABLE,
)


@attrs.frozen(kw_only=True, repr=False, eq=False)
class Case:
    name: str
    arguments: Json
    """The keywords of `select`."""
    keep: list[str]
    drop: list[str]
    min_saving: float | None
    tokens: int
    """What its call should be billed."""

    @property
    def id(self) -> str:
        return CASE_PREFIX + self.name

    @property
    def own_operating_point(self) -> str | None:
        budget = self.arguments["budget"]
        return budget.get("operating_point") or self.arguments.get("operating_point")

    def without_own_operating_point(self) -> "Case":
        budget = self.arguments["budget"] | {"operating_point": None}
        arguments = self.arguments | {"budget": budget, "operating_point": None}
        return attrs.evolve(self, arguments=arguments)

    def describe(self) -> str:
        demands = []
        if self.keep:
            demands.append(f"keeps {count(len(self.keep), 'string')}")
        if self.drop:
            demands.append(f"drops {count(len(self.drop), 'string')}")
        if self.min_saving is not None:
            demands.append(f"saves at least {self.min_saving * 100:g}%")
        return f"The model's context {' and '.join(demands)}."


class CaseOutcome(NamedTuple):
    result: ClauseResult
    lost: list[str]
    """The strings of `keep` that the context lacks."""
    error: NeedlepathError | None = None
    tokens_before: int = 0
    tokens_saved: int = 0
    tokens_billed: int | None = None
    latency_ms: float | None = None
    applied: bool = False
    policy_version: str | None = None

    @property
    def broke_down(self) -> bool:
        return self.result.reason in _BREAKDOWNS


class CaseRunner:
    """Runs cases under one operating point."""

    def __init__(self, target: Target, label: str, pacer: Pacer, timeout: float) -> None:
        self._api_key = target.key
        self._pacer = pacer
        # The pacer does the retrying, since it has to count every request.
        self._client = Client(
            target.key, target.name, label, timeout=timeout, max_retries=0, circuit_breaker=False
        )

    def close(self) -> None:
        self._client.close()

    def run(self, case: Case) -> CaseOutcome | None:
        """None if the case was held back."""
        try:
            selection = self._pacer.send(lambda: self._client.select(**case.arguments))
        except HeldBackError:
            return None
        except (
            UnusableInputError,
            InvalidRequestError,
            AuthenticationError,
            TransportError,
        ) as error:
            raise UnusableInputError(f"{error} ({case.id})") from None
        except NeedlepathError as error:
            finding = _finding(case, "call", "a usable reply", f"{type(error).__name__}: {error}")
            return CaseOutcome(_result(case, [finding], Reason.CALL_FAILED), [], error)
        return self._judge(case, selection)

    def _judge(self, case: Case, selection: Selection) -> CaseOutcome:
        facts = selection.metadata()
        before, policy_version = int(facts["tokens_before"] or 0), facts["policy_version"]
        saving = selection.tokens_saved / before if before > 0 else 0.0
        lost = [self._show(text) for text in case.keep if text not in selection.context]
        kept = [self._show(text) for text in case.drop if text in selection.context]

        findings = []
        if selection.reason in _BREAKDOWNS:
            found = f"a fallback to the original ({selection.reason})"
            findings.append(_finding(case, "call", "a usable reply", found))
        for text in lost:
            findings.append(_finding(case, "keep", f'"{text}" in the context', "it was lost"))
        for text in kept:
            findings.append(_finding(case, "drop", f'no "{text}" in the context', "it is there"))
        if saving < (case.min_saving or 0):
            expected = f"a saving of at least {case.min_saving}"
            findings.append(_finding(case, "min_saving", expected, f"{saving:.4f}"))

        return CaseOutcome(
            result=_result(case, findings, selection.reason, saving, selection.latency_ms),
            lost=lost,
            tokens_before=before,
            tokens_saved=selection.tokens_saved,
            tokens_billed=selection.tokens_billed,
            latency_ms=selection.latency_ms,
            applied=selection.applied,
            policy_version=policy_version if isinstance(policy_version, str) else None,
        )

    def _show(self, text: str) -> str:
        return hide_key(text, self._api_key)


def unsent_result(case: Case) -> ClauseResult:
    return ClauseResult(
        id=case.id,
        level="MUST",
        text=case.describe(),
        status="not_exercised",
        cause="the run ended before it",
    )


def _finding(case: Case, path: str, expected: str, actual: str) -> Finding:
    return Finding(path=path, expected=expected, actual=actual, count=1, where=[case.id])


def _result(
    case: Case,
    findings: list[Finding],
    reason: Reason,
    saving: float = 0.0,
    latency_ms: float | None = None,
) -> ClauseResult:
    return ClauseResult(
        id=case.id,
        level="MUST",
        text=case.describe(),
        status="failed" if findings else "passed",
        findings=findings,
        seconds=round((latency_ms or 0) / 1000, 3),
        reason=reason.value,
        saving=round(saving, 4),
    )
