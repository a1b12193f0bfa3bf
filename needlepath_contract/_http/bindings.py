"""The generated client, sending through one of our senders."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from needlepath_contract._http.async_ import AsyncSender
from needlepath_contract._http.reply import Reply
from needlepath_contract._http.sync import SyncSender
from needlepath_contract._http.target import Target
from needlepath_contract.errors import ProxyError, RequestTimeoutError, TransportError
from needlepath_generated import AuthenticatedClient

# The generated routes raise httpx's errors, and their docstrings say so.
_HTTPX_ERRORS: dict[type[Exception], type[httpx.TransportError]] = {
    RequestTimeoutError: httpx.TimeoutException,
    ProxyError: httpx.ProxyError,
    TransportError: httpx.TransportError,
}


def make_bindings(
    target: Target, sender: SyncSender | AsyncSender, timeout: float
) -> AuthenticatedClient:
    """A generated client on the target's URL and key, and the sender's connections and caps.

    It owns no connection, so it is cheap to make, and closing it leaves the sender alone.
    """
    return AuthenticatedClient(
        base_url=target.name,
        token=target.key,
        headers={
            "Accept-Encoding": target.anonymous["Accept-Encoding"],
            "User-Agent": target.anonymous["User-Agent"],
        },
        timeout=httpx.Timeout(timeout),
        httpx_args={"transport": _SenderTransport(sender, timeout), "trust_env": False},
    )


class _SenderTransport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Serves a route's `sync` and `asyncio` functions alike, with either kind of sender."""

    def __init__(self, sender: SyncSender | AsyncSender, timeout: float) -> None:
        self._sender = sender
        self._timeout = timeout

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        deadline = self._deadline(request)
        request.read()
        try:
            reply = self._send(request, deadline)
        except (RequestTimeoutError, TransportError) as error:
            raise _HTTPX_ERRORS[type(error)](str(error)) from None
        return _to_response(reply)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if isinstance(self._sender, SyncSender):
            return await asyncio.to_thread(self.handle_request, request)

        deadline = self._deadline(request)
        await request.aread()
        try:
            reply = await self._sender.send(request, deadline)
        except (RequestTimeoutError, TransportError) as error:
            raise _HTTPX_ERRORS[type(error)](str(error)) from None
        return _to_response(reply)

    def _send(self, request: httpx.Request, deadline: float) -> Reply:
        if isinstance(self._sender, SyncSender):
            return self._sender.send(request, deadline)

        # This thread may be running an event loop already, so the call gets a thread of its own.
        with ThreadPoolExecutor(max_workers=1) as executor:
            return executor.submit(asyncio.run, self._sender.send(request, deadline)).result()

    def _deadline(self, request: httpx.Request) -> float:
        """`with_timeout` sets four timeouts. The longest of them bounds the whole call."""
        timeouts = request.extensions["timeout"].values()
        seconds = max(filter(None, timeouts), default=self._timeout)
        return time.monotonic() + seconds


def _to_response(reply: Reply) -> httpx.Response:
    headers = httpx.Headers(reply.headers, encoding="latin-1")
    headers.pop("set-cookie", None)  # httpx would send it back with the next call.
    if headers.pop("content-encoding", None):  # The sender has unpacked the body.
        headers.pop("content-length", None)
    return httpx.Response(reply.status, headers=headers, content=reply.body)
