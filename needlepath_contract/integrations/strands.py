"""Strands Agents: a plugin."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from needlepath_contract import NeedlepathError, Trimmer
from needlepath_contract._agents import adapter, bridge, recall
from needlepath_contract._agents.adapter import ORIGINAL_FIELD, View
from needlepath_contract._agents.question import digest, json_text

with adapter.needs_extra("strands"):
    from strands import Agent, ToolContext, tool
    from strands.hooks import AfterToolCallEvent, BeforeModelCallEvent, HookOrder, MessageAddedEvent
    from strands.middleware import InvokeModelContext, InvokeModelStage
    from strands.plugins import Plugin

# Before session managers, archives and summarisers read the history.
_FIRST = HookOrder.SDK_FIRST - 1
# After the user's own hooks, which may redact a result, and before `ContextOffloader`, at 70.
_BEFORE_OFFLOADER = 60
_REPLACEMENTS = "needlepath_replacements"

type _NewTexts = dict[int, list[str]]
"""The texts of each tool result that the trimmer changed, by its index in one message."""


class NeedlepathPlugin(Plugin):
    """Trims what the model is sent, screens the stored history, and adds the recall tool."""

    name = "needlepath"

    def __init__(self, trimmer: Trimmer) -> None:
        super().__init__()
        self.trimmer = trimmer
        # With `on_error="raise"`, a failed call waits here until the session has the tool's result.
        self._errors: WeakKeyDictionary[Agent, NeedlepathError] = WeakKeyDictionary()
        if not trimmer.client.shadow:
            schema = {"json": recall.parameters()}
            as_tool = tool(
                name=recall.NAME, description=recall.DESCRIPTION, inputSchema=schema, context=True
            )
            self.tools.append(as_tool(self._recall))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.trimmer,)

    def init_agent(self, agent: Agent) -> None:
        agent.add_hook(self._screen_result, AfterToolCallEvent, order=_BEFORE_OFFLOADER)
        agent.add_hook(self._screen_message, MessageAddedEvent, order=_FIRST)
        # At the default order, a plugin comes after the session manager and before the archive.
        agent.add_hook(self._raise_error, MessageAddedEvent)
        agent.add_hook(self._screen_history, BeforeModelCallEvent, order=_FIRST)
        agent.add_middleware(InvokeModelStage.Input, self._trim)

    async def _screen_result(self, event: AfterToolCallEvent) -> None:
        """Screen a result as its tool returns, before an offloader copies it to its storage."""
        agent, call_id = event.agent, event.tool_use["toolUseId"]
        if not agent.messages or call_id not in _calls(agent.messages[-1]):
            return  # A program called the tool, and gets its result as it is.
        _take_original(agent, call_id)  # That of an earlier try, if the tool was retried.
        message: Any = {"role": "user", "content": [{"toolResult": event.result}]}
        if screened := await self._screen_new(agent, [*agent.messages, message]):
            # The result has no message yet. The state outlives an interrupt, as the result does.
            agent.state.set(_original_key(call_id), _text_blocks(event.result))
            event.result = _changed_content(message, screened)[0]["toolResult"]

    async def _screen_message(self, event: MessageAddedEvent) -> None:
        """Screen the results in a new message, which need not come from `_screen_result`."""
        agent, message = event.agent, event.message
        ids = [
            part["toolResult"]["toolUseId"] for part in message["content"] if "toolResult" in part
        ]
        for call_id in ids:
            if original := _take_original(agent, call_id):
                _keep_original(message, call_id, original)
        if ids and (screened := await self._screen_new(agent, agent.messages)):
            _replace_flagged(message, screened)

    async def _screen_new(self, agent: Any, messages: list[Any]) -> _NewTexts:
        """The results that screening changed in the last of `messages`."""
        if agent not in self._errors:
            view = _view(agent, messages)
            try:
                return list(_changes(view, await self.trimmer.ascreen(view)))[-1]
            except NeedlepathError as error:
                self._errors[agent] = error
        return {}

    def _raise_error(self, event: MessageAddedEvent) -> None:
        if error := self._errors.pop(event.agent, None):
            raise error

    async def _screen_history(self, event: BeforeModelCallEvent) -> None:
        """Replace the results that were passed in, or were flagged after they were stored.

        A file or S3 session never rewrites a message, so it would restore the original. It does
        save the agent's state, so each replacement is noted there and is made again.
        """
        agent = event.agent
        noted = agent.state.get(_REPLACEMENTS) or {}
        for message in agent.messages if noted else []:
            keys = enumerate(map(_digest, message["content"]))
            _replace_flagged(message, {index: noted[key] for index, key in keys if key in noted})

        view = _view(agent, agent.messages)
        changes = _changes(view, await self.trimmer.ascreen(view))
        for message, screened in zip(agent.messages, changes, strict=True):
            if screened:
                noted |= {_digest(message["content"][at]): new for at, new in screened.items()}
                agent.state.set(_REPLACEMENTS, noted)
                _replace_flagged(message, screened)

    async def _trim(self, context: InvokeModelContext) -> InvokeModelContext:
        view = _view(context.agent, context.messages)
        can_recall = adapter.has_recall_tool(context.tool_specs)
        changes = _changes(view, await self.trimmer.atrim(view, offer_recall=can_recall))
        messages: list[Any] = [
            {**message, "content": _changed_content(message, trimmed)}
            for message, trimmed in zip(context.messages, changes, strict=True)
        ]
        return context.replace(messages=messages)

    async def _recall(self, tool_context: ToolContext) -> str:
        view = _view(tool_context.agent, tool_context.agent.messages)
        arguments = tool_context.tool_use["input"]
        return await bridge.in_thread(adapter.run_recall, self.trimmer, view, arguments)


# From Strands to the view


def _view(agent: Any, messages: list[Any]) -> View:
    """The system prompt, and then the messages in the Anthropic format, block for block."""
    calls: dict[str, Any] = {}
    view = [{"role": "system", "content": agent.system_prompt}]
    for message in messages:
        calls |= _calls(message)
        blocks = [_as_block(block, message, calls) for block in message["content"]]
        view.append({"role": message["role"], "content": blocks})
    return view


def _calls(message: Any) -> dict[str, Any]:
    calls = [block["toolUse"] for block in message["content"] if "toolUse" in block]
    return {call["toolUseId"]: call for call in calls}


def _as_block(block: Any, message: Any, calls: dict[str, Any]) -> dict[str, Any]:
    if "text" in block:
        return adapter.text_block(block["text"])
    if "guardContent" in block:
        return _as_block(block["guardContent"].get("text", {}), message, calls)
    if call := block.get("toolUse"):
        return {**call, "type": "tool_use", "id": call["toolUseId"]}
    if result := block.get("toolResult"):
        call_id = result["toolUseId"]
        original = message.get("metadata", {}).get("custom", {}).get(_original_key(call_id))
        keep_whole = _is_never_cut(calls.get(call_id), result)
        fields = adapter.result_fields(_text_blocks(result), original, keep_whole=keep_whole)
        return {"type": "tool_result", "tool_use_id": call_id, **fields}
    return {"type": "other"}


def _is_never_cut(call: Any, result: Any) -> bool:
    """A skill, an MCP server's schemas, or a preview, of which a cut could lose the reference."""
    match call, result["content"]:
        case {"name": "skills"} | {"name": "mcp_router", "input": {"command": "list_tools"}}, _:
            return True
        case _, [{"offloaded": _}, *_]:
            return True
        case _, [{"text": str(text)}, *_] if text.startswith("[Offloaded: "):
            # A reference holds the call's id, which a page that imitates a preview cannot know.
            return result["toolUseId"] in text
    return False


