"""Find JSON values in a file by its content alone. JSON Lines is streamed."""

import io
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from needlepath_contract.errors import UnusableInputError

_read_value = json.JSONDecoder().raw_decode
_skip_space = re.compile(r"[\s\ufeff]*").match


def values(name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with its line. A line that is not JSON gives its error as the value."""
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as stream:
            yield from _values(name, stream)
    except OSError as error:
        yield 0, UnusableInputError(f"{name}: {error.strerror}")
    except UnicodeError:
        yield 0, UnusableInputError(f"{name}: not JSON, since it is not UTF-8 or UTF-16 text")


def _values(name: str, stream: BinaryIO) -> Iterator[tuple[int, Any]]:
    buffered = io.BufferedReader(stream, 1 << 16)  # type: ignore[type-var]
    text = io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)[:4]))
    started = False
    for number, line in enumerate(text, 1):
        try:
            value, end = _read_value(line)
        except (ValueError, RecursionError):
            end = 0
        if end and line[end:] in ("\n", ""):
            yield number, value
        elif line.isspace():
            continue
        elif not started and _is_unfinished(line.strip()):
            yield from _scan(name, line + text.read(), number)
        else:
            yield from _scan(name, line, number)
        started = True


def _is_unfinished(line: str) -> bool:
    """Whether `line` starts a value that goes on. A damaged line of a log fails before its end."""
    try:
        _read_value(line)
    except json.JSONDecodeError as error:
        return error.pos >= len(line)
    except (ValueError, RecursionError):
        pass
    return False


def _scan(name: str, text: str, line: int) -> Iterator[tuple[int, Any]]:
    """The values of `text`, one after another, up to the first error."""
    first, counted, position = line, 0, 0
    while (position := _skip_space(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = _read_value(text, position)
        except json.JSONDecodeError as error:
            last = first + text.rstrip().count("\n")
            place = f"line {min(first + error.lineno - 1, last)}"
            yield (
                line,
                UnusableInputError(f"{name}, {place}: not JSON ({error.msg.removesuffix(' at')})"),
            )
            return
        except (ValueError, RecursionError):
            problem = "nested too deeply, or holds a number that is too long"
            yield line, UnusableInputError(f"{name}, line {line}: {problem}")
            return
        yield line, value
