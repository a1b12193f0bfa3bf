"""Send one request on a helper thread, and wait for its reply until the deadline.

The caller's thread only waits, so Ctrl-C or an exception from a signal handler never lands inside
httpx. When the caller stops waiting, it abandons the attempt, which frees the helper thread.
"""

import contextlib
import math
import os
import queue
import socket
import ssl
import threading
import weakref
from typing import Any

import httpcore
import httpx

from needlepath_contract._http.base import MAX_CONNECTIONS, BaseSender, NoCookies, Pool, look_up
from needlepath_contract._http.deadline import HelperThreads, now, time_left
from needlepath_contract._http.errors import redacted_logs, timeout_error
from needlepath_contract._http.reply import Reply, ReplyBuilder, response_in
from needlepath_contract._http.target import Target

_FIRST_CONNECT_SECONDS = 0.5
# Python may notice Ctrl-C only when a blocking call returns, so no wait is longer than this.
_LONGEST_WAIT = 0.25


class _Connection(httpx.Client):
    """A stock client that keeps no cookies, and knows the stream that it has opened."""

    cookies: Any = NoCookies()
    network_stream: httpcore.NetworkStream | None = None


class SyncSender(BaseSender[httpx.Client]):
    """Safe to share between threads, and to use after a fork or after `close`."""

    def __init__(
        self,
        target: Target,
        *,
        max_response_bytes: int,
        ssl_context: ssl.SSLContext | None = None,
        own: httpx.Client | httpx.BaseTransport | None = None,
    ) -> None:
        if isinstance(own, httpx.BaseTransport):
            own = _Connection(transport=own)
        super().__init__(target, max_response_bytes, ssl_context, own)
        self._session = _Session()

    def send(self, request: httpx.Request, deadline: float) -> Reply:
        """Make one attempt, which ends by `deadline`."""
        session = self._session
        if session.pool.is_closed or session.process_id != os.getpid():
            session = self._session = _Session()

        started, attempt = now(), _Attempt(deadline)
        try:
            results = session.threads.submit(lambda: self._exchange(session.pool, request, attempt))
            return self._wait(results, deadline)
        except BaseException:
            attempt.abandon()
            _close_idle(session.pool, idle_before=started)
            raise

    def close(self) -> None:
        """Close our connections. Calls in flight finish first."""
        self._session.close()

    def _wait(self, results: "queue.SimpleQueue[Reply | BaseException]", deadline: float) -> Reply:
        while (seconds := deadline - now()) > 0:
            try:
                result = results.get(timeout=min(seconds, _LONGEST_WAIT))
            except queue.Empty:
                continue
            if isinstance(result, Reply):
                return result
            raise self._translate(result) or result
        raise timeout_error(self._destination)

    def _exchange(
        self, pool: Pool[_Connection], request: httpx.Request, attempt: "_Attempt"
    ) -> Reply:
        """The helper thread's part of `send`."""
        seconds = time_left(attempt.deadline)
        with redacted_logs():
            if self._own:
                return self._fetch(self._own, self._adopt(self._own, request, seconds), attempt)

            # Each of a host's addresses gets the whole connect timeout in turn, so a short one gets
            # past an address that drops packets. If the network is only slow, nothing has been
            # sent yet, and we try again with all the time that is left.
            try:
                connect_seconds = min(seconds / 4, _FIRST_CONNECT_SECONDS)
                return self._use_pool(pool, request, attempt, connect_seconds)
            except httpx.ConnectTimeout:
                if not attempt.has_tried_to_connect:
                    raise  # It came from a mock, which expects one call.
            return self._use_pool(pool, request, attempt, time_left(attempt.deadline))

    def _use_pool(
        self, pool: Pool[_Connection], request: httpx.Request, attempt: "_Attempt", connect: float
    ) -> Reply:
        """Borrow a connection, and give it back only if the exchange ends well."""
        timeout = httpx.Timeout(time_left(attempt.deadline), connect=connect)
        request.extensions = {"timeout": timeout.as_dict(), "trace": attempt.on_event}
        connection = attempt.connection = pool.take() or _Connection(**self._client_options)
        try:
            reply = self._fetch(connection, request, attempt)
            attempt.release_connection()
        except BaseException:
            connection.close()
            raise
        pool.put(connection)
        if pool.is_closed:
            _close_idle(pool)
        return reply

    def _fetch(self, client: httpx.Client, request: httpx.Request, attempt: "_Attempt") -> Reply:
        try:
            response = client.send(request, stream=True, auth=None, follow_redirects=False)
        except httpx.HTTPStatusError as error:
            response = response_in(error, request)

        builder = ReplyBuilder(response, self._max_response_bytes)
        try:
            with builder.reading():
                if not response.is_closed:
                    for chunk in response.iter_raw():
                        builder.add(chunk)
                        time_left(attempt.deadline)
        finally:
            response.close()
        return builder.build()


class _Session:
    """The threads and connections of one process, until `close`.

    A forked child has none of the threads, and on a connection that it shared with its parent it
    could read the parent's reply. So it starts a session of its own.
    """

    def __init__(self) -> None:
        self.process_id = os.getpid()
        self.threads = HelperThreads(MAX_CONNECTIONS)
        self.pool: Pool[_Connection] = Pool()
        # This also runs when a client is dropped without being closed.
        self.close = weakref.finalize(self, _close_session, self.threads, self.pool)


def _close_session(threads: HelperThreads, pool: Pool[_Connection]) -> None:
    pool.is_closed = True
    threads.close()
    _close_idle(pool)


def _close_idle(pool: Pool[_Connection], idle_before: float = math.inf) -> None:
    for connection in pool.drain(idle_before):
        connection.close()


class _Attempt:
    """What the caller's thread and the helper thread share."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.connection: _Connection | None = None
        self.has_tried_to_connect = False
        self._lock = threading.Lock()

    def abandon(self) -> None:
        """Make the helper thread stop, even in the middle of a read or a write."""
        with self._lock, contextlib.suppress(OSError):
            self.deadline = -math.inf
            if self.connection and self.connection.network_stream:
                # Not the TLS socket's own `shutdown`, which first turns encryption off.
                sock = self.connection.network_stream.get_extra_info("socket")
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def release_connection(self) -> None:
        """Put the connection out of `abandon`'s reach. Raises a timeout if it is too late."""
        with self._lock:
            time_left(self.deadline)
            self.connection = None

    def on_event(self, event: str, info: dict[str, Any]) -> None:
        """httpcore's `trace` extension calls this at each step of a request."""
        if event == "connection.connect_tcp.started":
            self.has_tried_to_connect = True
            look_up(info["host"], info["port"]).result(timeout=time_left(self.deadline))
        elif event.endswith(("connect_tcp.complete", "start_tls.complete")) and self.connection:
            self.connection.network_stream = info["return_value"]
        elif event == "http11.send_request_headers.started":
            time_left(self.deadline)  # Never send, and pay for, a request that nobody waits for.
