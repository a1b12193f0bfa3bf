"""Deadlines, which are moments on the clock of `now`."""

import sys
import time

import httpx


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
