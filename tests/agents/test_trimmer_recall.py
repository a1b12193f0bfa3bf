"""What the model gets when it calls the recall tool."""

import pytest

from needlepath_contract._agents import recall
from tests.agents import test_trimmer
from tests.histories import (
    FACT,
    FORMATS,
    LATER_FACT,
    LATER_QUESTION,
    PAGE,
    QUESTION,
    TAINTED,
    chat_call,
    filler,
    history,
    last_output,
)

make, trimmer = test_trimmer.make, test_trimmer.trimmer


@pytest.mark.parametrize("call", FORMATS)
def test_recall_answers_a_later_question(make, standin, call):
    trimmer, messages = make(), history(call=call)
    assert LATER_FACT not in last_output(trimmer.trim(messages))
    answer = trimmer.recall(messages, "call_1", LATER_QUESTION)
    assert LATER_FACT in answer and len(answer) < 500
    assert standin.requests[-1].json["task"]["prompt"] == LATER_QUESTION


@pytest.mark.parametrize("shadow", [False, True])
@pytest.mark.parametrize("question", [QUESTION, "Who is Mallory?", "Zebras?"])
def test_recall_returns_no_flagged_text(make, shadow, question):
    assert "Mallory" not in make(shadow=shadow).recall(history(TAINTED), "call_1", question)


@pytest.mark.parametrize(
    "script",
    [
        {"status": 503},
        {"body": "<html>"},
        {"outcome": "escalated"},
        {"fields": {"selection_error": "Oops: x"}},
    ],
)
def test_a_failed_recall_gives_a_notice(make, standin, script):
    standin.script(**script)
    assert make().recall(history(), "call_1", LATER_QUESTION) == recall.UNAVAILABLE


def test_a_stand_down_recalls_the_whole_result_unless_it_was_flagged(trimmer, standin):
    assert trimmer.recall(history(), "call_1", "Zebras?") == PAGE

    standin.script(outcome="blocked")
    trimmer.trim(history())
    assert trimmer.recall(history(), "call_1", "Zebras?") == recall.UNAVAILABLE


def test_a_bad_recall_sends_nothing(make, standin):
    trimmer = make(exempt={"read_file"})
    messages = [*history(), *chat_call(PAGE, "private", "read_file")]
    for call_id in ("call_9", "private", None, ["call_1"]):
        assert trimmer.recall(messages, call_id, QUESTION) == recall.UNKNOWN_CALL
    for question in (" ", None):
        assert trimmer.recall(messages, "call_1", question) == recall.NO_QUESTION
    assert not standin.requests


def test_recall_searches_every_result_with_a_repeated_id(trimmer):
    messages = [*history(f"{filler(3000)}\n{FACT}"), *chat_call(f"{filler(3000)}\n{LATER_FACT}")]
    assert FACT in trimmer.recall(messages, "call_1", QUESTION)
    assert LATER_FACT in trimmer.recall(messages, "call_1", LATER_QUESTION)


def test_the_recall_tool(trimmer):
    function = trimmer.recall_tool["function"]
    assert function["name"] == "recall_tool_result"
    assert function["parameters"]["required"] == ["call_id", "question"]


@pytest.mark.parametrize("question", [LATER_QUESTION, "Zebras?"])
def test_once_a_recall_is_screened_only_screened_text_is_recalled(make, standin, question):
    trimmer = make()
    standin.script(outcome="sanitized_fallback")
    assert trimmer.recall(history(), "call_1", question) == "[sanitized context]"
    assert trimmer.recall(history(), "call_1", question) == recall.UNAVAILABLE
    assert LATER_FACT in trimmer.recall(history(PAGE + " More."), "call_1", question)
