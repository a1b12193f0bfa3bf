"""Use either kind of client from either kind of code. Context variables carry over both ways.

Blocking work runs on threads of our own. The event loop's default executor is small and belongs to
the application, which a slow service or cache would then hold up.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from needlepath_contract import AsyncClient, Client, ConfigurationError, Selection

AnyClient = Client | AsyncClient
Result = TypeVar("Result")

# The loop of the coroutine that the current thread is working for, if there is one.
_callers_loop = contextvars.ContextVar[asyncio.AbstractEventLoop | None]("loop", default=None)


def check_settings(client: object, budget: object) -> None:
    """Refuse now what would otherwise fail every call, and so never trim anything."""
    if not isinstance(client, Client | AsyncClient):
        found = type(client).__name__
        raise ConfigurationError(f"client must be a Client or an AsyncClient, not {found}")
    if type(budget) is not int or budget < 1:
        raise ConfigurationError("budget must be a whole number of tokens, 1 or more")


def select(client: AnyClient, **request: Any) -> Selection:
    """The client's `try_select`, from sync code, even from code that an event loop is running."""
    if isinstance(client, Client):
        return client.try_select(**request)
    loop = _callers_loop.get() or _background_loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(_try_select(client, request), loop)
    try:
        return future.result()
    finally:
        future.cancel()  # For a caller that was interrupted.


async def aselect(client: AnyClient, **request: Any) -> Selection:
    """`select`, without blocking the event loop."""
    if isinstance(client, Client):
        return await in_thread(lambda: client.try_select(**request))
    return await client.try_select(**request)


async def in_thread(work: Callable[[], Result]) -> Result:
    """Run blocking work. If it uses an `AsyncClient`, that runs on this loop."""
    loop = asyncio.get_running_loop()

    def work_for_this_loop() -> Result:
        _callers_loop.set(loop)
        return work()

    return await asyncio.wrap_future(start(work_for_this_loop))


def start(work: Callable[[], Result]) -> Future[Result]:
    """Run `work` to its end on a new thread, which does not keep the program from exiting."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[run], name="needlepath", daemon=True).start()
    return future


async def _try_select(client: AsyncClient, request: dict[str, Any]) -> Selection:
    return await client.try_select(**request)


@cache
def _background_loop(process: int) -> asyncio.AbstractEventLoop:
    """One loop for all sync callers, because an `AsyncClient`'s connections belong to a loop.

    A forked child has its parent's loop but not the thread that ran it, and so needs its own.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="needlepath", daemon=True).start()
    return loop
