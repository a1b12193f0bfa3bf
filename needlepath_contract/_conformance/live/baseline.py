"""Compare a run with an earlier one, and name what changed.

The hard part is to tell a change from chance. A clause goes unexercised, or a field unseen, not
only when the server has changed, but also when the probe that shows it was not sent, or ran into an
engine failure. So a `Snapshot` keeps the probes that showed each field and clause. Something is
gone only if no reply shows it now, although those same probes were answered as they were before.

A run that is not OK hands on its baseline's snapshot in place of its own. So even if each report is
the next night's baseline, a change is reported until somebody accepts it.
"""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import jsonschema_rs

from needlepath_contract._conformance.files import read_text
from needlepath_contract._conformance.live.probes import (
    MISPLACED_LABEL,
    UNKNOWN_LABEL,
    Probe,
    all_probes,
)
from needlepath_contract._conformance.report.builder import Options
from needlepath_contract._conformance.report.fields import describe_drift, field_paths
from needlepath_contract._conformance.report.model import (
    CASE_PREFIX,
    JSON_VERSION,
    Change,
    ClauseResult,
    Report,
    Snapshot,
    made_printable,
)
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import Json, reply_schema
from needlepath_contract._contract.table import Fact
from needlepath_contract.errors import UnusableInputError

UNPINNED_NOTE = "No operating point was pinned, so the server's default ran."
# What stands in for the outcome of a reply that has none.
ACCEPTED, REFUSED = "accepted", "refused"

_KNOWN_OUTCOMES = reply_schema("select").fields["outcome"].known_values
_MOST_PLACES = 5
# A report from before 0.3.0 has no snapshot. In the one that we infer, these stand for the outcome
# of each probe, and for the probe that showed something if we cannot tell which it was.
_UNRECORDED = "unrecorded"
_SOME_PROBE = "some probe"


class Observer:
    """Takes the `Snapshot` of a run."""

    def __init__(self) -> None:
        self.outcomes: dict[str, str] = {}
        self._seen: dict[str, list[str]] = {}
        self._unlisted_fields: set[str] = set()
        self._policies: set[str] = set()
        self._savings: dict[str, float] = {}
        self._seconds: list[float] = []

    def add_outcome(self, place: str, exchange: Exchange) -> None:
        outcome = exchange.reply.get("outcome")
        fell_back = outcome == "engaged" and exchange.raw("fallback_used")
        if not fell_back and not exchange.raw("selection_error"):
            status = ACCEPTED if exchange.status < 300 else REFUSED
            self.outcomes[place] = exchange.redact(outcome) if outcome else status

    def add_probe(self, probe: Probe, exchange: Exchange, held: set[str], seconds: float) -> None:
        """`held` are the ids of the clauses that held for this reply."""
        self.add_outcome(probe.place, exchange)
        if probe.place not in self.outcomes:
            return
        fields = {}
        if exchange.is_answer or (probe.role != "select" and exchange.status < 300):
            fields = field_paths(exchange, "$" if probe.role == "select" else probe.name)
        self._unlisted_fields |= {path for path, is_listed in fields.items() if not is_listed}
        for name in [*fields, *held]:
            self._seen.setdefault(name, []).append(probe.place)

        if exchange.is_answer:
            reply = exchange.reply
            self._seconds.append(seconds)
            self._policies.add(exchange.redact(reply.get("policy_version") or ""))
            before, after = reply.get("tokens_before", 0), reply.get("tokens_after", 0)
            if reply.get("records_selected") and 0 < after <= before:
                self._savings[probe.place] = round(1 - after / before, 4)

    def snapshot(self, report: Report, label: str | None) -> Snapshot:
        cases = {case.id: case.saving for case in report.clauses if case.saving is not None}
        snapshot = Snapshot(
            operating_point=label,
            policy_versions=sorted(self._policies - {"", MISPLACED_LABEL}),
            statuses={result.id: result.status for result in report.clauses},
            outcomes=self.outcomes,
            # A key that the spec lacks, in a single reply, may well be chance. It is kept without
            # a place, so it is never held against a later run.
            seen={
                name: [] if name in self._unlisted_fields and len(at) == 1 else at[:_MOST_PLACES]
                for name, at in sorted(self._seen.items())
            },
            drift=[describe_drift(each.kind, each.name, each.path) for each in report.drift],
            savings=self._savings | cases,
            latency_ms=round(1000 * statistics.median(self._seconds), 1) if self._seconds else None,
        )
        return made_printable(snapshot)


