"""What the sync and async senders both need from httpx's clients."""

from http.cookiejar import CookieJar
from typing import Any, Generic, TypeVar

import httpx

from needlepath_contract._http.deadline import time_left

ClientT = TypeVar("ClientT", httpx.Client, httpx.AsyncClient)


class NoCookies(CookieJar):
    """A jar that stays empty. Calls with different keys share our clients."""

    def extract_cookies(self, response: Any, request: Any) -> None:
        pass


class OwnClient(Generic[ClientT]):
    """A caller's own client, with the cookies that it had when it was handed over."""

    def __init__(self, client: ClientT) -> None:
        self.client: ClientT = client
        self._cookies = httpx.Cookies(client.cookies)

    def adopt(self, request: httpx.Request) -> httpx.Request:
        """A copy of `request` with the client's default headers, parameters and cookies."""
        adopted = self.client.build_request(
            request.method, request.url, headers=request.headers, content=request.content
        )
        if "Cookie" not in self.client.headers and "Cookie" not in request.headers:
            # By now the jar may hold a cookie from a call that was made with another key.
            adopted.headers.pop("Cookie", None)
            self._cookies.set_cookie_header(adopted)
        return adopted


def set_timeouts(request: httpx.Request, deadline: float) -> None:
    """Tell any httpx transport how long it has."""
    request.extensions["timeout"] = httpx.Timeout(time_left(deadline)).as_dict()


def parser_has_unread_data(transport: httpx.HTTPTransport | httpx.AsyncHTTPTransport) -> bool:
    """Whether h11 holds bytes that came after the last reply. httpcore has no public way to ask."""
    connections: list[Any] = transport._pool.connections
    return any(connection._connection._h11_state.trailing_data[0] for connection in connections)
