"""Send one request and await its reply."""

import asyncio
import functools
import ssl
import weakref

import httpx

from needlepath_contract._http.async_network import AsyncConnection
from needlepath_contract._http.clients import NoCookies, OwnClient, set_timeouts
from needlepath_contract._http.deadline import time_left
from needlepath_contract._http.failures import is_fault, recover_response, to_our_error
from needlepath_contract._http.logs import redacted_logs
from needlepath_contract._http.pool import MAX_CONNECTIONS, Pool
from needlepath_contract._http.reply import (
    Reply,
    ReplyBuilder,
    content_already_read,
    release_request,
)
from needlepath_contract._http.target import Target


class AsyncSender:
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
            own = httpx.AsyncClient(transport=own, cookies=NoCookies())
        self._own = None if own is None else OwnClient(own)
        self._route = target.route(ssl_context) if own is None else target.bare_route()
        self._pool = Pool(functools.partial(AsyncConnection, self._route))
        self._limiters = weakref.WeakValueDictionary[int, asyncio.Semaphore]()
        self._max_response_bytes = max_response_bytes

    @property
    def works_on_any_loop(self) -> bool:
        """A caller's own connections belong to the loop that opened them."""
        return self._own is None

    async def send(self, request: httpx.Request, deadline: float) -> Reply:
        """Make one attempt, which ends by `deadline`."""
        try:
            async with asyncio.timeout(time_left(deadline)):
                with redacted_logs():
                    return await self._exchange(request, deadline)
        except Exception as error:
            if not is_fault(error):
                raise
            failure = to_our_error(error, self._route.name)
        raise failure

    async def aclose(self) -> None:
        """Close our connections. Calls in flight finish first."""
        self._pool.close()

    async def _exchange(self, request: httpx.Request, deadline: float) -> Reply:
        if self._own:
            return await self._fetch(self._own.client, self._own.adopt(request), deadline)

        pool = self._pool = self._pool.renewed()
        async with self._limiter():
            with pool.lend() as connection:
                connection.deadline = deadline
                return await self._fetch(connection.client, request, deadline)

    def _limiter(self) -> asyncio.Semaphore:
        """The running loop's semaphore. Only its calls hold it, so that we keep no loop alive."""
        loop_id = id(asyncio.get_running_loop())
        return self._limiters.setdefault(loop_id, asyncio.Semaphore(MAX_CONNECTIONS))

    async def _fetch(
        self, client: httpx.AsyncClient, request: httpx.Request, deadline: float
    ) -> Reply:
        set_timeouts(request, deadline)
        try:
            response = await client.send(request, stream=True, auth=None, follow_redirects=False)
        except Exception as error:
            response = recover_response(error, request)

        try:
            builder = ReplyBuilder(response, self._max_response_bytes)
            with builder.reading():
                if response.is_closed:
                    builder.add(content_already_read(response))
                else:
                    async for chunk in response.aiter_raw():
                        builder.add(chunk)
            return builder.build()
        finally:
            await response.aclose()
            release_request(response)
