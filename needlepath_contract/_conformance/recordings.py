"""Find the JSON values in a file, by its content alone.

JSON Lines is streamed, and a damaged line costs only itself. A value that spans lines, such as an
indented HAR file, has to be read whole.
"""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

import orjson

from needlepath_contract._conformance.files import open_input
from needlepath_contract.errors import UnusableInputError

MOST_CHARACTERS = 256_000_000
"""The longest line, and the longest file that is read whole."""

_LINES_TO_TELL_THE_FORMAT = 8
_BUFFER_BYTES = 1 << 16
_ARCHIVES = {b"\x1f\x8b": "gzip", b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd"}
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_UNDECODED = re.compile("[\ud800-\udfff]")
_NOT_TEXT = "not JSON, since it is not UTF-8 or UTF-16 text"
_decoder = json.JSONDecoder()


class Damage(NamedTuple):
    """Stands for something that could not be read, and says why."""

    cause: str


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
    buffered = io.BufferedReader(stream, _BUFFER_BYTES)
    start = buffered.peek(4)[:4]
    for signature, kind in _ARCHIVES.items():
        if start.startswith(signature):
            raise UnusableInputError(f"{name}: not JSON but a {kind} file: unpack it first")
    # A byte that is not text becomes a lone surrogate, which marks its own line as damaged.
    encoding = json.detect_encoding(start)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
    return io.TextIOWrapper(buffered, encoding, errors)


def _values(name: str, file: TextIO) -> Iterator[tuple[int, Any]]:
    lines = _lines(name, file)
    head = _first_lines(lines)
    if _starts_a_document(head):
        start = "".join(head)
        text = start + file.read(max(0, MOST_CHARACTERS + 1 - len(start)))
        _check_size(name, text)
        yield from _scan(text, first_line=1)
        return

    for number, line in enumerate(chain(head, lines), start=1):
        try:
            value = orjson.loads(line)
        except orjson.JSONDecodeError:  # It may be blank, or hold several values, or NaN.
            yield from _scan(line, number)
        else:
            yield number, value


def _lines(name: str, file: TextIO) -> Iterator[str]:
    while line := file.readline(MOST_CHARACTERS + 1):
        _check_size(name, line)
        yield line


def _check_size(name: str, text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise UnusableInputError(
            f"{name}: over the limit of {MOST_CHARACTERS:,} characters for what is read whole:"
            " save it as JSON Lines, with one call to a line"
        )


def _first_lines(lines: Iterator[str]) -> list[str]:
    """The lines up to the first that is not blank, and a few more if it leaves a value open."""
    head = []
    for line in lines:
        head.append(line)
        if not line.isspace():
            break
    if head and _is_unfinished(head[-1]):
        head += islice(lines, _LINES_TO_TELL_THE_FORMAT)
    return head


def _starts_a_document(head: list[str]) -> bool:
    """Whether the first value spans lines. A line that was cut after a comma only seems to."""
    filled = [line for line in head if not line.isspace()]
    if len(filled) < 2:
        return False
    text = "".join(filled)
    has_ended = len(head) <= _LINES_TO_TELL_THE_FORMAT
    if _first_value(text) is not None or (_is_unfinished(text) and not has_ended):
        return True
    return not any(isinstance(_first_value(line), dict) and line[0] == "{" for line in filled[1:])


def _first_value(text: str) -> Any:
    try:
        value, _ = _decoder.raw_decode(text.strip())
    except (ValueError, RecursionError):
        return None
    return value


def _is_unfinished(text: str) -> bool:
    """Whether `text` is good JSON as far as it goes, and stops between two tokens."""
    text = text.strip()
    try:
        _decoder.raw_decode(text)
    except json.JSONDecodeError as error:
        return error.pos >= len(text)
    except (ValueError, RecursionError):
        pass
    return False


def _scan(text: str, first_line: int) -> Iterator[tuple[int, Any]]:
    """The values of `text`, one after another, up to the first damage."""
    undecoded = None if text.isascii() else _UNDECODED.search(text)
    if undecoded:
        yield first_line + text.count("\n", 0, undecoded.start()), Damage(_NOT_TEXT)
        return

    line, start, end = first_line, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place = min(error.pos, len(text.rstrip()) - 1)
            problem = error.msg.removesuffix(" at")
            yield first_line + text.count("\n", 0, place), Damage(f"not JSON ({problem})")
            return
        except (ValueError, RecursionError):
            yield line, Damage("nested too deeply, or holds a number that is too long")
            return
        yield line, value
