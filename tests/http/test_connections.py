"""How connections are opened, kept and closed."""

import asyncio
import gc
import socket
import ssl
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest

import needlepath_contract as np
from tests.network import (
    SHORT,
    answer_together,
    drip,
    helper_threads,
    open_connections,
    own_client,
    select_side_by_side,
    set_proxy,
    stall,
    tunnel_to,
    wait_until,
)
from tests.support import CALL, KEY, LABEL, ORIGINAL, SELECTED, answer, http


@pytest.fixture(autouse=True)
def trusted(tls, monkeypatch):
    set_proxy(monkeypatch, None)
    monkeypatch.setenv("SSL_CERT_FILE", tls.ca_file)


@pytest.fixture(params=["plain", "tls", "proxy", "tls proxy"])
def reachable(request, peer, tls, monkeypatch):
    """Makes a server. A test that uses this runs once for each way of reaching one."""

    def make(*steps):
        server = peer(*steps, tls=None if request.param == "plain" else tls.server)
        if "proxy" in request.param:
            proxy = peer(tunnel_to(server), tls=tls.server if "tls" in request.param else None)
            set_proxy(monkeypatch, proxy.url)
        return server

    return make


@pytest.fixture
def resolver(monkeypatch):
    """Answers for "localhost" with `addresses`, once `working` is set."""
    state = SimpleNamespace(addresses=["127.0.0.1"], working=threading.Event())
    state.working.set()
    real_lookup = socket.getaddrinfo

    def look_up(host, port, *args, **kwargs):
        if host not in ("localhost", b"localhost"):
            return real_lookup(host, port, *args, **kwargs)
        state.working.wait(60)
        if not state.addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (ip, port)) for ip in state.addresses]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    yield state
    state.working.set()


def by_name(server):
    return SimpleNamespace(url=f"http://localhost:{server.port}")


def test_a_connection_is_reused_until_the_server_closes_it(connect, peer):
    server = peer()
    client = connect(server, max_retries=0)
    assert [client.select(**CALL).context for _ in range(5)] == [SELECTED] * 5
    assert len(server.sockets) == 1
    server.hang_up()
    wait_until(lambda: open_connections(server) == 0)
    assert client.select(**CALL).context == SELECTED


def test_a_dripped_reply_times_out_and_is_hung_up_on(connect, reachable):
    server = reachable(answer(), answer(), lambda seen: drip(http(200, x_pad="a" * 10_000)))
    client = connect(server, max_retries=0)
    assert [client.select(**CALL).context for _ in range(2)] == [SELECTED] * 2
    assert len(server.sockets) == 1

    assert type(client.try_select(**CALL, timeout=SHORT).error) is np.RequestTimeoutError
    wait_until(lambda: open_connections(server) == 0)


@pytest.mark.parametrize(("own", "start"), [(True, 0), (False, 80)], ids=["headers", "body"])
def test_abandoned_calls_end_and_do_not_starve_later_ones(peer, stack, own, start):
    server = peer(lambda seen: drip(http(200, b" " * 10_000, x_pad="a" * 10_000 * own), start))
    before = helper_threads()
    options = {"http_client": stack.enter_context(httpx.Client(trust_env=False))} if own else {}
    with np.Client(KEY, server.url, LABEL, circuit_breaker=False, **options) as client:
        selections = select_side_by_side(client, 140, timeout=0.3)
        assert {type(selection.error) for selection in selections} == {np.RequestTimeoutError}
        wait_until(lambda: helper_threads() <= before and open_connections(server) == 0)
        server.steps = [answer()]
        assert client.select(**CALL).context == SELECTED


def test_a_callers_client_keeps_its_own_timeouts_on_a_connection_that_we_opened(peer):
    server = peer(answer(), http(204), [])
    with httpx.Client(trust_env=False, timeout=30) as own:
        assert np.Client(KEY, server.url, LABEL, http_client=own, timeout=60).select(**CALL).applied
        assert own.get(server.url).status_code == 204
        with pytest.raises(httpx.ReadTimeout):
            own.get(server.url, timeout=0.001)
    assert len(server.sockets) == 1


