"""What the service's reply means for the model, and how a cut is marked."""

from typing import NamedTuple

import orjson

from needlepath_contract import Outcome, Reason, Selection
from needlepath_contract._agents import recall
from needlepath_contract._agents.history import ToolResult

# The first text block of a result gets the new text. Providers refuse an empty block, and
# dropping one would drop its `cache_control`, so the others get this.
_EMPTIED_BLOCK = "..."


class Answer(NamedTuple):
    """What takes the place of one tool result."""

    text: str | None = None
    """None leaves the result as it is."""
    cut: bool = False
    """Whether `text` is a selection, which has to be marked as one."""
    screened: bool = False

    @classmethod
    def from_selection(cls, selection: Selection) -> "Answer":
        if not selection.applied:
            return cls(screened=selection.screened)
        is_whole = selection.outcome == Outcome.SANITIZED_FALLBACK
        is_notice = selection.outcome == Outcome.BLOCKED or selection.reason == Reason.WITHHELD
        return cls(selection.context, not (is_whole or is_notice), selection.screened)

    @classmethod
    def from_entry(cls, entry: object) -> "Answer | None":
        """The answer in a cache entry, or None if it is missing or is not one of ours."""
        if not isinstance(entry, str | bytes):
            return None
        try:
            fields = orjson.loads(entry)
        except orjson.JSONDecodeError:
            return None
        match fields:
            case {"text": str() | None as text, "cut": bool(cut), "screened": bool(screened)}:
                return cls(text, cut, screened)
        return None

    def to_entry(self) -> bytes:
        return orjson.dumps(self._asdict())

    def blocks_for(self, result: ToolResult, offer_recall: bool) -> list[str]:
        """The new text of each block of `result`, or nothing if it stays as it is."""
        if self.text is None:
            return []
        text = self.text
        if self.cut:
            text += "\n" + _marker(result.call_id if offer_recall else "")
        blocks = [text, *[_EMPTIED_BLOCK] * (len(result.paths) - 1)]
        is_shorter = len("\n\n".join(blocks)) < len(result.question.text)
        return blocks if is_shorter or self.screened else []


UNCHANGED = Answer()


def _marker(call_id: str) -> str:
    """One line that tells the model of a cut, and with a call id, how to get the rest."""
    if not call_id:
        return "[Trimmed: only excerpts of this result are shown.]"
    return f"[Trimmed to excerpts. For more: {recall.example_call(call_id)}]"
