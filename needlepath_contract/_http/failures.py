"""Tell a fault of the network from the caller's own exception, and name it without quoting it.

A library's error can quote headers and bodies, so none of its text goes into ours.
"""

import inspect
import itertools
import os
import re
import socket
import ssl
import traceback
from types import FrameType

import httpx

from needlepath_contract.errors import (
    NeedlepathError,
    ProxyError,
    RequestTimeoutError,
    ResponseTooLargeError,
    TransportError,
)

TIMEOUTS = (httpx.TimeoutException, TimeoutError)
# A caller's own transport may raise these in place of httpx's errors.
_SYSTEM_FAULTS = (TimeoutError, ConnectionError, ssl.SSLError, socket.gaierror)
# httpx lets some errors of these through, as when a SOCKS proxy hangs up.
_PROTOCOL_LIBRARIES = ("httpcore", "h11", "h2", "socksio")


def is_fault(error: Exception) -> bool:
    """Whether the network or the server is to blame. Any other exception is not ours to catch."""
    raise_if_interrupted(error)
    if isinstance(error, httpx.RequestError | TransportError | ResponseTooLargeError):
        return True
    if isinstance(error, _SYSTEM_FAULTS):
        return not _came_from_event_hook(error)
    library, _, _ = type(error).__module__.partition(".")
    return library in _PROTOCOL_LIBRARIES or _is_out_of_threads(error)


def to_our_error(fault: Exception, route: str) -> NeedlepathError:
    """Our error for a fault. Raise it outside the `except` block, so that it is not chained."""
    if isinstance(fault, TIMEOUTS):
        return RequestTimeoutError(f"{route} did not answer within the timeout")
    if isinstance(fault, TransportError | ResponseTooLargeError):
        return type(fault)(f"{route}: {fault}")
    if isinstance(fault, httpx.ProxyError):
        return _proxy_failure(fault, route)
    return TransportError(f"no reply from {route}: {_reason(fault)}")


def raise_if_interrupted(fault: BaseException) -> None:
    """Raise the exception behind a fault, if it came from a signal handler.

    A handler that raises `TimeoutError` or another `OSError` looks just like a socket that failed.
    The sign is in the traceback: only a handler is passed the frame that it was called from.
    """
    for cause in _causes(fault):
        for caller, callee in itertools.pairwise(_frames(cause)):
            if any(argument is caller for argument in _arguments(callee)):
                raise cause


def recover_response(error: Exception, request: httpx.Request) -> httpx.Response:
    """The response to `request`, if httpx raised `error` in its place. Otherwise raises `error`.

    A caller's hook may call `raise_for_status()`. And httpx parses the address in a redirect even
    when it will not follow it, which can fail in several ways.
    """
    raise_if_interrupted(error)
    if isinstance(error, httpx.HTTPStatusError) and error.request is request:
        return error.response
    for frame in _frames(error):
        if frame.f_code.co_name == "_build_redirect_request":
            response: httpx.Response = frame.f_locals["response"]
            return response
    raise error


def _is_out_of_threads(error: BaseException) -> bool:
    """Looking up a host takes a thread. Python has no error type for failing to start one."""
    return isinstance(error, RuntimeError) and " new thread" in str(error)


def _came_from_event_hook(error: Exception) -> bool:
    """httpx calls hooks from the first of these functions, and the transport from the second."""
    functions = {frame.f_code.co_name for frame in _frames(error)}
    return "_send_handling_redirects" in functions and "_send_single_request" not in functions


def _frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _arguments(frame: FrameType) -> list[object]:
    names, rest_name, _, values = inspect.getargvalues(frame)
    arguments = [values.get(name) for name in names]
    rest = values.get(rest_name or "")
    if isinstance(rest, tuple):
        arguments.extend(rest)
    return arguments


def _causes(error: BaseException) -> list[BaseException]:
    """An error, its cause, and so on. httpcore clears `__cause__`, but keeps it in `args`."""
    chain = []
    while error not in chain:
        chain.append(error)
        if error.args and isinstance(error.args[0], BaseException):
            error = error.args[0]
        elif error.__cause__ is not None:
            error = error.__cause__
    return chain


def _reason(fault: Exception) -> str:
    cause = _causes(fault)[-1]
    if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_message"):
        return f"its certificate is not trusted ({cause.verify_message}): see SSL_CERT_FILE"
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed ({getattr(cause, 'reason', None) or type(cause).__name__})"
    if isinstance(cause, socket.gaierror):
        return "its host name was not found"
    if isinstance(cause, OSError) and isinstance(cause.errno, int):
        return os.strerror(cause.errno)
    if _is_out_of_threads(cause):
        return "this process cannot start another thread"
    if isinstance(fault, httpx.RemoteProtocolError):
        return "the connection closed early, or the reply is not valid HTTP"
    return type(fault).__name__


def _proxy_failure(fault: httpx.ProxyError, route: str) -> TransportError:
    """httpcore's message starts with the status that the proxy gave to CONNECT."""
    digits = re.match(r"[0-9]{3}\b", str(fault))
    if digits is None:
        return TransportError(f"no reply from {route}: the proxy made no connection")

    status = int(digits[0])
    answer = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
    message = f"no reply from {route}: the proxy answered {answer}"
    if status == httpx.codes.PROXY_AUTHENTICATION_REQUIRED:
        message += "; check the user name and password in the proxy's URL"
    if httpx.codes.is_client_error(status):
        return ProxyError(message)
    return TransportError(message)
