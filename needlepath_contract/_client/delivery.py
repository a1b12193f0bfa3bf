"""One request, over all of its attempts: whether it is sent again, and when.

A `Delivery` makes the decisions, and a client does the sending and the sleeping.
"""

import random
from types import TracebackType

import httpx

from needlepath_contract._client.breaker import Breaker, Circuit, Permit
from needlepath_contract._client.settings import Settings
from needlepath_contract._client.statuses import status_error
from needlepath_contract._contract.schema import Json, route
from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import Reply
from needlepath_contract.errors import (
    NeedlepathError,
    ProxyError,
    RateLimitError,
    RequestTimeoutError,
    ServerError,
    StatusError,
    TransportError,
)

_RETRIED_STATUSES = (429, 502, 503, 504)
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0

# The system's generator, so that forked workers do not all pause alike.
_random = random.SystemRandom()


class Delivery:
    """Use it as a context manager around the attempts, so that the breaker hears how they end."""

    def __init__(
        self,
        settings: Settings,
        breaker: Breaker | None,
        role: str,
        deadline: float,
        body: Json | None = None,
        data: bytes = b"",
    ) -> None:
        """`data` is `body`, encoded."""
        method, path = route(role)
        self.request: httpx.Request = settings.target.request(method, path, data)
        self.role = role
        self.body = body
        self.deadline = deadline
        self.attempts = 0
        self.last_reply: Reply | None = None
        self._settings = settings
        self._breaker = breaker
        self._circuit: Circuit | None = breaker.circuit(path) if breaker else None
        self._permit: Permit | None = None
        self._backoff = _FIRST_PAUSE

    def __enter__(self) -> None:
        if self._breaker and self._circuit:
            self._breaker.check_hold(self._settings.tenant_id)
            self._permit = self._circuit.admit(self.deadline - now())

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._circuit and self._permit:
            self._circuit.report(self._permit, _shows_service_is_up(error))

    def start_attempt(self) -> None:
        self.attempts += 1
        self.last_reply = None

    def accept(self, reply: Reply) -> Reply:
        """Return a successful reply, and raise the `StatusError` of any other."""
        self.last_reply = reply
        if 200 <= reply.status < 300:
            return reply
        error = status_error(reply, self._settings.target.key, self.body)
        if self._breaker and error.retry_after and isinstance(error, RateLimitError | ServerError):
            self._breaker.hold(self._settings.tenant_id, error.retry_after)
        raise error

    def pause_after(self, error: NeedlepathError) -> float | None:
        """The seconds to wait before another attempt, or None if `error` is final."""
        if self.attempts > self._settings.max_retries or not may_pass(error, self.role):
            return None
        if self._circuit and self._circuit.is_open:
            return None

        asked = (error.retry_after or 0.0) if isinstance(error, StatusError) else 0.0
        if self._breaker:  # Another call on this key may have been asked to wait for longer.
            asked = max(asked, self._breaker.seconds_held(self._settings.tenant_id))
        if asked:
            pause = asked + _random.uniform(0, _FIRST_PAUSE)
        else:
            pause = _random.uniform(self._backoff / 2, self._backoff)
        self._backoff = min(self._backoff * 2, _LONGEST_PAUSE)
        return pause if now() + pause < self.deadline else None


def may_pass(error: NeedlepathError, role: str = "select") -> bool:
    """Whether another attempt on this route could fare better."""
    if isinstance(error, StatusError):
        # A select that got 500 would get it again, and be billed again.
        is_repeatable_500 = error.status == 500 and role == "outcomes"
        return error.status in _RETRIED_STATUSES or is_repeatable_500
    return isinstance(error, TransportError) and not isinstance(error, ProxyError)


def _shows_service_is_up(error: BaseException | None) -> bool | None:
    """Any answer but a 5xx shows that it is. A cancellation, or a caller's bug, shows nothing."""
    if isinstance(error, ServerError) and error.retry_after:
        return None  # The hold on this key deals with it, and other keys may be fine.
    if isinstance(error, RequestTimeoutError | TransportError | ServerError):
        return False
    return True if error is None or isinstance(error, NeedlepathError) else None
