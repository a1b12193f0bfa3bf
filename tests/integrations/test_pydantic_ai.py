from dataclasses import replace

import pytest
from pydantic import BaseModel
from pydantic_ai import BinaryContent, ModelRetry, Tool, ToolOutput, ToolReturn
from pydantic_ai.capabilities import Hooks, ProcessHistory

from tests.histories import FACT, LATER_QUESTION, PAGE, QUESTION
from tests.integrations.chats import PydanticChat as Chat
from tests.integrations.scripts import FETCH, FETCH_CLEAN, ORIGINAL, RECALL, Call

FINISH = Call("end", "finish", {"response": 418})
STRUCTURED = {"output_type": ToolOutput(int, name="finish")}


class Ledger(BaseModel):
    lines: list[str]


def returning(value):
    def fetch(name: str):
        if isinstance(value, Exception):
            raise value
        return value

    return [fetch]


@pytest.mark.parametrize("order", ["before", "after"])
def test_a_history_processor_reads_no_flagged_result(trimmer, order):
    seen = []
    processor = ProcessHistory(lambda messages: seen.append(messages) or messages)
    chat = Chat(trimmer, [[FETCH, FETCH_CLEAN], "Done."], **{order: [processor]}).say()
    assert chat.outputs(seen[-1]) == chat.stored == [chat.prompts[-1][0], PAGE]
    assert "Mallory" not in chat.stored[0]


def test_a_result_of_the_last_step_is_screened(trimmer):
    chat = Chat(trimmer, [[FETCH, FINISH]], end_strategy="exhaustive", **STRUCTURED).say()
    assert FACT in str(chat.stored) and "Mallory" not in str(chat.stored)


@pytest.mark.parametrize(
    "value",
    [
        Ledger(lines=ORIGINAL.splitlines()),
        [{"type": "line", "value": line} for line in ORIGINAL.splitlines()],
        ModelRetry(ORIGINAL),
    ],
    ids=["model", "rows", "retry"],
)
def test_each_kind_of_result_is_screened(new_trimmer, value):
    first = Chat(new_trimmer(), [FETCH, "Done."], tools=returning(value)).say()
    assert first.prompts[-1] == first.stored
    assert FACT in first.stored[0] and "Mallory" not in first.stored[0]
    second = Chat(new_trimmer(), [RECALL, "Done."], first.save()).say(LATER_QUESTION)
    assert "leave at nine" in second.prompts[-1][1]


@pytest.mark.parametrize(
    ("metadata", "kept"), [({"page": 1}, {"page": 1}), ([1], {"metadata": [1]}), (None, {})]
)
def test_files_and_metadata_are_kept(trimmer, metadata, kept):
    image = BinaryContent(b"hi", media_type="image/png")
    tools = returning(ToolReturn([ORIGINAL, image], metadata=metadata))
    chat = Chat(trimmer, [FETCH, "Done."], tools=tools).say()
    ((text, file),) = chat.prompts[-1]
    assert FACT in text and "Mallory" not in text and file.data == image.data
    assert chat.results(chat.messages)[0].metadata == kept | {"needlepath_original": ORIGINAL}


def test_a_cut_does_not_name_a_tool_that_a_hook_removed(trimmer):
    def remove_tools(ctx, request):
        parameters = request.model_request_parameters
        tools = [tool for tool in parameters.function_tools if tool.name == "fetch"]
        return replace(request, model_request_parameters=replace(parameters, function_tools=tools))

    hooks = Hooks(before_model_request=remove_tools)
    chat = Chat(trimmer, [[FETCH, FETCH_CLEAN], "Done."], after=[hooks]).say()
    assert [FACT in cut and "recall" not in cut for cut in chat.prompts[-1]] == [True, True]


def test_a_tool_search_is_not_sent(new_trimmer, needlepath_standin):
    ledger = Tool(lambda: "", name="ledger", description=PAGE, defer_loading=True)
    steps = [Call("call_1", "search_tools", {"queries": ["ledger"]}), "Done."]
    chat = Chat(new_trimmer(min_tokens=0), steps, tools=[ledger]).say()
    assert "ledger" in chat.tools and not needlepath_standin.requests


def test_a_tools_own_content_does_not_displace_the_users_turn(trimmer, needlepath_standin):
    def fetch(name: str):
        return ToolReturn(name + PAGE, content="Here is the file.")

    Chat(trimmer, [FETCH, FETCH_CLEAN, "Done."], tools=[fetch]).say()
    assert needlepath_standin.requests[1].json["task"]["prompt"].startswith(QUESTION)


def test_user_text_after_structured_output_starts_a_turn(trimmer, needlepath_standin):
    first = Chat(trimmer, [FETCH, FINISH], **STRUCTURED).say()
    saved = first.save().replace("Final result processed.", "Noted.")
    Chat(trimmer, [FETCH_CLEAN, FINISH, FINISH], saved, **STRUCTURED).say(LATER_QUESTION).say(
        "Bye."
    )
    prompts = [request.json["task"]["prompt"] for request in needlepath_standin.requests]
    assert prompts == [QUESTION, LATER_QUESTION]
