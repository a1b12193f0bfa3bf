"""What a run found. Every format is written from these classes, and the JSON mirrors them."""

import datetime
from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from typing import Any, Literal, cast, get_args

import attrs

from needlepath_contract._conformance.report.drift import DriftEntry
from needlepath_contract._contract.table import Level
from needlepath_contract._text import printable
from needlepath_contract._version import __version__

Status = Literal["passed", "failed", "warned", "not_exercised"]

TOOL = f"needlepath-contract {__version__}"
JSON_VERSION = 1
"""A version may gain keys, and none of its keys changes its meaning."""
CASE_PREFIX = "case/"


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@attrs.define
class Finding:
    """How a clause was broken at one path: the first time in full, and the rest as a count."""

    path: str
    expected: str
    actual: str
    count: int = 0
    where: list[str] = attrs.Factory(list)
    curl: str | None = None
    server_message: str | None = None


@attrs.frozen
class ClauseResult:
    """The result of one clause, or of one of a team's own cases."""

    id: str
    level: Level
    text: str
    status: Status
    known_failure: bool = False
    findings: list[Finding] = attrs.Factory(list)
    cause: str | None = None
    """Why it was not exercised."""
    seconds: float = 0.0
    """How long the slowest request that tested it took."""
    reason: str | None = None
    """For a case, the `Selection.reason` of its call."""
    saving: float | None = None
    """For a case, the share of its tokens that was saved."""

    @property
    def ok(self) -> bool:
        """False for a failure that is not a known one."""
        return self.status != "failed" or self.known_failure


@attrs.frozen
class Change:
    """Something that held in the baseline, and no longer does."""

    kind: Literal["policy", "field", "clause"]
    name: str
    detail: str


@attrs.frozen
class Latency:
    """Percentiles in milliseconds, of whole calls or of the engine's own part in them."""

    p50: float
    p95: float
    p99: float
    source: Literal["client", "engine"]


class Histogram(Counter[float]):
    """Counts milliseconds to three significant digits, so that memory stays flat."""

    def add(self, milliseconds: Any) -> None:
        """Anything that is not a plausible time is left out, such as the -1 of a HAR file."""
        if type(milliseconds) in (int, float) and 0 <= milliseconds < 1e9:
            self[round(float(f"{milliseconds:.3g}"), 6)] += 1

    def latency(self, source: Literal["client", "engine"] = "client") -> Latency | None:
        """The percentiles by nearest rank, or None if there are no times."""
        if not (times := sorted(self)):
            return None
        ranks = list(accumulate(self[time] for time in times))
        p50, p95, p99 = (times[bisect_left(ranks, ranks[-1] * p / 100)] for p in (50, 95, 99))
        return Latency(p50, p95, p99, source)


@attrs.frozen
class FailedCalls:
    """How many recorded calls failed in one way."""

    error: str
    """The class of the client's error, or `selection_error`."""
    status: int | None
    calls: int


@attrs.frozen(kw_only=True)
class RolloutFigures:
    """What the recorded calls under one operating point would save and cost when live."""

    operating_point: str
    calls: int
    errors: int
    reasons: dict[str, int]
    tokens_before: int
    """The engine's own count, which a failed call does not have."""
    tokens_in_all_calls: int
    """`tokens_before`, and an estimate for the failed calls."""
    tokens_saved_if_live: int
    tokens_billed: int
    break_even: float | None
    """The model's tokens saved for each Needlepath token. None if nothing was charged."""
    latency_ms: Latency | None


