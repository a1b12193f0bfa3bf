"""The default transport of the sync client: kept-alive sockets, with llhttp reading the replies.

httpx's own transport times each socket operation by itself, so a dripped reply outlasts it. Here
every operation gets only the time left. It also takes less than half as long per call.
"""

import contextlib
import contextvars
import queue
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import httptools
import httpx

from needlepath_contract._http.reply import time_left
from needlepath_contract.errors import TransportError

MAX_CONNECTIONS = 128
IDLE_SECONDS = 50.0
_CHUNK = 64 * 1024
# Python sees a Ctrl-C that lands just before a blocking call only when that call returns.
_LONGEST_WAIT = 0.25
_MAX_FRAMING = 256 * 1024

T = TypeVar("T")


def within(deadline: float, work: Callable[[], T]) -> T:
    """Run what cannot be timed out, such as a DNS lookup, on a thread that can be left behind."""
    done: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    def run() -> None:
        try:
            done.put((work(), None))
        except BaseException as error:
            done.put((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    result: T
    result, error = _take(done, deadline)
    if error is not None:
        raise error
    return result


def _take(source: "queue.SimpleQueue[T]", deadline: float) -> T:
    while True:
        try:
            return source.get(timeout=min(time_left(deadline), _LONGEST_WAIT))
        except queue.Empty:
            continue


class Pool(httpx.BaseTransport):
    def __init__(self, url: httpx.URL, tls: ssl.SSLContext | None) -> None:
        self._address = (url.raw_host.decode("ascii"), url.port or (443 if tls else 80))
        self._tls = tls
        self._idle: list[tuple[socket.socket, float]] = []
        self._slots: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(MAX_CONNECTIONS):
            self._slots.put(None)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        deadline: float = request.extensions["deadline"]
        _take(self._slots, deadline)
        incoming = _Incoming(self._release, deadline)
        try:
            incoming.sock = self._reuse() or within(deadline, lambda: self._connect(deadline))
            incoming.send(request)
            while not incoming.status:
                incoming.receive()
            return httpx.Response(incoming.status, headers=incoming.headers, stream=incoming)
        except BaseException:
            incoming.close()
            self.close()  # What broke one connection has often broken the idle ones too.
            raise

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    __del__ = close

    def _connect(self, deadline: float) -> socket.socket:
        sock = socket.create_connection(self._address, time_left(deadline))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._tls.wrap_socket(sock, server_hostname=self._address[0]) if self._tls else sock

    def _reuse(self) -> socket.socket | None:
        while True:
            try:
                sock, since = self._idle.pop()
            except IndexError:
                return None
            try:
                sock.setblocking(False)
                sock.recv(1)  # A healthy idle connection has nothing to read, not even its end.
            except (BlockingIOError, ssl.SSLWantReadError):
                if time.monotonic() - since < IDLE_SECONDS:
                    return sock
            except OSError:
                pass
            sock.close()

    def _release(self, sock: socket.socket | None) -> None:
        if sock is not None:
            self._idle.append((sock, time.monotonic()))
        self._slots.put(None)


class _Incoming(httpx.SyncByteStream):
    """One exchange on one socket. The `on_` methods are llhttp's callbacks."""

    sock: socket.socket

    def __init__(self, release: Callable[[socket.socket | None], None], deadline: float) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self._release, self._deadline = release, deadline
        self._chunks: list[bytes] = []
        self._framing = 0
        self._done = self._reusable = self._sent = False
        self._parser: Any = httptools.HttpResponseParser(self)

    def send(self, request: httpx.Request) -> None:
        line = b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)
        head = b"\r\n".join([line, *map(b": ".join, request.headers.raw), b"", b""])
        body = request.content
        try:
            for part in (head + body,) if len(body) < _CHUNK else (head, body):
                rest = memoryview(part)
                while rest:
                    self.sock.settimeout(time_left(self._deadline))
                    rest = rest[self.sock.send(rest) :]
            self._sent = True
        except (ConnectionError, ssl.SSLError):
            pass  # A server that refuses early hangs up on the upload. Its reply can still be read.

    def receive(self) -> None:
        left = time_left(self._deadline)
        self.sock.settimeout(wait := min(left, _LONGEST_WAIT))
        try:
            data = self.sock.recv(_CHUNK)
        except TimeoutError:
            if time_left(self._deadline) > left - wait:
                raise  # It came early, so it is not the end of this wait.
            return
        if not data:
            names = {name.lower() for name, _ in self.headers}
            if not self.status or names & {b"content-length", b"transfer-encoding"}:
                raise TransportError("the connection closed before the reply was complete")
            self._done = True
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._reusable = False
            if not self._done:
                raise TransportError("the reply is not valid HTTP") from None
        self._framing = 0 if self._chunks else self._framing + len(data)
        if self._framing > _MAX_FRAMING:
            raise TransportError("the reply's headers are too long")

    def on_message_begin(self) -> None:
        if self._done:
            raise TransportError("a second reply to one request")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status
        else:
            self.headers.clear()

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self.status:
            self._done = True
            self._reusable = self._sent and self._parser.should_keep_alive()

    def __iter__(self) -> Iterator[bytes]:
        while True:
            chunks, self._chunks = self._chunks, []
            yield from chunks
            if self._done:
                return
            self.receive()

    def close(self) -> None:
        if self._parser is not None:
            self._parser = None
            if not self._reusable and hasattr(self, "sock"):
                self.sock.close()
            self._release(self.sock if self._reusable else None)
