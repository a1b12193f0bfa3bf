"""The tool with which a model reads what was cut from an earlier result.

A model calls it with whatever it likes, so a bad call gets a notice that the model can act on.
"""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from typing import Any

from needlepath_contract._agents.answer import Answer
from needlepath_contract._agents.cut import EMPTIED, size
from needlepath_contract._agents.history import BETWEEN_BLOCKS, Path, ToolResult, fields_of
from needlepath_contract._agents.question import read_json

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
_FOOTER_START = f"\n[For the rest: {NAME}("
# Some gateways pack kilobytes of signature into a call id. Its start is enough to find it.
CALL_ID_LENGTH = 80


def parameters() -> dict[str, Any]:
    """The tool's arguments, as a JSON Schema. It is a new one, since frameworks change theirs."""
    types = {"call_id": "string", "question": "string", "offset": "integer"}
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": ["call_id"]}


def is_recall(result: ToolResult) -> bool:
    """MCP servers and toolsets put a prefix before a tool's name."""
    return result.question.tool_name.endswith(NAME)


def with_footer(answer: Answer, handle: str | None) -> list[str]:
    """The blocks of an answer. After a cut, the last one with text says how to get the rest."""
    blocks = list(answer.blocks)
    how = "question" if answer.flagged else "offset"
    footer = f"{_FOOTER_START}call_id={json.dumps(handle)}, {how}=...)]"
    if handle is not None and size(footer) <= answer.footer_room:
        last = max((index for index, block in enumerate(blocks) if block != EMPTIED), default=0)
        blocks[last] = blocks[last].removesuffix("\n") + footer
    return blocks


def without_footers(texts: dict[Path, str]) -> dict[Path, str]:
    """Those of `texts` that end in a footer, without it."""
    parts = {path: text.rpartition(_FOOTER_START) for path, text in texts.items()}
    return {path: text for path, (text, found, rest) in parts.items() if found and "\n" not in rest}


def handles(results: Iterable[ToolResult], budget: int) -> dict[ToolResult, str]:
    """What the model is to call each result that may have been cut.

    Some providers use the same call ids in every turn, so a repeated id gets a number: `call_0#2`.
    """
    seen: Counter[str] = Counter()
    named = {}
    for result in results:
        if len(result.text) > budget:
            call_id = result.call_id[:CALL_ID_LENGTH]
            seen[call_id] += 1
            named[result] = call_id if seen[call_id] == 1 else f"{call_id}#{seen[call_id]}"
    return named


def named_by(call_id: object, results: Iterable[ToolResult], budget: int) -> list[ToolResult]:
    """The results that the model may mean by this id, the likeliest first."""
    results, wanted = list(results), str(call_id)[:CALL_ID_LENGTH]
    exact = [result for result, handle in handles(results, budget).items() if handle == call_id]
    others = [result for result in results if result.call_id[:CALL_ID_LENGTH] == wanted]
    return list(dict.fromkeys(exact + others))


def text_of(answer: Answer, result: ToolResult) -> str:
    """The model gets a whole result only if the service has seen it and chose to leave it so."""
    if answer.flagged:
        return FLAGGED if answer.failed else BETWEEN_BLOCKS.join(answer.blocks)
    return BETWEEN_BLOCKS.join(answer.blocks or result.blocks) if answer.checked else UNAVAILABLE


def may_quote(recalled: ToolResult, flagged: list[ToolResult]) -> bool:
    """Whether this is a recall's result, and may hold the original of one that is now flagged."""
    if not flagged or not is_recall(recalled):
        return False
    call_id = fields_of(read_json(recalled.question.arguments)).get("call_id")
    wanted = str(call_id)[:CALL_ID_LENGTH]
    for source in flagged:
        is_source = source.call_id[:CALL_ID_LENGTH] in (wanted, wanted.rpartition("#")[0])
        is_screened = recalled.text.endswith(SCREENED) and SCREENED not in source.text
        if is_source and not is_screened and recalled.text not in _NOTICES:
            return True
    return False


def read_offset(offset: object) -> int | None:
    """Models write a number as a string, or as a float, too. None is no usable offset."""
    digits = str(offset).strip().removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 20 else None


def page(text: str, offset: int, budget: int) -> str:
    """As much of `text` from `offset` as fits the budget, in whole lines, or else whole words."""
    room = max(budget - _MORE_TOKENS, 1)
    rest = text[offset : offset + 4 * room]
    length = bisect_right(range(len(rest)), room, key=lambda last: size(rest[: last + 1]))
    if offset + length < len(text):
        ends = (rest.rfind(space, length // 2, length) + 1 for space in "\n ")
        length = next(filter(None, ends), length)
    return rest[:length]
