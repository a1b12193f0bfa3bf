"""One request, over all of its attempts: what a status means, and whether to send it again.

A `Delivery` makes the decisions, and a client does the sending and the sleeping.
"""

import random
import re

from needlepath_contract import errors
from needlepath_contract._client.breaker import Caller
from needlepath_contract._client.settings import Settings
from needlepath_contract._contract.original import texts_in
from needlepath_contract._contract.parsing import parse, string_field
from needlepath_contract._contract.schema import Json, route
from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import Reply
from needlepath_contract._text import hide_key, holds_key, redact

_RETRIED_STATUSES = (429, 502, 503, 504)
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 2.0
_LONGEST_SERVER_MESSAGE = 2000
# AWS API Gateway names a request in the first three, and most other proxies in the last.
_ID_HEADERS = ("x-amzn-requestid", "x-amz-apigw-id", "apigw-requestid", "x-request-id")

_REFUSED = errors.BadRequestError, "the request was refused; server_message may say why"
_MEANINGS: dict[int, tuple[type[errors.StatusError], str]] = {
    400: _REFUSED,
    401: (errors.AuthenticationError, "the API key was rejected"),
    402: (errors.QuotaError, "the quota is used up"),
    # The gateway answers a route that it does not know with 403 too.
    403: (errors.AuthenticationError, "the API key was rejected, or the URL (base_url) is wrong"),
    404: (errors.StatusError, "there is no such route; is the URL (base_url) right?"),
    407: (errors.StatusError, "the proxy wants credentials"),
    413: (errors.RequestTooLargeError, "the request is too large"),
    422: _REFUSED,
    429: (errors.RateLimitError, "the rate limit was reached"),
}

# The system's generator, so that forked workers do not all pause alike.
_random = random.SystemRandom()


class Delivery:
    """Use it as a context manager around the attempts, so that the breaker hears how they end."""

    def __init__(
        self, settings: Settings, role: str, started: float, body: Json, data: bytes = b""
    ) -> None:
        """`role` names the route, and `data` is `body`, encoded."""
        method, path = route(role)
        self.request = settings.target.request(method, path, data)
        self.role = role
        self.body = body
        self.deadline = started + settings.timeout
        self.replies: list[Reply | None] = []
        """One for each attempt. None if it got no reply."""
        self._settings = settings
        self._breaker = settings.breaker
        self._caller = Caller(settings.tenant_id, path, settings.timeout, now())
        self._backoff = _FIRST_PAUSE

    def __enter__(self) -> None:
        if self._breaker:
            self._breaker.admit(self._caller)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._breaker:
            self._breaker.report(self._caller, error)

    def start_attempt(self) -> None:
        self.replies.append(None)

    def accept(self, reply: Reply) -> Reply:
        """Return a successful reply, and raise the `StatusError` of any other."""
        self.replies[-1] = reply
        if 200 <= reply.status < 300:
            return reply
        error = status_error(reply, self._settings.target.key, self.body)
        may_ask_for_pause = isinstance(error, errors.RateLimitError | errors.ServerError)
        if self._breaker and may_ask_for_pause and error.retry_after:
            self._breaker.hold(self._caller, error.retry_after, every_route=reply.status == 429)
        raise error

    def pause_after(self, error: errors.NeedlepathError) -> float | None:
        """The seconds to wait before another attempt, or None if `error` is final."""
        if len(self.replies) > self._settings.max_retries or not is_retryable(error, self.role):
            return None
        asked = (error.retry_after or 0.0) if isinstance(error, errors.StatusError) else 0.0
        if self._breaker:  # Other calls may have learned more in the meantime.
            if self._breaker.open_circuits(self._caller):
                return None
            asked = max(asked, self._breaker.seconds_held(self._caller))
        if asked > 0:
            pause = asked + _random.uniform(0, _FIRST_PAUSE)
        else:
            pause = _random.uniform(self._backoff / 2, self._backoff)
        self._backoff = min(self._backoff * 2, _LONGEST_PAUSE)
        return pause if now() + pause < self.deadline else None


def is_retryable(error: errors.NeedlepathError, role: str = "select") -> bool:
    """Whether another attempt on this route could fare better."""
    if isinstance(error, errors.StatusError):
        # A select that got 500 would get it again, and be billed again.
        return error.status in _RETRIED_STATUSES or (error.status == 500 and role == "outcomes")
    return isinstance(error, errors.TransportError) and not isinstance(error, errors.ProxyError)


def status_error(reply: Reply, api_key: str, request: Json | None = None) -> errors.StatusError:
    """The error for a reply. Its message repeats neither the key nor the text in `request`."""
    request = request or {}
    body = parse(reply.body)
    explanation = string_field(body, "message") or reply.body.decode("utf-8", "replace").strip()
    kind, meaning = _meaning(reply.status)
    if kind is errors.BadRequestError and re.search("operating.point", explanation):
        meaning = "the request was refused; is the operating point right?"

    def if_harmless(name: str | None) -> str | None:
        if not name or len(name) > 128 or holds_key(name, api_key):
            return None
        parts = re.split("[+=]", name)  # A name has neither, but the gateway's ids are base64.
        is_harmless = all(redact(part, api_key, texts_in(request)) == part for part in parts)
        return name if is_harmless else None

    code = if_harmless(string_field(body, "error"))
    request_id = string_field(request, "request_id")
    ids = {name: value for name in _ID_HEADERS if (value := if_harmless(reply.headers.get(name)))}
    shown = {"request_id": if_harmless(request_id), **ids}
    for_support = ", ".join(f"{name}: {value}" for name, value in shown.items() if value)
    message = f"HTTP {reply.status}{f' ({code})' if code else ''}: {meaning}"
    return kind(
        f"{message} [{for_support}]" if for_support else message,
        status=reply.status,
        code=code,
        retry_after=reply.retry_after(),
        server_message=hide_key(explanation, api_key)[:_LONGEST_SERVER_MESSAGE] or None,
        request_id=request_id,
        gateway_ids=ids,
    )


def _meaning(status: int) -> tuple[type[errors.StatusError], str]:
    if status >= 500:
        return errors.ServerError, "the service failed"
    if status < 400:
        return errors.StatusError, "a redirect, which is never followed; is base_url right?"
    return _MEANINGS.get(status, (errors.StatusError, "the call failed"))
