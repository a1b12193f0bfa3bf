import asyncio
from dataclasses import replace

import pytest
from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from needlepath_contract.integrations.openai_agents import needlepath_filter
from tests.histories import FACT, QUESTION
from tests.integrations.scripts import FETCH, ORIGINAL, fetch


async def stream(*call, **options):
    result = Runner.run_streamed(*call, **options)
    async for _ in result.stream_events():
        pass
    return result


RUNS = {
    "sync": Runner.run_sync,
    "async": lambda *call, **options: asyncio.run(Runner.run(*call, **options)),
    "streamed": lambda *call, **options: asyncio.run(stream(*call, **options)),
}


def run_agent(input_filter, run=Runner.run_sync, **options):
    """The model's calls, and the run's result."""
    call = function_call(FETCH.name, FETCH.arguments, call_id=FETCH.id)
    again = function_call(FETCH.name, FETCH.arguments, call_id="call_2")
    model = ScriptedModel([[call], [again], [assistant_message("Done.")]])
    agent = Agent(name="clerk", model=model, tools=[function_tool(fetch)])
    config = RunConfig(call_model_input_filter=input_filter)
    result = run(agent, QUESTION, run_config=config, **options)
    return model.calls, result


def outputs(items):
    return [item["output"] for item in items if item.get("type") == "function_call_output"]


@pytest.mark.parametrize("run", RUNS)
def test_the_agent_loop(trimmer, needlepath_standin, run):
    session = SQLiteSession("1")
    calls, result = run_agent(needlepath_filter(trimmer), RUNS[run], session=session)
    (trimmed,) = outputs(calls[1].input)
    assert FACT in trimmed and "Trimmed" in trimmed
    assert "Mallory" not in trimmed and "recall" not in trimmed
    assert calls[2].input[:3] == calls[1].input and len(needlepath_standin.requests) == 1
    stored = asyncio.run(session.get_items())
    assert outputs(stored) == outputs(result.to_input_list()) == [ORIGINAL, ORIGINAL]
    session.close()


def redact(call):
    items = [
        {**item, "output": item["output"].replace("418", "XXX")} if "output" in item else item
        for item in call.model_data.input
    ]
    return replace(call.model_data, input=items, instructions="Be brief.")


async def redact_later(call):
    return redact(call)


@pytest.mark.parametrize("other", [redact, redact_later])
def test_another_filter_runs_first(trimmer, needlepath_standin, other):
    calls, _ = run_agent(needlepath_filter(trimmer, after=other))
    assert calls[1].system_instructions == "Be brief."
    assert "Trimmed" in outputs(calls[1].input)[0]
    assert "XXX euros" in needlepath_standin.requests[0].json["records"][0]["text"]
