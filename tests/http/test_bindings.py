"""The generated routes, on a client's URL, key, connections, caps and deadline."""

import asyncio
import gzip
import json

import httpx
import pytest

import needlepath_contract as np
from needlepath_generated.api.context import select_context
from needlepath_generated.api.service import get_health
from needlepath_generated.models import ContextRequest
from tests.network import SHORT, drip
from tests.support import CALL, KEY, LABEL, REQUEST, SELECTED, answer, http

HEALTH = {"status": "ok"}


@pytest.fixture(params=[np.Client, np.AsyncClient])
def bind(request):
    def on(url, timeout=30):
        return request.param(KEY, url, LABEL, timeout=timeout, max_response_bytes=10_000).bindings

    return on


@pytest.fixture(params=["sync", "asyncio"])
def call(request):
    def run(route, bindings, **arguments):
        if request.param == "sync":
            return route.sync_detailed(client=bindings, **arguments)
        return asyncio.run(route.asyncio_detailed(client=bindings, **arguments))

    return run


def test_a_route_uses_the_url_and_the_key(bind, call, peer, monkeypatch):
    server, proxy = peer(), peer()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "")
    bindings = bind(f"{server.url}/staging/")

    response = call(select_context, bindings, body=ContextRequest.from_dict(REQUEST))

    assert response.parsed.rendered_context == SELECTED
    assert server.seen[0].line == "POST /staging/v1/context/select HTTP/1.1"
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"
    assert not proxy.sockets
    assert KEY not in repr(bindings)


def test_a_packed_reply_is_unpacked_once_and_its_cookie_is_dropped(bind, call, peer):
    packed = gzip.compress(json.dumps(HEALTH).encode())
    server = peer(http(200, packed, content_encoding="gzip", set_cookie="a=b", x_odd="\xff"))
    bindings = bind(server.url)

    assert [call(get_health, bindings).parsed.status for _ in range(2)] == ["ok", "ok"]
    assert "cookie" not in server.seen[1].headers


def test_the_deadline_covers_the_whole_call(bind, call, peer):
    server = peer(lambda seen: drip(http(200, HEALTH)))

    with pytest.raises(httpx.TimeoutException):
        call(get_health, bind(server.url, timeout=SHORT))
    with pytest.raises(httpx.TimeoutException):
        call(get_health, bind(server.url).with_timeout(httpx.Timeout(SHORT)))


def test_failures(bind, call, peer):
    bindings = bind(peer(http(200, b" " * 10_001), http(503, b"<html>"), None).url)

    with pytest.raises(np.ResponseTooLargeError):
        call(get_health, bindings)
    assert call(get_health, bindings).status_code == 503
    with pytest.raises(httpx.TransportError):
        call(get_health, bindings)


def test_a_callers_async_client_is_never_run_on_another_loop(peer):
    own = httpx.AsyncClient(trust_env=False)
    bindings = np.AsyncClient(KEY, peer(http(200, HEALTH)).url, LABEL, http_client=own).bindings

    with pytest.raises(np.ConfigurationError, match="asyncio"):
        get_health.sync(client=bindings)
    assert asyncio.run(get_health.asyncio(client=bindings)).status == "ok"


def test_bindings_and_their_copies_share_the_clients_connection_and_leave_it_open(connect, peer):
    server = peer(answer(), http(200, HEALTH), http(200, HEALTH), answer())
    client = connect(server)

    async def check_health(bindings):
        async with bindings:
            assert (await get_health.asyncio(client=bindings)).status == "ok"

    client.select(**CALL)
    bindings = getattr(client, "client", client).bindings
    run = client.runner.run if connect.is_async else asyncio.run
    run(check_health(bindings.with_headers({"x-team": "a"})))
    run(check_health(bindings.with_timeout(httpx.Timeout(None))))

    assert client.select(**CALL).context == SELECTED
    assert [seen.headers.get("x-team") for seen in server.seen] == [None, "a", None, None]
    assert len(server.sockets) == 1
