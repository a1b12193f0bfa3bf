"""Seeing what happens: `metadata()`, `on_call`, spans and recordings."""

import asyncio
import datetime
import json
import multiprocessing
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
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
    assert len(lines_of(tmp_path / "calls.jsonl")) == 9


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


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_a_recording_has_every_call_and_is_for_its_owner_only(connect, peer, tmp_path):
    def indented(seen):
        return http(200, json.dumps(seen.reply(note="\ud800\n"), indent=2).encode())

    path = tmp_path / "new" / "calls.jsonl"
    server = peer(indented, http(500, b"<html>\n\xff"), None)
    client = connect(server, record_to=path, shadow=True, max_retries=0)
    selections = [client.try_select(**CALL) for _ in range(3)]
    selections.append(client.try_select(**CALL | {"budget": 0}))
    lines = lines_of(path)

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert [line["request"] for line in lines] == [*(seen.json for seen in server.seen), None]
    assert [line["response"] for line in lines] == [selections[0].raw, "<html>\n\ufffd", None, None]
    for line, selection in zip(lines, selections, strict=True):
        facts = selection.metadata()
        for name in ("reason", "error", "status", "attempts", "latency_ms", "shadow"):
            assert line[name] == facts[name]
        assert (line["version"], line["operating_point"]) == (1, LABEL)
        assert datetime.datetime.fromisoformat(line["time"]).tzinfo == datetime.UTC


@pytest.mark.parametrize("key", [KEY, 'odd"key\\with-quotes'])
def test_a_recording_never_holds_the_key(connect, peer, tmp_path, key):
    server = peer(lambda seen: http(200, seen.reply(debug=seen.headers["authorization"])))
    client = connect(server, api_key=key, record_to=tmp_path / "calls.jsonl")
    client.select(text=f"cat .env gave KEY={key} and np_live_other99", task=key, budget=9)
    (line,) = lines_of(tmp_path / "calls.jsonl")
    assert line["request"]["text"] == "cat .env gave KEY={0} and {0}".format("$NEEDLEPATH_API_KEY")
    assert line["response"]["debug"] == "Bearer $NEEDLEPATH_API_KEY"


def test_an_old_file_is_kept_made_private_and_can_be_rotated(peer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "calls.jsonl").write_text('{"cut": ')
    path.chmod(0o644)
    client = np.Client(KEY, peer().url, LABEL, record_to="calls.jsonl")
    monkeypatch.chdir("/")
    client.select(**CALL)
    cut, whole = path.read_text().splitlines()
    assert (cut, json.loads(whole)["status"]) == ('{"cut": ', 200)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.rename(tmp_path / "calls.1")
    client.select(**CALL)
    assert len(lines_of(path)) == 1


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_threads_and_processes_write_whole_lines(peer, tmp_path):
    client = np.Client(KEY, peer().url, LABEL, timeout=60, record_to=tmp_path / "calls.jsonl")

    def call(name):
        client.select(text=f"{name} " * 30_000, task="x", budget=12, request_id=name)

    def work(worker):
        with ThreadPoolExecutor(5) as pool:
            list(pool.map(call, [f"{worker}{n}" for n in range(25)]))

    context = multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=(name,), daemon=True) for name in "abc"]
    for child in children:
        child.start()
    work("d")
    for child in children:
        child.join(120)
    ids = {line["request"]["request_id"] for line in lines_of(tmp_path / "calls.jsonl")}
    assert len(ids) == 100


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_costs_no_call(connect, peer, caplog):
    mode = Path("/dev/full").stat().st_mode
    assert connect(peer(), record_to="/dev/full").select(**CALL).context == SELECTED
    assert os.strerror(28) in caplog.text and Path("/dev/full").stat().st_mode == mode


def test_a_disk_that_fills_in_mid_line_leaves_no_part_of_it(peer, tmp_path):
    program = f"""
import resource
from needlepath_contract import Client
client = Client("k3y", "{peer().url}", "{LABEL}", record_to="calls.jsonl")
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
for size in (100, 9000, 100):
    assert client.select(text="a" * size, task="x", budget=12).applied
"""
    subprocess.run([sys.executable, "-B", "-c", program], cwd=tmp_path, check=True)
    assert [len(line["request"]["text"]) for line in lines_of(tmp_path / "calls.jsonl")] == [
        100
    ] * 2


def test_an_unknown_outcome_is_logged_at_first_sight_only(clock, caplog):
    for name in ["first", "second", "first", *(f"kind{n}" for n in range(20))]:
        np.check_response(reply(outcome=name))
    assert len(caplog.messages) == 11
    clock.now += 61
    np.check_response(reply(outcome="first"))
    assert len(caplog.messages) == 11
