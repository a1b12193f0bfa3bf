"""What the offline models do, and what every agent adapter has to achieve with them."""

from typing import NamedTuple

from tests.histories import ARGUMENTS, FACT, FLAGGED, LATER_FACT, LATER_QUESTION, page


class Call(NamedTuple):
    """A step in which the model calls a tool. Any other step is the text of its answer."""

    id: str
    name: str
    arguments: dict


ORIGINAL = page(FLAGGED)
FETCH = Call("call_1", "fetch", ARGUMENTS)
RECALL = Call("call_2", "recall_tool_result", {"call_id": "call_1", "question": LATER_QUESTION})
FETCH_AND_RECALL = [FETCH, RECALL, "Done."]


def fetch(name: str) -> str:
    """Read a file."""
    return ORIGINAL


def check_outputs(outputs, standin):
    """`outputs` has the tool results in each of the model's prompts, after FETCH_AND_RECALL."""
    _, (trimmed,), (replayed, recalled) = outputs
    assert FACT in trimmed and LATER_FACT not in trimmed and 'call_id="call_1"' in trimmed
    assert replayed == trimmed
    assert LATER_FACT in recalled and "Trimmed" not in recalled
    assert "Mallory" not in trimmed + recalled
    assert len(standin.requests) == 2
    assert standin.requests[0].json["task"]["keywords"] == ["ledger.txt"]
