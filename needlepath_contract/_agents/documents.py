"""The one call behind the two document adapters."""

from collections.abc import Sequence

from needlepath_contract import Record
from needlepath_contract._agents import bridge
from needlepath_contract._agents.question import sendable


def select_texts(
    client: bridge.AnyClient, texts: Sequence[str], query: str, budget: int
) -> list[tuple[int | None, str]]:
    """Select from all of `texts` in one request.

    Each text for the model comes after its document's index, or None if it has no one source.
    Documents without text, such as images, are not sent, and are always kept.
    """
    sent = [index for index, text in enumerate(texts) if text.strip()]
    if not sent or not query.strip():
        return list(enumerate(texts))
    records = [Record(id=f"doc-{index}", text=sendable(texts[index])) for index in sent]
    selection = bridge.select(client, records=records, task=sendable(query), budget=budget)
    if not selection.applied:
        return list(enumerate(texts))
    excerpts = selection.excerpts
    kept = [(None if each.index is None else sent[each.index], each.text) for each in excerpts]
    return kept + [(index, text) for index, text in enumerate(texts) if not text.strip()]
