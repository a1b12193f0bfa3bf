"""Faults of the service and the network. The model gets the right context through all of them."""

import asyncio
import contextlib
import email.utils
import gzip
import itertools
import json
import socket
import ssl
import struct
import time
import tracemalloc
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import needlepath_contract as np
from needlepath_generated.api.service import get_health
from tests.network import SHORT, STALL, drip, open_connections, own_client, stall, wait_until
from tests.support import CALL, KEY, LABEL, ORIGINAL, SELECTED, answer, http

CHUNKED = {"content_length": None, "transfer_encoding": "chunked"}


def body_of(seen):
    return json.dumps(seen.reply()).encode()


def reset(seen):
    seen.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@pytest.mark.parametrize(
    ("status", "error", "attempts"),
    [
        (302, np.StatusError, 1),
        (400, np.BadRequestError, 1),
        (401, np.AuthenticationError, 1),
        (402, np.QuotaError, 1),
        (403, np.AuthenticationError, 1),
        (404, np.StatusError, 1),
        (413, np.RequestTooLargeError, 1),
        (429, np.RateLimitError, 2),
        (500, np.ServerError, 1),
        (502, np.ServerError, 2),
        (503, np.ServerError, 2),
        (504, np.ServerError, 2),
        (520, np.ServerError, 1),
    ],
)
def test_any_status_gives_a_typed_error(peer, status, error, attempts):
    server = peer(http(status, b"<html>\xff oops</html>", location="/moved"))
    selection = np.Client(KEY, server.url, LABEL, max_retries=1).try_select(**CALL)
    assert (selection.context, selection.applied) == (ORIGINAL, False)
    assert (type(selection.error), selection.error.status) == (error, status)
    assert len(server.seen) == attempts
    assert len({seen.body for seen in server.seen}) == 1


