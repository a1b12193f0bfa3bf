"""From the body of a message to JSON data."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from needlepath_contract._text import decode, json_type


class Unparsed(str):
    """Stands for a body that is not JSON, and says why."""


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


# Not orjson, which would turn a huge integer into a float, and refuses a lone surrogate.
_decoder = json.JSONDecoder(parse_constant=_refuse_constant)


def parse(body: Any) -> Any:
    """JSON data from bytes, text or a mapping, or else an `Unparsed`."""
    try:
        if isinstance(body, bytes | bytearray | memoryview):
            return _decoder.decode(decode(bytes(body)))
        if isinstance(body, str):
            return _decoder.decode(body.removeprefix("\ufeff"))
    except RecursionError:
        return Unparsed("JSON that is nested too deeply")
    except ValueError:
        return Unparsed("a body that is not JSON" if body else "an empty body")
    return dict(body) if isinstance(body, Mapping) else body


def describe(parsed: Any) -> str:
    """What a parsed body is, without any of its content."""
    return str(parsed) if isinstance(parsed, Unparsed) else json_type(parsed)


def string_field(parsed: Any, name: str) -> str | None:
    """A field of a parsed body, if the body is an object and the field is a string."""
    value = parsed.get(name) if isinstance(parsed, dict) else None
    return value if isinstance(value, str) else None


def parse_leniently(body: bytes) -> Any:
    """`parse`, but with NaN and integers of any length, which a server's language may allow."""
    try:
        return json.loads(body, parse_int=lambda digits: int(digits) if len(digits) < 99 else None)
    except ValueError, RecursionError:
        return None
