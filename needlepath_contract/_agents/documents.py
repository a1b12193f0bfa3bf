"""The one call behind the two document adapters."""

from collections.abc import Sequence
from typing import Any

from needlepath_contract import Record, Selection
from needlepath_contract._agents import bridge
from needlepath_contract._agents.bridge import AnyClient
from needlepath_contract._agents.question import sendable

Kept = list[tuple[int | None, str]]
"""Each text that goes to the model, after its document's index, or None if it has no one source."""


def select_texts(client: AnyClient, texts: Sequence[str], query: str, budget: int) -> Kept:
    """Select from all of `texts` in one request."""
    request = _request(texts, query, budget)
    selection = bridge.select(client, **request) if request else None
    return _kept(texts, selection)


async def aselect_texts(client: AnyClient, texts: Sequence[str], query: str, budget: int) -> Kept:
    """`select_texts`, without blocking the event loop."""
    request = _request(texts, query, budget)
    selection = await bridge.aselect(client, **request) if request else None
    return _kept(texts, selection)


def _request(texts: Sequence[str], query: str, budget: int) -> dict[str, Any] | None:
    """The keywords of `select`, or None if there is nothing to ask."""
    records = [Record(id=f"doc-{index}", text=sendable(texts[index])) for index in _sent(texts)]
    if not records or not query.strip():
        return None
    return {"records": records, "task": sendable(query), "budget": budget}


def _sent(texts: Sequence[str]) -> list[int]:
    """The documents that have text. The others, such as images, are not ours to judge."""
    return [index for index, text in enumerate(texts) if text.strip()]


def _kept(texts: Sequence[str], selection: Selection | None) -> Kept:
    if selection is None or not selection.applied:
        return list(enumerate(texts))
    sent = _sent(texts)
    kept: Kept = []
    for excerpt in selection.excerpts:
        kept.append((None if excerpt.index is None else sent[excerpt.index], excerpt.text))
    kept.extend((index, text) for index, text in enumerate(texts) if not text.strip())
    return kept