@attrs.frozen(kw_only=True, repr=False)
class Report:
    """What `conformance` or `check` found."""

    changes: list[Change] = attrs.Factory(list)
    news: list[str] = attrs.Factory(list)
    """What else differs from the baseline, and fails nothing."""
    baseline_time: str | None = None
    tool: str = TOOL
    time: str = attrs.Factory(now)
    contract: str = "needlepath"
    target: str
    standin: bool | None = None
    """None for a recording, and for a server that never answered."""
    policy_versions: list[str] = attrs.Factory(list)
    strict: bool = False
    seconds: float = 0.0
    totals: dict[str, Any] = attrs.Factory(dict)
    missing_evidence: list[str] = attrs.Factory(list)
    """Each reason why this run cannot show that all is well."""
    could_judge_all: bool = True
    """False if some input could not be read, or a clause crashed. Then no verdict is whole."""
    failed_calls: list[FailedCalls] = attrs.Factory(list)
    error_rate: float | None = None
    max_error_rate: float = 1.0
    clauses: list[ClauseResult] = attrs.Factory(list)
    stale_known_failures: list[str] = attrs.Factory(list)
    operating_points: list[RolloutFigures] = attrs.Factory(list)
    drift: list[DriftEntry] = attrs.Factory(list)
    notes: list[str] = attrs.Factory(list)
    snapshot: object = None
    """The `Snapshot` that is read when this report is used as a baseline."""

    @property
    def has_too_many_errors(self) -> bool:
        return (self.error_rate or 0) > self.max_error_rate

    @property
    def exit_status(self) -> int:
        if not self.could_judge_all:
            return 2
        has_failures = not all(clause.ok for clause in self.clauses)
        if has_failures or self.changes or self.stale_known_failures or self.has_too_many_errors:
            return 1
        return 2 if self.missing_evidence else 0

    @property
    def ok(self) -> bool:
        """Whether the run had the evidence, and found nothing wrong."""
        return self.exit_status == 0

    @property
    def summary(self) -> dict[Status, int]:
        counts = Counter(clause.status for clause in self.clauses)
        return {status: counts[status] for status in get_args(Status)}

    def __repr__(self) -> str:
        causes = [change.name for change in self.changes]
        causes += [clause.id for clause in self.clauses if not clause.ok]
        causes += self.missing_evidence + self.stale_known_failures
        return f"<Report: NOT OK, because of {causes}>" if causes else f"<Report: ok={self.ok}>"


@attrs.frozen(kw_only=True)
class Trial:
    """How the cases of a comparison fared under one operating point, at one budget."""

    operating_point: str
    budget: int | None
    """None if each case kept its own."""
    passed: int
    failed: int
    trimmed: int
    """How many cases got a context other than their original."""
    tokens_before: int
    tokens_saved: int
    tokens_billed: int
    latency_ms: Latency | None
    cases: list[ClauseResult]
    lost: dict[str, list[str]]
    """The strings of `keep` that the context lacked, by the id of their case."""
    regressions: list[str] = attrs.Factory(list)
    """The ids of the cases that fail here, and pass under the first label at the same budget."""


@attrs.frozen(kw_only=True)
class Comparison:
    """What `compare` found."""

    tool: str = TOOL
    time: str = attrs.Factory(now)
    target: str
    requests: int = 0
    missing_evidence: list[str]
    smallest_budgets: dict[str, int | None] = attrs.Factory(dict)
    """By label, if budgets were given: the smallest at which every case passes."""
    operating_points: list[Trial] = attrs.Factory(list)
    notes: list[str] = attrs.Factory(list)

    @property
    def exit_status(self) -> int:
        if any(trial.regressions for trial in self.operating_points):
            return 1
        if self.missing_evidence:
            return 2
        # With a single label, the question was which budget to use.
        return 1 if list(self.smallest_budgets.values()) == [None] else 0

    @property
    def ok(self) -> bool:
        return self.exit_status == 0


def made_printable[T](value: T) -> T:
    """A copy of a report, or of a part of one, whose strings are safe in a terminal and in XML."""
    copy: Any = value
    if isinstance(value, str):
        copy = printable(value)
    elif isinstance(value, list):
        copy = [made_printable(item) for item in value]
    elif isinstance(value, dict):
        copy = {made_printable(name): made_printable(item) for name, item in value.items()}
    elif attrs.has(type(value)):
        copy = attrs.evolve(copy, **made_printable(attrs.asdict(copy, recurse=False)))
    return cast(T, copy)
