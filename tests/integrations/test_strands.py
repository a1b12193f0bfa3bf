import asyncio
import copy

import pytest
from strands import Agent, tool

from needlepath_contract.integrations.strands import NeedlepathPlugin
from tests.histories import FACT, FLAGGED, PAGE, QUESTION
from tests.integrations.scripts import FETCH, FETCH_AND_RECALL, ORIGINAL, check_outputs, fetch
from tests.integrations.strands_model import ScriptedModel


async def stream(agent):
    return [event async for event in agent.stream_async(QUESTION)]


RUNS = {
    "sync": lambda agent: agent(QUESTION),
    "async": lambda agent: asyncio.run(agent.invoke_async(QUESTION)),
    "streamed": lambda agent: asyncio.run(stream(agent)),
}


def make_agent(trimmer, steps, function=fetch):
    plugin = copy.deepcopy(NeedlepathPlugin(trimmer))
    return Agent(ScriptedModel(steps), tools=[tool(function)], plugins=[plugin])


def results(messages):
    blocks = [block for message in messages for block in message["content"]]
    return [block["toolResult"] for block in blocks if "toolResult" in block]


def outputs(messages):
    return [result["content"][0]["text"] for result in results(messages)]


@pytest.mark.parametrize("run", RUNS)
def test_the_agent_loop(trimmer, needlepath_standin, run):
    agent = make_agent(trimmer, FETCH_AND_RECALL)
    RUNS[run](agent)
    check_outputs([outputs(prompt) for prompt in agent.model.prompts], needlepath_standin)
    assert outputs(agent.messages)[0] == ORIGINAL


def test_the_default_sliding_window_bills_each_result_once(trimmer, needlepath_standin):
    turns = [(FETCH._replace(id=f"call_{number}"), "Done.") for number in range(14)]
    agent = make_agent(trimmer, [step for turn in turns for step in turn])
    for number in range(14):
        agent(f"{number}. {QUESTION}")
    assert len(results(agent.messages)) < len(needlepath_standin.requests) == 14


def test_shadow_mode_changes_neither_messages_nor_tools(shadow_trimmer, needlepath_standin):
    agent = make_agent(shadow_trimmer, [FETCH, "Done."])
    agent(QUESTION)
    assert outputs(agent.model.prompts[-1]) == [ORIGINAL]
    assert len(agent.model.tools) == len(needlepath_standin.requests) == 1


def test_json_is_trimmed_and_images_are_kept(trimmer):
    image = {"image": {"format": "png", "source": {"bytes": b"hi"}}}
    content = [{"json": {"lines": PAGE.splitlines()}}, image, {"text": FLAGGED}]

    def fetch(name: str) -> dict:
        """Read a file."""
        return {"status": "error", "content": copy.deepcopy(content)}

    agent = make_agent(trimmer, [FETCH, "Done."], fetch)
    agent([{"guardContent": {"text": {"text": QUESTION}}}])
    (sent,) = results(agent.model.prompts[-1])
    assert list(sent["content"][0]) == ["text"] and FACT in sent["content"][0]["text"]
    assert (sent["content"][1:], sent["status"]) == ([image, {"text": "..."}], "error")
    assert results(agent.messages)[0]["content"] == content
