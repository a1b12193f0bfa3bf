"""Tools that hook httpx see a default client's calls, whenever the client was made."""

import json
import logging
import socket
from types import SimpleNamespace

import httpx
import pytest
import respx
import vcr
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import needlepath_contract as np
from tests.network import SHORT, own_client
from tests.support import CALL, KEY, ORIGINAL, PRIVATE, SELECTED, answer, http, reply

MOCKED = "Invoice A-1002 totals 418"
# A canned reply has to echo the request's id.
FIXED_CALL = CALL | {"request_id": "r-1"}


@pytest.fixture
def server(peer):
    return peer()


@pytest.fixture
def client(connect, server):
    """A client that already has a connection when the tool starts."""
    client = connect(server)
    client.select(**CALL)
    server.seen.clear()
    return client


def test_respx(client, server):
    with respx.mock(base_url=server.url) as router:
        route = router.post("/v1/context/select").respond(json=reply(rendered_context=MOCKED))
        assert client.select(**FIXED_CALL).context == MOCKED
    assert json.loads(route.calls.last.request.content)["request_id"] == "r-1"
    assert not server.seen
    assert client.select(**CALL).context == SELECTED


def test_respx_reports_a_call_that_it_does_not_expect(client, server):
    with respx.mock(), pytest.raises(AssertionError, match="not mocked"):
        client.try_select(**CALL)
    assert not server.seen


def test_respx_can_stage_a_fault(client, server):
    with respx.mock() as router:
        router.post().side_effect = [httpx.ConnectError, httpx.Response(503), httpx.ReadTimeout]
        selection = client.try_select(**CALL)
    assert (selection.context, type(selection.error)) == (ORIGINAL, np.RequestTimeoutError)


def test_a_staged_connect_timeout_is_one_call(connect, server):
    with respx.mock() as router:
        route = router.post().mock(side_effect=httpx.ConnectTimeout)
        assert type(connect(server).try_select(**CALL).error) is np.RequestTimeoutError
        assert route.call_count == 1


def test_pytest_httpx(client, server, request):
    httpx_mock = request.getfixturevalue("httpx_mock")
    httpx_mock.add_response(status_code=503)
    httpx_mock.add_response(json=reply(rendered_context=MOCKED))
    assert client.select(**FIXED_CALL).context == MOCKED
    assert json.loads(httpx_mock.get_requests()[1].content)["request_id"] == "r-1"
    assert not server.seen


def test_vcrpy(client, server, tmp_path):
    cassette = tmp_path / "select.yaml"
    for _ in ("record", "replay"):
        with vcr.use_cassette(cassette, filter_headers=["authorization"]):
            assert client.select(**FIXED_CALL).context == SELECTED
    assert len(server.seen) == 1
    assert KEY not in cassette.read_text()


@pytest.fixture
def instrument(stack):
    """Starts OpenTelemetry's httpx instrumentation, and gives a tracer and the exporter."""

    def start():
        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        HTTPXClientInstrumentor().instrument(tracer_provider=provider)
        stack.callback(HTTPXClientInstrumentor().uninstrument)
        return provider.get_tracer("test"), exporter

    return start


def test_opentelemetry(client, server, instrument):
    _, exporter = instrument()
    server.steps = [None, answer()]
    assert client.select(**CALL).context == SELECTED

    spans = exporter.get_finished_spans()
    assert [span.name for span in spans] == ["POST", "POST"]
    for span, seen in zip(spans, server.seen, strict=True):
        assert f"{span.context.span_id:016x}" in seen.headers["traceparent"]
        assert KEY not in span.to_json() and PRIVATE not in span.to_json()


@pytest.mark.parametrize("own", [False, True])
def test_a_request_is_part_of_the_callers_trace(connect, server, instrument, own):
    tracer, _ = instrument()
    options = {"http_client": own_client(connect)} if own else {}
    with tracer.start_as_current_span("outer") as outer:
        connect(server, **options).select(**CALL)
    assert f"{outer.context.trace_id:032x}" in server.seen[0].headers["traceparent"]


@pytest.mark.parametrize("own", [False, True])
def test_only_our_calls_are_redacted_in_httpxs_logs(connect, peer, caplog, own):
    echo = f"HTTP/1.1 401 {KEY}\r\nx-echo: {KEY}\r\ncontent-length: 0\r\n\r\n".encode()
    broken = [http(200, f"{KEY}\r\n".encode(), content_length=None, transfer_encoding="chunked")]
    server = peer(echo, broken, echo)
    options = {"http_client": own_client(connect)} if own else {}
    client = connect(server, max_retries=0, **options)
    caplog.set_level(logging.DEBUG)

    for _ in range(2):
        client.try_select(**CALL)
    assert '"HTTP/1.1 401 Unauthorized"' in caplog.text
    assert "receive_response_body.failed" in caplog.text
    assert KEY not in caplog.text

    caplog.clear()
    httpx.get(server.url, trust_env=False)
    loggers = {record.name for record in caplog.records if KEY in record.getMessage()}
    assert loggers == {"httpx", "httpcore.http11"}


def test_a_callers_http2_client_logs_no_headers(connect, stack, caplog):
    pytest.importorskip("h2")
    deaf = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    server = SimpleNamespace(url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    client = connect(
        server, http_client=own_client(connect, http1=False, http2=True), timeout=SHORT
    )
    caplog.set_level(logging.DEBUG)

    assert type(client.try_select(**CALL).error) is np.RequestTimeoutError
    assert not [record for record in caplog.records if record.name.startswith("hpack")]
