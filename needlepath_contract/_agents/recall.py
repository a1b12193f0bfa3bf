"""The tool with which a model asks for what was cut from an earlier result.

A model calls it with whatever it likes, so a bad call gets a notice that the model can act on.
"""

import json
from collections.abc import Iterable
from typing import Any

from needlepath_contract import Reason, Selection
from needlepath_contract._agents.history import ToolResult

NAME = "recall_tool_result"
DESCRIPTION = (
    "Search the full text of an earlier tool result that was trimmed to excerpts. "
    "`call_id` is given in the note at the end of that result. "
    "`question` says what you need, in words that the result is likely to use."
)

NO_QUESTION = "[Nothing was recalled: give a question.]"
UNKNOWN_CALL = "[Nothing was recalled: no trimmed tool result has this call_id.]"
UNAVAILABLE = "[Nothing was recalled: the result could not be searched this time.]"

# Some gateways pack kilobytes of signature into a call id. Its start is enough to find it.
_CALL_ID_LENGTH = 80


def describe() -> dict[str, Any]:
    """The tool, in the OpenAI chat format."""
    parameters = {
        "type": "object",
        "properties": {"call_id": {"type": "string"}, "question": {"type": "string"}},
        "required": ["call_id", "question"],
        "additionalProperties": False,
    }
    function = {"name": NAME, "description": DESCRIPTION, "parameters": parameters}
    return {"type": "function", "function": function}


def example_call(call_id: str) -> str:
    """How to recall this result. The id is quoted, so that whatever it holds stays on one line."""
    return f"{NAME}(call_id={json.dumps(call_id[:_CALL_ID_LENGTH])}, question=...)"


def named_by(call_id: object, results: Iterable[ToolResult]) -> list[ToolResult]:
    """The results with this id, newest first. Some providers use the same ids in every turn."""
    wanted = str(call_id)[:_CALL_ID_LENGTH]
    named = [result for result in results if result.call_id[:_CALL_ID_LENGTH] == wanted]
    return named[::-1]


def reply(selection: Selection, was_screened: bool) -> str:
    """What the model is told. It gets the whole result only on the service's own advice."""
    if was_screened and not selection.screened:
        return UNAVAILABLE  # This reply may hold the very text that an earlier one flagged.
    if selection.applied or selection.reason in (Reason.STOOD_DOWN, Reason.NO_SAVING):
        return selection.context
    return UNAVAILABLE