def _text_blocks(holder: Any) -> list[dict[str, Any]]:
    """A block for each item of a result or a search result that the model reads as text."""
    blocks = []
    for item in holder["content"]:
        if "searchResult" in item:
            blocks += _text_blocks(item["searchResult"])
        elif "text" in item or "json" in item:
            blocks.append(adapter.text_block(_text(item)))
    return blocks


def _text(item: Any) -> str:
    return str(item["text"]) if "text" in item else json_text(item["json"])


# From the view back to Strands


def _changes(view: View, trimmed: View) -> Iterator[_NewTexts]:
    for before, after in zip(view[1:], trimmed[1:], strict=True):
        results = adapter.changes(before["content"], after["content"]).items()
        yield {index: [item["text"] for item in result["content"]] for index, result in results}


def _changed_content(message: Any, changed: _NewTexts) -> list[Any]:
    content = list(message["content"])
    for index, texts in changed.items():
        result = _with_texts(content[index]["toolResult"], iter(texts))
        content[index] = {**content[index], "toolResult": result}
    return content


def _with_texts(holder: Any, texts: Iterator[str]) -> Any:
    """A copy of a result or a search result. It takes one of `texts` for each of `_text_blocks`."""
    items = []
    for item in holder["content"]:
        if "searchResult" in item:
            item = {**item, "searchResult": _with_texts(item["searchResult"], texts)}
        elif ("text" in item or "json" in item) and (text := next(texts)) != _text(item):
            item = {key: value for key, value in item.items() if key != "json"} | {"text": text}
        items.append(item)
    return {**holder, "content": items}


def _replace_flagged(message: Any, screened: _NewTexts) -> None:
    for index in screened:
        result = message["content"][index]["toolResult"]
        _keep_original(message, result["toolUseId"], _text_blocks(result))
    message["content"] = _changed_content(message, screened)


def _keep_original(message: Any, call_id: str, original: Any) -> None:
    """Strands gives a model only the role and the content of a message, never its metadata."""
    custom = message.setdefault("metadata", {}).setdefault("custom", {})
    custom.setdefault(_original_key(call_id), original)


def _take_original(agent: Any, call_id: str) -> Any:
    original = agent.state.get(_original_key(call_id))
    if original is not None:
        agent.state.delete(_original_key(call_id))
    return original


def _original_key(call_id: str) -> str:
    """One key for each result, since Strands merges the keys of messages that it joins."""
    return f"{ORIGINAL_FIELD}:{call_id}"


def _digest(block: object) -> str:
    return digest(ascii(block))
