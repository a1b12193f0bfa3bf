"""Deadlines, which are moments on the clock of `now`, and how blocking I/O is held to one."""

import functools
import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import httpcore
import httpx

# When the reads and writes of this context must end. None outside our own attempts.
io_deadline: ContextVar[float | None] = ContextVar("needlepath_io_deadline", default=None)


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


def limit_streams(step: str, details: dict[str, Any]) -> None:
    """A callback for httpcore's `trace` extension, which is shown each stream as it is opened.

    httpcore gives every read the whole timeout, so dripping headers would keep a thread for good.
    This gives each read and write only the time until `io_deadline`, and lets none start after it.
    """
    if step.startswith("http2."):  # Other calls share this stream, and would fail along with ours.
        io_deadline.set(None)
    elif step.endswith("start_tls.started") and (deadline := io_deadline.get()):
        details["timeout"] = time_left(deadline)  # A short connect timeout is meant for TCP alone.
    elif isinstance(stream := details.get("return_value"), httpcore.NetworkStream):
        for name in ("read", "write"):
            setattr(stream, name, functools.partial(_in_time, getattr(stream, name)))


def _in_time(operation: Callable[..., Any], data: Any, timeout: float | None = None) -> Any:
    deadline = io_deadline.get()
    return operation(data, timeout if deadline is None else time_left(deadline))
