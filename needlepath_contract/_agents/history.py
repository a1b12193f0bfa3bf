"""Find the tool results in a list of messages, and put new text in their place.

The OpenAI chat, Anthropic Messages and OpenAI Responses formats use different names for
everything, so one reader serves all three, and passes over whatever it does not know.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from needlepath_contract._agents.question import Question, Turn, without_reminders

Path = tuple[int | str, ...]
"""The indexes and keys that lead from the list of messages to one value."""

BETWEEN_BLOCKS = "\n\n"

# An adapter can add these two keys to a tool result in the messages that it passes.
ORIGINAL = "needlepath_original"
"""Holds an `Original`."""
KEEP_WHOLE = "needlepath_keep_whole"
"""True for a result that is never cut, such as a framework's own skill."""

_OUTPUT_ITEMS = (
    "function_call_output",
    "custom_tool_call_output",
    "shell_call_output",
    "local_shell_call_output",
    "apply_patch_call_output",
)
_TEXT_TYPES = ("text", "input_text", "output_text")

# A tool can return content blocks or rows of data, and rows can have a `type` column too. The
# first types here only ever name a block. The everyday words name one if its fields are a block's.
_BLOCK_TYPES = (
    *("input_text", "output_text", "input_image", "input_file", "input_audio", "image_url"),
    *("resource_link", "search_result", "tool_reference", "text-plain", "non_standard"),
)
_EVERYDAY_TYPES = ("text", "image", "audio", "video", "file", "document", "resource", "json")
_BLOCK_FIELDS = frozenset(
    {"type", "id", "index", "extras", "annotations", "citations", "cache_control", "meta", "_meta"}
    | {"data", "base64", "url", "file_id", "mime_type", "mimeType", "source_type", "filename"}
)

# Keys are sorted because a database that stores the history may reorder them.
_encode_arguments = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=str).encode


@dataclass(repr=False)
class Original:
    """The content that a flagged result had before it was replaced in the stored history.

    It is a class so that messages which come as JSON, through a proxy, cannot flag a text.
    """

    content: Any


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
    """Every tool result that has text, in order."""
    reader = _Reader()
    for index, message in enumerate(messages):
        reader.read(_fields(message), (index,))
    return reader.results


def find_calls(message: Any) -> list[ToolCall]:
    """The tool calls in one message."""
    fields = _fields(message)
    kind = _string(fields.get("type"))
    if kind.endswith("_call"):
        # The built-in tools of the Responses format, such as `shell`, have no name field.
        return [_read_call(fields.get("call_id"), {"name": kind.removesuffix("_call"), **fields})]
    calls = [
        _read_call(call.get("id"), {**call, **_fields(call.get("function") or call.get("custom"))})
        for call in _objects(fields.get("tool_calls"))
    ]
    uses = (block for block in _objects(fields.get("content")) if block.get("type") == "tool_use")
    return calls + [_read_call(use.get("id"), use) for use in uses]


def is_from_model(message: Any) -> bool:
    fields = _fields(message)
    kind = _string(fields.get("type"))
    return fields.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def said(message: Any) -> str:
    """A message's own text, without any tool result."""
    fields = _fields(message)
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
                parent[step] = copies[path[:depth]] = _copy(parent[step])
        copies[path[:-1]][path[-1]] = text
    return replaced


