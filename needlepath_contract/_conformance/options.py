"""Which results a run reports, and which of them may fail."""

import fnmatch
from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs

from needlepath_contract._conformance.files import read_text

_MOST_BYTES = 1_000_000


@attrs.frozen(kw_only=True)
class Options:
    only: Sequence[str] = ()
    known_failures: Sequence[str] = ()
    strict: bool = False

    def chooses(self, result_id: str) -> bool:
        return not self.only or any(matches(pattern, result_id) for pattern in self.only)

    def excuses(self, result_id: str) -> bool:
        return any(matches(pattern, result_id) for pattern in self.known_failures)


def matches(pattern: str, result_id: str) -> bool:
    """A pattern is an id, a group such as `echo`, or a glob."""
    return (
        result_id == pattern
        or result_id.startswith(pattern.rstrip("/") + "/")
        or fnmatch.fnmatchcase(result_id, pattern)
    )


def matching(pattern: str, result_ids: Iterable[str]) -> list[str]:
    return [result_id for result_id in result_ids if matches(pattern, result_id)]


def read_known_failures(path: Path) -> list[str]:
    """One pattern to a line. `#` starts a comment."""
    lines = read_text(path, _MOST_BYTES).splitlines()
    patterns = [line.partition("#")[0].strip() for line in lines]
    return list(filter(None, patterns))
