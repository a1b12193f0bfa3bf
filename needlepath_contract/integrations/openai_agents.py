"""The OpenAI Agents SDK: a filter for `RunConfig`, and a recall tool."""

import inspect
import re
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from needlepath_contract import Trimmer
from needlepath_contract._agents import adapter, bridge, recall
from needlepath_contract._agents.adapter import View
from needlepath_contract._agents.history import fields_of
from needlepath_contract._agents.question import json_text, read_json

with adapter.needs_extra("openai-agents"):
    from agents import FunctionTool, get_conversation_history_wrappers
    from agents.run_config import CallModelData, CallModelInputFilter, ModelInputData
    from agents.tool_context import ToolContext

# A line of a nested handoff's transcript that holds an item: `2. {"type": ...}` or `1. user: Hi`.
_TRANSCRIPT_LINE = re.compile(r"^(\d+\. )(?:(\{.*\})|user: (.*))$", re.MULTILINE)

# The SDK shows a tool no history, so a filter leaves it here, beside itself. A run's tools inherit
# the context in which its filter ran, and each concurrent run is a task with a context of its own.
_latest_call: ContextVar[tuple[object, View]] = ContextVar("needlepath_latest_call")


def needlepath_filter(
    trimmer: Trimmer, after: CallModelInputFilter | None = None
) -> CallModelInputFilter:
    """A filter that trims the tool results that the model is sent.

    A run takes only one filter, so pass yours as `after`, and this one runs after it.
    """
    return _Filter(trimmer, after)


def needlepath_recall_tool(trimmer: Trimmer) -> FunctionTool:
    """The recall tool, for the `tools` of an agent that runs with `needlepath_filter`."""
    return FunctionTool(
        name=recall.NAME,
        description=recall.DESCRIPTION,
        params_json_schema=recall.parameters(),
        on_invoke_tool=partial(_recall, trimmer),
        strict_json_schema=False,  # A strict schema has no optional arguments.
        is_enabled=not trimmer.client.shadow,
    )


@dataclass
class _Filter:
    """A class, because a closure could not be pickled."""

    trimmer: Trimmer
    after: CallModelInputFilter | None

    async def __call__(self, call: CallModelData[Any]) -> ModelInputData:
        model_input = call.model_data
        if self.after is not None:
            filtered = self.after(call)
            model_input = await filtered if inspect.isawaitable(filtered) else filtered

        view: View = [{"role": "system", "content": model_input.instructions}]
        view += [entry for item in model_input.input for entry in _unfolded(item)]
        _latest_call.set((self, view))
        # An `is_enabled` function needs the run's context, which a filter does not have.
        tools = [tool for tool in call.agent.tools if getattr(tool, "is_enabled", None) is True]
        trimmed = await self.trimmer.atrim(view, offer_recall=adapter.has_recall_tool(tools))
        entries = iter(trimmed[1:])
        return replace(model_input, input=[_refolded(entries) for _ in model_input.input])


async def _recall(trimmer: Trimmer, context: ToolContext[Any], arguments: str) -> str:
    # A run that does not have our filter can inherit the context of one that does.
    latest_filter, view = _latest_call.get((None, []))
    if not context.run_config or context.run_config.call_model_input_filter is not latest_filter:
        view = []
    return await bridge.in_thread(adapter.run_recall, trimmer, view, arguments)


# Nested handoffs. The SDK folds the history, raw results and all, into the text of an assistant
# message before any filter runs. We unfold it for the trimmer, and fold the new outputs back in.


def _unfolded(item: Any) -> Iterator[Any]:
    """`item`, and then the items in its transcript, if it has one."""
    yield item
    for line in _TRANSCRIPT_LINE.finditer(_transcript(item)):
        # In a transcript the model reads every result, even one that a program asked for.
        yield from _unfolded(_line_item(line) | {"caller": None})


def _refolded(entries: Iterator[Any]) -> Any:
    """The inverse of `_unfolded`. It takes as many of `entries` as that gave."""

    def refold(line: re.Match[str]) -> str:
        before, after = _line_item(line), _refolded(entries)
        changed = {
            key: after[key] for key in before if key != "caller" and after[key] != before[key]
        }
        return line[1] + json_text(before | changed) if changed else line[0]

    item = next(entries)
    transcript = _transcript(item)
    text = _TRANSCRIPT_LINE.sub(refold, transcript)
    if text == transcript:
        return item
    content = item["content"]
    return {**item, "content": text if isinstance(content, str) else [{**content[0], "text": text}]}


def _transcript(item: Any) -> str:
    """The text of a message in which the SDK has folded a history, or else nothing."""
    start, _ = get_conversation_history_wrappers()
    match item:
        case {"role": "assistant", "content": str(text) | [{"text": str(text)}]} if start in text:
            return text
    return ""


def _line_item(line: re.Match[str]) -> dict[str, Any]:
    return {**fields_of(read_json(line[2]))} if line[2] else {"role": "user", "content": line[3]}
