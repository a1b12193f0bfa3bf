"""The caller's own context, read back out of a request that may not even be valid."""

from collections.abc import Iterator
from typing import Any

from needlepath_contract._contract.schema import Json

SEPARATOR = "\n\n"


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


def id_of(record: Any) -> str | None:
    name = record.get("id") if isinstance(record, dict) else None
    return name if isinstance(name, str) else None


def task_ids(request: Json, *fields: str) -> set[str]:
    """The record ids that the task lists in these fields, such as `required_record_ids`."""
    task = request.get("task")
    lists = [task.get(field) for field in fields] if isinstance(task, dict) else []
    return {name for ids in lists if isinstance(ids, list) for name in ids if type(name) is str}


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
    blocks: list[Any] = [block_of(record) for record in records_in(request)]
    return SEPARATOR.join(blocks) if has_context(request) and None not in blocks else None


def original_is_longer_than(length: int, request: Json) -> bool:
    """Whether the default original has more characters than this. It reads only as far as it must.

    A record that cannot be read could be of any length, so it counts as enough.
    """
    total = -len(SEPARATOR)
    for record in records_in(request):
        block = block_of(record)
        if block is None:
            return True
        total += len(SEPARATOR) + len(block)
        if total > length:
            return True
    return False


def block_of(record: Any) -> str | None:
    """A record's text, under its title if it has one."""
    text = text_of(record)
    title = record.get("title") if isinstance(record, dict) else None
    if text is None or not isinstance(title, str | int | float | None):
        return None
    return text if title is None or title == "" else f"{title}\n{text}"
