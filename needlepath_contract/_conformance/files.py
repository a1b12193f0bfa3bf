"""Read the files that a user names."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from needlepath_contract._contract.request import MAX_REQUEST_BYTES
from needlepath_contract._contract.schema import Json
from needlepath_contract._text import decode, printable
from needlepath_contract.errors import UnusableInputError

MOST_RECORD_BYTES = 2 * MAX_REQUEST_BYTES
"""UTF-16 can be twice the size of what is sent."""
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def open_input(name: str | Path) -> AbstractContextManager[BinaryIO]:
    """A file, or standard input for the string "-"."""
    return nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb")


def read_text(name: str | Path, most_bytes: int) -> str:
    """The text of a file in UTF-8 or UTF-16, with its lines ended by line feeds."""
    try:
        with open_input(name) as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise UnusableInputError(f"{name}: {error.strerror}") from None
    if len(data) > most_bytes:
        raise UnusableInputError(f"{name}: over the limit of {most_bytes:,} bytes")
    try:
        return decode(data).replace("\r\n", "\n")
    except UnicodeError:
        raise UnusableInputError(f"{name}: not UTF-8 or UTF-16 text; save it as UTF-8") from None


def read_record(path: str | Path, name: str) -> Json:
    """A file as one record, with `name` for its id and title."""
    text = read_text(path, MOST_RECORD_BYTES)
    return {"text": text, "id": printable(name), "title": printable(name)}


def json_values(text: str, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """The JSON values that follow one another in `text`, each with the number of lines above it."""
    lines = start = end = 0
    while found := _NOT_SPACE.search(text, end):
        lines += text.count("\n", start, found.start())
        value, end = decoder.raw_decode(text, start := found.start())
        yield lines, value
