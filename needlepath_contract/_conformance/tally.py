"""Add up verdicts, in constant memory, into the report that every format is written from."""

import datetime
import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs

from needlepath_contract._conformance.drift import Drift
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import Json
from needlepath_contract._contract.table import ClauseTable
from needlepath_contract._text import decode, printable
from needlepath_contract._version import __version__
from needlepath_contract.errors import UnusableInputError, Violation

REPORT_VERSION = 1
STATUSES = ("passed", "failed", "warned", "not_exercised")
_MAX_FINDINGS = 20
_MAX_PLACES = 5


def matches(pattern: str, clause: str) -> bool:
    """A pattern is a clause id, a group such as `echo`, or a glob."""
    return fnmatch.fnmatchcase(clause, pattern) or clause.startswith(pattern.rstrip("/") + "/")


def read_known_failures(path: Path) -> list[str]:
    """One pattern to a line. `#` starts a comment."""
    try:
        lines = decode(path.read_bytes()).splitlines()
    except UnicodeError:
        raise UnusableInputError(f"{path}: not UTF-8 text") from None
    return [pattern for line in lines if (pattern := line.partition("#")[0].strip())]


@attrs.frozen
class Options:
    only: Sequence[str] = ()
    known_failures: Sequence[str] = ()
    strict: bool = False


class Tally:
    def __init__(self, table: ClauseTable[Any], options: Options) -> None:
        for pattern in options.only:
            if not any(matches(pattern, id) for id in table.clauses):
                raise UnusableInputError(f"--only {pattern} matches no clause")
        self.table, self.options = table, options
        self.chosen = {
            id: clause
            for id, clause in table.clauses.items()
            if not options.only or any(matches(pattern, id) for pattern in options.only)
        }
        self.notes: list[str] = []
        self.policies_by_label: dict[str, str] = {}
        self.exchanges = 0
        self._held: set[str] = set()
        self._findings: dict[str, dict[str, Json]] = {}
        self._policies: dict[str, str] = {}
        self._drift = Drift()

    def add(
        self, x: Exchange, place: Callable[[], str], curl: Callable[[], str] | None = None
    ) -> None:
        self.exchanges += 1
        for violation in self.table.judge(x, self._held):
            self._record(violation, place(), curl)
        if x.reply and 200 <= x.status < 300:
            self._drift.add(x)
            policy = x.reply.get("policy_version")
            if type(policy) is str and x.operating_point and x.is_answer:
                self.policies_by_label.setdefault(x.operating_point, policy)
            if type(policy) is str and policy not in self._policies and len(self._policies) < 10:
                self._policies[policy] = x.redact(policy)

    def _record(self, violation: Violation, place: str, curl: Callable[[], str] | None) -> None:
        """Findings of one clause at one path are grouped, under the first of them."""
        findings = self._findings.setdefault(violation.clause, {})
        key = re.sub(r"\[\d+\]", "[]", violation.path)
        if key not in findings and len(findings) >= _MAX_FINDINGS:
            key = next(reversed(findings))
        if key not in findings:
            findings[key] = {
                "path": violation.path,
                "expected": violation.expected,
                "actual": violation.found,
                "count": 0,
                "where": [],
                "curl": curl() if curl else None,
            }
        finding = findings[key]
        finding["count"] += 1
        if len(finding["where"]) < _MAX_PLACES and place not in finding["where"]:
            finding["where"].append(place)

    def report(
        self, contract: str, target: str, standin: bool | None, **totals: int | None
    ) -> Json:
        known = self.options.known_failures
        clauses: list[Json] = []
        for id, clause in sorted(self.chosen.items()):
            findings = list(self._findings.get(id, {}).values())
            if findings:
                status = "failed" if clause.level == "MUST" or self.options.strict else "warned"
            else:
                status = "passed" if id in self._held else "not_exercised"
            clauses.append(
                {
                    "id": id,
                    "level": clause.level,
                    "text": clause.text,
                    "status": status,
                    "known_failure": bool(findings) and any(matches(p, id) for p in known),
                    "findings": findings,
                }
            )
        stale = [problem for pattern in known if (problem := self._staleness(pattern, clauses))]
        counts = Counter(clause["status"] for clause in clauses)
        failing = any(c["status"] == "failed" and not c["known_failure"] for c in clauses)
        report: Json = _printable(
            {
                "version": REPORT_VERSION,
                "tool": f"needlepath-contract {__version__}",
                "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
                "contract": contract,
                "target": target,
                "standin": standin,
                "policy_versions": sorted(set(self._policies.values())),
                "ok": not failing and not stale,
                "strict": self.options.strict,
                "summary": {status: counts[status] for status in STATUSES},
                "totals": totals,
                "clauses": clauses,
                "stale_known_failures": stale,
                "drift": self._drift.entries(),
                "notes": self.notes,
            }
        )
        return report

    def _staleness(self, pattern: str, clauses: list[Json]) -> str | None:
        if not any(matches(pattern, id) for id in self.table.clauses):
            return f"{pattern} matches no clause"
        seen = {clause["status"] for clause in clauses if matches(pattern, clause["id"])}
        whole = all(id in self.chosen for id in self.table.clauses if matches(pattern, id))
        return f"{pattern} now passes" if whole and seen - {"not_exercised"} == {"passed"} else None


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _printable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_printable(item) for item in value]
    return printable(value) if isinstance(value, str) else value
