"""Seeing what happens: `metadata()`, `on_call` and spans."""

import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import needlepath_contract as np
from tests.support import (
    CALL,
    KEY,
    LABEL,
    ORIGINAL,
    PRIVATE,
    RECORDS,
    SELECTED,
    answer,
    http,
    reply,
)

BILLED = answer(usage={"input_tokens": 41})


def test_metadata_of_a_live_a_shadow_and_a_failed_call(connect, peer):
    def named(seen):
        body = seen.reply(usage={"input_tokens": 41})
        return http(200, body, x_needlepath_selection_id="sel-1")

    client = connect(peer(http(503), named, named, http(402)))
    live = client.select(**CALL, request_id="r-1").metadata()
    assert 50 <= live.pop("latency_ms") < 60_000  # It includes the pause before the retry.
    assert live == {
        "applied": True,
        "reason": "selected",
        "shadow": False,
        "truncated": False,
        "outcome": "engaged",
        "policy_version": LABEL,
        "request_id": "r-1",
        "selection_id": "sel-1",
        "tokens_before": 30,
        "tokens_after": 10,
        "records_available": 2,
        "records_selected": 1,
        "engine_latency_ms": 1.5,
        "tokens_saved": 20,
        "tokens_saved_if_live": 20,
        "tokens_billed": 41,
        "attempts": 2,
        "status": 200,
        "warnings": 0,
        "error": None,
    }
    shadow = client.select(**CALL, shadow=True).metadata()
    assert (shadow["tokens_saved"], shadow["tokens_saved_if_live"]) == (0, 20)
    failed = client.try_select(**CALL).metadata()
    assert failed.keys() == shadow.keys()
    assert (failed["status"], failed["attempts"], failed["error"]) == (402, 1, "QuotaError")
    assert (failed["tokens_billed"], failed["tokens_saved_if_live"]) == (None, 0)


def test_the_status_is_that_of_the_last_attempt_and_a_refused_reply_is_still_billed(connect, peer):
    assert connect(peer(http(503), None)).try_select(**CALL).status is None
    broken = connect(peer(answer(outcome=..., usage={"input_tokens": 41}))).try_select(**CALL)
    assert (broken.tokens_billed, broken.raw, broken.outcome) == (41, None, None)


def test_estimate_tokens_predicts_the_bill(standin):
    sizes = {"": 0, " ": 1, "a b, c!": 5, "x" * 43: 10, "\u8acb\u6c42\u66f8\u3002": 2}
    assert {text: np.estimate_tokens(text) for text in sizes} == sizes
    selection = standin.client().select(**CALL)
    texts = [CALL["task"], *(record["text"] for record in RECORDS)]
    assert selection.tokens_billed == sum(map(np.estimate_tokens, texts))


@given(st.lists(st.sampled_from([*"aZ_9 \n\x1c\0.\\\u00e9", "word"])).map("".join))
def test_estimate_tokens_is_the_published_formula(text):
    matches = len(re.findall(r"\w+|[^\w\s]", text))
    assert np.estimate_tokens(text) == (max(matches, len(text) // 4, 1) if text else 0)


def test_on_call_hears_of_each_select_call_once(connect, peer):
    heard = []
    client = connect(peer(http(503), BILLED, http(402)), on_call=heard.append)
    returned = [client.select(**CALL), client.with_options(shadow=True).try_select(**CALL)]
    with pytest.raises(np.QuotaError) as caught:
        client.select(**CALL)
    with pytest.raises(np.InvalidRequestError):
        client.try_select(**CALL | {"records": [object()]})
    with pytest.raises(np.QuotaError):
        client.health()
    assert len(heard) == 4 and heard[0] is returned[0] and heard[1] is returned[1]
    assert (heard[2].error, heard[2].context) == (caught.value, ORIGINAL)
    assert heard[3].metadata()["error"] == "InvalidRequestError"


def test_a_hook_that_raises_is_logged_and_costs_no_call(connect, peer, caplog, tmp_path):
    def hook(selection):
        raise np.ServerError(PRIVATE)

    client = connect(peer(), on_call=hook, record_to=tmp_path / "calls.jsonl")
    assert [client.select(**CALL).context for _ in range(9)] == [SELECTED] * 9
    (line,) = caplog.messages
    assert "on_call raised ServerError" in line and "test_hooks.py" in line and PRIVATE not in line
    assert len((tmp_path / "calls.jsonl").read_text().splitlines()) == 9


def test_a_warning_comes_back_after_a_minute_with_a_count(connect, peer, clock, caplog):
    client = connect(peer(http(402)))
    for step in (0, 30, 29.9, 0.2, 1):
        clock.now += step
        client.try_select(**CALL)
    assert ["(2 more since" in line for line in caplog.messages] == [False, True]


@pytest.fixture
def provider(monkeypatch):
    provider = TracerProvider()
    provider.exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(provider.exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return provider


def test_each_select_is_one_client_span_with_its_metadata(connect, peer, provider):
    client = connect(peer(http(503), BILLED, http(400, {"message": PRIVATE})))
    selections = [client.select(**CALL), client.try_select(**CALL)]
    good, bad = spans = provider.exporter.get_finished_spans()
    for span, selection in zip(spans, selections, strict=True):
        facts = {f"needlepath.{k}": v for k, v in selection.metadata().items() if v is not None}
        assert (span.name, span.kind) == ("needlepath.select", trace.SpanKind.CLIENT)
        assert {k: v for k, v in span.attributes.items() if k != "error.type"} == facts
        assert KEY not in span.to_json() and PRIVATE not in span.to_json()
    assert good.status.is_ok and not bad.status.is_ok
    assert bad.attributes["error.type"] == "BadRequestError" and bad.parent is None


def test_the_span_nests_between_the_callers_and_those_of_httpx(peer, provider, stack):
    HTTPXClientInstrumentor().instrument(tracer_provider=provider)
    stack.callback(HTTPXClientInstrumentor().uninstrument)
    client = np.Client(KEY, peer().url, LABEL)
    with provider.get_tracer("test").start_as_current_span("request") as outer:
        client.select(**CALL)
        assert trace.get_current_span() is outer
    post, select, _ = provider.exporter.get_finished_spans()
    assert (post.parent, select.parent) == (select.context, outer.context)


def test_a_cancelled_call_ends_its_span(peer, provider):
    heard = []
    client = np.AsyncClient(KEY, peer(lambda seen: []).url, LABEL, on_call=heard.append)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(client.try_select(**CALL), 0.2))
    assert len(provider.exporter.get_finished_spans()) == 1 and not heard


@pytest.mark.parametrize("method", ["on_start", "on_end"])
def test_a_broken_span_processor_costs_no_call(connect, peer, provider, caplog, method):
    provider.add_span_processor(type("Broken", (SpanProcessor,), {method: None})())
    assert connect(peer()).select(**CALL).context == SELECTED
    assert "TypeError" in caplog.text


def test_an_unknown_outcome_is_logged_at_first_sight_only(clock, caplog):
    for name in ["first", "second", "first", *(f"kind{n}" for n in range(20))]:
        np.check_response(reply(outcome=name))
    assert len(caplog.messages) == 10
    clock.now += 61
    np.check_response(reply(outcome="first"))
    assert len(caplog.messages) == 10
