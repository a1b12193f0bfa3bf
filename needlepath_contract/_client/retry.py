"""What a failed attempt means, and whether to make another."""

import random
import time
from collections.abc import Generator
from typing import Any, TypeVar

import httpx

from needlepath_contract import errors
from needlepath_contract._contract.exchange import error_code, parse, safe_label
from needlepath_contract._contract.schema import Json
from needlepath_contract._http.reply import Reply

T = TypeVar("T")
# A flow yields a request with its deadline and is sent the result, or yields seconds to sleep.
Flow = Generator[tuple[httpx.Request, float] | float, Any, T]

RETRIED = frozenset({429, 502, 503, 504})
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0

_MEANINGS: dict[int, tuple[type[errors.StatusError], str]] = {
    400: (errors.BadRequestError, "the request was refused; is the operating point right?"),
    401: (errors.AuthenticationError, "the API key was rejected"),
    402: (errors.QuotaError, "the quota is used up"),
    403: (errors.AuthenticationError, "the API key was rejected"),
    404: (errors.StatusError, "there is no such route; is base_url right?"),
    413: (errors.RequestTooLargeError, "the request is too large"),
    422: (errors.BadRequestError, "the request was refused"),
    429: (errors.RateLimitError, "the rate limit was reached"),
}
# The system's generator, so that forked workers do not all pause alike.
_jitter = random.SystemRandom().uniform


def attempts(
    request: httpx.Request, deadline: float, retries: int, statuses: frozenset[int]
) -> Flow[Reply | errors.NeedlepathError]:
    """Send `request` until the result is final or there is no time for another try."""
    longest = _FIRST_PAUSE
    while True:
        result: Reply | errors.NeedlepathError = yield request, deadline
        if isinstance(result, Reply):
            passing = result.status in statuses
        else:
            passing = isinstance(result, errors.TransportError)
        if not passing or retries == 0:
            return result
        asked = result.retry_after() if isinstance(result, Reply) else None
        pause = asked + _jitter(0, _FIRST_PAUSE) if asked else _jitter(longest / 2, longest)
        if time.monotonic() + pause >= deadline:
            return result
        yield pause
        retries, longest = retries - 1, min(longest * 2, _LONGEST_PAUSE)


def status_error(reply: Reply, secret: str, sent: Json | None) -> errors.StatusError:
    if reply.status in _MEANINGS:
        kind, meaning = _MEANINGS[reply.status]
    elif reply.status >= 500:
        kind, meaning = errors.ServerError, "the service failed"
    else:
        redirect = "a redirect, which is never followed; is base_url right?"
        kind, meaning = errors.StatusError, redirect if reply.status < 400 else "the call failed"
    code = error_code(parse(reply.body))
    if code is not None and safe_label(code, secret, sent) != code:
        code = None
    message = f"HTTP {reply.status}{f' ({code})' if code else ''}: {meaning}"
    return kind(message, reply.status, code, reply.retry_after())
