"""Send one request and await its reply.

The default transport is aiohttp's. httpx's async pool slows down with many connections, and loses
them for good when calls are cancelled.
"""

import asyncio
import io
import os
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from typing import cast

import aiohttp
import httpx

from needlepath_contract._http.pool import IDLE_SECONDS, MAX_CONNECTIONS
from needlepath_contract._http.reply import Collector, Reply, failure, limit_time, time_left
from needlepath_contract._http.target import Target, adopt

_SMALL_BODY = 1024 * 1024
_Key = tuple[int, asyncio.AbstractEventLoop]


class AsyncSender:
    """Safe to use from any number of event loops, and after a fork."""

    def __init__(
        self,
        target: Target,
        *,
        max_response_bytes: int,
        ssl_context: ssl.SSLContext | None = None,
        own: httpx.AsyncClient | httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._target, self._limit = target, max_response_bytes
        self._via = own or _Aiohttp(target.tls(ssl_context), target.proxy())

    async def aclose(self) -> None:
        if isinstance(self._via, _Aiohttp):
            await self._via.aclose()

    async def send(self, request: httpx.Request, deadline: float) -> Reply:
        try:
            limit_time(request, deadline)
            async with asyncio.timeout(time_left(deadline)):
                return await self._fetch(request)
        except Exception as error:
            failed = failure(error, self._target.name)
        raise failed

    async def _fetch(self, request: httpx.Request) -> Reply:
        if isinstance(self._via, httpx.AsyncClient):
            request = adopt(self._via, request)
            response = await self._via.send(request, stream=True, auth=None, follow_redirects=False)
        else:
            response = await self._via.handle_async_request(request)
        try:
            with (body := Collector(response, self._limit)):
                if response.is_stream_consumed:
                    body.add(response.content)
                else:
                    async for chunk in cast(httpx.AsyncByteStream, response.stream):
                        body.add(chunk)
            return body.reply()
        finally:
            await response.aclose()


class _Aiohttp(httpx.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext | None, proxy: str | None) -> None:
        self._tls, self._proxy = tls, proxy
        # A child keeps its parent's entries: closing them would disturb the parent's loop.
        self._sessions: dict[_Key, tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        key = (os.getpid(), asyncio.get_running_loop())
        if key not in self._sessions:
            await self._open(key)
        body = request.content
        response = await self._sessions[key][0].request(
            request.method,
            str(request.url),
            headers=request.headers.multi_items(),
            data=(body or None) if len(body) < _SMALL_BODY else io.BytesIO(body),
            allow_redirects=False,
            proxy=self._proxy,
        )
        return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def _open(self, key: _Key) -> None:
        for pid, loop in list(self._sessions):
            if pid == key[0] and loop.is_closed():
                self._sessions.pop((pid, loop), None)
        connector = aiohttp.TCPConnector(
            ssl=self._tls or True, limit=MAX_CONNECTIONS, keepalive_timeout=IDLE_SECONDS
        )
        session = aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )
        self._sessions[key] = (session, keeper := _keep(session))
        await anext(keeper)

    async def aclose(self) -> None:
        if entry := self._sessions.pop((os.getpid(), asyncio.get_running_loop()), None):
            await entry[1].aclose()


async def _keep(session: aiohttp.ClientSession) -> AsyncGenerator[None, None]:
    """`asyncio.run` finishes every async generator, so the session ends with its loop."""
    async with session:
        yield


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.content.iter_any()

    async def aclose(self) -> None:
        self._response.release()  # This closes a connection whose body was not read to its end.
