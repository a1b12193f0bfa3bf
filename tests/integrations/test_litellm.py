"""The guardrail in LiteLLM's SDK. `make test-proxy` runs it in the proxy."""

import asyncio
import json
from types import SimpleNamespace

import litellm
import pytest
from litellm.types.guardrails import LitellmParams

from needlepath_contract import QuotaError
from needlepath_contract.integrations.litellm import NeedlepathGuardrail
from tests.histories import FACT, anthropic_call, chat_call, history, last_output, responses_call
from tests.integrations.provider import provide
from tests.integrations.scripts import ORIGINAL

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")


def hook(guardrail, data, call_type="acompletion", **caller):
    call = guardrail.async_pre_call_hook(SimpleNamespace(**caller), None, data, call_type)
    return asyncio.run(call)


@pytest.mark.parametrize("stream", [False, True])
def test_a_completion(needlepath_standin, peer, monkeypatch, stream):
    guardrail = NeedlepathGuardrail(budget=100, guardrail_name="trim", event_hook="pre_call")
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
    trimmed = last_output(hook(NeedlepathGuardrail(budget=100), data, call_type)[field])
    assert FACT in trimmed and "Trimmed" in trimmed
    assert "Mallory" not in trimmed and "recall" not in trimmed


@pytest.mark.parametrize("data", [{}, {"input": ORIGINAL}, {"input": [ORIGINAL, [1, 2]]}])
def test_other_requests_pass(needlepath_standin, data):
    assert hook(NeedlepathGuardrail(budget=100), dict(data), "aembedding") == data
    assert not needlepath_standin.requests


def test_callers_share_no_answers(needlepath_standin):
    guardrail = NeedlepathGuardrail(budget=100)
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
        budget=100,
        exempt=["read_file"],
        on_error="raise",
    ).model_dump(exclude_none=True)
    guardrail = NeedlepathGuardrail(guardrail_name="trim", event_hook="pre_call", **keywords)
    assert standin.api_key not in json.dumps(vars(guardrail), default=repr)
    assert guardrail.trimmer.client.timeout == 30

    standin.script(status=402)
    hook(guardrail, {"messages": history(name="read_file")})
    with pytest.raises(QuotaError):
        hook(guardrail, {"messages": history()})


def test_a_mode_in_which_nothing_would_be_trimmed_is_refused(needlepath_standin):
    with pytest.raises(ValueError, match="post_call"):
        NeedlepathGuardrail(budget=100, guardrail_name="trim", event_hook="post_call")
