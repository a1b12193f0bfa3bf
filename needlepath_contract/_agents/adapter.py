"""What the framework adapters have in common.

An adapter shows its framework's messages to a `Trimmer` as a *view*: a list of dicts in one of the
formats that `trim` reads. It then copies whatever the trimmer changed back into the framework's
own types.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from needlepath_contract._agents import history, recall

View = list[dict[str, Any]]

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


def json_text(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, default=str)


def result_fields(content: Any, original: Any, *, keep_whole: bool = False) -> dict[str, Any]:
    """The fields of a tool result in a view. `original` is None unless `screen` has replaced it."""
    fields = {"content": content}
    if original is not None:
        fields[history.ORIGINAL] = history.Original(original)
    if keep_whole:
        fields[history.KEEP_WHOLE] = True
    return fields


def changes(view: Sequence[Any], trimmed: Sequence[Any]) -> dict[int, Any]:
    """The entries that the trimmer changed, by index. It returns the others as the same objects."""
    pairs = enumerate(zip(view, trimmed, strict=True))
    return {index: after for index, (before, after) in pairs if after is not before}


def has_recall_tool(tools: Iterable[Any]) -> bool:
    """Whether a request's tools include ours, under any prefix. Each is an object or a dict."""
    return any(str(_tool_name(tool)).endswith(recall.NAME) for tool in tools)


def recall_keywords(arguments: Any) -> dict[str, Any]:
    """The keywords of `Trimmer.recall`, from whatever a model passed to the tool.

    A bad call then gets the trimmer's notice, where a framework's validation could end the run.
    Any other argument is dropped, so that a model cannot choose its own `scope`.
    """
    given = arguments if isinstance(arguments, Mapping) else {}
    return {
        "call_id": given.get("call_id", ""),
        "question": given.get("question", ""),
        "offset": given.get("offset"),
    }


def _tool_name(tool: Any) -> object:
    if not isinstance(tool, Mapping):
        return getattr(tool, "name", None)
    return _tool_name(tool["function"]) if "function" in tool else tool.get("name")
