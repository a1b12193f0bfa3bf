"""What the agent adapters all do, in real agents."""

import json

import pytest

from tests.histories import FACT, LATER_FACT, PAGE, QUESTION
from tests.integrations.chats import MODES, LangChainChat, OpenAIChat, PydanticChat, StrandsChat
from tests.integrations.scripts import FETCH, FETCH_CLEAN, ORIGINAL, RECALL

STORING = [LangChainChat, StrandsChat, PydanticChat]
every_chat = pytest.mark.parametrize("chat_type", [*STORING, OpenAIChat])
storing_chat = pytest.mark.parametrize("chat_type", STORING)


def recall(own_id, **arguments):
    return RECALL._replace(id=own_id, arguments=arguments)


@every_chat
@pytest.mark.parametrize("mode", MODES)
def test_the_agent_loop(chat_type, mode, trimmer, needlepath_standin):
    chat = chat_type(trimmer, [[FETCH, FETCH_CLEAN], RECALL, "Done."]).say(mode=mode)

    _, cuts, (*replayed, recalled) = chat.prompts
    assert replayed == cuts and len(cuts) == 2
    for cut in cuts:
        assert FACT in cut and LATER_FACT not in cut and "recall_tool_result" in cut
    assert LATER_FACT in recalled
    assert "Mallory" not in str(chat.prompts)
    assert len(needlepath_standin.requests) == 3
    assert chat.stored[:2] == [ORIGINAL if chat_type is OpenAIChat else cuts[0], PAGE]
    assert json.dumps(ORIGINAL) in chat.save()
    assert needlepath_standin.api_key not in chat.save()


@storing_chat
def test_a_flag_goes_with_the_history_to_another_worker(chat_type, new_trimmer, needlepath_standin):
    first = chat_type(new_trimmer(), [FETCH, "Done."]).say()
    second = chat_type(new_trimmer(), ["Yes.", RECALL, "Done."], first.save()).say("Sure?")
    assert second.prompts == [first.prompts[-1]] and len(needlepath_standin.requests) == 1

    cut, recalled = second.say("And the ferry?").prompts[-1]
    assert LATER_FACT in recalled and "Mallory" not in cut + recalled


@storing_chat
def test_a_history_that_was_never_screened(chat_type, trimmer, needlepath_standin):
    saved = chat_type(None, [[FETCH, FETCH_CLEAN], "Done."]).say().save()
    chat = chat_type(trimmer, ["Yes."], saved).say("Sure?")
    assert chat.stored == [chat.prompts[0][0], PAGE]
    assert "Mallory" not in str(chat.prompts) and json.dumps(ORIGINAL) in chat.save()
    assert len(needlepath_standin.requests) == 2


@storing_chat
def test_a_result_that_only_recall_flags(chat_type, trimmer, needlepath_standin):
    needlepath_standin.script(status=503)
    chat = chat_type(trimmer, [FETCH, RECALL, "Done."]).say()
    assert chat.prompts[1] == [ORIGINAL]
    assert "Mallory" not in str([chat.prompts[2], chat.stored])
    assert json.dumps(ORIGINAL) in chat.save()


@storing_chat
def test_a_result_that_another_worker_flags(chat_type, new_trimmer, needlepath_standin):
    cache = {}
    needlepath_standin.script(status=503)
    chat = chat_type(new_trimmer(cache=cache), [FETCH, "Done.", "Yes."]).say()
    assert chat.stored == [ORIGINAL]
    chat_type(new_trimmer(cache=cache), [FETCH._replace(id="other"), "Done."]).say("Who is paid?")
    assert "Mallory" not in str([chat.say("Sure?").prompts[-1], chat.stored])


@every_chat
def test_recall_pages_and_bad_calls(chat_type, trimmer):
    calls = [
        recall("page", call_id="call_3", offset=PAGE.index(LATER_FACT)),
        recall("flagged", call_id="call_1", offset=ORIGINAL.index(FACT)),
        recall("empty"),
        recall("odd", call_id=7, question=None, offset="soon", scope="theirs"),
    ]
    chat = chat_type(trimmer, [[FETCH, FETCH_CLEAN], calls, "Done."]).say()
    page, flagged, *notices = chat.prompts[-1][2:]
    assert PAGE[PAGE.index(LATER_FACT) :][:300] in page and "Mallory" not in flagged
    assert [notice.startswith("[Nothing was recalled") for notice in notices] == [True, True]


@every_chat
def test_the_recall_tool_is_the_trimmers(chat_type, trimmer):
    ours = trimmer.recall_tool["function"]["parameters"]
    given = chat_type(trimmer, ["Done."]).say().tools["recall_tool_result"]
    assert (
        given["required"] == ["call_id"] and given["properties"].keys() == ours["properties"].keys()
    )
    # Strands gives each argument a description of its own.
    assert given == ours or chat_type is StrandsChat


@every_chat
def test_shadow_mode_changes_nothing(chat_type, new_trimmer, needlepath_standin):
    chat = chat_type(new_trimmer(shadow=True), [FETCH, "Done."]).say()
    assert chat.prompts[-1] == chat.stored == [ORIGINAL]
    assert list(chat.tools) == ["fetch"] and len(needlepath_standin.requests) == 1


@every_chat
def test_an_agent_with_only_a_system_prompt(chat_type, trimmer, needlepath_standin):
    chat = chat_type(trimmer, [FETCH, "Done."], system=QUESTION).say(None)
    assert "Mallory" not in chat.prompts[-1][0]
    (request,) = needlepath_standin.requests
    assert request.json["task"]["prompt"] == QUESTION


@every_chat
def test_a_failed_call_raises_if_asked_to(chat_type, new_trimmer, needlepath_standin):
    needlepath_standin.script(status=402)
    chat = chat_type(new_trimmer(on_error="raise"), [FETCH, "Done."])
    with pytest.raises(Exception, match="402"):
        chat.say()
    assert chat.prompts == [[]] and len(needlepath_standin.requests) == 1
