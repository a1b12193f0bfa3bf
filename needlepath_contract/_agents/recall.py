"""The tool with which a model reads what was cut from an earlier result.

A model calls it with whatever it likes, so a bad call gets a notice that the model can act on.
"""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from needlepath_contract._agents.history import ToolResult
from needlepath_contract._agents.split import fits

NAME = "recall_tool_result"
# This goes with every call to the model, so each word of it is paid for.
DESCRIPTION = "Read a cut tool result from an offset, or search it with a question."

NO_QUESTION = "[Nothing was recalled: give a question, or an offset of 0 or more.]"
UNKNOWN_CALL = "[Nothing was recalled: no cut tool result has this call_id.]"
PAST_THE_END = "[Nothing was recalled: the result ends before this offset.]"
UNAVAILABLE = "[Nothing was recalled: the result could not be searched. Try an offset.]"
FLAGGED = "[Nothing was recalled: the result was flagged by security screening.]"
NO_PAGES = "[Nothing was recalled: the result was flagged, so it can only be asked a question.]"
SCREENED = "[Screened: flagged parts of this result are left out.]"
"""Ends a recall from a flagged result, to tell it from one that was made before the flag."""

_NOTICES = (NO_QUESTION, UNKNOWN_CALL, PAST_THE_END, UNAVAILABLE, FLAGGED, NO_PAGES)
_MORE_TOKENS = 12
# Some gateways pack kilobytes of signature into a call id. Its start is enough to find it.
_CALL_ID_LENGTH = 80


def describe() -> dict[str, Any]:
    """The tool, in the OpenAI chat format."""
    string = {"type": "string"}
    parameters = {
        "type": "object",
        "properties": {"call_id": string, "question": dict(string), "offset": {"type": "integer"}},
        "required": ["call_id"],
    }
    function = {"name": NAME, "description": DESCRIPTION, "parameters": parameters}
    return {"type": "function", "function": function}


def is_recall(result: ToolResult) -> bool:
    """MCP servers and toolsets put a prefix before a tool's name."""
    return result.question.tool_name.endswith(NAME)


def quoted(call_id: str) -> str:
    """An id that stays on one line, whatever it holds."""
    return json.dumps(call_id[:_CALL_ID_LENGTH])


def footer(handle: str, *, flagged: bool) -> str:
    """The line after a cut that tells the model how to get the rest."""
    how = "question=..." if flagged else "offset=..."
    return f"\n[For the rest: {NAME}(call_id={json.dumps(handle)}, {how})]"


def without_footer(text: str) -> str:
    before, found, after = text.rpartition(f"\n[For the rest: {NAME}(")
    return before if found and "\n" not in after else text


def handles(results: Iterable[ToolResult], budget: int) -> dict[ToolResult, str]:
    """What the model is to call each result that may have been cut.

    Some providers use the same call ids in every turn, so a repeated id gets a number: `call_0#2`.
    """
    seen: Counter[str] = Counter()
    named = {}
    for result in results:
        if len(result.text) > budget:
            call_id = result.call_id[:_CALL_ID_LENGTH]
            seen[call_id] += 1
            named[result] = call_id if seen[call_id] == 1 else f"{call_id}#{seen[call_id]}"
    return named


def named_by(call_id: object, results: list[ToolResult], budget: int) -> list[ToolResult]:
    """The results that the model may mean by this id, the likeliest first."""
    exact = [result for result, handle in handles(results, budget).items() if handle == call_id]
    wanted = str(call_id)[:_CALL_ID_LENGTH]
    others = [result for result in results if result.call_id[:_CALL_ID_LENGTH] == wanted]
    return list(dict.fromkeys(exact + others))


def may_quote(recalled: ToolResult, flagged: list[ToolResult]) -> bool:
    """Whether this is a recall's result, and may hold the original of one that is now flagged."""
    if not flagged or not is_recall(recalled):
        return False
    try:
        call_id = json.loads(recalled.question.arguments)["call_id"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return False
    wanted = str(call_id)[:_CALL_ID_LENGTH]
    for source in flagged:
        is_source = source.call_id[:_CALL_ID_LENGTH] in (wanted, wanted.rpartition("#")[0])
        is_screened = recalled.text.endswith(SCREENED) and SCREENED not in source.text
        if is_source and not is_screened and recalled.text not in _NOTICES:
            return True
    return False


def read_offset(offset: object) -> int | None:
    """Models write a number as a string, or as a float, too. None is no usable offset."""
    digits = str(offset).strip().removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 20 else None


def page(text: str, offset: int, budget: int) -> str:
    """As much of `text` from `offset` as fits the budget, in whole lines if it has several."""
    room = max(budget - _MORE_TOKENS, 1)
    shown = text[offset : offset + 4 * room]
    while not fits(shown, room):
        shown = shown[: len(shown) * 9 // 10]
    if offset + len(shown) < len(text):
        line_end = shown.rfind("\n", len(shown) // 2)
        shown = shown[: line_end + 1] or shown
    return shown


def with_next_offset(shown: str, text: str, offset: int) -> str:
    following = offset + len(shown)
    return f"{shown}\n[More at offset={following}]" if following < len(text) else shown
