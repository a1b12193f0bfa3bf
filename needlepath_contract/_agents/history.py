"""Find the tool results in a list of messages, and put new text in their place.

The OpenAI chat, Anthropic Messages and OpenAI Responses formats use different names for
everything, so one reader serves all three, and passes over whatever it does not know.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from needlepath_contract._agents.question import Question, Turn

Path = tuple[int | str, ...]
"""The indexes and keys that lead from the list of messages to one value."""

_TEXT_BLOCKS = ("text", "input_text", "output_text")
_OUTPUT_ITEMS = (
    "function_call_output",
    "custom_tool_call_output",
    "shell_call_output",
    "local_shell_call_output",
    "apply_patch_call_output",
)
_NO_CALL = ("", "")

# Keys are sorted because a database that stores the history may reorder them.
_encode_arguments = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=str).encode


class ToolResult(NamedTuple):
    """One tool result. Its text may be spread over several blocks, and `paths` leads to each."""

    call_id: str
    question: Question
    paths: list[Path]

    def identity(self, settings: str) -> str:
        """A key for this result that does not depend on what the user said before it."""
        return self.question._replace(turn=Turn()).key(f"{settings} result of {self.call_id}")


def find_results(messages: Sequence[Any]) -> list[ToolResult]:
    """Every tool result that has text, in order."""
    reader = _Reader()
    for index, message in enumerate(messages):
        reader.read(_fields(message), (index,))
    return reader.results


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
        self._turn = Turn()
        self._calls: dict[str, tuple[str, str]] = {}

    def read(self, message: Mapping[str, Any], path: Path) -> None:
        role, kind = message.get("role"), _string(message.get("type"))
        if role in ("tool", "function"):
            self._add_result(message, message.get("tool_call_id"), "content", path)
        elif role == "assistant":
            self._read_assistant(message)
        elif role == "user":
            self._read_user(message, path)
        elif kind in _OUTPUT_ITEMS:
            self._add_result(message, message.get("call_id") or message.get("id"), "output", path)
        elif kind.endswith("_call"):
            # The built-in tools of the Responses format, such as `shell`, have no name field.
            self._add_call(message.get("call_id"), message, kind.removesuffix("_call"))

    def _read_assistant(self, message: Mapping[str, Any]) -> None:
        for call in _blocks(message.get("tool_calls")):
            self._add_call(call.get("id"), _fields(call.get("function") or call.get("custom")))
        for block in _blocks(message.get("content")):
            if block.get("type") == "tool_use":
                self._add_call(block.get("id"), block)

    def _read_user(self, message: Mapping[str, Any], path: Path) -> None:
        content = message.get("content")
        carries_results = False
        for index, block in enumerate(_blocks(content)):
            if block.get("type") == "tool_result":
                carries_results = True
                place = (*path, "content", index)
                self._add_result(block, block.get("tool_use_id"), "content", place)

        text = "\n".join(_texts(content, path).values())
        if not text:
            return
        # Text that comes with tool results is a remark on the turn that asked for them.
        self._turn = self._turn.extended(text) if carries_results else self._turn.followed_by(text)

    def _add_call(self, call_id: Any, call: Mapping[str, Any], default_name: str = "") -> None:
        arguments = call.get("arguments") or call.get("input") or call.get("action") or ""
        if not isinstance(arguments, str):
            arguments = _encode_arguments(arguments)
        self._calls[_string(call_id)] = (_string(call.get("name")) or default_name, arguments)

    def _add_result(self, result: Mapping[str, Any], call_id: Any, key: str, path: Path) -> None:
        texts = _output_texts(result, key, path)
        if not texts:
            return
        call_id = _string(call_id)
        tool_name, arguments = self._calls.get(call_id, _NO_CALL)
        tool_name = _string(result.get("name")) or tool_name
        question = Question("\n\n".join(texts.values()), self._turn, tool_name, arguments)
        self.results.append(ToolResult(call_id, question, list(texts)))


def _output_texts(result: Mapping[str, Any], key: str, path: Path) -> dict[Path, str]:
    """The texts of a tool's output, by their paths. Output that is plain data counts as JSON."""
    output, path = result.get(key), (*path, key)
    if result.get("type") == "shell_call_output":
        streams: dict[Path, str] = {}
        for index, command in enumerate(_blocks(output)):
            streams |= _texts(command.get("stdout"), (*path, index, "stdout"))
            streams |= _texts(command.get("stderr"), (*path, index, "stderr"))
        return streams
    if _is_data(output):
        return {path: json.dumps(output, ensure_ascii=False, default=str)}
    return _texts(output, path)


def _is_data(output: Any) -> bool:
    """Whether this is an object or a list of rows, as opposed to text or content blocks."""
    if isinstance(output, list | tuple):
        return not any(isinstance(item, str) or "type" in _fields(item) for item in output)
    return isinstance(output, dict)


def _texts(content: Any, path: Path) -> dict[Path, str]:
    """The texts that are not blank in a string or a list of content blocks, by their paths."""
    found: dict[Path, str] = {}
    if isinstance(content, str):
        found[path] = content
    elif isinstance(content, list | tuple):
        for index, item in enumerate(content):
            if isinstance(item, str):
                found[(*path, index)] = item
            elif _fields(item).get("type") in _TEXT_BLOCKS:
                found[(*path, index, "text")] = _string(_fields(item).get("text"))
    return {place: text for place, text in found.items() if text and not text.isspace()}


def _fields(value: Any) -> Mapping[str, Any]:
    """The fields of a dict, or of an SDK's reply object, which programs add to a history as is."""
    if isinstance(value, dict | Mapping):
        return value
    return getattr(value, "__dict__", {})


def _blocks(value: Any) -> list[Mapping[str, Any]]:
    return [_fields(item) for item in value] if isinstance(value, list | tuple) else []


def _string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _copy(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else dict(_fields(value))
