"""The guardrail in LiteLLM's SDK. `make test-proxy` runs it in the proxy."""

import asyncio
import json
from contextlib import nullcontext
from types import SimpleNamespace

import litellm
import pytest
from litellm.types.guardrails import LitellmParams

from needlepath_contract import QuotaError
from needlepath_contract.integrations.litellm import NeedlepathGuardrail
from tests.histories import (
    FACT,
    LATER_FACT,
    PAGE,
    anthropic_call,
    chat_call,
    history,
    last_output,
    responses_call,
)
from tests.integrations.provider import provide
from tests.integrations.scripts import ORIGINAL

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")


def hook(guardrail, data, call_type="acompletion", **caller):
    call = guardrail.async_pre_call_hook(SimpleNamespace(**caller), None, data, call_type)
    return asyncio.run(call)


def logged(data):
    (entry,) = data["metadata"]["standard_logging_guardrail_information"]
    return entry


@pytest.mark.parametrize("stream", [False, True])
def test_a_completion(needlepath_standin, peer, monkeypatch, stream):
    guardrail = NeedlepathGuardrail(budget=300, guardrail_name="trim", event_hook="pre_call")
    monkeypatch.setattr(litellm, "callbacks", [guardrail])
    provider, messages = peer(provide), history(ORIGINAL)

    async def complete():
        reply = await litellm.acompletion(
            model="openai/gpt-4o",
            api_base=f"{provider.url}/v1",
            api_key="unused",
            messages=messages,
            guardrails=["trim"],
            stream=stream,
        )
        return [chunk async for chunk in reply] if stream else reply

    assert "Done." in str(asyncio.run(complete()))
    sent = last_output(provider.seen[0].json["messages"])
    assert FACT in sent and "Mallory" not in sent
    assert messages == history(ORIGINAL)


@pytest.mark.parametrize(
    ("call_type", "field", "call"),
    [
        ("acompletion", "messages", chat_call),
        ("anthropic_messages", "messages", anthropic_call),
        ("aresponses", "input", responses_call),
    ],
)
def test_each_route(needlepath_standin, call_type, field, call):
    data = {"model": "m", field: history(ORIGINAL, call)}
    trimmed = last_output(hook(NeedlepathGuardrail(budget=300), data, call_type)[field])
    assert FACT in trimmed and LATER_FACT not in trimmed
    assert "Mallory" not in trimmed and "recall" not in trimmed


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "function": {"name": "recall_tool_result"}},
        {"name": "mcp__needlepath__recall_tool_result", "input_schema": {}},
    ],
)
def test_a_cut_names_the_recall_tool_if_the_request_has_it(needlepath_standin, tool):
    data = {"messages": history(), "tools": [{"type": "web_search"}, tool]}
    hook(NeedlepathGuardrail(budget=300), data)
    assert "recall_tool_result" in last_output(data["messages"])


def test_the_log_says_what_was_done_and_has_no_text(needlepath_standin):
    seen = []
    guardrail = NeedlepathGuardrail(budget=300, guardrail_name="trim", on_call=seen.append)
    first, again = (logged(hook(guardrail, {"messages": history(ORIGINAL)})) for _ in range(2))

    assert (first["guardrail_name"], first["guardrail_status"]) == ("trim", "guardrail_flagged")
    report = first["guardrail_response"]
    assert report["messages_changed"] == report["results_flagged"] == 1
    assert report["characters_before"] > len(ORIGINAL) > 4 * report["characters_after"]
    assert [call["request_id"] for call in report["calls"]] == [seen[0].request_id]
    assert again["guardrail_response"] == report | {"calls": [], "results_flagged": 0}
    assert not any(word in str(first) for word in ("invoice", "Mallory", "ledger"))


@pytest.mark.parametrize("on_error", ["original", "raise"])
def test_the_log_shows_a_failed_call(needlepath_standin, on_error):
    needlepath_standin.script(status=402)
    data = {"messages": history()}
    with pytest.raises(QuotaError) if on_error == "raise" else nullcontext():
        hook(NeedlepathGuardrail(budget=300, on_error=on_error), data)
    assert logged(data)["guardrail_status"] == "guardrail_failed_to_respond"
    assert logged(data)["guardrail_response"]["calls"][0]["error"] == "QuotaError"


@pytest.mark.parametrize("data", [{}, {"input": ORIGINAL}, {"input": [ORIGINAL, [1, 2]]}])
def test_other_requests_pass(needlepath_standin, data):
    assert hook(NeedlepathGuardrail(budget=300), dict(data), "aembedding") == data
    assert not needlepath_standin.requests


def test_callers_share_no_answers(needlepath_standin):
    guardrail = NeedlepathGuardrail(budget=300)
    for caller in ({"api_key": "a"}, {"api_key": "b"}, {"team_id": "a"}, {"api_key": "a"}):
        hook(guardrail, {"messages": history()}, **caller)
    assert len(needlepath_standin.requests) == 3


def test_the_keywords_that_the_proxy_passes(standin):
    keywords = LitellmParams(
        guardrail="trim",
        mode="pre_call",
        api_key=standin.api_key,
        api_base=standin.url,
        operating_point=standin.operating_point,
        timeout=30,
        ceiling=9000,
        exempt=["read_*"],
        on_error="raise",
    ).model_dump(exclude_none=True)
    guardrail = NeedlepathGuardrail(guardrail_name="trim", event_hook="pre_call", **keywords)
    assert standin.api_key not in json.dumps(vars(guardrail), default=repr)
    trimmer = guardrail.trimmer
    assert (trimmer.client.timeout, trimmer.budget, trimmer.ceiling) == (30, 2000, 9000)

    standin.script(status=402)
    hook(guardrail, {"messages": history(PAGE * 3, name="read_file")})
    with pytest.raises(QuotaError):
        hook(guardrail, {"messages": history(PAGE * 3)})


def test_a_mode_in_which_nothing_would_be_trimmed_is_refused(needlepath_standin):
    with pytest.raises(ValueError, match="post_call"):
        NeedlepathGuardrail(budget=300, guardrail_name="trim", event_hook="post_call")
