"""What the two senders share: their settings, the pool of connections, and host lookups.

httpx's pool slows down with many connections, and loses them when calls are cancelled. So each of
our connections is a whole httpx client with room for one socket, and serves one call at a time.
"""

import functools
import math
import os
import socket
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

import httpx

from needlepath_contract._http.deadline import now
from needlepath_contract._http.errors import is_network_fault, to_our_error
from needlepath_contract._http.target import Target
from needlepath_contract._threads import start_thread
from needlepath_contract.errors import NeedlepathError

MAX_CONNECTIONS = 128

ClientT = TypeVar("ClientT", httpx.Client, httpx.AsyncClient)
ConnectionT = TypeVar("ConnectionT")


class NoCookies(httpx.Cookies):
    """A jar that stays empty, because calls with different keys share our clients."""

    def extract_cookies(self, response: httpx.Response) -> None:
        pass


class BaseSender(Generic[ClientT]):
    def __init__(
        self,
        target: Target,
        max_response_bytes: int,
        ssl_context: ssl.SSLContext | None,
        own: ClientT | None,
    ) -> None:
        """`own` is the caller's httpx client, which takes the place of our connections."""
        self._max_response_bytes = max_response_bytes
        self._own: ClientT | None = own
        self._own_cookies = httpx.Cookies(own.cookies if own else None)
        self._destination = target.name
        self._client_options: dict[str, Any] = {}
        if own is None:
            verify, proxy = target.tls_and_proxy(ssl_context)
            limits = httpx.Limits(max_connections=1, keepalive_expiry=50.0)
            self._client_options.update(verify=verify, proxy=proxy, limits=limits, trust_env=False)
            if proxy:
                self._destination += f" (through the proxy {proxy.url.host})"

    def _adopt(self, own: ClientT, request: httpx.Request, seconds: float) -> httpx.Request:
        """A copy of `request` with `own`'s defaults, and the cookies it had when we got it."""
        adopted = own.build_request(
            request.method,
            request.url,
            headers=request.headers,
            content=request.content,
            timeout=seconds,
        )
        if "Cookie" not in own.headers and "Cookie" not in request.headers:
            # By now the jar may hold a cookie from a call that was made with another key.
            adopted.headers.pop("Cookie", None)
            self._own_cookies.set_cookie_header(adopted)
        return adopted

    def _translate(self, error: BaseException) -> NeedlepathError | None:
        """Our error for a network fault, or None for an exception of the caller's own code.

        Raise it outside any `except` block, or Python would chain the library's error to it.
        """
        # A transport may report a network fault as a built-in error. If the caller has hooks, the
        # error could as well be from one of those, and must then reach the caller as it is.
        has_hooks = self._own is not None and any(self._own.event_hooks.values())
        is_built_in_fault = isinstance(error, ConnectionError | TimeoutError) and not has_hooks
        if is_built_in_fault or is_network_fault(error):
            return to_our_error(error, self._destination)
        return None


class Pool(Generic[ConnectionT]):
    """Idle connections. It needs no lock, since each change is one step on a dict."""

    def __init__(self) -> None:
        self.is_closed = False
        self._idle_since: dict[ConnectionT, float] = {}

    def take(self) -> ConnectionT | None:
        """The connection that was used last, which is the likeliest to be alive."""
        try:
            return self._idle_since.popitem()[0]
        except KeyError:
            return None

    def put(self, connection: ConnectionT) -> None:
        self._idle_since[connection] = now()

    def drain(self, idle_before: float = math.inf) -> Iterator[ConnectionT]:
        """Remove idle connections, for the caller to close.

        A failed call drains those that have been idle since before it began. Whatever broke its
        own connection has often broken them too, and each would cost another call its timeout.
        """
        for connection, since in self._idle_since.copy().items():
            # The `pop` gives 0 if another thread has taken the connection in the meantime.
            if since < idle_before and self._idle_since.pop(connection, 0.0):
                yield connection


_lookups: dict[tuple[str, int], Future[Any]] = {}
_lookups_lock = threading.Lock()


def look_up(host: str, port: int) -> Future[Any]:
    """Look a host up on a thread, or join the lookup that is under way.

    httpx's own lookup cannot be timed out, and holds a helper thread or one of the event loop's.
    So a call waits for this one before it lets httpx connect, and a stalled resolver costs one
    thread however many calls give up on it.
    """
    with _lookups_lock:
        if (host, port) not in _lookups or _lookups[host, port].done():
            resolve = functools.partial(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
            _lookups[host, port] = start_thread(resolve)
        return _lookups[host, port]


def _forget_lookups() -> None:
    """A forked child has none of its parent's threads, so their lookups would never end."""
    global _lookups, _lookups_lock
    _lookups, _lookups_lock = {}, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_lookups)
