"""Pydantic AI: a capability."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from needlepath_contract import NeedlepathError, Trimmer
from needlepath_contract._agents import adapter, bridge, recall
from needlepath_contract._agents.adapter import ORIGINAL_FIELD, View

with adapter.needs_extra("pydantic-ai"):
    from pydantic_ai import AgentRunResult, FunctionToolset, RunContext, Tool
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.messages import (
        ModelMessage,
        SystemPromptPart,
        TextContent,
        ToolCallPart,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext

# The framework writes these results itself, and reads them back to learn what the model has loaded.
_FRAMEWORK_TOOL_KINDS = ("tool-search", "capability-load", "output")


@dataclass
class NeedlepathCapability(AbstractCapability[Any]):
    """Trims what the model is sent, screens the stored history, and adds the recall tool."""

    trimmer: Trimmer

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent spec cannot describe a trimmer."""

    def get_ordering(self) -> CapabilityOrdering:
        """Screen before other history processors, wherever the user lists this capability."""
        return CapabilityOrdering(position="outermost")

    def get_toolset(self) -> FunctionToolset[Any] | None:
        schema = recall.parameters()
        tool = Tool.from_schema(
            self._recall, recall.NAME, recall.DESCRIPTION, schema, takes_ctx=True
        )
        return None if self.trimmer.client.shadow else FunctionToolset([tool], id="needlepath")

    async def process_history(
        self, ctx: RunContext[Any], messages: list[ModelMessage]
    ) -> list[ModelMessage]:
        view = _view(messages)
        return _changed(messages, view, await self.trimmer.ascreen(view), _flagged_part)

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        """Screen the results of a last step that no model call follows."""
        messages = result.all_messages()
        # A failed call must not cost the run its output. The next run asks again, and raises.
        with suppress(NeedlepathError):
            messages[:] = await self.process_history(ctx, messages)
        return result

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # This hook follows every `before_model_request`, any of which may remove the recall tool.
        tools = request_context.model_request_parameters.declared_function_tools
        view = _view(request_context.messages)
        trimmed = await self.trimmer.atrim(view, offer_recall=adapter.has_recall_tool(tools))
        messages = _changed(request_context.messages, view, trimmed, _trimmed_part)
        return replace(request_context, messages=messages)

    async def _recall(self, ctx: RunContext[Any], /, **arguments: Any) -> str:
        return await bridge.in_thread(
            adapter.run_recall, self.trimmer, _view(ctx.messages), arguments
        )


def _view(messages: Sequence[ModelMessage]) -> View:
    """The instructions, then an Anthropic message for each part, since runs regroup the parts."""
    instructions = (getattr(message, "instructions", None) for message in messages)
    view: View = [{"role": "system", "content": next(filter(None, instructions), "")}]
    tool_step: list[dict[str, Any]] = []  # The blocks of the latest result in the step under way.
    for message in messages:
        if message.kind == "response":
            tool_step = []
        for part in message.parts:
            role, blocks = "user", []
            if isinstance(part, ToolCallPart):
                call = {"id": part.tool_call_id, "name": part.tool_name, "input": part.args}
                role, blocks = "assistant", [{"type": "tool_use", **call}]
            elif isinstance(part, ToolReturnPart) and part.tool_kind not in _FRAMEWORK_TOOL_KINDS:
                tool_step = blocks = [_result_block(part)]
            elif isinstance(part, ToolReturnPart) and part.tool_kind == "output":
                tool_step = []  # The run has ended, so the next user text starts a new turn.
            elif isinstance(part, SystemPromptPart):
                role, blocks = "system", [adapter.text_block(part.content)]
            elif isinstance(part, UserPromptPart):
                # After a result this may be the tool's own `ToolReturn.content`, not a new turn.
                (tool_step or blocks).extend(_text_blocks(part))
            view.append({"role": role, "content": blocks})
    return view


def _result_block(part: ToolReturnPart) -> dict[str, Any]:
    original = part.metadata.get(ORIGINAL_FIELD) if isinstance(part.metadata, dict) else None
    fields = adapter.result_fields(part.model_response_str(wrap_if_error=False), original)
    call = {"tool_use_id": part.tool_call_id, "name": part.tool_name}
    return {"type": "tool_result", **call, **fields}


def _text_blocks(part: UserPromptPart) -> Iterator[dict[str, Any]]:
    for item in [part.content] if isinstance(part.content, str) else part.content:
        if isinstance(item, str | TextContent):
            yield adapter.text_block(item if isinstance(item, str) else item.content)


def _changed(
    messages: Sequence[Any], view: View, trimmed: View, change: Callable[[Any, str], Any]
) -> list[ModelMessage]:
    """`messages`, with a copy of each one that holds a result which the trimmer changed."""
    places = [(m, p) for m, message in enumerate(messages) for p in range(len(message.parts))]
    changed = list(messages)
    for index, after in adapter.changes(view[1:], trimmed[1:]).items():
        message_index, part_index = places[index]
        parts = list(changed[message_index].parts)
        parts[part_index] = change(parts[part_index], after["content"][0]["content"])
        changed[message_index] = replace(changed[message_index], parts=parts)
    return changed


def _trimmed_part(part: ToolReturnPart, text: str) -> ToolReturnPart:
    return replace(part, content=[text, *part.files] if part.files else text)


def _flagged_part(part: ToolReturnPart, text: str) -> ToolReturnPart:
    """Models do not read `metadata`. It is the part's, since merged requests lose their own."""
    metadata = part.metadata
    if not isinstance(metadata, dict):
        metadata = {} if metadata is None else {"metadata": metadata}
    original = {ORIGINAL_FIELD: part.model_response_str(wrap_if_error=False)}
    return replace(_trimmed_part(part, text), metadata=original | metadata)
