"""Strands Agents: a plugin."""

import json
from typing import Any

from needlepath_contract import Trimmer
from needlepath_contract._agents import recall
from needlepath_contract._agents.extras import needs_extra

with needs_extra("strands"):
    from strands import Agent, ToolContext, tool
    from strands.middleware import InvokeModelContext, InvokeModelStage
    from strands.plugins import Plugin
    from strands.types.content import Messages


class NeedlepathPlugin(Plugin):
    """Trims the tool results that the model is sent, and gives the model the recall tool."""

    name = "needlepath"

    def __init__(self, trimmer: Trimmer) -> None:
        self.trimmer = trimmer
        super().__init__()
        if trimmer.client.shadow:
            self.tools.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.trimmer,)

    def init_agent(self, agent: Agent) -> None:
        agent.add_middleware(InvokeModelStage.Input, self._trim)

    @tool(name=recall.NAME, description=recall.DESCRIPTION, context=True)
    async def _recall(self, call_id: str, question: str, tool_context: ToolContext) -> str:
        history = _as_dicts(tool_context.agent.messages)
        return await self.trimmer.arecall(history, call_id, question)

    async def _trim(self, context: InvokeModelContext) -> InvokeModelContext:
        originals = _as_dicts(context.messages)
        trimmed = await self.trimmer.atrim(originals)
        messages = [
            message if after is before else _with_trimmed(message, before, after)
            for message, before, after in zip(context.messages, originals, trimmed, strict=True)
        ]
        return context.replace(messages=messages)


def _as_dicts(messages: Messages) -> list[dict[str, Any]]:
    """The messages in the Anthropic format, block for block."""
    return [
        {"role": message["role"], "content": [_as_block(block) for block in message["content"]]}
        for message in messages
    ]


def _as_block(block: Any) -> dict[str, Any]:
    if "text" in block:
        return {"type": "text", "text": block["text"]}
    if "json" in block:
        return {"type": "text", "text": json.dumps(block["json"], ensure_ascii=False, default=str)}
    if "guardContent" in block:
        return _as_block(block["guardContent"].get("text", {}))
    if "toolUse" in block:
        call = block["toolUse"]
        return {**call, "type": "tool_use", "id": call["toolUseId"]}
    if "toolResult" in block:
        result = block["toolResult"]
        content = [_as_block(item) for item in result["content"]]
        return {"type": "tool_result", "tool_use_id": result["toolUseId"], "content": content}
    return {"type": "other"}


def _with_trimmed(holder: Any, before: dict[str, Any], after: dict[str, Any]) -> Any:
    """A copy of a message or a tool result, with the texts that differ in `after`."""
    content = []
    for block, old, new in zip(holder["content"], before["content"], after["content"], strict=True):
        if new is old:
            content.append(block)
        elif "toolResult" in block:
            content.append({**block, "toolResult": _with_trimmed(block["toolResult"], old, new)})
        else:
            others = {key: value for key, value in block.items() if key != "json"}
            content.append({**others, "text": new["text"]})
    return {**holder, "content": content}
