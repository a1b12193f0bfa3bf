"""Walk through files of recordings, and hand each entry to the audit of its contract."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from needlepath_contract._conformance.audit.calls import Skip, har_entries
from needlepath_contract._conformance.audit.values import Damage, read_values
from needlepath_contract._conformance.report.builder import Origin, ReportBuilder, tally
from needlepath_contract._contract.table import ClauseCrashError
from needlepath_contract.errors import UnusableInputError

Judge = Callable[[Any, Origin, bool], Skip | Damage | None]
"""Given an entry, its origin and whether it is from a HAR file, judges it or says why not."""

_MOST_DAMAGE_NAMED = 10


class _Place(NamedTuple):
    file: str
    line: int
    entry: int
    """Counts from 1 in an array or archive. Otherwise it is 0."""

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" + (f", entry {self.entry}" if self.entry else "")


def walk(names: list[str], judge: Judge, builder: ReportBuilder) -> None:
    """What cannot be read is named in the report, and the rest is still judged."""
    skipped: Counter[str] = Counter()
    for name in names:
        try:
            skipped += _walk_file(name, judge, builder)
        except (UnusableInputError, ClauseCrashError) as error:
            builder.add_unjudged(str(error))
    builder.notes += [f"Skipped {number:,}: {kind}." for kind, number in skipped.items()]


def _walk_file(name: str, judge: Judge, builder: ReportBuilder) -> Counter[str]:
    """Returns how many entries of each kind were skipped."""
    skipped: Counter[str] = Counter()
    judged = damaged = 0
    for line, value in read_values(name):
        archive = har_entries(value)
        entries = value if archive is None else archive
        for number, entry in enumerate(entries, 1) if type(entries) is list else [(0, value)]:
            place = _Place(name, line, number)
            problem = entry if type(entry) is Damage else judge(entry, Origin(place), bool(archive))
            if problem is None:
                judged += 1
            elif isinstance(problem, Skip):
                skipped[problem.kind] += 1
            else:
                damaged += 1
                if damaged <= _MOST_DAMAGE_NAMED:
                    builder.add_unjudged(f"{place}: {problem.cause}")

    if damaged > _MOST_DAMAGE_NAMED:
        builder.add_unjudged(f"{name}: {damaged - _MOST_DAMAGE_NAMED:,} more were not read")
    if not judged and not damaged:
        builder.add_unjudged(f"{name}: nothing to check ({tally(skipped) or 'no entries'})")
    return skipped
