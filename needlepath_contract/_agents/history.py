"""Find the tool results in a list of messages, and put new text in their place.

The OpenAI chat, Anthropic Messages and OpenAI Responses formats use different names for
everything, so one reader serves all three, and passes over whatever it does not know.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from needlepath_contract._agents.question import Question, Turn, json_text, without_reminders

type Path = tuple[int | str, ...]
"""The indexes and keys that lead from the list of messages to one value."""

BETWEEN_BLOCKS = "\n\n"

NOTES = "needlepath_notes"
"""The key under which an adapter adds `Notes` to a tool result in the messages that it passes."""

_CALL_ITEMS = ("function", "custom_tool", "shell", "local_shell", "apply_patch")
_OUTPUT_ITEMS = tuple(f"{kind}_call_output" for kind in _CALL_ITEMS)
_TEXT_TYPES = ("text", "input_text", "output_text")

# A tool can return content blocks or rows of data, and rows can have a `type` column too. The
# first types here only ever name a block. The everyday words name one if its fields are a block's.
_BLOCK_TYPES = (
    *("input_text", "output_text", "input_image", "input_file", "input_audio", "image_url"),
    *("resource_link", "tool_reference", "text-plain", "non_standard"),
)
_EVERYDAY_TYPES = ("text", "image", "audio", "video", "file", "document", "resource")
_BLOCK_FIELDS = frozenset(
    {"type", "id", "index", "extras", "annotations", "citations", "cache_control", "meta", "_meta"}
    | {"data", "base64", "url", "file_id", "mime_type", "mimeType", "source_type", "filename"}
)

# Keys are sorted because a database that stores the history may reorder them.
_encode_arguments = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=str).encode


@dataclass(repr=False)
class Notes:
    """This is a class so that messages which come as JSON, through a proxy, cannot flag a text."""

    original: Any = None
    """The content that a flagged result had before it was replaced in the stored history."""
    keep_whole: bool = False
    """True for a result that is never cut, such as a framework's own skill."""


class ToolCall(NamedTuple):
    id: str = ""
    name: str = ""
    arguments: str = ""
    is_from_program: bool = False
    """Whether running code made the call, and so reads the result in place of the model."""


@dataclass(repr=False, eq=False, slots=True)
class ToolResult:
    """One tool result. Its text may be spread over several blocks, and `paths` leads to each."""

    call_id: str
    blocks: list[str]
    paths: list[Path]
    text: str
    """The blocks, joined. Every offset counts from the start of this."""
    question: Question
    turn_as_written: Turn
    """The turn with its reminders left in, which the keys of version 1 cache entries hold."""
    keep_whole: bool
    replacement: dict[Path, str] | None
    """The screened texts that the message holds already, if `blocks` are a flagged original."""


def find_results(messages: Sequence[Any]) -> list[ToolResult]:
    """Every tool result that has text. Its question never depends on the messages after it."""
    results: list[ToolResult] = []
    calls: dict[str, ToolCall] = {}
    turn = turn_as_written = system_prompt = Turn()

    def add(result: Mapping[str, Any], call_id: Any, path: Path) -> None:
        content, replacement = result.get(str(path[-1])), None
        notes = result[NOTES] if isinstance(result.get(NOTES), Notes) else Notes()
        if notes.original is not None:
            content, replacement = notes.original, _texts(content, path)
        if texts := _output_texts(content, result.get("type"), path):
            call = calls.get(_string(call_id), ToolCall())
            name = _string(result.get("name")) or call.name
            found = ToolResult(
                call_id=_string(call_id),
                blocks=list(texts.values()),
                paths=list(texts),
                text=BETWEEN_BLOCKS.join(texts.values()),
                question=Question(turn if turn.prompt else system_prompt, name, call.arguments),
                turn_as_written=turn_as_written,
                keep_whole=notes.keep_whole or call.is_from_program or _has_program_caller(result),
                replacement=replacement,
            )
            results.append(found)

    for index, message in enumerate(map(fields_of, messages)):
        role = message.get("role")
        if role in ("tool", "function"):
            add(message, message.get("tool_call_id"), (index, "content"))
        elif role == "user":
            is_remark = False  # Text beside tool results adds to the turn that asked for them.
            for number, block in enumerate(_objects(message.get("content"))):
                if block.get("type") == "tool_result":
                    is_remark = True
                    add(block, block.get("tool_use_id"), (index, "content", number, "content"))
            text = said(message)
            turn = turn.followed_by(without_reminders(text), is_remark)
            turn_as_written = turn_as_written.followed_by(text, is_remark)
        elif role in ("system", "developer"):
            system_prompt = system_prompt.followed_by(said(message), is_remark=True)
        elif message.get("type") in _OUTPUT_ITEMS:
            add(message, message.get("call_id") or message.get("id"), (index, "output"))
        else:
            calls.update((call.id, call) for call in find_calls(message))
    return results


