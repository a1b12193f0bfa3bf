"""LangChain: a middleware for agents, and a compressor for retrieved documents."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, NotRequired

from needlepath_contract import AsyncClient, Client, NeedlepathError, Trimmer
from needlepath_contract._agents import adapter, bridge
from needlepath_contract._agents.adapter import ORIGINAL_FIELD, View
from needlepath_contract._agents.documents import select_texts

with adapter.needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain.tools import ToolRuntime
    from langchain.tools.tool_node import ToolCallRequest
    from langchain_core.documents import BaseDocumentCompressor, Document
    from langchain_core.messages import (
        AIMessage,
        BaseMessage,
        HumanMessage,
        ToolMessage,
        convert_to_messages,
    )
    from langchain_core.tools import StructuredTool
    from langgraph.channels import UntrackedValue
    from langgraph.types import Command
    from pydantic import ConfigDict, Field

# Marks a result of `ToolSearchMiddleware`, whose tool can be renamed, in the message's metadata.
_SCHEMAS_FIELD = "needlepath_tool_schemas"


class _State(AgentState[Any]):
    # With `on_error="raise"`, a call that fails in the tools' step is raised in the next one.
    # Raising at once would lose the tool's result, and a resumed run would call the tool again.
    # The field is not checkpointed, so a resumed run asks the service again.
    needlepath_error: NotRequired[
        Annotated[Any, UntrackedValue(object, guard=False), PrivateStateAttr]
    ]


class NeedlepathMiddleware(AgentMiddleware[Any, Any]):
    """Trims what the model is sent, screens the stored history, and adds the recall tool.

    Results are screened when a run starts and when a tool returns, because a summariser's
    `before_model` may run before ours. Ours catches the results that other middleware adds.
    """

    state_schema = _State

    def __init__(self, trimmer: Trimmer) -> None:
        self.trimmer = trimmer
        function = trimmer.recall_tool["function"]
        tool = StructuredTool(
            name=function["name"],
            description=function["description"],
            args_schema=function["parameters"],
            func=self._recall,
            coroutine=self._arecall,
        )
        self.tools = [] if trimmer.client.shadow else [tool]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.trimmer,)

    def before_model(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        view = _view(_stored_messages(state))
        return _state_update(state["messages"], view, self.trimmer.screen(view))

    async def abefore_model(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        view = _view(_stored_messages(state))
        return _state_update(state["messages"], view, await self.trimmer.ascreen(view))

    before_agent = before_model
    abefore_agent = abefore_model

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        step = _ToolStep(request, handler(request))
        try:
            return step.screened(self.trimmer.screen(step.view))
        except NeedlepathError as error:
            return step.with_update({"needlepath_error": error})

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        step = _ToolStep(request, await handler(request))
        try:
            return step.screened(await self.trimmer.ascreen(step.view))
        except NeedlepathError as error:
            return step.with_update({"needlepath_error": error})

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        view, can_recall = _view(request.messages), adapter.has_recall_tool(request.tools)
        trimmed = self.trimmer.trim(view, offer_recall=can_recall)
        return handler(_trimmed_request(request, view, trimmed))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        view, can_recall = _view(request.messages), adapter.has_recall_tool(request.tools)
        trimmed = await self.trimmer.atrim(view, offer_recall=can_recall)
        return await handler(_trimmed_request(request, view, trimmed))

    def _recall(self, runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
        view = _view(runtime.state["messages"])
        return self.trimmer.recall(view, **adapter.recall_keywords(arguments))

    async def _arecall(self, runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
        view = _view(runtime.state["messages"])
        return await self.trimmer.arecall(view, **adapter.recall_keywords(arguments))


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
        compressed = []
        for index, text in select_texts(self.client, texts, query, self.budget):
            source = Document("") if index is None else documents[index]
            fields = {"page_content": text, "metadata": dict(source.metadata)}
            compressed.append(source.model_copy(update=fields))
        return compressed

    async def acompress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Any = None
    ) -> list[Document]:
        return await bridge.in_thread(lambda: self.compress_documents(documents, query))


class _ToolStep:
    """What one tool call returned, and the history as it will be once that is stored."""

    def __init__(self, request: ToolCallRequest, output: Any) -> None:
        self._output = output
        self._stored = request.state["messages"]
        # A handoff's `Command` repeats the history before its own result.
        stored_ids = {message.id for message in self._stored}
        self._new = [message for message in _messages_in(output) if message.id not in stored_ids]
        if request.tool and "langchain_tool_search" in (request.tool.metadata or {}):
            for message in self._new:
                message.response_metadata[_SCHEMAS_FIELD] = True
        self.view = _view([*self._stored, *self._new])

    def screened(self, screened: View) -> Any:
        """The tool's output with its flagged results replaced, and older ones flagged since."""
        count = len(self._stored)
        for index, after in adapter.changes(self.view[count:], screened[count:]).items():
            # In place, since it may lie deep in a `Command`, and nothing has stored it yet.
            for field, value in _flagged_fields(self._new[index], after).items():
                setattr(self._new[index], field, value)
        update = _state_update(self._stored, self.view[:count], screened[:count])
        return self.with_update(update) if update else self._output

    def with_update(self, update: dict[str, Any]) -> list[Any]:
        outputs = self._output if isinstance(self._output, list) else [self._output]
        return [*outputs, Command(update=update)]


