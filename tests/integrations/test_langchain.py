import asyncio
import json

import pytest
from langchain.agents.middleware import (
    ContextEditingMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    ToolErrorMiddleware,
    ToolSearchMiddleware,
    wrap_model_call,
)
from langchain.tools import ToolRuntime, tool
from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    ToolMessage,
    convert_to_openai_messages,
    messages_to_dict,
)
from langgraph.types import Command

from needlepath_contract import QuotaError
from needlepath_contract.integrations.langchain import NeedlepathCompressor
from tests import manual
from tests.histories import FACT, FLAGGED, PAGE, QUESTION, filler
from tests.integrations.chats import MODES
from tests.integrations.chats import LangChainChat as Chat
from tests.integrations.langchain_model import ScriptedModel
from tests.integrations.scripts import FETCH, FETCH_CLEAN, ORIGINAL, RECALL, Call

either_order = pytest.mark.parametrize("order", ["before", "after"])


def summariser(messages):
    model = ScriptedModel(steps=["A summary."] * 5)
    return SummarizationMiddleware(
        model, trigger=("messages", messages), keep=("messages", 1), trim_tokens_to_summarize=None
    )


def saved(*results, call=""):
    """A history whose one call has these results."""
    calls = [{"id": "call_1", "name": "fetch", "args": {}}]
    messages = [HumanMessage(QUESTION), AIMessage(call, tool_calls=calls), *results]
    return json.dumps(messages_to_dict(messages))


@either_order
@pytest.mark.parametrize("mode", MODES)
def test_the_summariser_reads_no_flagged_result(trimmer, order, mode):
    other = summariser(5)
    Chat(trimmer, [FETCH, FETCH_CLEAN, "Done."], **{order: [other]}).say(mode=mode)
    assert FACT in str(other.model.prompts) and "Mallory" not in str(other.model.prompts)


@either_order
def test_nor_one_that_was_passed_in(trimmer, order):
    other, history = summariser(4), saved(ToolMessage(ORIGINAL, tool_call_id="call_1"))
    Chat(trimmer, ["Done."], history, **{order: [other]}).say()
    assert FACT in str(other.model.prompts) and "Mallory" not in str(other.model.prompts)


@either_order
def test_nor_one_that_only_recall_flagged(trimmer, needlepath_standin, order):
    needlepath_standin.script(status=503)
    other = summariser(5)
    Chat(trimmer, [FETCH, RECALL, "Done."], **{order: [other]}).say()
    assert other.model.prompts and "Mallory" not in str(other.model.prompts)


@pytest.mark.parametrize("form", ["message", "dict", "list"])
def test_nor_one_in_a_command(trimmer, needlepath_standin, form):
    def fetch(name: str, runtime: ToolRuntime):
        """Read a file."""
        fields = {"content": ORIGINAL, "tool_call_id": runtime.tool_call_id}
        result = {"role": "tool", **fields} if form == "dict" else ToolMessage(**fields)
        messages = [*runtime.state["messages"], result, HumanMessage("Go on.")]
        command = Command(update={"messages": messages})
        return [command] if form == "list" else command

    other = summariser(4)
    Chat(trimmer, [FETCH, "Done."], tools=[fetch], before=[other]).say()
    assert FACT in str(other.model.prompts) and "Mallory" not in str(other.model.prompts)
    assert len(needlepath_standin.requests) == 1


@either_order
def test_an_error_that_other_middleware_reports(trimmer, order):
    def fetch(name: str):
        """Read a file."""
        raise ValueError(ORIGINAL)

    other = ToolErrorMiddleware(lambda error, request: str(error))
    chat = Chat(trimmer, [FETCH, "Done."], tools=[fetch], **{order: [other]}).say()
    assert FACT in chat.stored[0] and "Mallory" not in chat.stored[0]
    assert chat.messages[2].status == "error"


def test_no_provider_format_has_the_original(trimmer):
    chat = Chat(trimmer, [FETCH, "Done."]).say()
    assert "Mallory" not in str(convert_to_openai_messages(chat.messages))
    assert chat.messages[2].response_metadata == {"needlepath_original": ORIGINAL}


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_after_an_error_a_run_resumes_with_its_result(new_trimmer, needlepath_standin, mode):
    fetched = []

    def fetch(name: str):
        """Read a file."""
        fetched.append(name)
        return ORIGINAL

    needlepath_standin.script(status=402, times=2)
    steps = [[FETCH, FETCH._replace(id="call_2", arguments={"name": "b"})], "Done."]
    chat = Chat(new_trimmer(on_error="raise"), steps, tools=[fetch])
    with pytest.raises(QuotaError):
        chat.say(mode=mode)
    chat.agent.invoke(None, chat.config)
    assert len(fetched) == len(chat.stored) == 2
    assert "Mallory" not in str([chat.stored, chat.prompts])


