"""What a run found. Every format is written from a `Report`, and the JSON one mirrors it."""

import datetime
from collections import Counter
from typing import Any, Literal, TypeVar, get_args

import attrs

from needlepath_contract._contract.table import Level
from needlepath_contract._text import printable
from needlepath_contract._version import __version__

T = TypeVar("T")
Status = Literal["passed", "failed", "warned", "not_exercised"]

TOOL = f"needlepath-contract {__version__}"
CASE_PREFIX = "case/"


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@attrs.define(kw_only=True)
class Finding:
    """How a clause was broken at one path: the first time in full, and the rest as a count."""

    path: str
    expected: str
    actual: str
    count: int = 0
    where: list[str] = attrs.Factory(list)
    curl: str | None = None
    server_message: str | None = None


@attrs.frozen(kw_only=True)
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


@attrs.frozen(kw_only=True)
class DriftEntry:
    """A key or enum value that the spec lacks, with the YAML to add and the place for it."""

    kind: Literal["key", "value"]
    path: str
    name: str
    schema: str
    count: int
    types: list[str]
    paste_at: str
    paste: str


@attrs.frozen(kw_only=True)
class Latency:
    """Percentiles in milliseconds, of whole calls or of the engine's own part in them."""

    p50: float
    p95: float
    p99: float
    source: Literal["client", "engine"]


@attrs.frozen(kw_only=True)
class RolloutFigures:
    """What the recorded calls under one operating point would save and cost when live."""

    operating_point: str
    calls: int
    errors: int
    reasons: dict[str, int]
    tokens_before: int
    tokens_saved_if_live: int
    tokens_billed: int
    latency_ms: Latency | None


@attrs.frozen(kw_only=True, repr=False)
class Report:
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
    clauses: list[ClauseResult] = attrs.Factory(list)
    stale_known_failures: list[str] = attrs.Factory(list)
    operating_points: list[RolloutFigures] = attrs.Factory(list)
    drift: list[DriftEntry] = attrs.Factory(list)
    notes: list[str] = attrs.Factory(list)

    @property
    def exit_status(self) -> int:
        if not self.could_judge_all:
            return 2
        if self.stale_known_failures or not all(clause.ok for clause in self.clauses):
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
        failed = [clause.id for clause in self.clauses if not clause.ok]
        return (
            f"Report(ok={self.ok}, failed={failed}, missing_evidence={self.missing_evidence},"
            f" stale_known_failures={self.stale_known_failures})"
        )


@attrs.frozen(kw_only=True)
class LabelResult:
    """How the cases of a comparison fared under one operating point."""

    operating_point: str
    passed: int
    failed: int
    tokens_before: int
    tokens_saved: int
    tokens_billed: int
    latency_ms: Latency | None
    cases: list[ClauseResult]
    lost: dict[str, list[str]]
    """The strings of `keep` that the context lacked, by the id of their case."""
    regressions: list[str]
    """The ids of the cases that fail here, and pass under the first label."""


@attrs.frozen(kw_only=True)
class Comparison:
    """What `compare` found."""

    tool: str = TOOL
    time: str = attrs.Factory(now)
    target: str
    requests: int = 0
    missing_evidence: list[str]
    operating_points: list[LabelResult] = attrs.Factory(list)
    notes: list[str] = attrs.Factory(list)

    @property
    def exit_status(self) -> int:
        if any(label.regressions for label in self.operating_points):
            return 1
        return 2 if self.missing_evidence else 0

    @property
    def ok(self) -> bool:
        return self.exit_status == 0


def made_printable(value: T) -> T:
    """A copy of a report, or of a part of one, whose strings are safe in a terminal and in XML."""
    copy: Any = value
    if isinstance(value, str):
        copy = printable(value)
    elif isinstance(value, list):
        copy = [made_printable(item) for item in value]
    elif isinstance(value, dict):
        copy = {name: made_printable(item) for name, item in value.items()}
    elif attrs.has(type(value)):
        copy = attrs.evolve(copy, **made_printable(attrs.asdict(copy, recurse=False)))
    result: T = copy
    return result
