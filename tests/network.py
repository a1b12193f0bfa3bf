"""What the tests of the HTTP layer share: slow servers, proxies, and calls made side by side."""

import asyncio
import os
import select
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support import CALL, answer

# Far past any deadline here. A call that waits for a stalled server shows up as a wrong result.
STALL = 20
# The timeout of a call that is meant to time out.
SHORT = 0.05


def drip(data, start=0):
    yield data[:start]
    for byte in data[start:]:
        time.sleep(SHORT / 2)
        yield bytes([byte])


def stall(seen):
    select.select([seen.sock], [], [], STALL)
    return answer()(seen)


def answer_together(count):
    """A step that answers nobody until `count` requests are in, so each has its own connection."""
    everyone = threading.Barrier(count)

    def step(seen):
        everyone.wait(60)
        return answer()(seen)

    return step


def tunnel_to(server):
    """The step that makes a peer a proxy."""

    def tunnel(seen):
        with socket.create_connection(("127.0.0.1", server.port), STALL) as far:
            yield b"HTTP/1.1 200 OK\r\n\r\n"
            while True:
                ready, _, _ = select.select([seen.sock, far], [], [], STALL)
                if not ready or not (data := ready[0].recv(65536)):
                    yield None
                (seen.sock if ready[0] is far else far).sendall(data)

    return tunnel


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def helper_threads():
    return {thread for thread in threading.enumerate() if thread.name == "needlepath"}


def open_connections(server):
    return sum(sock.fileno() >= 0 for sock in server.sockets)


def select_side_by_side(client, count, **options):
    """`count` calls of `try_select` at once, with a client from the `connect` fixture."""
    if not hasattr(client, "runner"):
        with ThreadPoolExecutor(count) as threads:
            return list(threads.map(lambda _: client.try_select(**CALL, **options), range(count)))

    async def gather():
        calls = [client.client.try_select(**CALL, **options) for _ in range(count)]
        return await asyncio.gather(*calls)

    return client.runner.run(gather())


def own_client(connect, on_response=None, **options):
    """An httpx client of the kind that `connect` needs. `on_response` is a plain function."""

    async def async_hook(response):
        on_response(response)

    if on_response:
        options["event_hooks"] = {"response": [async_hook if connect.is_async else on_response]}
    kind = httpx.AsyncClient if connect.is_async else httpx.Client
    # An empty context, because loading the usual certificates is slow.
    return kind(trust_env=False, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), **options)


def set_proxy(monkeypatch, url=None):
    """Name this proxy in the environment, and no other."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    if url:
        monkeypatch.setenv("HTTPS_PROXY", url)
