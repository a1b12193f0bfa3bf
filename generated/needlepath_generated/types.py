"""Contains some shared types for properties"""

import re
from collections.abc import Mapping, MutableMapping, Sized
from typing import IO, Any, BinaryIO, Generic, Literal, TypeVar

from attrs import define, field, fields_dict, has


class Unset:
    """The type of UNSET, which stands for a field that is absent. None stands for null."""

    def __reduce__(self) -> str:
        return "UNSET"

    def __repr__(self) -> str:
        return "UNSET"

    def __bool__(self) -> Literal[False]:
        return False


UNSET: Unset = Unset()

# The types that `httpx.Client(files=)` can accept, copied from that library.
FileContent = IO[bytes] | bytes | str
FileTypes = (
    # (filename, file (or bytes), content_type)
    tuple[str | None, FileContent, str | None]
    # (filename, file (or bytes), content_type, headers)
    | tuple[str | None, FileContent, str | None, Mapping[str, str]]
)
RequestFiles = list[tuple[str, FileTypes]]


@define
class File:
    """Contains information for file uploads"""

    payload: BinaryIO
    file_name: str | None = None
    mime_type: str | None = None

    def to_tuple(self) -> FileTypes:
        """Return a tuple representation that httpx will accept for multipart/form-data"""
        return self.file_name, self.payload, self.mime_type


T = TypeVar("T")


@define
class Response(Generic[T]):
    """A response from an endpoint"""

    status_code: int
    content: bytes = field(repr=False)
    headers: MutableMapping[str, str] = field(repr=False)
    parsed: T | None


# Any other string could quote a record, so a repr shows only these: the names that the caller
# chose, the values that the spec lists, and the labels of operating points.
_NAME_FIELDS = ("id", "label", "operating_point")
_LISTED_VALUES = set(
    [
        "accepted",
        "adaptive",
        "agent",
        "application",
        "artifact",
        "audit",
        "auto",
        "automated_eval",
        "bad_request",
        "block",
        "blocked",
        "call",
        "enforce",
        "engage:needle",
        "engaged",
        "engine_error",
        "error",
        "escalated",
        "external_data",
        "fallback",
        "fast",
        "fixed",
        "human",
        "hybrid",
        "keep",
        "llm_response",
        "not_found",
        "off",
        "ok",
        "plain",
        "quarantine",
        "refuse",
        "relational",
        "request_too_large",
        "respond",
        "sanitized_fallback",
        "standdown:flat_gap",
        "stood_down",
        "text",
        "text_and_records_both_set",
        "tool",
        "tool_call",
        "tool_result",
        "tool_schema",
        "user",
        "user_input",
    ]
)
_LABEL = re.compile(r"np-\d{4}-\d\d-r\d+")


def describe(model: Any) -> str:
    """The repr of a model. What can hold record text or a key is given by its size alone."""
    parts = []
    for name in fields_dict(type(model)):
        value = getattr(model, name)
        if value is not UNSET and (name != "additional_properties" or value):
            parts.append(f"{name}={_show(name, value)}")
    return f"{type(model).__name__}({', '.join(parts)})"


def _show(name: str, value: Any) -> str:
    if value is None or isinstance(value, int | float) or has(type(value)):
        return repr(value)
    if isinstance(value, list) and len(value) <= 100:
        return f"[{', '.join(_show(name, item) for item in value)}]"
    if isinstance(value, str) and not re.search("np_(live|test)_", value):
        if name in _NAME_FIELDS or value in _LISTED_VALUES or _LABEL.fullmatch(value):
            return repr(value[:128])
    size = f" of {len(value)}" if isinstance(value, Sized) else ""
    return f"<{type(value).__name__}{size}>"


__all__ = ["UNSET", "File", "FileTypes", "RequestFiles", "Response", "Unset"]
