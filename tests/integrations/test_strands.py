import copy
import json

import pytest
from strands.agent.conversation_manager import SummarizingConversationManager
from strands.context_manager import Offload
from strands.hooks import AfterToolCallEvent
from strands.middleware import InvokeModelStage
from strands.session import FileSessionManager
from strands.types.exceptions import EventLoopException
from strands.vended_plugins.context_offloader import ContextOffloader
from strands.vended_plugins.skills import AgentSkills, Skill

from needlepath_contract.integrations.strands import NeedlepathPlugin
from tests.histories import FACT, FLAGGED, LATER_FACT, PAGE, QUESTION
from tests.integrations.chats import StrandsChat as Chat
from tests.integrations.scripts import FETCH, FETCH_CLEAN, ORIGINAL, RECALL, Call
from tests.integrations.strands_model import ScriptedModel

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:context_window_limit")


@pytest.fixture
def session(tmp_path):
    return lambda: {"session_manager": FileSessionManager("chat", storage_dir=str(tmp_path))}


def returning(content, status="success"):
    def fetch(name: str) -> dict:
        """Read a file."""
        return {"status": status, "content": copy.deepcopy(content)}

    return [fetch]


def summarising_each_result(model):
    strategy = Offload.summarize("tool_results", {"model": model}).when(block_threshold=20)
    return {"context_manager": {"strategies": [strategy]}}


@pytest.mark.parametrize("passed_in", [False, True])
def test_proactive_summaries_read_no_flagged_result(trimmer, passed_in):
    manager = SummarizingConversationManager(
        summary_ratio=0.8, preserve_recent_messages=1, proactive_compression=True
    )
    first = Chat(None if passed_in else trimmer, [FETCH, "Done."]).say()
    chat = Chat(trimmer, ["A summary.", "Yes."], first.save(), conversation_manager=manager)
    chat.model.estimate_utilization = lambda tokens: 1.0
    summary_prompt, _ = chat.say("Sure?").model.prompts
    assert FACT in str(summary_prompt) and "Mallory" not in str(chat.model.prompts)


def test_nor_does_a_summary_of_each_result_as_it_arrives(trimmer):
    model = ScriptedModel(["A summary."] * 3)
    Chat(trimmer, [FETCH, "Done."], **summarising_each_result(model)).say()
    assert FACT in str(model.prompts) and "Mallory" not in str(model.prompts)


def test_a_default_agent_past_its_window_on_a_second_worker(
    new_trimmer, session, needlepath_standin
):
    def count(name: str) -> str:
        """Count."""
        return "1"

    counts = [Call(f"count_{number}", "count", {"name": "a"}) for number in range(19)]
    tools = [*returning([{"text": ORIGINAL}]), count]
    first = Chat(new_trimmer(), [*counts, FETCH, *counts[:3], "Done."], tools=tools, **session())
    assert QUESTION not in str(first.say().agent.messages)

    needlepath_standin.script(status=503, times=5)
    second = Chat(new_trimmer(), ["Yes."], tools=tools, **session()).say("Sure?")
    assert FACT in str(second.prompts) and "Mallory" not in str(second.model.prompts)
    assert len(needlepath_standin.requests) == 1


def test_a_late_flag_outlives_a_file_session(new_trimmer, session, needlepath_standin):
    needlepath_standin.script(status=503)
    first = Chat(new_trimmer(), [FETCH, RECALL, "Done."], **session()).say()
    needlepath_standin.script(status=503, times=5)
    second = Chat(new_trimmer(), ["Yes."], **session()).say("Sure?")
    assert second.stored == first.stored and "Mallory" not in str(second.model.prompts)


def test_after_an_error_the_session_has_the_result(new_trimmer, session, needlepath_standin):
    needlepath_standin.script(status=402)
    with pytest.raises(EventLoopException, match="402"):
        Chat(new_trimmer(on_error="raise"), [FETCH], **session()).say()
    (cut,) = Chat(new_trimmer(), ["Done."], **session()).say("Go on.").prompts[0]
    assert FACT in cut and "Mallory" not in cut


