"""Collect a reply within a size cap, and name a failure without repeating anyone's text."""

import datetime
import email.utils
import os
import re
import ssl
import time
import zlib
from typing import NamedTuple

import httpx

from needlepath_contract.errors import (
    NeedlepathError,
    RequestTimeoutError,
    ResponseTooLargeError,
    TransportError,
)

MAX_RESPONSE_BYTES = 32 * 1024 * 1024
_MAX_ERROR_BYTES = 64 * 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]  # With names in lower case.
    body: bytes

    def retry_after(self) -> float | None:
        """The seconds that the server asks us to wait, unless it says nothing or nonsense."""
        value = self.headers.get("retry-after", "").strip()
        if re.fullmatch(r"[0-9]{1,30}(\.[0-9]+)?", value):
            return float(value)
        try:
            moment = email.utils.parsedate_to_datetime(value)
            return max(
                0.0, moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() - time.time()
            )
        except (ValueError, OverflowError):
            return None


def time_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left


def limit_time(request: httpx.Request, deadline: float) -> None:
    """Tell any httpx transport how long it has."""
    limits = dict.fromkeys(("connect", "read", "write", "pool"), time_left(deadline))
    request.extensions = {"timeout": limits, "deadline": deadline}


class Collector:
    """Gathers one body. For an error status the status is the news, so a bad body is forgiven."""

    def __init__(self, response: httpx.Response, limit: int) -> None:
        self._status = response.status_code
        self._headers = {
            k.decode("latin-1").lower(): v.decode("latin-1") for k, v in response.headers.raw
        }
        self._limit = limit if self._status < 300 else _MAX_ERROR_BYTES
        self._size = 0
        self._chunks: list[bytes] = []
        encoding = self._headers.get("content-encoding", "").lower()
        # A caller's transport or hook may have read and decoded the body already.
        packed = encoding in ("gzip", "x-gzip", "deflate") and not response.is_stream_consumed
        self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB) if packed else None
        self._received = 0

    def __enter__(self) -> "Collector":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if self._status >= 300:
            return isinstance(error, Exception) and not _is_timeout(error)
        if error is None and self._inflater and not self._inflater.eof:
            raise TransportError("the compressed reply was cut short")
        return False

    def add(self, chunk: bytes) -> None:
        self._received += len(chunk)
        if self._inflater:
            chunk = self._inflater.decompress(chunk, max(0, self._limit - self._size) + 1)
        self._size += len(chunk)
        if self._size > self._limit or self._received > self._limit + _MAX_ERROR_BYTES:
            raise ResponseTooLargeError(f"the reply is over max_response_bytes ({self._limit:,})")
        self._chunks.append(chunk)

    def reply(self) -> Reply:
        return Reply(self._status, self._headers, b"".join(self._chunks))


def _is_timeout(error: BaseException) -> bool:
    return isinstance(error, TimeoutError | httpx.TimeoutException)


def failure(error: Exception, target: str) -> NeedlepathError:
    """Our error for a library's. It is unchained, since theirs can quote headers and bodies."""
    if _is_timeout(error):
        return RequestTimeoutError(f"{target} did not answer within the timeout")
    if isinstance(error, ResponseTooLargeError | TransportError):
        return type(error)(f"{target}: {error}")
    causes: list[BaseException] = [error]
    while (inner := causes[-1].__cause__ or causes[-1].__context__) and len(causes) < 10:
        causes.append(inner)
    reasons = filter(None, map(_system_reason, reversed(causes)))
    return TransportError(f"no reply from {target}: {next(reasons, type(error).__name__)}")


def _system_reason(error: BaseException) -> str | None:
    if isinstance(error, ssl.SSLCertVerificationError) and hasattr(error, "verify_message"):
        return f"its certificate is not trusted ({error.verify_message}): see SSL_CERT_FILE"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({getattr(error, 'reason', None) or type(error).__name__})"
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return os.strerror(error.errno) if error.errno > 0 else "its host name was not found"
    return None
