"""LangChain: a middleware for agents, and a compressor for retrieved documents."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NotRequired

from needlepath_contract import AsyncClient, Client, NeedlepathError, Trimmer
from needlepath_contract._agents import adapter, bridge, recall
from needlepath_contract._agents.adapter import ORIGINAL_FIELD, View
from needlepath_contract._agents.question import json_text

with adapter.needs_extra("langchain"):
    from langchain.agents import middleware
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain.tools import ToolRuntime
    from langchain_core.documents import BaseDocumentCompressor, Document
    from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
    from langchain_core.tools import StructuredTool
    from langgraph.channels import UntrackedValue
    from langgraph.types import Command
    from pydantic import ConfigDict, Field

# Marks a result of `ToolSearchMiddleware`, whose tool can be renamed, in the message's metadata.
_SCHEMAS_FIELD = "needlepath_tool_schemas"


class _State(middleware.AgentState[Any]):
    # With `on_error="raise"`, a call that fails in the tools' step is raised in the next one.
    # Raising at once would lose the tool's result, and a resumed run would call the tool again.
    # The field is not checkpointed, so a resumed run asks the service again.
    needlepath_error: NotRequired[
        Annotated[Any, UntrackedValue(object, guard=False), PrivateStateAttr]
    ]
    # The task of an agent that has no user. Only a model call is shown the system prompt.
    needlepath_system_prompt: NotRequired[Annotated[str, PrivateStateAttr]]


class NeedlepathMiddleware(middleware.AgentMiddleware[Any, Any]):
    """Trims what the model is sent, screens the stored history, and adds the recall tool.

    Results are screened when a run starts and when a tool returns, because a summariser's
    `before_model` may run before ours. Ours catches the results that other middleware adds.
    """

    state_schema = _State

    def __init__(self, trimmer: Trimmer) -> None:
        self.trimmer = trimmer
        tool = StructuredTool(
            name=recall.NAME,
            description=recall.DESCRIPTION,
            args_schema=recall.parameters(),
            func=self._recall,
            coroutine=self._arecall,
        )
        self.tools = [] if trimmer.client.shadow else [tool]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.trimmer,)

    def before_model(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        if error := state.get("needlepath_error"):
            raise error
        flagged = self._screen(state, [])
        return {"messages": flagged} if flagged else None

    async def abefore_model(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        return await bridge.in_thread(self.before_model, state, runtime)

    before_agent = before_model
    abefore_agent = abefore_model

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return self._screen_output(request, handler(request))

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return await bridge.in_thread(self._screen_output, request, await handler(request))

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        return _noting_system_prompt(request, handler(self._trim(request)))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        response = await handler(await bridge.in_thread(self._trim, request))
        return _noting_system_prompt(request, response)

    def _trim(self, request: middleware.ModelRequest) -> middleware.ModelRequest:
        messages, view = list(request.messages), _view(request.system_prompt, request.messages)
        trimmed = self.trimmer.trim(view, offer_recall=adapter.has_recall_tool(request.tools))
        for index, after in adapter.changes(view[1:], trimmed[1:]).items():
            content = _new_content(messages[index], after)
            messages[index] = messages[index].model_copy(update={"content": content})
        return request.override(messages=messages)

    def _screen(self, state: Any, new: list[BaseMessage]) -> list[BaseMessage]:
        """Change the flagged messages among `new`, and return copies of the stored ones."""
        messages, copies = [*state["messages"], *new], []
        view = _view(state.get("needlepath_system_prompt"), messages)
        for index, after in adapter.changes(view[1:], self.trimmer.screen(view)[1:]).items():
            message = messages[index]
            if index < len(state["messages"]):
                message = message.model_copy()  # It will replace the stored one, which has its id.
                copies.append(message)
            # Models do not read `response_metadata`.
            metadata = {ORIGINAL_FIELD: _content(message), **message.response_metadata}
            message.content, message.response_metadata = _new_content(message, after), metadata
        return copies

    def _screen_output(self, request: middleware.ToolCallRequest, output: Any) -> Any:
        """A tool's output with its flagged results replaced, and older ones flagged since."""
        outputs = output if isinstance(output, list) else [output]
        # A handoff's `Command` repeats the history before its own result.
        stored_ids = {message.id for message in request.state["messages"]}
        new = [each for item in outputs for each in _messages_in(item) if each.id not in stored_ids]
        if request.tool and "langchain_tool_search" in (request.tool.metadata or {}):
            for message in new:
                message.response_metadata[_SCHEMAS_FIELD] = True
        try:
            flagged = self._screen(request.state, new)
        except NeedlepathError as error:
            return [*outputs, Command(update={"needlepath_error": error})]
        return [*outputs, Command(update={"messages": flagged})] if flagged else output

    def _recall(self, runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
        view = _view(runtime.state.get("needlepath_system_prompt"), runtime.state["messages"])
        return adapter.run_recall(self.trimmer, view, arguments)

    async def _arecall(self, runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
        return await bridge.in_thread(self._recall, runtime, **arguments)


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
        for index, text in adapter.select_texts(self.client, texts, query, self.budget):
            source = Document("") if index is None else documents[index]
            fields = {"page_content": text, "metadata": dict(source.metadata)}
            compressed.append(source.model_copy(update=fields))
        return compressed

    async def acompress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Any = None
    ) -> list[Document]:
        return await bridge.in_thread(self.compress_documents, documents, query)


def _noting_system_prompt(request: middleware.ModelRequest, response: Any) -> Any:
    if any(message.type == "human" for message in request.messages):
        return response
    update = {"needlepath_system_prompt": request.system_prompt}
    return middleware.ExtendedModelResponse(response, Command(update=update))


def _messages_in(output: Any) -> list[BaseMessage]:
    """The messages in one output of a tool, which is a message or a `Command`."""
    match output:
        case BaseMessage():
            return [output]
        case Command(update=dict(update)) if isinstance(update.get("messages"), list | tuple):
            update["messages"] = messages = convert_to_messages(update["messages"])
            return messages
    return []


def _view(system_prompt: str | None, messages: Sequence[BaseMessage]) -> View:
    return [{"role": "system", "content": system_prompt}, *map(_as_dict, messages)]


def _as_dict(message: BaseMessage) -> dict[str, Any]:
    if role := {"human": "user", "system": "system"}.get(message.type):
        return {"role": role, "content": message.content}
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
            return others | adapter.text_block(json_text(data))
        case {"type": "custom_tool_call_output", "output": str(text)}:
            return adapter.text_block(text)
    return block


def _new_content(message: Any, trimmed: dict[str, Any]) -> Any:
    match message.content, trimmed["content"]:
        # OpenAI refuses any other answer to a call of a custom tool.
        case [{"type": "custom_tool_call_output"} as block], [{"text": text}]:
            return [block | {"output": text}]
    return trimmed["content"]
