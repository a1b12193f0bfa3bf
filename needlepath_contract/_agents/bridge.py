"""Use either kind of client from either kind of code. Context variables carry over both ways."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from needlepath_contract import AsyncClient, Client, ConfigurationError, Selection

AnyClient = Client | AsyncClient
Result = TypeVar("Result")

# By process id, because a forked child has its parent's loop but not the thread that ran it.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_loops_lock = threading.Lock()


def check_settings(client: object, budget: object) -> None:
    """Refuse now what would otherwise fail every call, and so never trim anything."""
    if not isinstance(client, Client | AsyncClient):
        found = type(client).__name__
        raise ConfigurationError(f"client must be a Client or an AsyncClient, not {found}")
    if type(budget) is not int or budget < 1:
        raise ConfigurationError("budget must be a whole number of tokens, 1 or more")


def select(client: AnyClient, *, raising: bool = False, **request: Any) -> Selection:
    """The client's `try_select`, or its `select` if `raising`."""
    if isinstance(client, AsyncClient):
        return wait_for(aselect(client, raising=raising, **request))
    return client.select(**request) if raising else client.try_select(**request)


async def aselect(client: AnyClient, *, raising: bool = False, **request: Any) -> Selection:
    """`select`, without blocking the event loop."""
    if isinstance(client, Client):
        return await asyncio.to_thread(select, client, raising=raising, **request)
    return await (client.select(**request) if raising else client.try_select(**request))


def wait_for(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine from sync code, even from code that an event loop is running.

    All such calls share one background loop, because a client's connections belong to a loop.
    """
    future = asyncio.run_coroutine_threadsafe(coroutine, _background_loop())
    try:
        return future.result()
    finally:
        future.cancel()  # For a caller that was interrupted.


def _background_loop() -> asyncio.AbstractEventLoop:
    process = os.getpid()
    with _loops_lock:
        if process not in _loops:
            loop = _loops[process] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="needlepath", daemon=True).start()
        return _loops[process]
