"""What the framework adapters have in common.

An agent adapter shows its framework's messages to a `Trimmer` as a *view*: a list of dicts in one
of the formats that `trim` reads. It then copies whatever the trimmer changed back into the
framework's own types.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from needlepath_contract import Record, Trimmer
from needlepath_contract._agents import bridge, history, recall
from needlepath_contract._agents.question import read_json, sendable

type View = list[dict[str, Any]]

ORIGINAL_FIELD = "needlepath_original"
"""Where a message's metadata keeps a flagged original. Users store it, so it must not change."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Goes around the imports of a framework, which also fail if it is too old."""
    try:
        yield
    except ImportError as error:
        advice = f"pip install 'needlepath-contract[{extra}]'"
        raise ImportError(f"{error}. This adapter needs: {advice}", name=error.name) from error


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def result_fields(content: Any, original: Any, *, keep_whole: bool = False) -> dict[str, Any]:
    """The fields of a tool result in a view. `original` is None unless `screen` has replaced it."""
    return {"content": content, history.NOTES: history.Notes(original, keep_whole)}


def changes(view: Sequence[Any], trimmed: Sequence[Any]) -> dict[int, Any]:
    """The entries that the trimmer changed, by index. It returns the others as the same objects."""
    pairs = enumerate(zip(view, trimmed, strict=True))
    return {index: after for index, (before, after) in pairs if after is not before}


def has_recall_tool(tools: Iterable[Any]) -> bool:
    """Whether a request's tools include ours, under any prefix. Each is an object or a dict."""
    functions = (tool.get("function", tool) if isinstance(tool, dict) else tool for tool in tools)
    return any(str(history.fields_of(each).get("name")).endswith(recall.NAME) for each in functions)


def run_recall(trimmer: Trimmer, view: View, arguments: object) -> str:
    """Call `Trimmer.recall` with whatever a model passed to the tool, as a dict or as JSON.

    A bad call then gets the trimmer's notice, where a framework's validation could end the run.
    Any other argument is dropped, so that a model cannot choose its own `scope`.
    """
    given = history.fields_of(read_json(arguments))
    call_id, question = given.get("call_id", ""), given.get("question", "")
    return trimmer.recall(view, call_id, question, offset=given.get("offset"))


def select_texts(
    client: bridge.AnyClient, texts: Sequence[str], query: str, budget: int
) -> list[tuple[int | None, str]]:
    """Select from retrieved documents, in one request.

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
