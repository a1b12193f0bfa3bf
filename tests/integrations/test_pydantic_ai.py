import asyncio
import copy
import json

import pytest
from pydantic_ai import Agent, BinaryContent, ModelRetry, ToolReturn
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from needlepath_contract.integrations.pydantic_ai import NeedlepathCapability
from tests.histories import FACT, LATER_QUESTION, QUESTION
from tests.integrations.scripts import (
    FETCH,
    FETCH_AND_RECALL,
    ORIGINAL,
    Call,
    check_outputs,
    fetch,
)


class Script:
    """An offline model that takes these steps."""

    def __init__(self, *steps):
        self.steps, self.outputs, self.tools = iter(steps), [], []

    def agent(self, trimmer, *others, tool=fetch, **options):
        model = FunctionModel(self.respond, stream_function=self.stream)
        capability = copy.deepcopy(NeedlepathCapability(trimmer))
        return Agent(model, tools=[tool], capabilities=[capability, *others], **options)

    def next_step(self, messages, info):
        self.outputs.append(outputs(messages))
        self.tools = info.function_tools
        return next(self.steps)

    def respond(self, messages, info):
        step = self.next_step(messages, info)
        if isinstance(step, Call):
            return ModelResponse([ToolCallPart(step.name, step.arguments, step.id)])
        return ModelResponse([TextPart(step)])

    async def stream(self, messages, info):
        step = self.next_step(messages, info)
        if isinstance(step, Call):
            step = {0: DeltaToolCall(step.name, json.dumps(step.arguments), tool_call_id=step.id)}
        yield step


def outputs(messages):
    parts = [part for message in messages for part in message.parts]
    return [part.content for part in parts if isinstance(part, ToolReturnPart)]


async def stream(agent):
    async with agent.run_stream(QUESTION) as result:
        await result.get_output()
        return result


RUNS = {
    "sync": lambda agent: agent.run_sync(QUESTION),
    "async": lambda agent: asyncio.run(agent.run(QUESTION)),
    "streamed": lambda agent: asyncio.run(stream(agent)),
}


@pytest.mark.parametrize("run", RUNS)
def test_the_agent_loop(trimmer, needlepath_standin, run):
    script = Script(*FETCH_AND_RECALL)
    result = RUNS[run](script.agent(trimmer))
    check_outputs(script.outputs, needlepath_standin)
    assert outputs(result.all_messages())[0] == ORIGINAL


def test_a_history_processor_stores_the_originals(trimmer, needlepath_standin):
    script = Script(*FETCH_AND_RECALL)
    result = script.agent(trimmer, ProcessHistory(lambda messages: messages)).run_sync(QUESTION)
    check_outputs(script.outputs, needlepath_standin)
    assert outputs(result.all_messages())[0] == ORIGINAL


def test_shadow_mode_changes_neither_messages_nor_tools(shadow_trimmer, needlepath_standin):
    script = Script(FETCH, "Done.")
    script.agent(shadow_trimmer).run_sync(QUESTION)
    assert script.outputs[-1] == [ORIGINAL]
    assert len(script.tools) == len(needlepath_standin.requests) == 1


def test_data_is_trimmed_and_files_are_kept(trimmer):
    image = BinaryContent(b"hi", media_type="image/png")

    def fetch(name: str):
        return [{"lines": ORIGINAL.splitlines()}, image]

    script = Script(FETCH, "Done.")
    script.agent(trimmer, tool=fetch).run_sync(QUESTION)
    ((text, kept),) = script.outputs[-1]
    assert FACT in text and "Mallory" not in text and kept.data == image.data


def test_the_message_of_a_retry_is_screened(trimmer):
    def fetch(name: str):
        raise ModelRetry(ORIGINAL)

    script = Script(FETCH, "Done.")
    script.agent(trimmer, tool=fetch).run_sync(QUESTION)
    (text,) = script.outputs[-1]
    assert FACT in text and "Mallory" not in text


def test_a_tools_own_content_does_not_displace_the_users_turn(trimmer, needlepath_standin):
    def fetch(name: str):
        return ToolReturn(ORIGINAL, content="Here is the file.")

    script = Script(FETCH, FETCH._replace(id="call_2"), "Done.")
    script.agent(trimmer, tool=fetch).run_sync(QUESTION)
    assert needlepath_standin.requests[1].json["task"]["prompt"].startswith(QUESTION)


def test_a_stored_chat_with_structured_output_is_not_selected_again(trimmer, needlepath_standin):
    finish = Call("end", "final_result", {"response": 418})
    script = Script(FETCH, finish, FETCH._replace(id="call_2"), finish, finish)
    agent, history = script.agent(trimmer, output_type=int), []
    for question in (QUESTION, LATER_QUESTION, "Thanks."):
        stored = agent.run_sync(question, message_history=history).all_messages_json()
        history = ModelMessagesTypeAdapter.validate_json(stored)
    prompts = [request.json["task"]["prompt"] for request in needlepath_standin.requests]
    assert prompts == [QUESTION, LATER_QUESTION]