def test_after_an_error_no_summary_is_made(new_trimmer, needlepath_standin):
    needlepath_standin.script(status=402)
    model = ScriptedModel(["A summary."])
    with pytest.raises(EventLoopException, match="402"):
        Chat(new_trimmer(on_error="raise"), [FETCH], **summarising_each_result(model)).say()
    assert not model.prompts


def test_the_offloader_stores_no_flagged_result_and_its_references_survive(
    trimmer, needlepath_standin
):
    offloader = ContextOffloader(max_result_tokens=1000, preview_tokens=900)
    chat = Chat(trimmer, [[FETCH, FETCH_CLEAN], "Done."], plugins=[offloader]).say()
    flagged, preview = chat.prompts[-1]
    assert "Mallory" not in flagged and "Offloaded" not in flagged
    assert preview == chat.stored[1] and "call_3_0" in preview
    assert len(needlepath_standin.requests) == 2 and chat.agent.state.get() == {}


def test_the_context_managers_reference_survives(new_trimmer):
    def fetch(name: str) -> str:
        """Read a file."""
        return PAGE * 3

    chat = Chat(new_trimmer(), [FETCH, "Done."], tools=[fetch], context_manager="auto").say()
    assert chat.prompts[-1] == chat.stored and "[ref: " in chat.stored[0]


def test_a_page_that_looks_like_a_preview_is_cut(trimmer):
    tools = returning([{"text": f"[Offloaded: 1 blocks]\n{PAGE}"}])
    assert LATER_FACT not in Chat(trimmer, [FETCH, "Done."], tools=tools).say().prompts[-1][0]


def test_a_skill_is_not_cut(trimmer):
    skills = AgentSkills([Skill(name="ledger", description="Reads ledgers.", instructions=PAGE)])
    steps = [Call("call_1", "skills", {"skill_name": "ledger"}), "Done."]
    assert PAGE in Chat(trimmer, steps, plugins=[skills]).say().prompts[-1][0]


@pytest.mark.parametrize("command", ["list_tools", "call_tool"])
def test_nor_are_the_schemas_of_an_mcp_server(trimmer, command):
    def mcp_router(command: str) -> str:
        """Stands in for the tool of this name."""
        return PAGE

    steps = [Call("call_1", "mcp_router", {"command": command}), "Done."]
    (result,) = Chat(trimmer, steps, tools=[mcp_router]).say().prompts[-1]
    assert (result == PAGE) == (command == "list_tools")


def test_a_program_gets_the_original_and_the_history_does_not(trimmer):
    chat = Chat(trimmer, [])
    assert chat.agent.tool.fetch(name="a")["content"] == [{"text": ORIGINAL}]
    assert "Mallory" not in chat.stored[0]


def test_the_users_hooks_come_before_the_service(trimmer, needlepath_standin):
    def redact(event: AfterToolCallEvent):
        event.result = json.loads(json.dumps(event.result).replace("418", "XXX"))

    Chat(trimmer, [FETCH, "Done."], hooks=[redact]).say()
    (request,) = needlepath_standin.requests
    assert b"XXX euros" in request.body


def test_a_cut_does_not_name_a_tool_that_was_removed(trimmer):
    chat = Chat(None, [[FETCH, FETCH_CLEAN], "Done."])
    chat.agent.add_middleware(InvokeModelStage.Input, lambda call: call.replace(tool_specs=[]))
    NeedlepathPlugin(trimmer).init_agent(chat.agent)
    assert [FACT in cut and "recall" not in cut for cut in chat.say().prompts[-1]] == [True, True]


def test_json_and_search_results_are_screened_and_images_are_kept(trimmer):
    image = {"image": {"format": "png", "source": {"bytes": b"hi"}}}
    found = {"searchResult": {"source": "a", "title": "A", "content": [{"text": FLAGGED}]}}
    content = [{"json": {"lines": PAGE.splitlines()}}, image, found]
    chat = Chat(trimmer, [FETCH, "Done."], tools=returning(content, "error"))
    chat.say([{"guardContent": {"text": {"text": QUESTION}}}])

    (result,) = chat.results(chat.agent.messages)
    assert list(result["content"][0]) == ["text"] and FACT in result["content"][0]["text"]
    assert (result["content"][1], result["status"]) == (image, "error")
    assert "Mallory" not in str([result, chat.model.prompts])
