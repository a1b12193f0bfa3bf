"""Blocking waits that end at a deadline, which is a moment on `time.monotonic()`."""

import concurrent.futures
import contextvars
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_LONGEST_WAIT = 0.25


def time_left(deadline: float) -> float:
    """The seconds until the deadline. Raises `TimeoutError` if there are none."""
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise TimeoutError
    return seconds


def short_waits(deadline: float) -> Iterator[float]:
    """The time left, in short pieces.

    Python sees a Ctrl-C that lands just before a blocking call only when that call returns, so no
    wait may be long. The pieces are counted too, so that they end when a test freezes the clock.
    """
    seconds = deadline - time.monotonic()
    while seconds > 0:
        yield min(seconds, _LONGEST_WAIT)
        seconds = min(seconds - _LONGEST_WAIT, deadline - time.monotonic())


def start_thread(work: Callable[[], T]) -> Future[T]:
    """Run what cannot be timed out on a thread that can be left behind.

    An executor would not do, because Python waits for its threads at exit.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run,), name="needlepath", daemon=True).start()
    return future


def wait_for(future: Future[T], deadline: float) -> T:
    for seconds in short_waits(deadline):
        if concurrent.futures.wait([future], timeout=seconds).done:
            return future.result()
    raise TimeoutError
