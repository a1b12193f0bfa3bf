"""The generated client, sending through one of our senders.

asyncio is imported where it is used, because it is slow to load for a sync program.
"""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import httpx

from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import Reply
from needlepath_contract._http.sync import SyncSender
from needlepath_contract._http.target import Target
from needlepath_contract._threads import start_thread
from needlepath_contract.errors import (
    ConfigurationError,
    ProxyError,
    RequestTimeoutError,
    TransportError,
)
from needlepath_generated import AuthenticatedClient

if TYPE_CHECKING:
    from needlepath_contract._http.async_ import AsyncSender


def make_bindings(
    target: Target, sender: SyncSender | AsyncSender, timeout: float
) -> AuthenticatedClient:
    """A generated client on the target's URL and key, and the sender's connections and caps.

    It owns no connection, so it is cheap to make, and closing it leaves the sender alone.
    """
    return AuthenticatedClient(
        base_url=target.name,
        token=target.key,
        headers={name: target.anonymous[name] for name in ("Accept-Encoding", "User-Agent")},
        timeout=httpx.Timeout(timeout),
        httpx_args={"transport": _SenderTransport(sender, timeout), "trust_env": False},
    )


class _SenderTransport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Serves a route's `sync` and `asyncio` functions alike, with either kind of sender."""

    def __init__(self, sender: SyncSender | AsyncSender, timeout: float) -> None:
        self._sender = sender
        self._timeout = timeout

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        sender, deadline = self._sender, self._deadline(request)
        request.read()
        with _errors_as_httpx():
            if isinstance(sender, SyncSender):
                return _to_response(sender.send(request, deadline))
            if sender.own:  # Its connections belong to the loop that opened them.
                raise ConfigurationError(
                    "with your own async http_client or transport, await the route's asyncio()"
                )
            import asyncio

            # This thread may be running a loop already, so the call gets a thread and a new loop.
            call = start_thread(lambda: asyncio.run(sender.send(request, deadline)))
            return _to_response(call.result(timeout=deadline - now()))

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        import asyncio

        sender, deadline = self._sender, self._deadline(request)
        await request.aread()
        with _errors_as_httpx():
            if isinstance(sender, SyncSender):
                call = start_thread(lambda: sender.send(request, deadline))
                return _to_response(await asyncio.wrap_future(call))
            return _to_response(await sender.send(request, deadline))

    def _deadline(self, request: httpx.Request) -> float:
        """`with_timeout` sets four timeouts. The longest of them bounds the whole call."""
        timeouts = request.extensions["timeout"].values()
        return now() + max(filter(None, timeouts), default=self._timeout)


@contextlib.contextmanager
def _errors_as_httpx() -> Iterator[None]:
    """The generated routes raise httpx's errors, and their docstrings say so."""
    try:
        yield
    except (RequestTimeoutError, TimeoutError) as error:
        raise httpx.TimeoutException(str(error) or "the deadline has passed") from None
    except ProxyError as error:
        raise httpx.ProxyError(str(error)) from None
    except TransportError as error:
        raise httpx.TransportError(str(error)) from None


def _to_response(reply: Reply) -> httpx.Response:
    headers = httpx.Headers(reply.headers, encoding="latin-1")
    headers.pop("set-cookie", None)  # httpx would send it back with the next call.
    if headers.pop("content-encoding", None):  # The sender has unpacked the body.
        headers.pop("content-length", None)
    return httpx.Response(reply.status, headers=headers, content=reply.body)
