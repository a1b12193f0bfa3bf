"""What the model gets when it calls the recall tool."""

import re

import pytest

from needlepath_contract import Trimmer, estimate_tokens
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


def is_notice(text):
    return text.startswith("[Nothing was recalled") and "\n" not in text


@pytest.mark.parametrize("call", FORMATS)
def test_recall_answers_a_later_question(make, standin, call):
    trimmer, messages = make(), history(call=call)
    assert LATER_FACT not in last_output(trimmer.trim(messages))
    answer = trimmer.recall(messages, "call_1", LATER_QUESTION)
    assert LATER_FACT in answer and estimate_tokens(answer) <= 200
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
    trimmer = make()
    assert is_notice(trimmer.recall(history(), "call_1", LATER_QUESTION))
    assert LATER_FACT in trimmer.recall(history(), "call_1", QUESTION + LATER_QUESTION)


def test_a_stand_down_recalls_the_whole_result_unless_it_was_flagged(trimmer, standin):
    assert trimmer.recall(history(), "call_1", "Zebras?") == PAGE

    standin.script(outcome="blocked")
    trimmer.trim(history())
    assert is_notice(trimmer.recall(history(), "call_1", "Zebras?"))


def test_a_bad_recall_sends_nothing(make, standin):
    trimmer = make(exempt={"read_file"})
    messages = [*history(), *chat_call(PAGE, "private", "read_file")]
    for call_id in ("call_9", "private", None, ["call_1"]):
        assert is_notice(trimmer.recall(messages, call_id, QUESTION))
    for question in (" ", None):
        assert is_notice(trimmer.recall(messages, "call_1", question))
    for offset in (-1, "soon", [1], True):
        assert is_notice(trimmer.recall(messages, "call_1", offset=offset))
    assert not standin.requests


def test_recall_searches_every_result_with_a_repeated_id(trimmer):
    messages = [*history(f"{filler(3000)}\n{FACT}"), *chat_call(f"{filler(3000)}\n{LATER_FACT}")]
    assert FACT in trimmer.recall(messages, "call_1", QUESTION)
    assert LATER_FACT in trimmer.recall(messages, "call_1", LATER_QUESTION)


def test_the_recall_tool(trimmer):
    function = trimmer.recall_tool["function"]
    assert function["name"] == "recall_tool_result"
    assert function["parameters"]["required"] == ["call_id"]
    assert list(function["parameters"]["properties"]) == ["call_id", "question", "offset"]


@pytest.mark.parametrize("question", [LATER_QUESTION, "Zebras?"])
def test_once_a_recall_is_screened_only_screened_text_is_recalled(make, standin, question):
    trimmer = make()
    standin.script(outcome="sanitized_fallback")
    assert trimmer.recall(history(), "call_1", question).startswith("[sanitized context]")
    assert is_notice(trimmer.recall(history(), "call_1", f"Again: {question}"))
    assert is_notice(trimmer.recall(history(), "call_1", offset=0))
    assert LATER_FACT in trimmer.recall(history(PAGE + " More."), "call_1", question)


@pytest.mark.parametrize("text", [PAGE, "x" * 5000, "\u6e21\u8239," * 900, "a\r\n\n" * 900])
def test_pages_give_the_result_word_for_word_at_no_further_cost(trimmer, standin, text):
    messages = history(f"{FACT}\n{text}")
    trimmer.trim(messages)
    read, offset = "", 0
    while offset is not None:
        page = trimmer.recall(messages, "call_1", offset=offset)
        assert estimate_tokens(page) <= 200
        shown, following = re.fullmatch(r"(?s)(.*?)(?:\n\[More at offset=(\d+)])?", page).groups()
        read, offset = read + shown, following
    assert read == last_output(messages) and len(standin.requests) == 1
    assert is_notice(trimmer.recall(messages, "call_1", offset=len(read)))


def test_the_offset_in_a_mark_reads_that_gap(make):
    trimmer = make()
    gaps = re.findall(
        r"\[(\d+) characters cut at offset=(\d+)", last_output(trimmer.trim(history()))
    )
    assert len(gaps) == 2
    for _, offset in gaps:
        page = trimmer.recall(history(), "call_1", offset=int(offset))
        assert page.startswith(PAGE[int(offset) :][:300])


def test_each_result_with_a_repeated_id_can_be_paged(trimmer):
    texts = ["Done.", PAGE, f"{FACT}\n{filler(3000, 9)}"]
    messages = [*history(texts[0]), *chat_call(texts[1]), *chat_call(texts[2])]
    for message, text in zip(trimmer.trim(messages)[4::2], texts[1:], strict=True):
        call_id = re.search(r'call_id="(.*?)"', message["content"])[1]
        assert trimmer.recall(messages, call_id, offset=0).startswith(text[:300])


def test_a_page_that_the_service_has_not_seen_is_screened_first(client, standin):
    trimmer = Trimmer(client, budget=200, ceiling=300)
    standin.script(status=402)
    assert "Mallory" not in last_output(trimmer.trim(history(TAINTED)))
    assert trimmer.recall(history(TAINTED), "call_1", offset=0).startswith(TAINTED[:300])
    assert is_notice(trimmer.recall(history(TAINTED), "call_1", offset=TAINTED.index(FACT)))
