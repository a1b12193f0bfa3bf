"""Blocking waits that end at a deadline, which is a moment on the clock of `now`."""

import concurrent.futures
import contextvars
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_LONGEST_WAIT = 0.25


def now() -> float:
    """The monotonic clock, read so that a test which freezes time does not stop deadlines.

    freezegun gives `time.monotonic()` a frozen or the real value, depending on who calls it.
    """
    if sys.platform == "win32":
        return time.monotonic()
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def time_left(deadline: float) -> float:
    """The seconds until the deadline. Raises `TimeoutError` if there are none."""
    seconds = deadline - now()
    if seconds <= 0:
        raise TimeoutError
    return seconds


def short_waits(deadline: float) -> Iterator[float]:
    """The time left, in short pieces.

    Python sees a Ctrl-C that lands just before a blocking call only when that call returns, so no
    wait may be long.
    """
    seconds = deadline - now()
    while seconds > 0:
        yield min(seconds, _LONGEST_WAIT)
        seconds = deadline - now()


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
