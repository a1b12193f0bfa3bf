"""Compare a run with an earlier one, and name what changed.

The hard part is to tell a change from chance. A clause goes unexercised, or a field unseen, not
only when the server has changed, but also when the probe that shows it was not sent, or ran into an
engine failure. So a `Snapshot` keeps the probes that showed each field and clause. Something is
gone only if no reply shows it now, although those same probes were answered as they were before.

A run that is not OK hands on its baseline's snapshot in place of its own. So even if each report is
the next night's baseline, a change is reported until somebody accepts it.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

import attrs

from needlepath_contract._conformance.files import read_text
from needlepath_contract._conformance.live.probes import MADE_UP_LABELS, Probe, all_probes
from needlepath_contract._conformance.report import model
from needlepath_contract._conformance.report.builder import Options
from needlepath_contract._conformance.report.drift import describe_drift, field_paths
from needlepath_contract._conformance.report.model import Change, ClauseResult, Report
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import Json, reply_schema
from needlepath_contract._contract.table import Fact
from needlepath_contract.errors import UnusableInputError

UNPINNED_NOTE = "No operating point was pinned, so the server's default ran."
_KNOWN_OUTCOMES = reply_schema("select").fields["outcome"].known_values
_UNRECORDED = "unrecorded"
"""The outcome of every probe in a report of 0.2.0."""


@attrs.define
class Snapshot:
    """What a live run saw. A place is a probe or a case, named as in `Finding.where`."""

    operating_point: str | None
    time: str = ""
    policy_versions: list[str] = attrs.Factory(list)
    statuses: dict[str, str] = attrs.Factory(dict)
    outcomes: dict[str, str] = attrs.Factory(dict)
    """By place: the reply's `outcome`, or whether it was accepted. An engine failure has none."""
    seen: dict[str, list[str]] = attrs.Factory(dict)
    """For each reply field and each clause that held, the first few probes that showed it."""
    drift: list[str] = attrs.Factory(list)
    savings: dict[str, float] = attrs.Factory(dict)
    """The share of tokens saved, by place."""
    seconds: list[float] = attrs.Factory(list)
    """How long each select probe took."""

    def add(self, place: str, exchange: Exchange) -> None:
        reply = exchange.reply
        fell_back = reply.get("outcome") == "engaged" and exchange.raw("fallback_used")
        if fell_back or exchange.raw("selection_error"):
            return
        status = "accepted" if exchange.status < 300 else "refused"
        self.outcomes[place] = exchange.redact(reply.get("outcome") or status)
        before, after = reply.get("tokens_before", 0), reply.get("tokens_after", 0)
        if reply.get("records_selected") and 0 < after <= before:
            self.savings[place] = round(1 - after / before, 4)

    def add_probe(self, probe: Probe, exchange: Exchange, held: set[str], seconds: float) -> None:
        """`held` are the ids of the clauses that held for this reply."""
        self.add(probe.place, exchange)
        if probe.place not in self.outcomes:
            return
        if exchange.is_answer:
            self.seconds.append(round(seconds, 4))
            held = held | field_paths(exchange, "$")
            policy = exchange.redact(exchange.reply.get("policy_version") or "")
            if policy not in ("", *MADE_UP_LABELS, *self.policy_versions):
                self.policy_versions.append(policy)
        elif probe.role != "select" and exchange.status < 300:
            held = held | field_paths(exchange, probe.name)
        for name in sorted(held):
            self.seen[name] = [*self.seen.get(name, []), probe.place][:5]


def with_changes(report: Report, then: Snapshot | None, now: Snapshot, options: Options) -> Report:
    """The report with what has changed since `then`, and with the snapshot that it hands on."""
    now.time = report.time
    now.statuses = {result.id: result.status for result in report.clauses}
    for entry in report.drift:
        now.drift.append(describe_drift(entry.kind, entry.name, entry.path))
        if entry.count == 1:  # A key that the spec lacks, in one reply, may well be chance.
            now.seen.pop(f"{entry.path}.{entry.name}", None)
    now = model.made_printable(now)
    if then is None:
        return attrs.evolve(report, snapshot=None if report.missing_evidence else now)

    changes = [Change("field", path, "no longer sent") for path in _lost_fields(then, now)]
    for result in report.clauses:
        if not options.excuses(result.id) and _no_longer_passes(result, then, now):
            detail = f"passed before, now {result.status.replace('_', ' ')}"
            changes.append(Change("clause", result.id, detail))
    news = list(_news(then, now))
    if then.policy_versions and set(now.policy_versions) - set(then.policy_versions):
        before, after = ", ".join(then.policy_versions), ", ".join(now.policy_versions)
        if now.operating_point == then.operating_point is None:
            news.append(f"the default policy_version was {before}, and is now {after}")
        elif now.operating_point == then.operating_point:
            detail = f"{now.operating_point} ran {before} before, and now runs {after}"
            changes.insert(0, Change("policy", "policy_version", detail))
    report = attrs.evolve(report, changes=changes, news=news, baseline_time=then.time)
    return attrs.evolve(report, snapshot=now if report.ok else then)


def _lost_fields(then: Snapshot, now: Snapshot) -> list[str]:
    """The paths of the fields that are gone, but for those that lay inside another of them."""
    paths = sorted(name for name in then.seen if "." in name and _is_gone(name, then, now))
    return [path for path in paths if path.rpartition(".")[0].removesuffix("[]") not in paths]


