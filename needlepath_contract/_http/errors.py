"""Report what went wrong without quoting the server, in our errors and in httpx's logs.

A library's errors and log lines can quote a reply's headers and body, and a server can put the key
or record text in either. So none of their text is passed on.
"""

import logging
import os
import re
import socket
import ssl
from contextvars import ContextVar

import httpcore
import httpx

from needlepath_contract.errors import (
    NeedlepathError,
    ProxyError,
    RequestTimeoutError,
    ResponseTooLargeError,
    TransportError,
)

# httpx lets some errors of these libraries through, as when TLS fails in the middle of a reply.
_NETWORK_MODULES = ("anyio", "h11", "h2", httpcore.__name__, "idna", "socket", "socksio", "ssl")


def is_network_fault(error: BaseException) -> bool:
    # httpx parses the address in a redirect, even one that it does not follow: hence InvalidURL.
    kinds = (httpx.RequestError, httpx.InvalidURL, TransportError, ResponseTooLargeError)
    library, _, _ = type(error).__module__.partition(".")
    return isinstance(error, kinds) or library in _NETWORK_MODULES


def timeout_error(destination: str) -> RequestTimeoutError:
    return RequestTimeoutError(f"{destination} did not answer within the timeout")


def to_our_error(error: BaseException, destination: str) -> NeedlepathError:
    if isinstance(error, httpx.TimeoutException | TimeoutError):
        return timeout_error(destination)
    if isinstance(error, TransportError | ResponseTooLargeError):
        return type(error)(f"{destination}: {error}")
    # httpcore's message starts with the status that the proxy gave to CONNECT.
    if isinstance(error, httpx.ProxyError) and (digits := re.match(r"[0-9]{3}\b", str(error))):
        status = int(digits[0])
        kind = ProxyError if httpx.codes.is_client_error(status) else TransportError
        answer = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
        return kind(f"no reply from {destination}: the proxy answered {answer}")
    return TransportError(f"no reply from {destination}: {_reason(error)}")


def _reason(fault: BaseException) -> str:
    """The first cause of a fault that a user can act on, or else the name of its class."""
    cause: BaseException | None = fault
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_message"):
            return f"its certificate is not trusted ({cause.verify_message}): see SSL_CERT_FILE"
        if isinstance(cause, ssl.SSLError):
            return f"TLS failed ({getattr(cause, 'reason', None) or type(cause).__name__})"
        if isinstance(cause, socket.gaierror):
            return "its host name was not found"
        if isinstance(cause, OSError) and isinstance(cause.errno, int):
            return os.strerror(cause.errno)
        # httpcore clears `__cause__`, but keeps the cause in `args`.
        inner = cause.exceptions if isinstance(cause, ExceptionGroup) else cause.args
        cause = inner[0] if inner and isinstance(inner[0], BaseException) else cause.__cause__
    if isinstance(fault, httpx.RemoteProtocolError):
        return "the connection closed early, or the reply is not valid HTTP"
    return type(fault).__name__


# Set during our own calls. The program's other httpx calls are logged in full.
redacting_logs = ContextVar("needlepath_redacting_logs", default=False)


def _redact(record: logging.LogRecord) -> bool:
    if not redacting_logs.get():
        return True
    if record.name.startswith("hpack"):  # With a caller's HTTP/2 client, it logs every header.
        return False
    match record.args:
        case (*start, int(status), str()):  # httpx's one line ends with the reason phrase.
            record.args = (*start, status, httpx.codes.get_reason_phrase(status))
        case _ if record.name != httpx.__name__:  # httpcore names an event, then gives its details.
            record.msg, record.args = record.getMessage().partition(" ")[0], ()
    return True


# The modules' own names are those of their loggers, also after `httpx2.alias_httpx()`.
for _part in ("connection", "http11", "http2", "proxy", "socks"):
    logging.getLogger(f"{httpcore.__name__}.{_part}").addFilter(_redact)
for _name in (httpx.__name__, "hpack.hpack", "hpack.table"):
    logging.getLogger(_name).addFilter(_redact)
