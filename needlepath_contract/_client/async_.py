"""The async client."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, Self

import httpx

from needlepath_contract._client import calls
from needlepath_contract._client.calls import Calls, P
from needlepath_contract._client.retry import Flow, T
from needlepath_contract.errors import ConfigurationError, NeedlepathError


def _driven(
    call: Callable[Concatenate[Any, P], Flow[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(call, assigned=["__doc__"])
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        flow, result = call(self, *args, **kwargs), None
        while True:
            try:
                step = flow.send(result)
            except StopIteration as stop:
                value: T = stop.value
                return value
            if isinstance(step, tuple):
                try:
                    result = await self._wire.send(*step)
                except NeedlepathError as error:
                    result = error
            else:
                await asyncio.sleep(step)

    return method


class AsyncClient(Calls[httpx.AsyncClient, httpx.AsyncBaseTransport]):
    """`Client` for asyncio. One instance can serve any number of event loops."""

    select = _driven(calls.select)
    try_select = _driven(calls.try_select)
    report_outcome = _driven(calls.report_outcome)
    health = _driven(calls.health)
    operating_points = _driven(calls.operating_points)

    def _connect(
        self, limit: int, own: httpx.AsyncClient | httpx.AsyncBaseTransport | None
    ) -> None:
        # Imported here, so that a program that only names this class does not load aiohttp.
        from needlepath_contract._http.async_ import AsyncSender

        if not isinstance(own, httpx.AsyncClient | httpx.AsyncBaseTransport | None):
            raise ConfigurationError("AsyncClient takes an httpx.AsyncClient or an async transport")
        self._wire = AsyncSender(
            self._target, max_response_bytes=limit, ssl_context=self._ssl_context, own=own
        )

    async def aclose(self) -> None:
        """Close this event loop's connections."""
        await self._wire.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