def _messages_in(output: Any) -> list[BaseMessage]:
    """The messages in a tool's output, which is a message, a `Command`, or a list of those."""
    if isinstance(output, list):
        return [message for item in output for message in _messages_in(item)]
    if isinstance(output, BaseMessage):
        return [output]
    update = getattr(output, "update", None)
    if not isinstance(update, dict) or not isinstance(update.get("messages"), list | tuple):
        return []
    messages = update["messages"] = convert_to_messages(update["messages"])
    return messages


def _stored_messages(state: _State) -> Sequence[BaseMessage]:
    """The history, unless the tools' step left an error to raise."""
    if error := state.get("needlepath_error"):
        raise error
    return state["messages"]


def _view(messages: Sequence[BaseMessage]) -> View:
    return [_as_dict(message) for message in messages]


def _as_dict(message: BaseMessage) -> dict[str, Any]:
    if isinstance(message, HumanMessage):
        return {"role": "user", "content": message.content}
    if message.type == "system":
        return {"role": "system", "content": message.content}
    if isinstance(message, AIMessage):
        return {"role": "assistant", "content": _calls(message)}
    if isinstance(message, ToolMessage):
        metadata = message.response_metadata
        has_schemas = message.name == "tool_search" or _SCHEMAS_FIELD in metadata
        fields = adapter.result_fields(
            _content(message), metadata.get(ORIGINAL_FIELD), keep_whole=has_schemas
        )
        return {"role": "tool", "tool_call_id": message.tool_call_id, "name": message.name} | fields
    return {}


def _calls(message: AIMessage) -> list[dict[str, Any]]:
    # `tool_calls` does not say whether a program made the call. The provider's own block does.
    callers = {
        block.get("call_id") or block.get("id"): block.get("extras", block).get("caller")
        for block in message.content
        if isinstance(block, dict)
    }
    calls = []
    for call in message.tool_calls:
        fields = {"id": call["id"], "name": call["name"], "input": call["args"]}
        calls.append({"type": "tool_use", "caller": callers.get(call["id"]), **fields})
    return calls


def _content(message: BaseMessage) -> Any:
    content = message.content
    return content if isinstance(content, str) else [_as_text(block) for block in content]


def _as_text(block: Any) -> Any:
    """A text block in place of each other block that the model reads as text."""
    match block:
        case {"type": "json", "json": data, **others}:
            return others | adapter.text_block(adapter.json_text(data))
        case {"type": "custom_tool_call_output", "output": str(text)}:
            return adapter.text_block(text)
    return block


def _new_content(message: Any, trimmed: dict[str, Any]) -> Any:
    match message.content, trimmed["content"]:
        # OpenAI refuses any other answer to a call of a custom tool.
        case [{"type": "custom_tool_call_output"} as block], [{"text": text}]:
            return [block | {"output": text}]
    return trimmed["content"]


def _flagged_fields(message: BaseMessage, screened: dict[str, Any]) -> dict[str, Any]:
    """The new fields of a flagged message. Models do not read `response_metadata`."""
    metadata = {ORIGINAL_FIELD: _content(message), **message.response_metadata}
    return {"content": _new_content(message, screened), "response_metadata": metadata}


def _state_update(
    stored: Sequence[BaseMessage], view: View, screened: View
) -> dict[str, Any] | None:
    """Copies of the flagged messages. Each replaces the stored message that has its id."""
    replaced = [
        stored[index].model_copy(update=_flagged_fields(stored[index], after))
        for index, after in adapter.changes(view, screened).items()
    ]
    return {"messages": replaced} if replaced else None


def _trimmed_request(request: ModelRequest, view: View, trimmed: View) -> ModelRequest:
    messages = list(request.messages)
    for index, after in adapter.changes(view, trimmed).items():
        content = _new_content(messages[index], after)
        messages[index] = messages[index].model_copy(update={"content": content})
    return request.override(messages=messages)
