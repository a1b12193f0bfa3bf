"""Find the entries in files of recordings, and hand each to the audit of its contract.

The content alone decides the format. JSON Lines is streamed, and a damaged line costs only itself.
A value that spans lines, such as an indented HAR file, has to be read whole.
"""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

import orjson

from needlepath_contract._conformance.files import json_values, open_input
from needlepath_contract._conformance.report.builder import Origin, ReportBuilder, tally
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.table import ClauseCrashError
from needlepath_contract.errors import UnusableInputError

MOST_CHARACTERS = 256_000_000
"""The longest line, and the longest file that is read whole."""

_MOST_DAMAGE_NAMED = 10
_UNDECODED = re.compile("[\ud800-\udfff]")
_NOT_TEXT = "not JSON, since it is not UTF-8 or UTF-16 text"


class Damage(NamedTuple):
    """Stands for something that could not be read, and says why."""

    cause: str


class Skip(NamedTuple):
    """Stands for an entry that is sound, but has nothing to do with the contract."""

    kind: str


type Judge = Callable[[Any, Origin, bool], Skip | Damage | None]
"""Given an entry, its origin and whether it is from a HAR file, judges it or says why not."""


def audit_files(names: list[str], judge: Judge, builder: ReportBuilder) -> None:
    """What cannot be read is named in the report, and the rest is still judged."""
    for name in names:
        try:
            _audit_file(name, judge, builder)
        except (UnusableInputError, ClauseCrashError) as error:
            builder.add_unjudged(str(error))


def _audit_file(name: str, judge: Judge, builder: ReportBuilder) -> None:
    skipped: Counter[str] = Counter()
    judged = damaged = 0
    for place, entry, is_har in _entries(name):
        problem = entry if type(entry) is Damage else judge(entry, Origin(place), is_har)
        if problem is None:
            judged += 1
        elif isinstance(problem, Skip):
            skipped[problem.kind] += 1
        elif (damaged := damaged + 1) <= _MOST_DAMAGE_NAMED:
            builder.add_unjudged(f"{place}: {problem.cause}")

    builder.notes += [f"Skipped {number:,} in {name}: {kind}." for kind, number in skipped.items()]
    if damaged > _MOST_DAMAGE_NAMED:
        builder.add_unjudged(f"{name}: {damaged - _MOST_DAMAGE_NAMED:,} more were not read")
    if not judged and not damaged:
        builder.add_unjudged(f"{name}: nothing to check ({tally(skipped) or 'no entries'})")


def _entries(name: str) -> Iterator[tuple[str, Any, bool]]:
    """Each entry with its place, and whether it is from a HAR file. An array holds several."""
    for line, value in read_values(name):
        log = value.get("log") if type(value) is dict else None
        entries = log.get("entries") if type(log) is dict else value
        if type(entries) is list:
            for number, entry in enumerate(entries, start=1):
                yield f"{name}, line {line}, entry {number}", entry, log is not None
        else:
            yield f"{name}, line {line}", value, False


def read_values(name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value or `Damage`, with its line. Raises if the rest cannot be read."""
    try:
        with open_input(name) as stream:
            yield from _values(name, _as_text(name, stream))
    except OSError as error:
        raise UnusableInputError(f"{name}: {error.strerror}") from None
    except UnicodeError:
        raise UnusableInputError(f"{name}: {_NOT_TEXT}") from None


def _as_text(name: str, stream: Any) -> TextIO:
    buffered = io.BufferedReader(stream, 1 << 16)
    start = buffered.peek(4)[:4]
    if start.startswith(b"\x1f\x8b"):
        raise UnusableInputError(f"{name}: not JSON but a gzip file: unpack it first")
    # A byte that is not text becomes a lone surrogate, which marks its own line as damaged.
    encoding = json.detect_encoding(start)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
    return io.TextIOWrapper(buffered, encoding, errors)


def _values(name: str, file: TextIO) -> Iterator[tuple[int, Any]]:
    lines = (_limited(name, line) for line in iter(lambda: file.readline(MOST_CHARACTERS + 1), ""))
    head = list(islice(lines, 8))
    if not _is_json_lines([line for line in head if line.strip()]):
        yield from _scan(_limited(name, "".join(head) + file.read(MOST_CHARACTERS + 1)), 1)
        return

    for number, line in enumerate(chain(head, lines), start=1):
        try:
            value = orjson.loads(line)
        except orjson.JSONDecodeError:  # It may be blank, or hold several values, or NaN.
            yield from _scan(line, number)
        else:
            yield number, value


def _limited(name: str, text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise UnusableInputError(
            f"{name}: over the limit of {MOST_CHARACTERS:,} characters for what is read whole:"
            " save it as JSON Lines, with one call to a line"
        )
    return text


def _is_json_lines(head: list[str]) -> bool:
    """Whether the first line is a whole value. In case it is damaged, most of the next will do."""
    is_whole = (type(parse(line)) in (dict, list) for line in head)
    return next(is_whole, False) or 2 * sum(is_whole) >= len(head)


def _scan(text: str, first_line: int) -> Iterator[tuple[int, Any]]:
    """The values of `text`, one after another, up to the first damage."""
    if not text.isascii() and (undecoded := _UNDECODED.search(text)):
        yield first_line + text.count("\n", 0, undecoded.start()), Damage(_NOT_TEXT)
        return
    try:
        for lines_above, value in json_values(text.rstrip(), json.JSONDecoder()):
            yield first_line + lines_above, value
    except json.JSONDecodeError as error:
        yield first_line + error.lineno - 1, Damage(f"not JSON ({error.msg.removesuffix(' at')})")
    except ValueError, RecursionError:
        yield first_line, Damage("nested too deeply, or holds a number that is too long")
