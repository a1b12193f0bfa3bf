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
    lines = (_limited(name, line) for line in iter(lambda: file.readline(MOST_CHARACTERS + 1), ""))
    head = list(islice(lines, _LINES_TO_TELL_THE_FORMAT))
    if _starts_a_document(head):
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


def _starts_a_document(head: list[str]) -> bool:
    """Whether the first value spans lines. A first line that is merely damaged does not."""
    text = "".join(head).strip()
    try:
        _, end = _decoder.raw_decode(text)
    except json.JSONDecodeError as error:
        is_sound_so_far = error.pos >= len(text) and len(head) == _LINES_TO_TELL_THE_FORMAT
        return is_sound_so_far or not any(line.startswith("{") for line in head[1:])
    except (ValueError, RecursionError):
        return False
    return text.find("\n", 0, end) >= 0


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