def test_the_threads_of_abandoned_calls_are_capped(peer, resolver, monkeypatch):
    monkeypatch.setattr("needlepath_contract._http.sync._MAX_THREADS", 3)
    before = helper_threads()
    client = np.Client(KEY, by_name(peer()).url, LABEL, max_retries=0, circuit_breaker=False)
    resolver.working.clear()
    wait_until(lambda: "stuck" in str(client.try_select(**CALL, timeout=0.02).error))
    assert len(helper_threads() - before) == 3

    resolver.working.set()
    wait_until(lambda: helper_threads() <= before)
    assert client.select(**CALL).context == SELECTED


def test_a_large_request_and_reply_arrive_whole(connect, peer, tls):
    server = peer(answer(padding="p" * 300_000), tls=tls.server)
    text = "0123456789" * 120_000
    selection = connect(server, timeout=60).select(text=text, task="x", budget=12)
    assert (server.seen[0].json["text"], len(selection.raw["padding"])) == (text, 300_000)


def test_a_reply_that_nobody_asked_for_is_not_applied(connect, peer):
    server = peer(lambda seen: answer()(seen) + answer(rendered_context="stale")(seen), answer())
    client = connect(server, max_retries=0)
    assert client.select(**CALL).context == SELECTED
    assert client.try_select(**CALL).context in (ORIGINAL, SELECTED)


