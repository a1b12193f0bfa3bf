"""The types that models and routes share."""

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

_LABELS = ("id", "kind", "label", "mode", "operating_point")


def describe(model: Any) -> str:
    """A repr for models. It gives text by length alone, since text may be a caller's records."""
    parts = []
    for name in fields_dict(type(model)):
        value = getattr(model, name)
        if value is UNSET or (name == "additional_properties" and not value):
            continue
        if value is None or isinstance(value, (int, float)) or has(type(value)):
            parts.append(f"{name}={value!r}")
        elif isinstance(value, str) and name in _LABELS:
            parts.append(f"{name}={value[:64]!r}")
        else:
            size = f" of {len(value)}" if isinstance(value, Sized) else ""
            parts.append(f"{name}=<{type(value).__name__}{size}>")
    return f"{type(model).__name__}({', '.join(parts)})"


# What httpx takes as `files`: a name, the content, a media type, and perhaps headers.
FileContent = IO[bytes] | bytes | str
FileTypes = (
    tuple[str | None, FileContent, str | None]
    | tuple[str | None, FileContent, str | None, Mapping[str, str]]
)
RequestFiles = list[tuple[str, FileTypes]]


@define
class File:
    """A file to upload."""

    payload: BinaryIO
    file_name: str | None = None
    mime_type: str | None = None

    def to_tuple(self) -> FileTypes:
        return self.file_name, self.payload, self.mime_type


T = TypeVar("T")


@define
class Response(Generic[T]):
    """The reply to a route. `parsed` is None when the body is not one that the spec describes."""

    status_code: int
    content: bytes = field(repr=False)
    headers: MutableMapping[str, str] = field(repr=False)
    parsed: T | None


__all__ = ["UNSET", "File", "FileTypes", "RequestFiles", "Response", "Unset"]