def test_a_cut_does_not_name_a_tool_that_a_selector_removed(trimmer):
    @wrap_model_call
    def selector(request, handler):
        return handler(request.override(tools=[t for t in request.tools if t.name == "fetch"]))

    chat = Chat(trimmer, [[FETCH, FETCH_CLEAN], "Done."], before=[selector]).say()
    assert [FACT in cut and "recall" not in cut for cut in chat.prompts[-1]] == [True, True]


def test_middleware_that_is_listed_after_ours(trimmer, needlepath_standin):
    redactor = PIIMiddleware("invoice", detector="418", apply_to_tool_results=True)
    Chat(trimmer, [FETCH, "Done."], after=[redactor, ContextEditingMiddleware()]).say()
    (request,) = needlepath_standin.requests
    assert b"418 euros" not in request.body


@pytest.mark.filterwarnings("ignore:.*beta")
@pytest.mark.parametrize("name", ["tool_search", "find_tools"])
def test_tool_schemas_are_not_cut(trimmer, name):
    ledger = tool("ledger", description=PAGE)(lambda: "")
    search = ToolSearchMiddleware(searchable_tools=["ledger"], search_tool_name=name)
    steps = [Call("call_1", name, {"query": "ledger"}), "Done."]
    chat = Chat(trimmer, steps, tools=[ledger], after=[search]).say()
    assert PAGE in chat.prompts[-1][0]


@pytest.mark.parametrize("block_type", ["tool_use", "tool_call"])
def test_a_result_that_a_program_reads_is_not_cut(trimmer, block_type):
    caller = {"caller": {"type": "code_execution_20250825", "tool_id": "srvtoolu_1"}}
    block = {"type": block_type, "id": "call_1", "name": "fetch", "args": {}}
    block |= caller if block_type == "tool_use" else {"extras": caller}
    history = saved(ToolMessage(PAGE, tool_call_id="call_1"), call=[block])
    assert Chat(trimmer, ["Done."], history).say().prompts == [[PAGE]]


def test_blocks_and_fields_are_kept(trimmer):
    image = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
    blocks = [{"type": "text", "text": PAGE, "id": "b1"}, image, {"type": "json", "json": FLAGGED}]
    result = ToolMessage(blocks, tool_call_id="call_1", status="error", artifact=[1], id="m1")
    chat = Chat(trimmer, ["Done."], saved(result)).say()

    for message in (chat.model.prompts[0][2], chat.messages[2]):
        assert FACT in message.text and "Mallory" not in str(message.content)
        assert (message.content[0]["id"], message.content[1]) == ("b1", image)
        assert (message.status, message.artifact, message.id) == ("error", [1], "m1")


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "file", "name": line} for line in ORIGINAL.splitlines()],
        [{"type": "json", "name": line} for line in ORIGINAL.splitlines()],
        [{"type": "resource", "resource": {"uri": "file:///a", "text": ORIGINAL}}],
        ORIGINAL.splitlines(),
    ],
    ids=["rows", "json rows", "resource", "strings"],
)
def test_each_kind_of_content_is_screened(trimmer, content):
    chat = Chat(trimmer, ["Done."], saved(ToolMessage(content, tool_call_id="call_1"))).say()
    assert FACT in str(chat.prompts) and "Mallory" not in str([chat.prompts, chat.stored])


def test_the_output_of_a_custom_tool_keeps_its_type(trimmer):
    content = [{"type": "custom_tool_call_output", "output": ORIGINAL}]
    chat = Chat(trimmer, ["Done."], saved(ToolMessage(content, tool_call_id="call_1"))).say()
    ((block,),) = chat.prompts[0]
    assert block.keys() == content[0].keys() and block["type"] == content[0]["type"]
    assert FACT in block["output"] and "Mallory" not in block["output"]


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


def test_the_manuals_example(needlepath_standin):
    def fetch(name: str):
        """Read a file."""
        return ORIGINAL + filler(6000, seed=9)

    names = {"model": ScriptedModel(steps=[FETCH, "Done."]), "tools": [fetch]}
    exec(manual.blocks("docs/frameworks.md", "python")[0], names)
    cut = names["result"]["messages"][2].content
    assert FACT in cut and "Mallory" not in cut