def test_a_slow_connection_and_a_slow_handshake_are_waited_for(peer, tls, monkeypatch):
    server, create_connection = peer(tls=tls.server), socket.create_connection
    handshakes = []

    def slowly(address, timeout, **options):
        if timeout < 1:
            time.sleep(timeout)
            raise TimeoutError
        return create_connection(address, timeout, **options)

    monkeypatch.setattr(socket, "create_connection", slowly)
    monkeypatch.setattr("needlepath_contract._http.sync._FIRST_CONNECT_SECONDS", 0.05)
    monkeypatch.setattr(tls.server, "sni_callback", lambda *_: handshakes.append(time.sleep(0.1)))

    with np.Client(KEY, server.url, LABEL, timeout=60, max_retries=0) as client:
        assert client.select(**CALL).context == SELECTED
        monkeypatch.setattr(socket, "create_connection", create_connection)
        client.close()
        handshakes.clear()
        assert client.select(**CALL).context == SELECTED
    assert (len(server.seen), len(handshakes)) == (2, 1)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_refusal_in_the_middle_of_an_upload_is_read(tls, stack, scheme):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(30)

    def refuse():
        sock, _ = listener.accept()
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with tls.server.wrap_socket(sock, server_side=True) if scheme == "https" else sock as sock:
            sock.recv(1000)
            sock.sendall(http(413))

    threading.Thread(target=refuse, daemon=True).start()
    client = np.Client(KEY, f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", LABEL)
    with pytest.raises(np.RequestTooLargeError) as caught:
        client.select(text="a" * 6_000_000, task="x", budget=9)
    assert caught.value.status == 413


def test_no_cookie_passes_from_one_call_to_the_next(connect, peer):
    server = peer(lambda seen: http(200, seen.reply(), set_cookie="tenant=a"))
    ours = connect(server)
    theirs = connect(server, http_client=own_client(connect, cookies={"gate": "open"}))
    for client in (ours, ours, theirs, theirs):
        client.select(**CALL)
    cookies = [seen.headers.get("cookie") for seen in server.seen]
    assert cookies == [None, None, "gate=open", "gate=open"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs 127.0.0.2, and Linux's backlog")
def test_the_next_address_is_tried(connect, peer, resolver, stack):
    server = peer()
    resolver.addresses = ["127.0.0.2", "127.0.0.1"]
    first = stack.enter_context(socket.socket())
    first.bind(("127.0.0.2", server.port))
    first.listen(0)  # A listener drops packets when its backlog is full.
    stack.enter_context(socket.create_connection(first.getsockname(), timeout=30))

    assert connect(by_name(server), max_retries=0).select(**CALL).context == SELECTED


def test_an_unknown_host_is_named_and_not_remembered(connect, peer, resolver):
    client = connect(by_name(peer()), max_retries=0)
    resolver.addresses = []
    assert "host name was not found" in str(client.try_select(**CALL).error)
    resolver.addresses = ["127.0.0.1"]
    assert client.select(**CALL).context == SELECTED


def test_a_host_name_that_no_socket_takes_is_refused():
    with pytest.raises(np.ConfigurationError, match="base_url"):
        np.Client(KEY, "https://staging..example", LABEL)


def test_the_timeout_bounds_a_stalled_resolver(connect, peer, resolver):
    client = connect(by_name(peer()), circuit_breaker=False)
    resolver.working.clear()
    selections = select_side_by_side(client, 10, timeout=SHORT)
    assert {type(selection.error) for selection in selections} == {np.RequestTimeoutError}

    resolver.working.set()
    assert client.select(**CALL).context == SELECTED


def test_a_request_is_not_sent_once_its_caller_has_given_up(peer, resolver):
    server, before = peer(), helper_threads()
    with np.Client(KEY, by_name(server).url, LABEL) as client:
        resolver.working.clear()
        assert type(client.try_select(**CALL, timeout=SHORT).error) is np.RequestTimeoutError
        resolver.working.set()
    wait_until(lambda: helper_threads() <= before)
    assert not server.seen


def test_a_process_that_cannot_start_a_thread_gets_its_context(peer, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    client = np.Client(KEY, peer().url, LABEL, max_retries=0)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        selection = client.try_select(**CALL)
    assert (selection.context, type(selection.error)) == (ORIGINAL, np.TransportError)
    assert "thread" in str(selection.error)
    assert client.select(**CALL).context == SELECTED


def test_idle_connections_that_die_silently_cost_one_timeout(connect, peer):
    server = peer(answer_together(10))
    client = connect(server, timeout=60, max_retries=0)
    select_side_by_side(client, 10)
    dead = list(server.sockets)
    server.steps = [lambda seen: stall(seen) if seen.sock in dead else answer()(seen)]

    assert type(client.try_select(**CALL, timeout=SHORT).error) is np.RequestTimeoutError
    assert client.select(**CALL, timeout=10).context == SELECTED


@pytest.mark.filterwarnings("ignore")  # Python warns of each loop and socket that it has to close.
def test_loops_that_are_never_closed_do_not_pile_up(peer):
    server = peer()
    client = np.AsyncClient(KEY, server.url, LABEL, max_retries=0)
    loops = weakref.WeakSet()
    for _ in range(5):
        loops.add(loop := asyncio.new_event_loop())
        assert loop.run_until_complete(client.select(**CALL)).context == SELECTED
    gc.collect()
    assert set(loops) == {loop}
    loop.run_until_complete(client.aclose())
    loop.close()
    wait_until(lambda: open_connections(server) == 0)


def test_connections_and_threads_end_with_their_client_or_their_loop(peer, recwarn):
    server, before = peer(), helper_threads()
    np.Client(KEY, server.url, LABEL).select(**CALL)
    asyncio.run(np.AsyncClient(KEY, server.url, LABEL).select(**CALL))
    kept = np.AsyncClient(KEY, server.url, LABEL)
    assert [asyncio.run(kept.select(**CALL)).context for _ in range(2)] == [SELECTED] * 2
    gc.collect()
    wait_until(lambda: open_connections(server) == 0 and helper_threads() <= before)
    assert not [warning for warning in recwarn if str(server.port) in str(warning.message)]


def test_closing_reaches_the_connections_of_another_loop(peer):
    server = peer()
    client = np.AsyncClient(KEY, server.url, LABEL)

    async def run():
        assert (await client.select(**CALL)).context == SELECTED
        await asyncio.to_thread(asyncio.run, client.aclose())
        await asyncio.to_thread(wait_until, lambda: open_connections(server) == 0)

    asyncio.run(run())


def test_calls_past_the_128th_wait_within_their_timeout_and_closing_lets_all_finish(connect, peer):
    closed = threading.Event()
    server = peer(lambda seen: closed.wait(60) and answer()(seen))
    client = connect(server, timeout=60)

    def call(**options):
        if connect.is_async:
            return client.client.try_select(**CALL, **options)
        return asyncio.to_thread(client.try_select, **CALL, **options)

    async def run():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(132))
        everything = asyncio.gather(*(call() for _ in range(130)))
        await asyncio.to_thread(wait_until, lambda: len(server.seen) == 128)
        assert type((await call(timeout=SHORT)).error) is np.RequestTimeoutError
        await client.client.aclose() if connect.is_async else client.close()
        closed.set()
        return await everything

    assert [selection.context for selection in asyncio.run(run())] == [SELECTED] * 130
    assert len({seen.body for seen in server.seen}) == len(server.seen) == 130
    # A caller that was slow to start may have begun its call after `close`.
    wait_until(lambda: open_connections(server) <= (0 if connect.is_async else 2))
    assert client.select(**CALL).context == SELECTED


def test_a_certificate_must_be_trusted_and_name_the_host(connect, peer, tls, monkeypatch):
    server = peer(tls=tls.server)
    assert connect(server).select(**CALL).context == SELECTED
    misnamed = connect(server, base_url=f"https://localhost:{server.port}", max_retries=0)
    assert "not trusted" in str(misnamed.try_select(**CALL).error)

    monkeypatch.delenv("SSL_CERT_FILE")
    selection = connect(server, max_retries=0).try_select(**CALL)
    assert selection.context == ORIGINAL and "not trusted" in str(selection.error)


@pytest.mark.parametrize("proxy_scheme", [None, "https"])
def test_ssl_context_alone_says_who_is_trusted(connect, peer, tls, monkeypatch, proxy_scheme):
    server = peer(tls=tls.server)
    if proxy_scheme:
        proxy = peer(tunnel_to(server), tls=tls.server)
        set_proxy(monkeypatch, proxy.url)

    nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    selection = connect(server, ssl_context=nobody, max_retries=0).try_select(**CALL)
    assert "not trusted" in str(selection.error)

    monkeypatch.delenv("SSL_CERT_FILE")
    ours = ssl.create_default_context(cafile=tls.ca_file)
    assert connect(server, ssl_context=ours).select(**CALL).context == SELECTED


def test_the_proxy_variables(connect, peer, tls, monkeypatch):
    server = peer(tls=tls.server)
    proxy = peer(tunnel_to(server))
    monkeypatch.setenv("HTTPS_PROXY", f"user:p%40ss@127.0.0.1:{proxy.port}")
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert connect(server).select(**CALL).context == SELECTED
    assert connect(peer()).select(**CALL).context == SELECTED
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert connect(server).select(**CALL).context == SELECTED

    assert [seen.line for seen in proxy.seen] == [f"CONNECT 127.0.0.1:{server.port} HTTP/1.1"]
    assert proxy.seen[0].headers["proxy-authorization"] == "Basic dXNlcjpwQHNz"
    assert "authorization" not in proxy.seen[0].headers
    assert "proxy-authorization" not in server.seen[0].headers


@pytest.mark.parametrize(
    ("step", "error", "words"),
    [
        (http(407), np.ProxyError, "407 Proxy Authentication Required"),
        (http(502), np.TransportError, "502 Bad Gateway"),
        (None, np.TransportError, "closed early"),
        (lambda seen: drip(http(200)), np.RequestTimeoutError, "timeout"),
    ],
)
def test_a_proxy_that_fails_is_named(connect, peer, tls, monkeypatch, step, error, words):
    set_proxy(monkeypatch, f"http://user:s3cret@127.0.0.1:{peer(step).port}")
    timeout = SHORT if error is np.RequestTimeoutError else 60
    selection = connect(peer(tls=tls.server), max_retries=0, timeout=timeout).try_select(**CALL)
    assert (selection.context, type(selection.error)) == (ORIGINAL, error)
    assert words in str(selection.error) and "proxy 127.0.0.1" in str(selection.error)
    assert "s3cret" not in str(selection.error)


def test_a_proxys_refusal_is_not_retried(connect, peer, tls, monkeypatch):
    proxy = peer(http(407))
    set_proxy(monkeypatch, proxy.url)
    with pytest.raises(np.ProxyError):
        connect(peer(tls=tls.server)).select(**CALL)
    assert len(proxy.seen) == 1
