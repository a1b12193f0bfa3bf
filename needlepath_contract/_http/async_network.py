"""An async connection on a bare socket.

httpcore's own would sit on an asyncio transport. That belongs to one event loop, so it cannot be
reused or even closed once the loop has stopped. It also closes the socket when an upload fails,
which loses a reply that has already arrived, such as 413. A bare socket does neither.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Iterable, Iterator
from typing import Any

import anyio
import anyio.abc
import httpcore
import httpx
from anyio.streams.tls import TLSStream

from needlepath_contract._http.addresses import connection_attempts, look_up
from needlepath_contract._http.clients import NoCookies, parser_has_unread_data
from needlepath_contract._http.failures import raise_if_interrupted
from needlepath_contract._http.pool import ONE_CONNECTION
from needlepath_contract._http.target import Route

_WRITE_BYTES = 256 * 1024


class AsyncConnection(httpcore.AsyncNetworkBackend):
    """An httpx client, and the network backend under it. Set `deadline` before each call."""

    def __init__(self, route: Route) -> None:
        self.deadline = 0.0
        self._stream: _Stream | None = None
        self._transport = httpx.AsyncHTTPTransport(
            verify=route.ssl_context, proxy=route.proxy, limits=ONE_CONNECTION
        )
        self._transport._pool._network_backend = self  # httpx has no argument for this.
        self.client = httpx.AsyncClient(transport=self._transport, cookies=NoCookies())

    def has_unread_data(self) -> bool:
        return parser_has_unread_data(self._transport)

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        addresses = await asyncio.wrap_future(look_up(host, port))
        for address, seconds in connection_attempts(addresses, self.deadline):
            try:
                async with asyncio.timeout(seconds):
                    return await self._connect(address, port)
            except OSError as fault:
                raise_if_interrupted(fault)
                self.close()
                last_fault = fault

        if isinstance(last_fault, TimeoutError):
            raise httpcore.ConnectTimeout(last_fault)
        raise httpcore.ConnectError(last_fault)

    async def _connect(self, address: str, port: int) -> "_Stream":
        sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        self._stream = _Stream(sock)
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.get_running_loop().sock_connect(sock, (address, port))
        return self._stream


class _Stream(httpcore.AsyncNetworkStream):
    """The socket under any layers of TLS, as httpcore wants it. The sender times the whole call."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._socket_layer = _SocketLayer(sock)
        self._top_layer: anyio.abc.ByteStream = self._socket_layer

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        """Wait for data, and give all that came, so that no second reply hides in a TLS buffer."""
        chunks = []
        with (
            _faults_as(httpcore.ReadError),
            contextlib.suppress(anyio.WouldBlock, anyio.EndOfStream),
        ):
            while True:
                chunks.append(await self._top_layer.receive(max_bytes))
                self._socket_layer.may_wait = False
        self._socket_layer.may_wait = True
        return b"".join(chunks)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        with _faults_as(httpcore.WriteError):
            for start in range(0, len(buffer), _WRITE_BYTES):
                await self._top_layer.send(buffer[start : start + _WRITE_BYTES])

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.AsyncNetworkStream:
        with _faults_as(httpcore.ConnectError):
            self._top_layer = await TLSStream.wrap(
                self._top_layer,
                hostname=server_hostname,
                ssl_context=ssl_context,
                standard_compatible=False,
            )
        return self

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":
            return self._is_readable()
        return None

    def _is_readable(self) -> bool:
        """httpcore asks this of an idle connection, to see whether the server has hung up."""
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as fault:
            raise_if_interrupted(fault)
            return not isinstance(fault, BlockingIOError)
        return True

    def close(self) -> None:
        self._socket.close()

    async def aclose(self) -> None:
        self.close()


class _SocketLayer(anyio.abc.ByteStream):
    """A socket that the running loop knows only while a call waits on it."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self.may_wait = True

    async def receive(self, max_bytes: int = 65536) -> bytes:
        if not self.may_wait:
            raise anyio.WouldBlock

        while True:
            await anyio.wait_readable(self._socket)
            try:
                data = self._socket.recv(max_bytes)
            except BlockingIOError:
                continue
            if not data:
                raise anyio.EndOfStream
            return data

    async def send(self, item: bytes) -> None:
        unsent = memoryview(item)
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except BlockingIOError:
                await anyio.wait_writable(self._socket)
            except ConnectionError as fault:
                # A server that refuses early hangs up on the upload. Its reply can still be read.
                raise_if_interrupted(fault)
                return

    async def send_eof(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self._socket.close()


@contextlib.contextmanager
def _faults_as(kind: type[httpcore.NetworkError]) -> Iterator[None]:
    try:
        yield
    except (OSError, anyio.BrokenResourceError, anyio.EndOfStream) as fault:
        raise_if_interrupted(fault)
        raise kind(fault) from fault
