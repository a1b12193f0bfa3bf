"""Bytes into text, and other people's text into something safe to display."""

import json
from typing import Any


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
