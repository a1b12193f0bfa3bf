"""Send one request, and await its reply until the deadline."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator
from typing import Any

import httpcore
import httpx

from needlepath_contract._http.base import MAX_CONNECTIONS, BaseSender, NoCookies
from needlepath_contract._http.deadline import now, time_left
from needlepath_contract._http.errors import redacting_logs, timeout_error
from needlepath_contract._http.reply import Reply, ReplyBuilder, response_in

_SMALL_BODY_BYTES = 64 * 1024


class _Connection(httpx.AsyncClient):
    """A stock client that keeps no cookies, and can be cancelled while it connects."""

    cookies: Any = NoCookies()
    network_stream: httpcore.AsyncNetworkStream | None = None

    def watch(self, request: httpx.Request) -> None:
        """Note the stream that `request` opens, if it does. httpcore calls `trace` at each step."""

        async def trace(step: str, details: dict[str, Any]) -> None:
            if isinstance(stream := details.get("return_value"), httpcore.AsyncNetworkStream):
                self.network_stream = stream
            elif step == "http11.send_request_headers.started":
                if details["request"].method == b"CONNECT":  # To a proxy. Ours comes next.
                    return
                extensions.pop("trace", None)  # Tracing the other steps would only take time.
                if self.network_stream and 0 < len(request.content) <= _SMALL_BODY_BYTES:
                    _join_next_two_writes(self.network_stream)

        extensions = request.extensions = {"trace": trace}  # No timeouts: `send` has its own.

    async def aclose(self) -> None:
        if self.network_stream:  # httpcore leaves it open when a TLS handshake is cancelled.
            await self.network_stream.aclose()
        await super().aclose()


def _join_next_two_writes(stream: Any) -> None:
    """httpcore writes the headers and the body apart, and each write takes a turn of the loop."""

    async def hold(headers: bytes, timeout: float | None = None) -> None:
        async def write_both(body: bytes, timeout: float | None = None) -> None:
            del stream.write  # The stream's own method shows again.
            await stream.write(headers + body, timeout)

        stream.write = write_both

    stream.write = hold


class AsyncSender(BaseSender[httpx.AsyncClient, "_Pool"]):
    """Safe to share between event loops, and to use after a fork or after `aclose`."""

    _connection_class = _Connection

    async def send(self, request: httpx.Request, deadline: float) -> Reply:
        """Make one attempt, which ends by `deadline`."""
        timer = asyncio.timeout(deadline - now())
        try:
            async with timer:
                with redacting_logs.set(True):
                    return await self._exchange(request, deadline)
        except Exception as error:
            failure = (
                timeout_error(self._destination) if timer.expired() else self._translate(error)
            )
        raise failure

    async def aclose(self) -> None:
        """Close our connections. Calls in flight finish first."""
        pool = self._pools.get((os.getpid(), asyncio.get_running_loop()))
        self._pools.clear()  # The other loops close theirs: see `_Pool`.
        if pool:
            await pool.closer.aclose()

    async def _pool_of_this_loop(self) -> _Pool:
        key = (os.getpid(), asyncio.get_running_loop())
        pool = self._pools.get(key)
        if pool is None:
            # Some programs make a loop for each call, and never close it. Do not keep those alive.
            for other_key, other in self._pools.copy().items():
                if not other.loop.is_running():
                    self._pools.pop(other_key, None)
            pool = self._pools[key] = _Pool()
            await anext(pool.closer)
        return pool

    async def _exchange(self, request: httpx.Request, deadline: float) -> Reply:
        seconds = time_left(deadline)
        if self.own:
            return await self._fetch(self.own, self._adopt(self.own, request, seconds))

        pool = await self._pool_of_this_loop()
        async with pool.semaphore:
            connection = pool.idle.pop() if pool.idle else _Connection(**self._client_options)
            connection.watch(request)
            try:
                reply = await self._fetch(connection, request)
            except BaseException:
                await connection.aclose()
                await _close_all(pool.idle)
                raise
            pool.idle.append(connection)
            if pool not in self._pools.values():  # It was closed during this call.
                await _close_all(pool.idle)
            return reply

    async def _fetch(self, client: httpx.AsyncClient, request: httpx.Request) -> Reply:
        try:
            response = await client.send(request, stream=True, auth=None, follow_redirects=False)
        except httpx.HTTPStatusError as error:
            response = response_in(error, request)

        builder = ReplyBuilder(response, self._max_response_bytes)
        async with contextlib.aclosing(response):
            with builder.reading():
                if not response.is_closed:
                    async for chunk in response.aiter_raw():
                        builder.add(chunk)
        return builder.build()


class _Pool:
    """The connections of one event loop in one process. No other can use them, or close them.

    asyncio has no hook for the end of a loop, but it does close async generators: when the loop
    shuts down, and, on their own loop, when they are dropped. So `closer` is one.
    """

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.semaphore = asyncio.Semaphore(MAX_CONNECTIONS)
        self.idle: list[_Connection] = []
        self.closer = _close_at_the_end(self.idle)


async def _close_at_the_end(connections: list[_Connection]) -> AsyncGenerator[None]:
    try:
        yield
    finally:
        await _close_all(connections)


async def _close_all(connections: list[_Connection]) -> None:
    # Take them all first, since other calls go on adding theirs while we wait.
    for connection in [connections.pop() for _ in range(len(connections))]:
        await connection.aclose()