BROKEN = {
    "hang-up": None,
    "reset": reset,
    "not http": [b"SSH-2.0-OpenSSH\r\n\r\n", None],
    "cut headers": [b"HTTP/1.1 200 OK\r\ncontent-le", None],
    "cut body": lambda seen: [answer()(seen)[:-9], None],
    "cut chunks": [http(200, b"5\r\n{", **CHUNKED), None],
    "bad gzip": http(200, b"not gzip", content_encoding="gzip"),
    "cut gzip": lambda seen: http(200, gzip.compress(body_of(seen))[:-9], content_encoding="gzip"),
    "endless headers": lambda seen: itertools.chain(
        [b"HTTP/1.1 200 OK\r\n"], itertools.repeat(b"x-pad: " + b"a" * 900 + b"\r\n")
    ),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_reply_is_a_transport_error(connect, peer, name):
    client = connect(peer(BROKEN[name], answer()), max_retries=0)
    selection = client.try_select(**CALL)
    assert (selection.context, type(selection.error)) == (ORIGINAL, np.TransportError)
    assert (selection.error.__cause__, selection.error.__context__) == (None, None)
    assert client.select(**CALL).context == SELECTED


def test_a_transport_error_is_retried_with_the_same_bytes(connect, peer):
    server = peer(None, answer())
    assert connect(server).select(**CALL).context == SELECTED
    assert server.seen[0].body == server.seen[1].body


def test_broken_tls_in_a_reply_is_a_transport_error(connect, peer, tls):
    def plain_text(seen):
        socket.socket.sendall(seen.sock, b"this is no TLS record")

    trusted = ssl.create_default_context(cafile=tls.ca_file)
    client = connect(peer(plain_text, tls=tls.server), ssl_context=trusted, max_retries=0)
    with pytest.raises(np.TransportError, match="TLS failed"):
        client.select(**CALL)


UNUSUAL = {
    "gzip": lambda seen: http(200, gzip.compress(body_of(seen)), content_encoding="gzip"),
    "chunked": lambda seen: http(
        200, b"%x\r\n%s\r\n0\r\n\r\n" % (len(body_of(seen)), body_of(seen)), **CHUNKED
    ),
    "until close": lambda seen: [http(200, body_of(seen), content_length=None), None],
    "closing": lambda seen: [http(200, body_of(seen), connection="close"), None],
    "continue": lambda seen: b"HTTP/1.1 100 Continue\r\n\r\n" + answer()(seen),
    "bom": lambda seen: http(200, b"\xef\xbb\xbf" + body_of(seen)),
    "mislabelled": lambda seen: http(200, body_of(seen), content_type="text/html; charset=x"),
    "odd header": lambda seen: http(200, body_of(seen), x_needlepath_selection_id="\xff\xfe"),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_an_unusual_reply_is_read(connect, peer, name):
    client = connect(peer(UNUSUAL[name]), max_retries=0)
    assert [client.select(**CALL).context for _ in range(2)] == [SELECTED] * 2


def test_nobody_is_listening(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        target = SimpleNamespace(url=f"http://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(np.TransportError, match="refused"):
            connect(target, max_retries=0).select(**CALL)


def interim_replies(seen):
    while True:
        yield b"HTTP/1.1 102 X\r\n\r\n"
        time.sleep(0.01)


SLOW = {
    "silence": stall,
    "dripped body": lambda seen: drip(answer()(seen), 80),
    "endless interim replies": interim_replies,
}


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("name", SLOW)
def test_the_timeout_bounds_the_whole_call_and_ends_its_attempt(connect, peer, name, own):
    options = {"http_client": own_client(connect, timeout=None)} if own else {}
    server = peer(SLOW[name])
    client = connect(server, **options)
    selection = client.try_select(**CALL, timeout=SHORT)
    assert (selection.context, type(selection.error)) == (ORIGINAL, np.RequestTimeoutError)
    if not (own and connect.is_async):  # httpx may keep a connection that was cancelled early.
        wait_until(lambda: open_connections(server) == 0)
    server.steps = [answer()]
    assert client.select(**CALL).context == SELECTED


def test_the_timeout_bounds_a_transport_that_ignores_it(connect, peer):
    server = peer()

    async def hang(request):
        await asyncio.sleep(STALL)

    handler = hang if connect.is_async else lambda request: server.closing.wait(STALL)
    client = connect(server, transport=httpx.MockTransport(handler), timeout=SHORT)
    assert type(client.try_select(**CALL).error) is np.RequestTimeoutError


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_stalled_upload_or_handshake(connect, scheme):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        target = SimpleNamespace(url=f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(np.RequestTimeoutError):
            connect(target, timeout=SHORT).select(text="a" * 6_000_000, task="x", budget=9)


def test_retries_stop_at_the_deadline(connect, peer):
    server = peer(http(503))
    selection = connect(server, timeout=0.3, max_retries=1000).try_select(**CALL)
    assert selection.context == ORIGINAL and len(server.seen) <= 5


def test_retry_after_is_honoured(connect, peer):
    arrivals = []

    def noting(step):
        return lambda seen: arrivals.append(time.monotonic()) or step(seen)

    server = peer(noting(lambda seen: http(429, retry_after="0.15")), noting(answer()))
    assert connect(server).select(**CALL).context == SELECTED
    assert arrivals[1] - arrivals[0] >= 0.15


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_past_the_deadline_gives_up_at_once(connect, peer, as_date):
    value = email.utils.formatdate(time.time() + 3600, usegmt=True) if as_date else "3600"
    server = peer(http(429, retry_after=value), answer())
    with pytest.raises(np.RateLimitError) as caught:
        connect(server, timeout=3000).select(**CALL)
    assert 3500 < caught.value.retry_after <= 3600 and len(server.seen) == 1


@pytest.mark.parametrize("value", ["-5", "nan", "1e9", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_nonsense_in_retry_after_is_ignored(peer, value):
    client = np.Client(KEY, peer(http(503, retry_after=value)).url, LABEL, max_retries=0)
    assert not client.try_select(**CALL).error.retry_after


HUGE = {
    "declared": lambda seen: itertools.chain(
        [http(200, content_length=500_000_000)], itertools.repeat(b" " * 65536)
    ),
    "endless": lambda seen: itertools.chain(
        [http(200, **CHUNKED)], itertools.repeat(b"10000\r\n" + b" " * 65536 + b"\r\n")
    ),
    "bomb": http(200, gzip.compress(b" " * 20_000_000), content_encoding="gzip"),
}


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_reply_costs_little_memory(connect, peer, name):
    server = peer(HUGE[name])
    client = connect(server, max_response_bytes=1_000_000)
    with contextlib.ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        selection = client.try_select(**CALL)
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    assert (selection.context, type(selection.error)) == (ORIGINAL, np.ResponseTooLargeError)
    assert len(server.seen) == 1


def test_an_error_keeps_its_type_whatever_its_body(connect, peer):
    endless = itertools.chain([http(401, content_length=10**9)], itertools.repeat(b"x" * 65536))
    client = connect(peer(endless, [http(401, b"abcdef")[:-3], None]), max_response_bytes=100_000)
    for _ in range(2):
        with pytest.raises(np.AuthenticationError):
            client.select(**CALL)


@pytest.mark.parametrize(
    ("status", "error"), [(200, np.ResponseTooLargeError), (401, np.AuthenticationError)]
)
def test_the_cap_holds_for_a_reply_that_a_mock_has_already_read(connect, peer, status, error):
    transport = httpx.MockTransport(lambda _: httpx.Response(status, content=b" " * 101))
    with pytest.raises(error):
        connect(peer(), transport=transport, max_response_bytes=100).select(**CALL)


def test_a_long_error_body_is_read_whole(connect, peer):
    server = peer(http(503, {"padding": "p" * 200_000}))
    client = connect(server, max_retries=0)
    response = get_health.sync_detailed(client=getattr(client, "client", client).bindings)
    assert len(json.loads(response.content)["padding"]) == 200_000


@pytest.mark.parametrize("location", ["http:path", "http://xn--/", "http://[::1"])
def test_a_redirect_to_nonsense_gives_the_original(connect, peer, location):
    selection = connect(peer(http(302, location=location)), max_retries=0).try_select(**CALL)
    assert (selection.context, type(selection.error)) == (ORIGINAL, np.TransportError)


@settings(max_examples=25)
@given(body=st.binary(max_size=300), cap=st.integers(1, 300), step=st.integers(1, 50))
@pytest.mark.parametrize("packed", [False, True])
def test_a_body_is_whole_or_refused_however_it_is_cut(packed, body, cap, step):
    data = gzip.compress(body) if packed else body
    chunks = (data[start : start + step] for start in range(0, len(data), step))
    headers = {"content-encoding": "gzip"} if packed else {}
    transport = httpx.MockTransport(lambda _: httpx.Response(200, headers=headers, content=chunks))
    client = np.Client(
        KEY, "http://127.0.0.1:1", LABEL, transport=transport, max_response_bytes=cap
    )
    get = client.bindings.get_httpx_client().get

    if len(body) <= cap:
        assert get("/").content == body
    else:
        with pytest.raises(np.ResponseTooLargeError):
            get("/")
