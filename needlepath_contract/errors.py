"""Every error of this package. None shows the API key or record text, and all can be pickled."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs


@attrs.frozen
class Violation:
    """One broken clause, at one JSON path."""

    clause: str
    path: str
    expected: str
    found: str

    def __str__(self) -> str:
        return f"{self.path}: expected {self.expected}, found {self.found} [{self.clause}]"


class NeedlepathError(Exception):
    """The base of every error."""


class ConfigurationError(NeedlepathError, ValueError):
    """A setting is missing or unsafe."""


class InvalidRequestError(NeedlepathError, ValueError):
    """The arguments do not make a valid request, so nothing was sent."""


class ContractError(NeedlepathError):
    """The reply cannot be trusted."""

    def __init__(self, violations: Iterable[Violation]) -> None:
        self.violations = list(violations)
        super().__init__("the reply breaks the contract: " + "; ".join(map(str, self.violations)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.violations,), self.__dict__


class RequestTimeoutError(NeedlepathError, TimeoutError):
    """The deadline passed."""


class TransportError(NeedlepathError):
    """No complete HTTP reply arrived."""


class ProxyError(TransportError):
    """The proxy refused to carry the request, as with HTTP 407. Another try would fare the same."""


class CircuitOpenError(NeedlepathError):
    """The call was not sent, because the service is known to be down or has asked for a pause.

    `retry_after` is the number of seconds until a call may next be sent.
    """

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ResponseTooLargeError(NeedlepathError):
    """The reply was over the size cap, and was dropped."""


class StatusError(NeedlepathError):
    """The status was not 2xx.

    `code` is the service's own error code, and `server_message` its explanation, if it gave them.
    That message can quote record text, so `str` and `repr` leave it out. A support ticket needs
    `request_id`, which is ours, and `gateway_ids`, the headers in which the gateway named the call.
    """

    def __init__(
        self,
        message: str,
        status: int | None = None,
        code: str | None = None,
        retry_after: float | None = None,
        server_message: str | None = None,
        request_id: str | None = None,
        gateway_ids: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after
        self.server_message = server_message
        self.request_id = request_id
        self.gateway_ids = dict(gateway_ids or {})


class BadRequestError(StatusError):
    """400 or 422."""


class AuthenticationError(StatusError):
    """401 or 403."""


class QuotaError(StatusError):
    """402."""


class RequestTooLargeError(StatusError):
    """413, or with no `status`, a request that was too large to send."""


class RateLimitError(StatusError):
    """429."""


class ServerError(StatusError):
    """500 and above."""


class UnusableInputError(NeedlepathError):
    """A command cannot do its job with this spec, file or target."""