class _Reader:
    """Reads messages in order, so that a result's question never depends on what follows it."""

    def __init__(self) -> None:
        self.results: list[ToolResult] = []
        self._calls: dict[str, ToolCall] = {}
        self._turn = Turn()
        self._turn_as_written = Turn()
        self._system_prompt = Turn()

    def read(self, message: Mapping[str, Any], path: Path) -> None:
        role = message.get("role")
        if role in ("tool", "function"):
            self._add_result(message, message.get("tool_call_id"), "content", path)
        elif role == "user":
            self._read_user(message, path)
        elif role in ("system", "developer"):
            self._system_prompt = self._system_prompt.followed_by(said(message), is_remark=True)
        elif message.get("type") in _OUTPUT_ITEMS:
            self._add_result(message, message.get("call_id") or message.get("id"), "output", path)
        else:
            self._calls.update((call.id, call) for call in find_calls(message))

    def _read_user(self, message: Mapping[str, Any], path: Path) -> None:
        has_results = False
        for index, block in enumerate(_objects(message.get("content"))):
            if block.get("type") == "tool_result":
                has_results = True
                place = (*path, "content", index)
                self._add_result(block, block.get("tool_use_id"), "content", place)

        # Text that comes with tool results is a remark on the turn that asked for them.
        text = said(message)
        self._turn = self._turn.followed_by(without_reminders(text), is_remark=has_results)
        self._turn_as_written = self._turn_as_written.followed_by(text, is_remark=has_results)

    def _add_result(self, result: Mapping[str, Any], call_id: Any, key: str, path: Path) -> None:
        kind, path = result.get("type"), (*path, key)
        content, replacement = result.get(key), None
        if isinstance(original := result.get(ORIGINAL), Original):
            content, replacement = original.content, _texts(content, path)
        texts = _output_texts(content, kind, path)
        if not texts:
            return
        call = self._calls.get(_string(call_id), ToolCall())
        turn = self._turn if self._turn.prompt else self._system_prompt
        is_for_program = call.is_from_program or _is_program(result.get("caller"))
        found = ToolResult(
            call_id=_string(call_id),
            blocks=list(texts.values()),
            paths=list(texts),
            text=BETWEEN_BLOCKS.join(texts.values()),
            question=Question(turn, _string(result.get("name")) or call.name, call.arguments),
            turn_as_written=self._turn_as_written,
            keep_whole=is_for_program or bool(result.get(KEEP_WHOLE)),
            replacement=replacement,
        )
        self.results.append(found)


def _read_call(call_id: Any, call: Mapping[str, Any]) -> ToolCall:
    arguments = call.get("arguments") or call.get("input") or call.get("action") or ""
    if not isinstance(arguments, str):
        arguments = _encode_arguments(arguments)
    name = _string(call.get("name"))
    return ToolCall(_string(call_id), name, arguments, _is_program(call.get("caller")))


def _is_program(caller: Any) -> bool:
    return caller is not None and _fields(caller).get("type", caller) != "direct"


def _output_texts(output: Any, kind: Any, path: Path) -> dict[Path, str]:
    """The texts of a tool's output, by their paths. Output that is plain data counts as JSON."""
    if kind == "shell_call_output":
        streams: dict[Path, str] = {}
        for index, command in enumerate(_objects(output)):
            streams |= _texts(command.get("stdout"), (*path, index, "stdout"))
            streams |= _texts(command.get("stderr"), (*path, index, "stderr"))
        return streams
    is_rows = isinstance(output, list | tuple) and output and not any(map(_is_block, output))
    if is_rows or isinstance(output, dict):
        return {path: json.dumps(output, ensure_ascii=False, default=str)}
    return _texts(output, path)


def _is_block(item: Any) -> bool:
    """Whether an item of a list is a content block, as opposed to a row of data."""
    fields = _fields(item)
    kind = fields.get("type")
    if kind in _EVERYDAY_TYPES:
        # A block keeps its content under its type's name, or in a `source`.
        return fields.keys() - _BLOCK_FIELDS <= {kind} or bool(_fields(fields.get("source")))
    return isinstance(item, str) or kind in _BLOCK_TYPES or fields.keys() == {"type"}


def _texts(content: Any, path: Path) -> dict[Path, str]:
    """The texts that are not blank in a string or a list of content blocks, by their paths."""
    found: dict[Path, Any] = {}
    if isinstance(content, str):
        found[path] = content
    elif isinstance(content, list | tuple):
        for index, item in enumerate(content):
            block = _fields(item)
            if isinstance(item, str):
                found[(*path, index)] = item
            elif block.get("type") in _TEXT_TYPES:
                found[(*path, index, "text")] = block.get("text")
            elif block.get("type") == "resource":  # MCP's embedded resource.
                found[(*path, index, "resource", "text")] = _fields(block.get("resource")).get(
                    "text"
                )
    return {place: text for place, text in found.items() if _string(text) and not text.isspace()}


def _fields(value: Any) -> Mapping[str, Any]:
    """The fields of a dict, or of an SDK's reply object, which programs add to a history as is."""
    if isinstance(value, dict | Mapping):
        return value
    return getattr(value, "__dict__", {})


def _objects(value: Any) -> list[Mapping[str, Any]]:
    return [_fields(item) for item in value] if isinstance(value, list | tuple) else []


def _string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _copy(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else dict(_fields(value))