def with_changes(report: Report, then: Snapshot | None, now: Snapshot, options: Options) -> Report:
    """The report with what has changed since `then`, and with the snapshot that it hands on."""
    if then is None:
        has_evidence = not report.missing_evidence
        return attrs.evolve(report, snapshot=now if has_evidence else None)

    changes = [*_policy_changes(then, now), *_lost_fields(then, now)]
    for result in report.clauses:
        if not options.excuses(result.id) and _no_longer_passes(result, then, now):
            detail = f"passed before, now {result.status.replace('_', ' ')}"
            changes.append(Change("clause", result.id, detail))
    news = list(_news(then, now))
    report = attrs.evolve(report, changes=changes, news=news, baseline_time=then.time)
    return attrs.evolve(report, snapshot=now if report.ok else then)


def _policy_changes(then: Snapshot, now: Snapshot) -> Iterator[Change]:
    is_same_pin = now.operating_point and now.operating_point == then.operating_point
    if is_same_pin and _runs_another_policy(then, now):
        before, after = ", ".join(then.policy_versions), ", ".join(now.policy_versions)
        detail = f"{now.operating_point} ran {before} before, and now runs {after}"
        yield Change("policy", "policy_version", detail)


def _runs_another_policy(then: Snapshot, now: Snapshot) -> bool:
    return bool(then.policy_versions and set(now.policy_versions) - set(then.policy_versions))


def _lost_fields(then: Snapshot, now: Snapshot) -> Iterator[Change]:
    for path in _outermost_fields([name for name in then.seen if _is_gone(name, then, now)]):
        yield Change("field", path, "no longer sent")


def _outermost_fields(names: list[str]) -> list[str]:
    """The field paths among `names`, but for those that lie inside another of them."""
    paths = [name for name in names if "." in name]
    return [path for path in paths if path.rpartition(".")[0].removesuffix("[]") not in paths]


def _no_longer_passes(result: ClauseResult, then: Snapshot, now: Snapshot) -> bool:
    if then.statuses.get(result.id) != "passed":
        return False
    if result.status == "not_exercised":
        return _is_gone(result.id, then, now)
    # A warning about a case that is new, or about an engine failure, is no change in the server.
    places = [place for finding in result.findings for place in finding.where]
    return result.status == "failed" or any(
        place in then.outcomes and place in now.outcomes for place in places
    )


def _is_gone(name: str, then: Snapshot, now: Snapshot) -> bool:
    """Whether a field or a clause is absent now, although the probes that showed it ran again."""
    if name in now.seen or name not in then.seen:
        return False
    if then.seen[name] == [_SOME_PROBE]:  # It is gone only if every probe went as usual.
        return all(now.outcomes.get(place) in _KNOWN_OUTCOMES for place in _valid_places())

    rerun = [place for place in then.seen[name] if place in now.outcomes]
    if any(then.outcomes.get(place) in (now.outcomes[place], _UNRECORDED) for place in rerun):
        return True
    # The probes ended in another way, as when a server stops escalating. One could be chance.
    return sum(then.outcomes.get(place) in _KNOWN_OUTCOMES for place in rerun) > 1


def _news(then: Snapshot, now: Snapshot) -> Iterator[str]:
    failed = [name for name, status in then.statuses.items() if status == "failed"]
    if failed:
        yield f"the baseline had failures, which this run is not held to: {', '.join(failed)}"
    if uncovered := len(now.statuses.keys() - then.statuses.keys()):
        yield f"{uncovered} of these clauses and cases were not in the baseline"
    if now.operating_point != then.operating_point:
        before, after = (run.operating_point or "the default" for run in (then, now))
        yield f"the operating point was {before}, and is now {after}"
    elif not now.operating_point and _runs_another_policy(then, now):
        before, after = ", ".join(then.policy_versions), ", ".join(now.policy_versions)
        yield f"the default policy_version was {before}, and is now {after}"

    new_drift = [entry for entry in now.drift if entry not in then.drift]
    yield from new_drift
    if _UNRECORDED in then.outcomes.values():
        yield "the baseline lists no fields, so only those that its results imply were compared"
    else:
        # A field is new if it would be gone with the two runs swapped.
        for path in _outermost_fields([name for name in now.seen if _is_gone(name, now, then)]):
            parent, _, key = path.rpartition(".")
            if (entry := describe_drift("key", key, parent)) not in new_drift:
                yield entry

    yield from _changes_in_saving(then, now)
    was, is_now = then.latency_ms, now.latency_ms
    # Less than this is the noise of any network.
    if was and is_now and abs(is_now - was) > max(20, min(was, is_now) / 4):
        yield f"the median latency was {was:,.0f} ms, and is now {is_now:,.0f} ms"


def _changes_in_saving(then: Snapshot, now: Snapshot) -> Iterator[str]:
    shared = [place for place in now.savings if place in then.savings]
    groups = {"the probes": [place for place in shared if not place.startswith(CASE_PREFIX)]}
    groups |= {place: [place] for place in shared if place.startswith(CASE_PREFIX)}
    for name, places in groups.items():
        if places:
            was, is_now = (statistics.fmean(run.savings[p] for p in places) for run in (then, now))
            if abs(is_now - was) >= 0.01:
                yield f"the saving of {name} was {was:.0%}, and is now {is_now:.0%}"


