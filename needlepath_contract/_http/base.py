"""What the two senders share.

httpx's pool slows down with many connections, and loses them when calls are cancelled. So each of
our connections is a whole httpx client that serves one call at a time, and we keep the idle ones
in a list. A failed call closes its own connection and the idle ones too, since whatever broke the
one has often broken the others, and each would cost another call its timeout.
"""

import ssl
import weakref
from collections.abc import Hashable
from typing import Any, cast

import httpx

from needlepath_contract._http.errors import is_network_fault, to_our_error
from needlepath_contract._http.target import Target

MAX_CONNECTIONS = 128


class NoCookies(httpx.Cookies):
    """A jar that stays empty, because calls with different keys share our connections."""

    def extract_cookies(self, response: httpx.Response) -> None:
        pass


class BaseSender[ClientT: (httpx.Client, httpx.AsyncClient), PoolT]:
    _connection_class: type[ClientT]

    def __init__(
        self,
        target: Target,
        *,
        max_response_bytes: int,
        ssl_context: ssl.SSLContext | None = None,
        own: ClientT | httpx.BaseTransport | httpx.AsyncBaseTransport | None = None,
    ) -> None:
        """`own` is the caller's client or transport, which takes the place of our connections."""
        if isinstance(own, httpx.BaseTransport | httpx.AsyncBaseTransport):
            own = self._connection_class(transport=cast(Any, own))
        self.own: ClientT | None = own
        self._own_cookies = httpx.Cookies(own.cookies if own else None)
        self._max_response_bytes = max_response_bytes
        self._destination = target.name
        self._client_options: dict[str, Any] = {"trust_env": False}
        if own:  # Our connections are never used, so they need no real transport.
            self._client_options.update(transport=httpx.BaseTransport())
        else:
            verify, proxy = target.tls_and_proxy(ssl_context)
            limits = httpx.Limits(max_connections=1, keepalive_expiry=50.0)
            self._client_options.update(verify=verify, proxy=proxy, limits=limits)
            if proxy:
                self._destination += f" (through the proxy {proxy.url.host})"

        # Each process has its own pool, or a forked child could read its parent's reply.
        self._pools: dict[Hashable, PoolT] = {}
        # A pool closes its connections when it is dropped. Drop it along with the sender, before
        # the garbage collector can close the sockets behind its back.
        weakref.finalize(self, self._pools.clear)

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

    def _translate(self, error: BaseException) -> BaseException:
        """Our error for a network fault. An exception of the caller's own code stays as it is.

        Raise it outside any `except` block, or Python would chain the library's error to it.
        """
        # A transport may report a network fault as a built-in error. If the caller has hooks, the
        # error could as well be from one of those.
        has_hooks = self.own is not None and any(self.own.event_hooks.values())
        is_built_in_fault = isinstance(error, ConnectionError | TimeoutError) and not has_hooks
        if is_built_in_fault or is_network_fault(error):
            return to_our_error(error, self._destination)
        return error
