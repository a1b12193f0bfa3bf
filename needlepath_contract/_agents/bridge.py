"""Use either kind of client from either kind of code. Context variables carry over both ways.

Blocking work runs on threads of our own. The event loop's default executor is small and belongs to
the application, which a slow service or cache would then hold up.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextvars import ContextVar
from functools import cache
from typing import Any

from needlepath_contract import AsyncClient, Client, ConfigurationError, Selection
from needlepath_contract._threads import start_thread

type AnyClient = Client | AsyncClient

# Of the coroutine that the current thread is working for, if there is one.
_callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("loop", default=None)
_caller_has_left: ContextVar[threading.Event | None] = ContextVar("has_left", default=None)


def check_settings(client: object, budget: object) -> None:
    """Refuse now what would otherwise fail every call, and so never trim anything."""
    if not isinstance(client, Client | AsyncClient):
        found = type(client).__name__
        raise ConfigurationError(f"client must be a Client or an AsyncClient, not {found}")
    if type(budget) is not int or budget < 1:
        raise ConfigurationError("budget must be a whole number of tokens, 1 or more")


def select(client: AnyClient, **request: Any) -> Selection:
    """The client's `try_select`, from sync code, even from code that an event loop is running."""
    if (has_left := _caller_has_left.get()) and has_left.is_set():
        raise CancelledError
    if isinstance(client, Client):
        return client.try_select(**request)
    loop = _callers_loop.get() or _background_loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(client.try_select(**request), loop)
    try:
        return future.result()
    finally:
        future.cancel()  # For a caller that was interrupted.


async def in_thread[**Given, Result](
    work: Callable[Given, Result], /, *args: Given.args, **kwargs: Given.kwargs
) -> Result:
    """Run blocking work. If it uses an `AsyncClient`, that runs on this loop.

    After a cancellation the work starts no new request. Those under way still finish.
    """
    loop, has_left = asyncio.get_running_loop(), threading.Event()

    def work_for_the_caller() -> Result:
        _callers_loop.set(loop)
        _caller_has_left.set(has_left)
        return work(*args, **kwargs)

    try:
        return await asyncio.wrap_future(start_thread(work_for_the_caller))
    finally:
        has_left.set()


@cache
def _background_loop(process: int) -> asyncio.AbstractEventLoop:
    """One loop for all sync callers, because an `AsyncClient`'s connections belong to a loop.

    A forked child has its parent's loop but not the thread that ran it, and so needs its own.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="needlepath", daemon=True).start()
    return loop
