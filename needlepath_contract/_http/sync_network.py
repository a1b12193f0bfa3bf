"""A blocking connection, whose every socket operation gets only the time left."""

import contextlib
import ssl
from collections.abc import Iterable
from typing import Any

import httpcore
import httpx

from needlepath_contract._http.addresses import connection_attempts, look_up
from needlepath_contract._http.clients import NoCookies, parser_has_unread_data
from needlepath_contract._http.deadline import short_waits, time_left, wait_for
from needlepath_contract._http.failures import raise_if_interrupted
from needlepath_contract._http.pool import ONE_CONNECTION
from needlepath_contract._http.target import Route

_WRITE_BYTES = 64 * 1024


class SyncConnection(httpcore.NetworkBackend):
    """An httpx client, and the network backend under it. Set `deadline` before each call."""

    def __init__(self, route: Route) -> None:
        self.deadline = 0.0
        self._route = route
        self._stream: _Stream | None = None
        self._transport = httpx.HTTPTransport(
            verify=route.ssl_context, proxy=route.proxy, limits=ONE_CONNECTION
        )
        core_pool: Any = self._transport._pool
        core_pool._network_backend = self  # httpx has no argument for this.
        # An exception from a signal handler can leave httpcore's lock held, and its clean-up then
        # waits for that lock forever. One call at a time needs no lock.
        core_pool._optional_thread_lock = contextlib.nullcontext()
        self.client = httpx.Client(transport=self._transport, cookies=NoCookies())

    def has_unread_data(self) -> bool:
        if self._route.has_nested_tls and self._stream and self._stream.has_data_now():
            return True  # The inner TLS has a buffer of its own, which httpcore does not check.
        return parser_has_unread_data(self._transport)

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.NetworkStream:
        addresses = wait_for(look_up(host, port), self.deadline)
        for address, seconds in connection_attempts(addresses, self.deadline):
            try:
                stream = httpcore.SyncBackend().connect_tcp(address, port, timeout=seconds)
            except (httpcore.ConnectError, httpcore.ConnectTimeout) as fault:
                raise_if_interrupted(fault)
                last_fault = fault
            else:
                self._stream = _Stream(stream, self)
                return self._stream
        raise last_fault


class _Stream(httpcore.NetworkStream):
    """httpcore's own stream, with the deadline in place of each `timeout`."""

    def __init__(self, stream: httpcore.NetworkStream, connection: SyncConnection) -> None:
        self._stream = stream
        self._connection = connection

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        for seconds in short_waits(self._connection.deadline):
            try:
                return self._stream.read(max_bytes, seconds)
            except httpcore.ReadTimeout as fault:
                raise_if_interrupted(fault)
        raise httpcore.ReadTimeout

    def has_data_now(self) -> bool:
        try:
            return bool(self._stream.read(1, timeout=0))
        except httpcore.ReadError as fault:
            raise_if_interrupted(fault)
            return False

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_BYTES):
            piece = buffer[start : start + _WRITE_BYTES]
            try:
                self._stream.write(piece, time_left(self._connection.deadline))
            except httpcore.WriteError as fault:
                raise_if_interrupted(fault)  # httpcore drops this error, to read an early reply.
                raise

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.NetworkStream:
        seconds = time_left(self._connection.deadline)
        self._stream = self._stream.start_tls(ssl_context, server_hostname, seconds)
        return self

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()
