"""Pydantic AI: a capability."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from needlepath_contract import Trimmer
from needlepath_contract._agents import recall
from needlepath_contract._agents.extras import needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai import FunctionToolset, RunContext, Tool
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import (
        ModelMessage,
        TextContent,
        ToolCallPart,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext

# The framework reads these results back, to learn which tools the model has loaded.
_FRAMEWORK_TOOL_KINDS = ("tool-search", "capability-load")
# What an output tool returns, at the end of a run.
_END_OF_RUN = "Final result processed."


@dataclass
class NeedlepathCapability(AbstractCapability[Any]):
    """Trims the tool results that the model is sent, and gives the model the recall tool."""

    trimmer: Trimmer

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent spec cannot describe a trimmer."""

    def get_toolset(self) -> FunctionToolset[Any] | None:
        tool = Tool(self._recall, name=recall.NAME, description=recall.DESCRIPTION)
        return None if self.trimmer.client.shadow else FunctionToolset([tool], id="needlepath")

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # Not `wrap_model_request`: a history processor would store what that hook had changed.
        originals = _as_dicts(request_context.messages)
        changes = zip(originals, await self.trimmer.atrim(originals), strict=True)
        messages = [_with_trimmed(message, changes) for message in request_context.messages]
        return replace(request_context, messages=messages)

    async def _recall(self, ctx: RunContext[Any], call_id: str, question: str) -> str:
        return await self.trimmer.arecall(_as_dicts(ctx.messages), call_id, question)


def _as_dicts(messages: Sequence[ModelMessage]) -> list[dict[str, Any]]:
    """An Anthropic message for each part, because the framework regroups parts between runs."""
    converted: list[dict[str, Any]] = []
    tool_step: list[dict[str, Any]] = []  # The results of the step under way.
    for message in messages:
        if message.kind == "response":
            tool_step = []
        for part in message.parts:
            role, blocks = "user", []
            if isinstance(part, ToolCallPart):
                call = {"id": part.tool_call_id, "name": part.tool_name, "input": part.args}
                role, blocks = "assistant", [{"type": "tool_use", **call}]
            elif isinstance(part, ToolReturnPart) and part.tool_kind not in _FRAMEWORK_TOOL_KINDS:
                text = part.model_response_str(wrap_if_error=False)
                result = {"tool_use_id": part.tool_call_id, "name": part.tool_name, "content": text}
                blocks = [{"type": "tool_result", **result}]
                tool_step = [] if text == _END_OF_RUN else blocks
            elif isinstance(part, UserPromptPart):
                # After a result this may be the tool's own `ToolReturn.content`, not a new turn.
                (tool_step or blocks).extend(_text_blocks(part))
            converted.append({"role": role, "content": blocks})
    return converted


def _text_blocks(part: UserPromptPart) -> Iterator[dict[str, Any]]:
    for item in [part.content] if isinstance(part.content, str) else part.content:
        if isinstance(item, str | TextContent):
            yield {"type": "text", "text": item if isinstance(item, str) else item.content}


def _with_trimmed(message: Any, changes: Iterator[tuple[Any, Any]]) -> Any:
    """`message`, or a copy with its trimmed parts. It takes one of `changes` for each part."""
    parts = list(message.parts)
    changed = False
    for index, part in enumerate(parts):
        before, after = next(changes)
        if after is not before:
            text = after["content"][0]["content"]
            parts[index] = replace(part, content=[text, *part.files] if part.files else text)
            changed = True
    return replace(message, parts=parts) if changed else message
