"""Send one request on a worker's thread, and wait for its reply until the deadline.

The caller's thread only waits, so Ctrl-C or an exception from a signal handler never lands inside
httpx. When the caller stops waiting, it gives the worker up, and later calls get other workers.
The abandoned attempt ends by itself at the deadline, or as soon as a stalled host lookup returns.
"""

import contextlib
import contextvars
import functools
import os
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any

import httpx

from needlepath_contract._http.base import MAX_CONNECTIONS, BaseSender, NoCookies
from needlepath_contract._http.deadline import io_deadline, limit_streams, now, time_left
from needlepath_contract._http.errors import redacting_logs, timeout_error
from needlepath_contract._http.reply import Reply, ReplyBuilder, response_in
from needlepath_contract._threads import start_thread
from needlepath_contract.errors import TransportError

# Leaves room for abandoned attempts, which a stalled lookup or a caller's transport can prolong.
_MAX_THREADS = 4 * MAX_CONNECTIONS
_FIRST_CONNECT_SECONDS = 0.5
# Python may notice Ctrl-C only when a blocking call returns, so no wait is longer than this.
_LONGEST_WAIT = 0.25


class _Connection(httpx.Client):
    cookies: Any = NoCookies()


class SyncSender(BaseSender[httpx.Client, "_Pool"]):
    """Safe to share between threads, and to use after a fork or after `close`."""

    _connection_class = _Connection

    def send(self, request: httpx.Request, deadline: float) -> Reply:
        """Make one attempt, which ends by `deadline`."""
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), _Pool())
        self._wait(pool.permits, deadline)
        try:
            # Each of a host's addresses gets the whole connect timeout in turn, so a short one gets
            # past an address that drops packets. If the network is only slow, nothing has been
            # sent yet, and we try again. A timeout that comes at once is a mock's, and stands.
            started = now()
            connect = min((deadline - started) / 4, _FIRST_CONNECT_SECONDS)
            result = self._use_a_worker(pool, request, deadline, connect)
            may_try_again = not self.own and now() - started > connect / 2
            if isinstance(result, httpx.ConnectTimeout) and may_try_again:
                result = self._use_a_worker(pool, request, deadline, deadline - now())
        finally:
            pool.permits.put(None)
        if isinstance(result, BaseException):
            raise self._translate(result)
        return result

    def close(self) -> None:
        """Close our connections. Calls in flight finish first."""
        if pool := self._pools.pop(os.getpid(), None):
            pool.close_idle()

    def _use_a_worker(
        self, pool: _Pool, request: httpx.Request, deadline: float, connect: float
    ) -> Reply | BaseException:
        """Borrow a worker, and give it back only if the exchange ends well."""
        worker = pool.take() or pool.start(_Connection(**self._client_options))
        context, result = contextvars.copy_context(), None
        try:
            worker.jobs.put(lambda: context.run(self._exchange, worker, request, deadline, connect))
            result = self._wait(worker.results, deadline)
            return result
        finally:
            if isinstance(result, Reply) and pool in self._pools.values():
                pool.idle.append(worker)
            else:
                worker.jobs.put(None)
                pool.close_idle()

    def _wait[T](self, queue: SimpleQueue[T], deadline: float) -> T:
        while (seconds := deadline - now()) > 0:
            with contextlib.suppress(Empty):
                return queue.get(timeout=min(seconds, _LONGEST_WAIT))
        raise timeout_error(self._destination)

    def _exchange(
        self, worker: _Worker, request: httpx.Request, deadline: float, connect: float
    ) -> Reply:
        """The worker's part of `send`. It runs in a copy of the caller's context."""
        redacting_logs.set(True)
        io_deadline.set(deadline)
        seconds = time_left(deadline)
        if self.own:
            request = self._adopt(self.own, request, seconds)
        else:
            request.extensions = {"timeout": httpx.Timeout(seconds, connect=connect).as_dict()}
        request.extensions["trace"] = limit_streams

        client = self.own or worker.connection
        try:
            response = client.send(request, stream=True, auth=None, follow_redirects=False)
        except httpx.HTTPStatusError as error:
            response = response_in(error, request)

        builder = ReplyBuilder(response, self._max_response_bytes)
        with contextlib.closing(response), builder.reading():
            if not response.is_closed:
                for chunk in response.iter_raw():
                    builder.add(chunk)
                    time_left(deadline)  # A caller's own transport may have no httpcore stream.
        return builder.build()


class _Worker:
    """A connection and its thread, which both end at a job of None, or when this is dropped."""

    def __init__(self, connection: _Connection) -> None:
        self.connection = connection
        self.jobs: SimpleQueue[Callable[[], Reply] | None] = SimpleQueue()
        self.results: SimpleQueue[Reply | BaseException] = SimpleQueue()
        weakref.finalize(self, self.jobs.put, None).atexit = False
        run = functools.partial(_run_jobs, connection, self.jobs, self.results)
        self.thread = contextvars.Context().run(start_thread, run)


def _run_jobs(connection: _Connection, jobs: SimpleQueue[Any], results: SimpleQueue[Any]) -> None:
    while job := jobs.get():
        try:
            results.put(job())
        except BaseException as error:
            results.put(error)
        del job  # An idle thread must not keep a large request, or its worker, alive.
    # Only this thread may close a connection that was in use. A read in progress could go on with
    # the same file descriptor, which by then might be another socket's.
    connection.close()


class _Pool:
    """The workers of one process. It has no lock, which a signal could leave held."""

    def __init__(self) -> None:
        self.idle: list[_Worker] = []
        self._running: set[Future[None]] = set()
        self.permits: SimpleQueue[None] = SimpleQueue()  # A call holds one while it has a worker.
        for _ in range(MAX_CONNECTIONS):
            self.permits.put(None)

    def take(self) -> _Worker | None:
        """The worker that was used last, whose connection is the likeliest to be alive."""
        try:
            return self.idle.pop()
        except IndexError:
            return None

    def start(self, connection: _Connection) -> _Worker:
        if len(self._running) >= _MAX_THREADS:
            raise TransportError("too many earlier calls are still stuck on the network")
        try:
            worker = _Worker(connection)
        except RuntimeError as error:
            raise TransportError("this process cannot start another thread") from error
        self._running.add(worker.thread)
        worker.thread.add_done_callback(self._running.discard)
        return worker

    def close_idle(self) -> None:
        for worker in list(iter(self.take, None)):
            worker.connection.close()
            worker.jobs.put(None)
