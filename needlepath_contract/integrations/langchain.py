"""LangChain: a middleware for agents, and a compressor for retrieved documents."""

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from needlepath_contract import AsyncClient, Client, Trimmer
from needlepath_contract._agents import bridge, recall
from needlepath_contract._agents.documents import Kept, aselect_texts, select_texts
from needlepath_contract._agents.extras import needs_extra

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.tools import ToolRuntime
    from langchain_core.documents import BaseDocumentCompressor, Document
    from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
    from langchain_core.tools import StructuredTool
    from pydantic import ConfigDict, Field


class NeedlepathMiddleware(AgentMiddleware):
    """Trims the tool results that the model is sent, and gives the model the recall tool."""

    def __init__(self, trimmer: Trimmer) -> None:
        self.trimmer = trimmer
        tool = StructuredTool.from_function(
            self._recall, self._arecall, name=recall.NAME, description=recall.DESCRIPTION
        )
        self.tools = [] if trimmer.client.shadow else [tool]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.trimmer,)

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        originals = _as_dicts(request.messages)
        return handler(_with_trimmed(request, originals, self.trimmer.trim(originals)))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        originals = _as_dicts(request.messages)
        return await handler(_with_trimmed(request, originals, await self.trimmer.atrim(originals)))

    def _recall(self, call_id: str, question: str, runtime: ToolRuntime[Any, Any]) -> str:
        return self.trimmer.recall(_as_dicts(runtime.state["messages"]), call_id, question)

    async def _arecall(self, call_id: str, question: str, runtime: ToolRuntime[Any, Any]) -> str:
        return await self.trimmer.arecall(_as_dicts(runtime.state["messages"]), call_id, question)


class NeedlepathCompressor(BaseDocumentCompressor):
    """Keeps what a query needs of the retrieved documents, in `budget` tokens for them all."""

    model_config = ConfigDict(arbitrary_types_allowed=True)
    client: Client | AsyncClient = Field(exclude=True)
    budget: int

    def __init__(self, client: Client | AsyncClient, *, budget: int) -> None:
        bridge.check_settings(client, budget)
        super().__init__(**{"client": client, "budget": budget})

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Any = None
    ) -> list[Document]:
        texts = [document.page_content for document in documents]
        return _as_documents(select_texts(self.client, texts, query, self.budget), documents)

    async def acompress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Any = None
    ) -> list[Document]:
        texts = [document.page_content for document in documents]
        return _as_documents(await aselect_texts(self.client, texts, query, self.budget), documents)


def _as_dicts(messages: Sequence[AnyMessage]) -> list[dict[str, Any]]:
    return [_as_dict(message) for message in messages]


def _as_dict(message: AnyMessage) -> dict[str, Any]:
    if isinstance(message, HumanMessage):
        return {"role": "user", "content": message.content}
    if isinstance(message, AIMessage):
        calls = [
            {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["args"]}
            for call in message.tool_calls
        ]
        return {"role": "assistant", "content": calls}
    if isinstance(message, ToolMessage):
        content = message.content
        if isinstance(content, list):
            content = [_json_as_text(block) for block in content]
        call = {"tool_call_id": message.tool_call_id, "name": message.name}
        return {"role": "tool", "content": content, **call}
    return {}


def _json_as_text(block: str | dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(block, str) or block.get("type") != "json":
        return block
    fields = dict(block)
    text = json.dumps(fields.pop("json", None), ensure_ascii=False, default=str)
    return fields | {"type": "text", "text": text}


def _with_trimmed(request: ModelRequest, originals: list[Any], trimmed: list[Any]) -> ModelRequest:
    messages = [
        message if after is before else message.model_copy(update={"content": after["content"]})
        for message, before, after in zip(request.messages, originals, trimmed, strict=True)
    ]
    return request.override(messages=messages)


def _as_documents(kept: Kept, documents: Sequence[Document]) -> list[Document]:
    compressed = []
    for index, text in kept:
        source = Document("") if index is None else documents[index]
        compressed.append(
            source.model_copy(update={"page_content": text, "metadata": dict(source.metadata)})
        )
    return compressed
