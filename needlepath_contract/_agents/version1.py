"""Read the cache entries of version 1, which 0.2.0 wrote.

They give the model the very text that they gave it then, so a chat that is under way during an
upgrade keeps its prompt.
"""

import json

from needlepath_contract._agents import recall
from needlepath_contract._agents.answer import Answer, read_entry
from needlepath_contract._agents.history import BETWEEN_BLOCKS, ToolResult
from needlepath_contract._agents.question import Question, Turn, digest


def answer_key(settings: str, result: ToolResult) -> str:
    return _key(settings, result.question._replace(turn=result.turn_as_written), result.text)


def flag_key(settings: str, result: ToolResult) -> str:
    """There is an entry under this key if a recall found the result flagged."""
    return _key(f"{settings} recalled", Question(Turn()), result.text)


def read_answer(entry: object, result: ToolResult) -> Answer | None:
    match read_entry(entry):
        case {"text": None, "screened": bool(flagged)}:
            return None if flagged else Answer(version=1)
        case {"text": str(text), "cut": bool(is_cut), "screened": bool(flagged)}:
            blocks = (text, *["..."] * (len(result.blocks) - 1))
            return Answer(blocks, footer_room=int(is_cut), flagged=flagged, checked=True, version=1)
    return None


def is_flag(*entries: object) -> bool:
    read = map(read_entry, entries)
    return any(isinstance(fields, dict) and fields.get("screened") is True for fields in read)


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


def _key(settings: str, question: Question, text: str) -> str:
    return f"needlepath:1:{digest(settings, *question.parts(), text)}"
