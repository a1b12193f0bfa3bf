"""The caller's own context, read back out of a request that may not even be valid."""

from collections.abc import Iterator
from typing import Any

from needlepath_contract._contract.schema import Json

_SEPARATOR = "\n\n"


def records_in(request: Json) -> list[Any]:
    """Everything in `request` that was meant as context. Its `text` counts as one more record."""
    records = request.get("records")
    if not isinstance(records, list):
        records = [] if records is None else [records]
    text = request.get("text")
    return records if text is None else [*records, {"text": text}]


def text_of(record: Any) -> str | None:
    """The text of a record, or None if it has none that can be read."""
    text = record.get("text") if isinstance(record, dict) else record
    return text if isinstance(text, str) else None


def texts_in(request: Json) -> Iterator[str]:
    """Every text in `request` that can be read."""
    for record in records_in(request):
        text = text_of(record)
        if text is not None:
            yield text


def has_context(request: Json) -> bool:
    """Whether `request` says what its context is, even if that is no records."""
    return request.get("records") is not None or request.get("text") is not None


def default_original(request: Json) -> str | None:
    """What the model gets in place of a selection. None unless all of it can be rebuilt."""
    if not has_context(request):
        return None
    blocks = []
    for record in records_in(request):
        block = _block(record)
        if block is None:
            return None
        blocks.append(block)
    return _SEPARATOR.join(blocks)


def original_is_longer_than(length: int, request: Json) -> bool:
    """Whether the default original has more characters than this. It reads only as far as it must.

    A record that cannot be read could be of any length, so it counts as enough.
    """
    total = -len(_SEPARATOR)
    for record in records_in(request):
        block = _block(record)
        if block is None:
            return True
        total += len(_SEPARATOR) + len(block)
        if total > length:
            return True
    return False


def _block(record: Any) -> str | None:
    """A record's text, under its title if it has one."""
    text = text_of(record)
    title = record.get("title") if isinstance(record, dict) else None
    if text is None or not isinstance(title, str | int | float | None):
        return None
    return text if title is None or title == "" else f"{title}\n{text}"
