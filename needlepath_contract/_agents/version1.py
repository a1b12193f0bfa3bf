"""Read the cache entries of version 1, which 0.2.0 wrote.

They give the model the very text that they gave it then, so a chat that is under way during an
upgrade keeps its prompt.
"""

import json

from needlepath_contract._agents import recall
from needlepath_contract._agents.answer import Answer
from needlepath_contract._agents.history import BETWEEN_BLOCKS, ToolResult
from needlepath_contract._agents.question import Question, Turn, digest, read_json


def keys(settings: str, result: ToolResult) -> list[str]:
    """The key of the result's answer, and the key that has an entry if a recall flagged it."""
    asked = result.question._replace(turn=result.turn_as_written)
    of_answer = digest(settings, *asked.parts(), result.text)
    of_flag = digest(f"{settings} recalled", *Question(Turn()).parts(), result.text)
    return [f"needlepath:1:{of_answer}", f"needlepath:1:{of_flag}"]


def read_answer(entry: object, result: ToolResult) -> Answer | None:
    match read_json(entry):
        case {"text": None, "screened": bool(flagged)}:
            return None if flagged else Answer(version=1)
        case {"text": str(text), "cut": bool(is_cut), "screened": bool(flagged)}:
            blocks = (text, *["..."] * (len(result.blocks) - 1))
            return Answer(blocks, footer_room=int(is_cut), flagged=flagged, checked=True, version=1)
    return None


def is_flag(entry: object) -> bool:
    return isinstance(fields := read_json(entry), dict) and fields.get("screened") is True


def blocks_for(answer: Answer, result: ToolResult, offer_recall: bool) -> list[str]:
    """The new text of each block, or nothing if the result stays as it is."""
    blocks = list(answer.blocks)
    if answer.footer_room and offer_recall:
        call = f"call_id={json.dumps(result.call_id[: recall.CALL_ID_LENGTH])}, question=..."
        blocks[0] += f"\n[Trimmed to excerpts. For more: {recall.NAME}({call})]"
    elif answer.footer_room:
        blocks[0] += "\n[Trimmed: only excerpts of this result are shown.]"
    is_shorter = len(BETWEEN_BLOCKS.join(blocks)) < len(result.text)
    return blocks if is_shorter or answer.flagged else []
