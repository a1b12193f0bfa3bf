"""Send requests a few at a time, under a cap on their number, and wait out rate limits."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Self

from needlepath_contract import errors
from needlepath_contract._client.delivery import is_retryable
from needlepath_contract._threads import start_thread

_AT_ONCE = 4
_RETRIES = 2
_LONGEST_RATE_LIMIT = 300


class HeldBackError(Exception):
    """The request was not sent, because the cap was reached or the run is over."""


class Pacer:
    """The requests of one run. They stop when its `with` block ends."""

    def __init__(self, max_requests: int | None) -> None:
        self.requests = self.held_back = self._rate_limited = 0
        self._max_requests = max_requests
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()

    def map[Job, T](self, work: Callable[[Job], T], jobs: Sequence[Job]) -> Iterator[T]:
        """The results of `work`, in order. Ctrl-C does not wait for the threads that it runs on."""
        running: deque[Future[T]] = deque()
        for job in jobs:
            running.append(start_thread(partial(work, job)))
            if len(running) == _AT_ONCE:
                yield running.popleft().result()
        yield from (future.result() for future in running)

    def send[T](self, attempt: Callable[[], T]) -> T:
        """Repeat `attempt`, which sends one request, while its error is one that is retried.

        Raises `HeldBackError` if the cap comes first, `UnusableInputError` if no later request
        would fare better, and otherwise the last attempt's own error.
        """
        give_up_at = time.monotonic() + _LONGEST_RATE_LIMIT
        failures, backoff = 0, 0.5
        while True:
            with self._lock:
                if self.requests == self._max_requests or self._stopped.is_set():
                    self.held_back += 1
                    raise HeldBackError
                self.requests += 1
            try:
                return attempt()
            except errors.QuotaError as error:
                raise errors.UnusableInputError(str(error)) from None
            except errors.RateLimitError as error:
                self._rate_limited += 1
                pause, backoff = max(error.retry_after or backoff, 0.1), min(2 * backoff, 30)
                if time.monotonic() + pause > give_up_at:
                    cause = f"the rate limit lasts over {_LONGEST_RATE_LIMIT} seconds"
                    raise errors.UnusableInputError(cause) from None
            except errors.NeedlepathError as error:
                if failures == _RETRIES or not is_retryable(error):
                    raise
                failures += 1
                pause = 0.2 * failures
            if self.requests != self._max_requests:
                self._stopped.wait(pause)

    def explain_holding_back(self, what: str) -> str:
        cause = f", after HTTP 429 used up {self._rate_limited:,}" if self._rate_limited else ""
        return f"--max-requests {self._max_requests} held back {what}{cause}"
