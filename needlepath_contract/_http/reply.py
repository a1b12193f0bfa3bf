"""A whole reply, and how it is collected within a size cap."""

import contextlib
import datetime
import email.utils
import re
import time
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import httpx

from needlepath_contract._http.errors import is_network_fault
from needlepath_contract.errors import ResponseTooLargeError, TransportError

MAX_RESPONSE_BYTES = 32 * 1024 * 1024
# Packing can make a body slightly longer.
_PACKING_ALLOWANCE = 64 * 1024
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
            moment = moment.replace(tzinfo=moment.tzinfo or datetime.UTC)
            return max(0.0, moment.timestamp() - time.time())
        except ValueError, OverflowError:
            return None


class ReplyBuilder:
    """Collects the raw chunks of one response.

    It unpacks them itself, because httpx would expand one chunk to many megabytes before anything
    could count them.
    """

    def __init__(self, response: httpx.Response, max_bytes: int) -> None:
        self._response = response
        self._headers = {
            name.decode("latin-1").lower(): value.decode("latin-1")
            for name, value in response.headers.raw
        }
        self._is_error = response.status_code >= 300
        self._max_bytes = max_bytes
        self._raw_size = 0
        self._size = 0
        self._chunks: list[bytes] = []

        encoding = self._headers.get("content-encoding", "").lower()
        # A response that is already closed has been unpacked by httpx.
        is_packed = encoding in ("gzip", "x-gzip", "deflate") and not response.is_closed
        self._unpacker = zlib.decompressobj(_GZIP_OR_ZLIB) if is_packed else None

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Wraps the calls to `add`. An error status says enough, so its body may be broken."""
        try:
            yield
            with contextlib.suppress(httpx.ResponseNotRead):
                self.add(self._response.content)  # Only if a mock or a caller's hook has read it.
            if self._unpacker and self._raw_size and not self._unpacker.eof:
                raise TransportError("the compressed reply was cut short")
        except Exception as error:
            is_broken = is_network_fault(error) and not isinstance(error, httpx.TimeoutException)
            if not (self._is_error and is_broken):
                raise

    def add(self, chunk: bytes) -> None:
        self._raw_size += len(chunk)
        if self._unpacker:
            room = self._max_bytes - self._size
            try:
                chunk = self._unpacker.decompress(chunk, room + 1)
            except zlib.error:
                raise TransportError("the compressed reply cannot be unpacked") from None

        self._size += len(chunk)
        if self._size > self._max_bytes or self._raw_size > self._max_bytes + _PACKING_ALLOWANCE:
            raise ResponseTooLargeError(
                f"the reply is over max_response_bytes ({self._max_bytes:,})"
            )
        self._chunks.append(chunk)

    def build(self) -> Reply:
        # A response and its stream refer to each other, which would keep a large request in memory
        # until the next garbage collection.
        self._response.stream = httpx.ByteStream(b"")
        return Reply(self._response.status_code, self._headers, b"".join(self._chunks))


def response_in(error: httpx.HTTPStatusError, request: httpx.Request) -> httpx.Response:
    """The response on which a caller's hook called `raise_for_status()`, if it is ours."""
    if error.request is not request:
        raise error
    return error.response