def read_baseline(path: Path) -> Snapshot:
    """The snapshot in a JSON report of `conformance`."""
    text = read_text(path, 100_000_000)
    try:
        report = json.loads(text)
        if report["version"] != JSON_VERSION:
            raise UnusableInputError(f"{path}: the baseline is not a report of version 1")
        stored = report.get("snapshot")
        if stored is None and report.get("missing_evidence"):
            raise UnusableInputError(
                f"{path}: the baseline is of a run that lacked the evidence"
                f" ({report['missing_evidence'][0]}): run once without --baseline to make another"
            )
        stored = stored or _infer_snapshot(report)
        jsonschema_rs.validate(_SNAPSHOT_SCHEMA, stored)
        return made_printable(Snapshot(**{name: stored[name] for name in _SNAPSHOT_KEYS}))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        problem = "the baseline is not a report that `conformance --json` wrote"
        raise UnusableInputError(f"{path}: {problem}") from None


_STRINGS = {"type": "array", "items": {"type": "string"}}
_SNAPSHOT_KEYS: Json = {
    "time": {"type": "string"},
    "operating_point": {"type": ["string", "null"]},
    "policy_versions": _STRINGS,
    "statuses": {"type": "object", "minProperties": 1, "additionalProperties": {"type": "string"}},
    "outcomes": {"type": "object", "additionalProperties": {"type": "string"}},
    "seen": {"type": "object", "additionalProperties": _STRINGS},
    "drift": _STRINGS,
    "savings": {"type": "object", "additionalProperties": {"type": "number"}},
    "latency_ms": {"type": ["number", "null"]},
}
_SNAPSHOT_SCHEMA = {"type": "object", "properties": _SNAPSHOT_KEYS}


def _valid_places() -> list[str]:
    probes = all_probes(None, key_in_url=False, oversize=False)
    return [probe.place for probe in probes if probe.is_valid]


def _infer_snapshot(report: Json) -> Json:
    """What a report without a snapshot implies. A clause that ran had the fields that it needs."""
    results = {result["id"]: result for result in report["clauses"]}
    ran = {name for name, result in results.items() if result["status"] != "not_exercised"}
    if not report["totals"]["requests"]:  # A report of `check` has no such key.
        raise ValueError
    probes = all_probes(None, key_in_url="auth/query" in ran, oversize="request/oversize" in ran)
    policies = sorted(set(report["policy_versions"]) - {UNKNOWN_LABEL, MISPLACED_LABEL})

    everyday = _valid_places()[:_MOST_PLACES]
    seen = {"$.policy_version": everyday} if policies else {}
    for clause in CLAUSES.clauses.values():
        needs_a_failure = Fact.ENGINE_FAILURE in clause.facts or "selection_error" in clause.reply
        if clause.id in ran and not needs_a_failure:
            own_probes = [probe.place for probe in probes if clause.probe in probe.tags]
            seen[clause.id] = own_probes or [_SOME_PROBE]
            for name in clause.reply:
                is_on_request = name in ("selection_trace", "records_expanded")
                seen[f"$.{name}"] = [_SOME_PROBE] if is_on_request else everyday

    # A key may be down to chance, unless more replies had it than had an error or a rare outcome.
    drift = report["drift"]
    unusual = report["totals"].get("selection_errors", 0)
    rare_outcomes = [e["count"] for e in drift if e["path"] == "$.outcome" and e["count"] < 10]
    for entry in drift:
        is_regular = entry["count"] > max(1, unusual + sum(rare_outcomes))
        if entry["kind"] == "key" and is_regular and entry["types"] != ["null"]:
            seen[f"{entry['path']}.{entry['name']}"] = [_SOME_PROBE]

    cases = {name: result for name, result in results.items() if name.startswith(CASE_PREFIX)}
    return {
        "time": report["time"],
        "operating_point": _infer_label(report, results.get("policy/label"), policies),
        "policy_versions": policies,
        "statuses": {name: result["status"] for name, result in results.items()},
        "outcomes": dict.fromkeys([*(probe.place for probe in probes), *cases], _UNRECORDED),
        "seen": dict(sorted(seen.items())),
        "drift": [describe_drift(entry["kind"], entry["name"], entry["path"]) for entry in drift],
        "savings": {name: case["saving"] for name, case in cases.items() if case.get("saving")},
        "latency_ms": None,
    }


def _infer_label(report: Json, label_clause: Any, policies: list[str]) -> Any:
    """The pinned label is the policy that ran, unless `policy/label` says what it expected."""
    if UNPINNED_NOTE in report["notes"] or not policies:
        return None
    findings = label_clause["findings"] if label_clause else []
    return json.loads(findings[0]["expected"]) if findings else policies[0]
