import asyncio
import copy

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver

from needlepath_contract.integrations.langchain import NeedlepathCompressor, NeedlepathMiddleware
from tests.histories import FACT, FLAGGED, PAGE, QUESTION, filler
from tests.integrations.langchain_model import ScriptedModel
from tests.integrations.scripts import FETCH, FETCH_AND_RECALL, ORIGINAL, check_outputs, fetch


async def drain(stream):
    return [event async for event in stream]


RUNS = {
    "sync": lambda agent, *call: agent.invoke(*call),
    "async": lambda agent, *call: asyncio.run(agent.ainvoke(*call)),
    "streamed": lambda agent, *call: list(agent.stream(*call, stream_mode="messages")),
    "async streamed": lambda agent, *call: asyncio.run(drain(agent.astream(*call))),
}


def outputs(messages):
    return [message.content for message in messages if isinstance(message, ToolMessage)]


@pytest.mark.parametrize("run", RUNS)
def test_the_agent_loop(trimmer, needlepath_standin, run):
    model, saver = ScriptedModel(steps=FETCH_AND_RECALL), InMemorySaver()
    middleware = copy.deepcopy(NeedlepathMiddleware(trimmer))
    agent = create_agent(model, [fetch], middleware=[middleware], checkpointer=saver)
    config = {"configurable": {"thread_id": "1"}}
    RUNS[run](agent, {"messages": [HumanMessage(QUESTION)]}, config)

    check_outputs([outputs(prompt) for prompt in model.prompts], needlepath_standin)
    assert outputs(agent.get_state(config).values["messages"])[0] == ORIGINAL
    assert needlepath_standin.api_key not in repr(list(saver.list(config)))
    schema = convert_to_openai_tool(middleware.tools[0])["function"]["parameters"]
    assert list(schema["properties"]) == ["call_id", "question"]


def test_shadow_mode_changes_neither_messages_nor_tools(shadow_trimmer, needlepath_standin):
    model = ScriptedModel(steps=[FETCH, "Done."])
    agent = create_agent(model, [fetch], middleware=[NeedlepathMiddleware(shadow_trimmer)])
    agent.invoke({"messages": [HumanMessage(QUESTION)]})
    assert outputs(model.prompts[-1]) == [ORIGINAL]
    assert len(model.tools) == len(needlepath_standin.requests) == 1


def test_blocks_and_fields_are_kept(trimmer):
    image = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
    blocks = [{"type": "text", "text": PAGE, "id": "b1"}, image, {"type": "json", "json": FLAGGED}]
    result = ToolMessage(blocks, tool_call_id="call_1", status="error", artifact=[1], id="m1")
    call = AIMessage("", tool_calls=[{"id": "call_1", "name": "fetch", "args": {}}])
    model = ScriptedModel(steps=["Done."])
    agent = create_agent(model, [fetch], middleware=[NeedlepathMiddleware(trimmer)])
    agent.invoke({"messages": [HumanMessage(QUESTION), call, result]})

    sent = model.prompts[0][-1]
    assert FACT in sent.content[0]["text"] and sent.content[0]["id"] == "b1"
    assert sent.content[1:] == [image, {"type": "text", "text": "..."}]
    assert (sent.status, sent.artifact, sent.id) == ("error", [1], "m1")
    assert result.content[0]["text"] == PAGE


@pytest.fixture(params=["sync", "async"])
def compress(request, client):
    compressor = NeedlepathCompressor(client, budget=100)
    if request.param == "sync":
        return compressor.compress_documents
    return lambda *call: asyncio.run(compressor.acompress_documents(*call))


def documents(*texts):
    return [Document(text, id="same", metadata={"page": n}) for n, text in enumerate(texts)]


def test_the_compressor_sends_one_batch_and_keeps_ids_and_metadata(compress, needlepath_standin):
    retrieved = documents("", filler(2000), ORIGINAL)
    kept, blank = compress(retrieved, QUESTION)
    assert FACT in kept.page_content and "Mallory" not in kept.page_content
    assert (kept.id, kept.metadata, blank) == ("same", {"page": 2}, retrieved[0])
    assert retrieved == documents("", filler(2000), ORIGINAL)
    assert len(needlepath_standin.requests) == 1


def test_a_screened_fallback_is_credited_to_no_document(compress):
    (merged,) = compress(documents("Soup is served.", f"Hello. {FLAGGED}"), QUESTION)
    assert "Soup is served." in merged.page_content and "Mallory" not in merged.page_content
    assert (merged.id, merged.metadata) == (None, {})


def test_without_a_selection_the_documents_stay(compress, needlepath_standin):
    needlepath_standin.script(status=503)
    assert compress(documents(PAGE, "Soup."), QUESTION) == documents(PAGE, "Soup.")
    assert compress(documents(PAGE), " ") == documents(PAGE)
    assert compress([], QUESTION) == []
    assert len(needlepath_standin.requests) == 1