def _no_longer_passes(result: ClauseResult, then: Snapshot, now: Snapshot) -> bool:
    if then.statuses.get(result.id) != "passed":
        return False
    if result.status == "not_exercised":
        return _is_gone(result.id, then, now)
    # A warning about a case that is new, or about an engine failure, is no change in the server.
    places = {place for finding in result.findings for place in finding.where}
    return result.status == "failed" or bool(places & then.outcomes.keys() & now.outcomes.keys())


def _is_gone(name: str, then: Snapshot, now: Snapshot) -> bool:
    """Whether a field or a clause is absent now, although the probes that showed it ran again."""
    if name in now.seen or name not in then.seen:
        return False
    if not then.seen[name]:  # Any probe may have shown it, so they must all have gone as usual.
        valid = [probe.place for probe in all_probes(None) if probe.is_valid]
        return all(now.outcomes.get(place) in _KNOWN_OUTCOMES for place in valid)

    rerun = [place for place in then.seen[name] if place in now.outcomes]
    if any(then.outcomes.get(place) in (now.outcomes[place], _UNRECORDED) for place in rerun):
        return True
    # The probes ended in another way, as when a server stops escalating. One could be chance.
    return sum(then.outcomes.get(place) in _KNOWN_OUTCOMES for place in rerun) > 1


def _news(then: Snapshot, now: Snapshot) -> Iterator[str]:
    if failed := [name for name, status in then.statuses.items() if status == "failed"]:
        yield f"the baseline had failures, which this run is not held to: {', '.join(failed)}"
    if uncovered := len(now.statuses.keys() - then.statuses.keys()):
        yield f"{uncovered} of these clauses and cases were not in the baseline"
    if now.operating_point != then.operating_point:
        before, after = (run.operating_point or "the default" for run in (then, now))
        yield f"the operating point was {before}, and is now {after}"

    new_keys = []
    if _UNRECORDED in then.outcomes.values():
        yield "the baseline lists no fields, so only those that its results imply were compared"
    else:  # A field is new if it would be lost with the two runs swapped.
        parts = [path.rpartition(".") for path in _lost_fields(now, then)]
        new_keys = [describe_drift("key", key, parent) for parent, _, key in parts]
    yield from sorted({*new_keys, *now.drift} - set(then.drift))

    for kind in ("probe", "case"):
        places = [each for each in now.savings.keys() & then.savings if each.startswith(kind)]
        old, new = (fmean([run.savings[each] for each in places] or [0]) for run in (then, now))
        if abs(new - old) >= 0.01:
            yield f"the mean saving of the {kind}s was {old:.0%}, and is now {new:.0%}"
    if then.seconds and now.seconds:
        old, new = 1000 * median(then.seconds), 1000 * median(now.seconds)
        if abs(new - old) > max(20, min(old, new) / 4):  # Less is the noise of any network.
            yield f"the median latency was {old:,.0f} ms, and is now {new:,.0f} ms"


def read_baseline(path: Path) -> Snapshot:
    """The snapshot in a JSON report of `conformance`."""
    text = read_text(path, 100_000_000)
    try:
        report = json.loads(text)
        if report["version"] != model.JSON_VERSION:
            problem = "is not a report of version 1"
        elif stored := report.get("snapshot"):
            values = (stored[key] for key in attrs.fields_dict(Snapshot))
            return model.made_printable(Snapshot(*values))
        elif report.get("missing_evidence"):
            problem = "is of a run that lacked the evidence: run once without --baseline"
        else:
            return model.made_printable(_infer_snapshot(report))
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        problem = "is not a report that `conformance --json` wrote"
    raise UnusableInputError(f"{path}: the baseline {problem}")


def _infer_snapshot(report: Json) -> Snapshot:
    """What a report of 0.2.0 implies: a clause that ran had the fields that it needs."""
    if "requests" not in report["totals"]:
        raise ValueError("this is a report of `check`")
    results = {result["id"]: result for result in report["clauses"]}
    ran = {name for name, result in results.items() if result["status"] != "not_exercised"}
    probes = all_probes(None, key_in_url="auth/query" in ran, oversize="request/oversize" in ran)
    policies = sorted(set(report["policy_versions"]) - set(MADE_UP_LABELS))
    # The pinned label is the policy that ran, unless `policy/label` says what it expected.
    mismatches = results.get("policy/label", {}).get("findings", [])
    labels = [json.loads(finding["expected"]) for finding in mismatches]
    label = None if UNPINNED_NOTE in report["notes"] else next(iter(labels + policies), None)
    then = Snapshot(label, report["time"], policies)

    then.statuses = {name: result["status"] for name, result in results.items()}
    then.outcomes = {probe.place: _UNRECORDED for probe in probes}
    then.savings = {name: case["saving"] for name, case in results.items() if case.get("saving")}
    plainest = [probe.place for probe in probes[:5]]
    then.seen = {"$.policy_version": plainest} if policies else {}
    for clause in CLAUSES.clauses.values():
        needs_a_failure = Fact.ENGINE_FAILURE in clause.facts or "selection_error" in clause.reply
        if clause.id in ran and not needs_a_failure:
            then.seen[clause.id] = [probe.place for probe in probes if clause.probe in probe.tags]
            for name in clause.reply:
                is_on_request = name in ("selection_trace", "records_expanded")
                then.seen[f"$.{name}"] = [] if is_on_request else plainest
    for entry in report["drift"]:
        then.drift.append(describe_drift(entry["kind"], entry["name"], entry["path"]))
        # A key that only a few replies had may be down to chance.
        if entry["kind"] == "key" and entry["count"] >= 10 and entry["types"] != ["null"]:
            then.seen[f"{entry['path']}.{entry['name']}"] = []
    return then
