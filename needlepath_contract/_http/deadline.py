"""Deadlines, which are moments on the clock of `now`, and threads for work that may overrun one.

All the threads are daemons. An executor would not do, because Python waits for its threads at exit.
"""

import contextlib
import contextvars
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import httpx

from needlepath_contract.errors import TransportError

T = TypeVar("T")

_IDLE_SECONDS = 2.0


def now() -> float:
    """The monotonic clock, read in a way that freezegun does not freeze."""
    if sys.platform == "win32":
        return time.monotonic()
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def time_left(deadline: float) -> float:
    """The seconds until the deadline. Raises httpx's timeout error if there are none."""
    seconds = deadline - now()
    if seconds <= 0:
        raise httpx.TimeoutException("the deadline has passed")
    return seconds


def _start_daemon(work: Callable[[], None]) -> None:
    try:
        threading.Thread(target=work, name="needlepath", daemon=True).start()
    except RuntimeError as error:
        raise TransportError("this process cannot start another thread") from error


class HelperThreads:
    """Runs jobs on up to `limit` reused threads. Further jobs wait their turn."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._unfinished_jobs = 0
        self._idle_seconds = _IDLE_SECONDS

    def submit(self, work: Callable[[], T]) -> "queue.SimpleQueue[T | BaseException]":
        """Run `work` with the caller's context variables. The queue gets its result or error."""
        context = contextvars.copy_context()
        results: queue.SimpleQueue[T | BaseException] = queue.SimpleQueue()

        def job() -> None:
            result: T | BaseException
            try:
                result = context.run(work)
            except BaseException as error:
                result = error
            with self._lock:  # Before the result, so that the caller's next job finds us free.
                self._unfinished_jobs -= 1
            results.put(result)

        with self._lock:
            if self._threads <= self._unfinished_jobs and self._threads < self._limit:
                _start_daemon(self._run_jobs)
                self._threads += 1
            self._unfinished_jobs += 1
            self._jobs.put(job)
        return results

    def close(self) -> None:
        """Let each thread end as soon as there is no job for it."""
        self._idle_seconds = 0
        for _ in range(self._threads):
            self._jobs.put(None)

    def _run_jobs(self) -> None:
        """The life of one thread, which ends after `close` or a few idle seconds."""
        while True:
            with contextlib.suppress(queue.Empty):
                while job := self._jobs.get(timeout=self._idle_seconds):
                    job()
                    del job  # An idle thread must not keep a large request or its client alive.
            with self._lock:
                if self._jobs.empty():
                    self._threads -= 1
                    return
