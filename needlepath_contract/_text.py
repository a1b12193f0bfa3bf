"""Text from users and servers: how to read and search it, and what may be shown of it.

A string from a server can hold terminal escapes, the API key or the caller's own records. So it
goes through `printable`, `hide_key` or `redact` on its way to a message, a log or a report.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

KEY_PLACEHOLDER = "$NEEDLEPATH_API_KEY"

# Anything shorter turns up inside other strings by chance, so it counts only as a whole string.
_SHORTEST_SECRET = 8
_LIVE_KEY = re.compile(r"np_live_[A-Za-z0-9_-]*")
_NAME = re.compile(r"[A-Za-z0-9_.:/-]{0,64}")
_LOWERCASE_WORD = re.compile(r"[a-z_]{0,32}")


def decode(data: bytes) -> str:
    """Read UTF-8, or UTF-16 as PowerShell writes it, without the byte order mark."""
    return data.decode(json.detect_encoding(data))


def printable(text: str, keep: str = "") -> str:
    """Spell out the characters that a terminal would obey or that XML forbids."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def json_type(value: Any) -> str:
    """The JSON Schema type of `value`, or the name of its class if it has none."""
    if value is None:
        return "null"
    kinds = {bool: "boolean", int: "integer", float: "number", str: "string", dict: "object"}
    names = (name for kind, name in {**kinds, list: "array"}.items() if isinstance(value, kind))
    return next(names, type(value).__name__)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def locate(pieces: Iterable[str], text: str, most_restarts: int = 200) -> Iterator[tuple[int, str]]:
    """Each piece that is in `text`, with its place. A search goes on from the last match if it can.

    One that cannot has to read all of `text`, so after so many of those the rest are left out.
    """
    end = 0
    for piece in pieces:
        if (start := text.find(piece, end)) < 0:
            if (most_restarts := most_restarts - 1) < 0:
                return
            start = text.find(piece)
        if start >= 0:
            end = start + len(piece)
            yield start, piece


def hide_key(text: str, api_key: str) -> str:
    """`text` with a placeholder for this key, and for whatever looks like anyone else's."""
    if len(api_key) >= _SHORTEST_SECRET:
        text = text.replace(api_key, KEY_PLACEHOLDER)
    elif api_key and text == api_key:
        return KEY_PLACEHOLDER
    return _LIVE_KEY.sub(KEY_PLACEHOLDER, text) if "np_live_" in text else text


def holds_key(text: str, api_key: str) -> bool:
    return hide_key(text, api_key) != text


def redact(text: str, api_key: str = "", record_texts: Iterable[str] = ()) -> str:
    """`text` if it is a short name that gives away neither key nor records, or else its length."""
    if _is_harmless_name(text, api_key, record_texts):
        return text
    return f"<{len(text):,} characters>"


def _is_harmless_name(text: str, api_key: str, record_texts: Iterable[str]) -> bool:
    if not _NAME.fullmatch(text) or holds_key(text, api_key) or _overlap(text, api_key):
        return False
    # A lone lowercase word, such as a new outcome, gives nothing away by also being in a record.
    if _LOWERCASE_WORD.fullmatch(text):
        return True
    return not any(_overlap(text, record_text) for record_text in record_texts)


def _overlap(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return len(shorter) >= _SHORTEST_SECRET and shorter in longer
