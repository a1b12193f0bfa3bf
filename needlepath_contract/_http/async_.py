"""Send one request, and await its reply until the deadline."""

import asyncio
import math
import os
import ssl
import weakref
from collections.abc import AsyncGenerator
from typing import Any

import httpcore
import httpx

from needlepath_contract._http.base import MAX_CONNECTIONS, BaseSender, NoCookies, Pool, look_up
from needlepath_contract._http.deadline import now, time_left
from needlepath_contract._http.errors import redacted_logs, timeout_error
from needlepath_contract._http.reply import Reply, ReplyBuilder, response_in
from needlepath_contract._http.target import Target

_NO_TIMEOUT = httpx.Timeout(None)  # `asyncio.timeout` covers the whole attempt.


class _Connection(httpx.AsyncClient):
    """A stock client that keeps no cookies, and knows the stream that it has opened."""

    cookies: Any = NoCookies()
    network_stream: httpcore.AsyncNetworkStream | None = None

    async def on_event(self, event: str, info: dict[str, Any]) -> None:
        """httpcore's `trace` extension calls this at each step of a request."""
        if event == "connection.connect_tcp.started":
            await asyncio.wrap_future(look_up(info["host"], info["port"]))
            self._cancellations_before = _cancellations()
        elif event == "connection.connect_tcp.complete":
            self.network_stream = info["return_value"]
            # Older versions of anyio lose a cancellation that comes just as they connect, and
            # with it our deadline.
            if _cancellations() > self._cancellations_before:
                raise asyncio.CancelledError

    async def aclose(self) -> None:
        if self.network_stream:  # httpcore leaves it open when a TLS handshake is cancelled.
            await self.network_stream.aclose()
        await super().aclose()


def _cancellations() -> int:
    task = asyncio.current_task()
    return task.cancelling() if task else 0


class AsyncSender(BaseSender[httpx.AsyncClient]):
    """Safe to share between event loops, and to use after a fork or after `aclose`."""

    def __init__(
        self,
        target: Target,
        *,
        max_response_bytes: int,
        ssl_context: ssl.SSLContext | None = None,
        own: httpx.AsyncClient | httpx.AsyncBaseTransport | None = None,
    ) -> None:
        if isinstance(own, httpx.AsyncBaseTransport):
            own = _Connection(transport=own)
        super().__init__(target, max_response_bytes, ssl_context, own)
        self._sessions: dict[tuple[int, asyncio.AbstractEventLoop], _Session] = {}
        # When a client is dropped, this leaves each loop to close its own sockets. Otherwise the
        # garbage collector could close them first, while the loop still refers to them.
        weakref.finalize(self, self._sessions.clear)

    @property
    def works_on_any_loop(self) -> bool:
        """A caller's own connections belong to the loop that opened them."""
        return self._own is None

    async def send(self, request: httpx.Request, deadline: float) -> Reply:
        """Make one attempt, which ends by `deadline`."""
        timer = asyncio.timeout(deadline - now())
        try:
            async with timer:
                with redacted_logs():
                    return await self._exchange(request, deadline)
        except Exception as error:
            has_expired = timer.expired()
            failure = timeout_error(self._destination) if has_expired else self._translate(error)
            if failure is None:
                raise
        raise failure

    async def aclose(self) -> None:
        """Close our connections. Calls in flight finish first."""
        session = self._sessions.get((os.getpid(), asyncio.get_running_loop()))
        self._sessions.clear()  # The other loops close theirs: see `_Session`.
        if session:
            await session.closer.aclose()

    async def _session(self) -> "_Session":
        key = (os.getpid(), asyncio.get_running_loop())
        session = self._sessions.get(key)
        if session is None:
            # Some programs make a loop for each call, and never close it. Do not keep those alive.
            for process_id, loop in list(self._sessions):
                if not loop.is_running():
                    self._sessions.pop((process_id, loop), None)
            session = self._sessions[key] = _Session()
            await anext(session.closer)
        return session

    async def _exchange(self, request: httpx.Request, deadline: float) -> Reply:
        seconds = time_left(deadline)
        if self._own:
            return await self._fetch(self._own, self._adopt(self._own, request, seconds))

        session = await self._session()
        async with session.semaphore:
            pool, started = session.pool, now()
            connection = pool.take() or _Connection(**self._client_options)
            request.extensions = {"timeout": _NO_TIMEOUT.as_dict(), "trace": connection.on_event}
            try:
                reply = await self._fetch(connection, request)
            except BaseException:
                await connection.aclose()
                await _close_idle(pool, idle_before=started)
                raise
            pool.put(connection)
            if pool.is_closed:
                await _close_idle(pool)
            return reply

    async def _fetch(self, client: httpx.AsyncClient, request: httpx.Request) -> Reply:
        try:
            response = await client.send(request, stream=True, auth=None, follow_redirects=False)
        except httpx.HTTPStatusError as error:
            response = response_in(error, request)

        builder = ReplyBuilder(response, self._max_response_bytes)
        try:
            with builder.reading():
                if not response.is_closed:
                    async for chunk in response.aiter_raw():
                        builder.add(chunk)
        finally:
            await response.aclose()
        return builder.build()


class _Session:
    """The connections of one event loop in one process. No other can use them, or close them.

    asyncio has no hook for the end of a loop, but it does close async generators: when the loop
    shuts down, and, on their own loop, when they are dropped. So `closer` is one.
    """

    def __init__(self) -> None:
        self.semaphore = asyncio.Semaphore(MAX_CONNECTIONS)
        self.pool: Pool[_Connection] = Pool()
        self.closer = _close_at_the_end(self.pool)


async def _close_at_the_end(pool: Pool[_Connection]) -> AsyncGenerator[None, None]:
    try:
        yield
    finally:
        pool.is_closed = True
        await _close_idle(pool)


async def _close_idle(pool: Pool[_Connection], idle_before: float = math.inf) -> None:
    for connection in pool.drain(idle_before):
        await connection.aclose()
