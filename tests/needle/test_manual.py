"""The manual says what the product does."""

import datetime
import json
from types import SimpleNamespace

import pytest

from tests.manual import blocks
from tests.needle.test_needle import CALL, FAN, turn


def test_the_agent_loop():
    def set_fan(room, speed):
        ran.append(room)

    set_fan._needle_tool, ran = FAN, []
    exec(blocks("docs/needle.md", "python")[0], names := {})
    turns = iter([turn(CALL), turn(type="respond"), turn(CALL, validation={"negation": True})])
    agent = SimpleNamespace(complete=lambda prompt: next(turns))
    assert names["act"](agent, [set_fan], "Cool the attic").status == "finished"
    assert names["act"](agent, [set_fan], "Leave the fan alone").negation
    assert ran == ["attic"]


@pytest.mark.parametrize(
    ("tool", "told"),
    [
        (lambda room, speed: {"on": datetime.date(2027, 1, 4)}, {"on": "2027-01-04"}),
        (lambda room, speed: {(1, 2): "on"}, "{(1, 2): 'on'}"),
        (lambda room, speed: float("nan"), "nan"),
        (lambda room, speed: speed / 0, {"error": "ZeroDivisionError: division by zero"}),
    ],
)
def test_the_agent_loop_outlives_its_tools(tool, told):
    def complete(prompt):
        prompts.append(prompt)
        return turn(CALL, type="call" if len(prompts) == 1 else "refuse")

    tool.__name__, tool._needle_tool, prompts = "set_fan", FAN, []
    exec(blocks("docs/needle.md", "python")[0], names := {})
    assert names["act"](SimpleNamespace(complete=complete), [tool], "Cool it").status == "refused"
    assert [json.loads(prompt) for prompt in prompts[1:]] == [[told]]