def find_calls(message: Any) -> list[ToolCall]:
    """The tool calls in one message."""
    fields = fields_of(message)
    kind = _string(fields.get("type"))
    if kind.endswith("_call"):
        # The built-in tools of the Responses format, such as `shell`, have no name field.
        return [_read_call(fields.get("call_id"), {"name": kind.removesuffix("_call"), **fields})]
    calls = [
        _read_call(
            call.get("id"), {**call, **fields_of(call.get("function") or call.get("custom"))}
        )
        for call in _objects(fields.get("tool_calls"))
    ]
    uses = (block for block in _objects(fields.get("content")) if block.get("type") == "tool_use")
    return calls + [_read_call(use.get("id"), use) for use in uses]


def is_from_model(message: Any) -> bool:
    fields = fields_of(message)
    kind = _string(fields.get("type"))
    return fields.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def said(message: Any) -> str:
    """A message's own text, without any tool result."""
    fields = fields_of(message)
    if fields.get("role") in ("tool", "function"):
        return ""
    return "\n".join(_texts(fields.get("content"), ()).values())


def replace_texts(messages: Sequence[Any], texts: Mapping[Path, str]) -> list[Any]:
    """`messages` with a new text at each path. Only what lies along a path is copied."""
    replaced = list(messages)
    copies: dict[Path, Any] = {(): replaced}
    for path, text in texts.items():
        for depth in range(1, len(path)):
            if path[:depth] not in copies:
                parent, step = copies[path[: depth - 1]], path[depth - 1]
                value = parent[step]
                copy = list(value) if isinstance(value, list | tuple) else dict(fields_of(value))
                parent[step] = copies[path[:depth]] = copy
        copies[path[:-1]][path[-1]] = text
    return replaced


def _read_call(call_id: Any, call: Mapping[str, Any]) -> ToolCall:
    arguments = call.get("arguments") or call.get("input") or call.get("action") or ""
    if not isinstance(arguments, str):
        arguments = _encode_arguments(arguments)
    return ToolCall(
        _string(call_id), _string(call.get("name")), arguments, _has_program_caller(call)
    )


def _has_program_caller(fields: Mapping[str, Any]) -> bool:
    caller = fields.get("caller")
    return caller is not None and fields_of(caller).get("type", caller) != "direct"


def _output_texts(output: Any, kind: Any, path: Path) -> dict[Path, str]:
    """The texts of a tool's output, by their paths. Output that is plain data counts as JSON."""
    if kind == "shell_call_output":
        streams: dict[Path, str] = {}
        for index, command in enumerate(_objects(output)):
            streams |= _texts(command.get("stdout"), (*path, index, "stdout"))
            streams |= _texts(command.get("stderr"), (*path, index, "stderr"))
        return streams
    if isinstance(output, dict) or (isinstance(output, list | tuple) and _is_rows(output)):
        return {path: json_text(output)}
    return _texts(output, path)


def _is_rows(items: Sequence[Any]) -> bool:
    """Items that all have the same fields are a table, even if some of them look like blocks."""
    objects = [fields_of(item) for item in items if not isinstance(item, str)]
    blocks = sum(map(_is_block, objects))
    is_table = all(each.keys() == objects[0].keys() for each in objects)
    return blocks < len(objects) and (is_table or not blocks)


def _is_block(fields: Mapping[str, Any]) -> bool:
    kind = fields.get("type")
    if kind in _EVERYDAY_TYPES:
        # A block keeps its content under its type's name, or in a `source`.
        return fields.keys() - _BLOCK_FIELDS <= {kind} or "type" in fields_of(fields.get("source"))
    if kind == "search_result":
        return isinstance(fields.get("content"), list)
    return kind in _BLOCK_TYPES or fields.keys() == {"type"}


def _texts(content: Any, path: Path) -> dict[Path, str]:
    """The texts that are not blank in a string or a list of content blocks, by their paths."""
    found: dict[Path, Any] = {path: content}
    for index, item in enumerate(content if isinstance(content, list | tuple) else []):
        block = fields_of(item)
        found[*path, index] = item
        if block.get("type") in _TEXT_TYPES:
            found[*path, index, "text"] = block.get("text")
        elif block.get("type") == "resource":  # MCP's embedded resource.
            found[*path, index, "resource", "text"] = fields_of(block.get("resource")).get("text")
    return {place: text for place, text in found.items() if _string(text) and not text.isspace()}


def fields_of(value: Any) -> Mapping[str, Any]:
    """The fields of a dict, or of an SDK's reply object, which programs add to a history as is."""
    return value if isinstance(value, dict | Mapping) else getattr(value, "__dict__", {})


def _objects(value: Any) -> list[Mapping[str, Any]]:
    return [fields_of(item) for item in value] if isinstance(value, list | tuple) else []


def _string(value: Any) -> str:
    return value if isinstance(value, str) else ""
