"""Send one request and wait for its reply."""

import collections
import contextlib
import contextvars
import functools
import os
import queue
import ssl
from collections.abc import Callable

import httpx

from needlepath_contract._http.clients import NoCookies, OwnClient, set_timeouts
from needlepath_contract._http.deadline import short_waits, start_thread, time_left, wait_for
from needlepath_contract._http.failures import is_fault, recover_response, to_our_error
from needlepath_contract._http.logs import redacted_logs
from needlepath_contract._http.pool import MAX_CONNECTIONS, Pool
from needlepath_contract._http.reply import (
    Reply,
    ReplyBuilder,
    content_already_read,
    release_request,
)
from needlepath_contract._http.sync_network import SyncConnection
from needlepath_contract._http.target import Target


class SyncSender:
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
            own = httpx.Client(transport=own, cookies=NoCookies())
        self._own = None if own is None else OwnClient(own)
        self._route = target.route(ssl_context) if own is None else target.bare_route()
        self._pool = Pool(functools.partial(SyncConnection, self._route))
        self._limiter = _Limiter()
        self._max_response_bytes = max_response_bytes

    def send(self, request: httpx.Request, deadline: float) -> Reply:
        """Make one attempt, which ends by `deadline`."""
        pool = self._pool = self._pool.renewed()

        def exchange() -> Reply:
            return self._limiter.run(lambda: self._exchange(pool, request, deadline), deadline)

        try:
            if self._own or self._route.has_nested_tls:
                # We cannot time these socket operations, but we can stop waiting for them.
                return wait_for(start_thread(exchange), deadline)
            # In a copy, so that a signal at the wrong moment cannot leave `redacted_logs` on.
            return contextvars.copy_context().run(exchange)
        except Exception as error:
            if not is_fault(error):
                raise
            failure = to_our_error(error, self._route.name)
        raise failure

    def close(self) -> None:
        """Close our connections. Calls in flight finish first."""
        self._pool.close()

    def _exchange(
        self, pool: Pool[SyncConnection], request: httpx.Request, deadline: float
    ) -> Reply:
        with redacted_logs():
            if self._own:
                return self._fetch(self._own.client, self._own.adopt(request), deadline)

            with pool.lend() as connection:
                connection.deadline = deadline
                return self._fetch(connection.client, request, deadline)

    def _fetch(self, client: httpx.Client, request: httpx.Request, deadline: float) -> Reply:
        set_timeouts(request, deadline)
        try:
            response = client.send(request, stream=True, auth=None, follow_redirects=False)
        except Exception as error:
            response = recover_response(error, request)

        try:
            builder = ReplyBuilder(response, self._max_response_bytes)
            with builder.reading():
                if response.is_closed:
                    builder.add(content_already_read(response))
                else:
                    for chunk in response.iter_raw():
                        builder.add(chunk)
                        time_left(deadline)
            return builder.build()
        finally:
            response.close()
            release_request(response)


class _Limiter:
    """Lets the first `MAX_CONNECTIONS` calls in a line run, while the rest wait.

    A signal handler can raise at almost any moment. A semaphore would lose a slot if that came just
    after it was acquired, and a context manager if it came as `__exit__` began. Leaving a line is
    one step, which is right however far the call had got.
    """

    def __init__(self) -> None:
        # By process, since the calls of a parent's other threads never end in a forked child.
        self._lines: dict[int, list[queue.SimpleQueue[None]]] = collections.defaultdict(list)

    def run(self, call: Callable[[], Reply], deadline: float) -> Reply:
        line = self._lines[os.getpid()]
        bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        try:
            line.append(bell)
            waits = short_waits(deadline)
            while line.index(bell) >= MAX_CONNECTIONS:
                seconds = next(waits, None)
                if seconds is None:
                    raise TimeoutError
                with contextlib.suppress(queue.Empty):
                    bell.get(timeout=seconds)
            return call()
        finally:
            line.remove(bell)
            for next_bell in line[MAX_CONNECTIONS - 1 : MAX_CONNECTIONS]:
                next_bell.put(None)
