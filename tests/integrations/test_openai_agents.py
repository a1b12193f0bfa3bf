import asyncio
import json
from dataclasses import replace

import pytest
from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool

from needlepath_contract.integrations.openai_agents import needlepath_filter, needlepath_recall_tool
from tests.histories import FACT, LATER_FACT, PAGE, QUESTION
from tests.integrations.chats import MODES, openai_model
from tests.integrations.chats import OpenAIChat as Chat
from tests.integrations.scripts import FETCH, FETCH_CLEAN, ORIGINAL, RECALL, Call

HANDOFF = Call("handoff", "transfer_to_payer", {})
PAGE_ONE = RECALL._replace(arguments={"call_id": "call_1", "offset": 0})


def test_a_cut_names_the_recall_tool_only_to_an_agent_that_has_it(trimmer):
    chat, session = Chat(trimmer, [FETCH, "Done."]), SQLiteSession("1")
    chat.agent.tools.pop()
    (cut,) = chat.say(session=session).prompts[-1]
    assert FACT in cut and "Mallory" not in cut and "recall" not in cut
    assert chat.outputs(asyncio.run(session.get_items())) == [ORIGINAL]
    session.close()


def test_concurrent_runs_recall_their_own_results(trimmer):
    config = RunConfig(call_model_input_filter=needlepath_filter(trimmer))
    recall_tool = needlepath_recall_tool(trimmer)

    async def run(owner):
        def fetch(name: str) -> str:
            return f"Ledger of {owner}.\n{PAGE}"

        model = openai_model([FETCH, PAGE_ONE, "Done."])
        agent = Agent(name="clerk", model=model, tools=[function_tool(fetch), recall_tool])
        result = await Runner.run(agent, QUESTION, run_config=config)
        return Chat.outputs(result.to_input_list())[1]

    async def run_all():
        return await asyncio.gather(*map(run, range(8)))

    for owner, page in enumerate(asyncio.run(run_all())):
        assert f"Ledger of {owner}." in page


def test_a_later_run_in_the_same_task_cannot_recall_an_earlier_ones_results(trimmer):
    earlier, later = Chat(trimmer, [FETCH, "Done."]), Chat(trimmer, [RECALL, "Done."])

    async def run_both():
        await Runner.run(earlier.agent, QUESTION, run_config=earlier.config)
        await Runner.run(later.agent, QUESTION)

    asyncio.run(run_both())
    assert later.prompts[-1][0].startswith("[Nothing was recalled")


@pytest.mark.parametrize("concurrency", [1, None])
def test_an_agent_that_is_a_tool_has_a_history_of_its_own(trimmer, concurrency):
    inner = Chat(trimmer, [RECALL, "Done."])
    steps = [FETCH, [Call("ask", "ask", {"input": "Hello."}), RECALL], "Done."]
    outer = Chat(trimmer, steps, tool_execution={"max_function_tool_concurrency": concurrency})
    outer.agent.tools.append(inner.agent.as_tool("ask", "Asks a colleague."))
    assert LATER_FACT in outer.say().prompts[-1][-1]
    assert inner.prompts[-1][0].startswith("[Nothing was recalled")


def test_a_resumed_run_recalls_its_own_result(trimmer):
    def pay() -> str:
        return "Paid."

    chat = Chat(trimmer, [FETCH, [Call("pay", "pay", {}), RECALL], "Done."])
    chat.agent.tools.append(function_tool(pay, needs_approval=True))

    async def run():
        paused = await Runner.run(chat.agent, QUESTION, run_config=chat.config)
        await Runner.run(Chat(trimmer, ["Hello."]).agent, "Hello.", run_config=chat.config)
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        await Runner.run(chat.agent, state, run_config=chat.config)

    asyncio.run(run())
    assert any(LATER_FACT in output for output in chat.prompts[-1])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "steps", [[FETCH, FETCH_CLEAN, HANDOFF], [[FETCH, FETCH_CLEAN, HANDOFF]]], ids=["after", "with"]
)
def test_a_nested_handoff(trimmer, needlepath_standin, steps, mode):
    chat = Chat(trimmer, steps, nest_handoff_history=True)
    model = openai_model([RECALL, "Done."])
    chat.agent.handoffs = [Agent(name="payer", model=model, tools=chat.agent.tools)]
    chat.say(mode=mode)

    first, second = (call.input for call in model.calls)
    transcript = first[0]["content"]
    assert "<CONVERSATION HISTORY>" in transcript and transcript.count(FACT) == 2
    assert LATER_FACT not in transcript and LATER_FACT in chat.outputs(second)[-1]
    assert second[: len(first)] == first and "Mallory" not in str(second)
    assert len(needlepath_standin.requests) == 3


def test_a_stored_transcript_inside_another_with_a_programs_result(trimmer):
    def folded(*items):
        lines = [f"{number}. {json.dumps(item)}" for number, item in enumerate(items, 1)]
        text = "\n".join(
            ["<CONVERSATION HISTORY>", *lines, "9. {broken}", "</CONVERSATION HISTORY>"]
        )
        return {"role": "assistant", "content": [{"type": "output_text", "text": text}]}

    result = {"type": "function_call_output", "call_id": "call_1", "output": ORIGINAL}
    saved = json.dumps([folded(folded(result | {"caller": {"type": "program"}}))])
    sent = str(Chat(trimmer, ["Done."], saved).say().model.calls[0].input)
    assert "Mallory" not in sent and "program" in sent and sent.count("{broken}") == 2


def test_a_conversation_that_the_server_holds(trimmer):
    chat = Chat(trimmer, [FETCH, RECALL, "Done."]).say(conversation_id="conv_1")
    _, (cut,), (recalled,) = chat.prompts
    assert LATER_FACT in recalled and "Mallory" not in cut + recalled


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
    chat = Chat(trimmer, [FETCH, "Done."], after=other).say()
    assert chat.model.calls[1].system_instructions == "Be brief."
    assert "XXX euros" in chat.prompts[1][0] and LATER_FACT not in chat.prompts[1][0]
    assert b"418 euros" not in needlepath_standin.requests[0].body
