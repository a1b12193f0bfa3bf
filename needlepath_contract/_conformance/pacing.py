"""Send requests a few at a time, under a cap on their number, and wait out rate limits."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Self, TypeVar

from needlepath_contract._client.delivery import is_retryable
from needlepath_contract._threads import start_thread
from needlepath_contract.errors import (
    NeedlepathError,
    QuotaError,
    RateLimitError,
    UnusableInputError,
)

Job = TypeVar("Job")
Result = TypeVar("Result")

_AT_ONCE = 4
_RETRIES = 2
_RETRY_PAUSE = 0.2
_LONGEST_RATE_LIMIT = 300
_LONGEST_BACKOFF = 30


class HeldBackError(Exception):
    """The request was not sent, because the cap was reached or the run is over."""


class Pacer:
    """The requests of one run. They stop when its `with` block ends."""

    def __init__(self, max_requests: int | None) -> None:
        self.requests = 0
        self.rate_limited = 0
        self._max_requests = max_requests
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._resume_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()

    def map(self, work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
        """The results of `work`, in order. Ctrl-C does not wait for the threads that it runs on."""
        running: deque[Future[Result]] = deque()
        for job in jobs:
            running.append(start_thread(partial(work, job)))
            if len(running) == _AT_ONCE:
                yield running.popleft().result()
        yield from (future.result() for future in running)

    def send(self, attempt: Callable[[], Result]) -> Result:
        """Repeat `attempt`, which sends one request, while its error is one that is retried.

        Raises:
            HeldBackError: The cap came first.
            UnusableInputError: No later request would fare better.
            NeedlepathError: The last attempt's own error.
        """
        started = time.monotonic()
        failures = refusals = 0
        while True:
            self._wait_for_turn()
            try:
                return attempt()
            except QuotaError as error:
                raise UnusableInputError(str(error)) from None
            except RateLimitError as error:
                backoff = min(0.5 * 2**refusals, _LONGEST_BACKOFF)
                self._pause_all(max(error.retry_after or backoff, 0.1), started)
                refusals += 1
            except NeedlepathError as error:
                if failures == _RETRIES or not is_retryable(error):
                    raise
                failures += 1
                self._stopped.wait(_RETRY_PAUSE * failures)

    def explain_holding_back(self, what: str) -> str:
        sentence = f"--max-requests {self._max_requests} held back {what}"
        if self.rate_limited:
            sentence += f", after HTTP 429 used up {self.rate_limited:,} of the requests"
        return sentence

    def _wait_for_turn(self) -> None:
        is_spent = self.requests == self._max_requests
        if is_spent or self._stopped.wait(max(0, self._resume_at - time.monotonic())):
            raise HeldBackError
        with self._lock:
            if self.requests == self._max_requests:
                raise HeldBackError
            self.requests += 1

    def _pause_all(self, seconds: float, waiting_since: float) -> None:
        resume_at = time.monotonic() + seconds
        if resume_at - waiting_since > _LONGEST_RATE_LIMIT:
            raise UnusableInputError(f"the rate limit lasts over {_LONGEST_RATE_LIMIT} seconds")
        with self._lock:
            self.rate_limited += 1
            self._resume_at = max(self._resume_at, resume_at)
