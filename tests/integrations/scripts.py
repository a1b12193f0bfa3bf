"""What the offline models do, and the tool that they call."""

from typing import NamedTuple

from tests.histories import ARGUMENTS, FLAGGED, LATER_QUESTION, PAGE, page


class Call(NamedTuple):
    """A tool call. A model's step is one of these, a list of them, or the text of an answer."""

    id: str
    name: str
    arguments: dict


def calls_in(step):
    if isinstance(step, str):
        return []
    return [step] if isinstance(step, Call) else step


ORIGINAL = page(FLAGGED)
FETCH = Call("call_1", "fetch", ARGUMENTS)
FETCH_CLEAN = Call("call_3", "fetch", {"name": "clean.txt"})
RECALL = Call("call_2", "recall_tool_result", {"call_id": "call_1", "question": LATER_QUESTION})
FETCH_AND_RECALL = [FETCH, RECALL, "Done."]


def fetch(name: str) -> str:
    """Read a file."""
    return PAGE if name == "clean.txt" else ORIGINAL
