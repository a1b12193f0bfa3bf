"""Connections that are kept open between calls."""

import contextlib
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Generic, Protocol, Self, TypeVar

import httpx

MAX_CONNECTIONS = 128
ONE_CONNECTION = httpx.Limits(max_connections=1, keepalive_expiry=50.0)


class Connection(Protocol):
    """An httpx client with at most one socket, which one call uses at a time."""

    def has_unread_data(self) -> bool:
        """Whether more came than the reply. The next call would take it for its own reply."""

    def close(self) -> None: ...


ConnectionT = TypeVar("ConnectionT", bound=Connection)


class Pool(Generic[ConnectionT]):
    """Lends connections, the most recently used first. It is safe across threads."""

    def __init__(self, make_connection: Callable[[], ConnectionT]) -> None:
        self._make_connection = make_connection
        self._idle: list[ConnectionT] = []
        self._process_id = os.getpid()
        self._is_closed = False
        weakref.finalize(self, _close_all, self._idle)

    def renewed(self) -> Self:
        """This pool, or a new one after `close` or a fork.

        A connection that two processes share could hand one of them the other's reply.
        """
        if self._is_closed or self._process_id != os.getpid():
            return type(self)(self._make_connection)
        return self

    def close(self) -> None:
        """Close the idle connections now, and each of the others when its call ends."""
        self._is_closed = True
        _close_all(self._idle)

    @contextlib.contextmanager
    def lend(self) -> Iterator[ConnectionT]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._make_connection()

        try:
            yield connection
            is_clean = not connection.has_unread_data()
        except BaseException:
            connection.close()
            # What broke one connection has often broken the idle ones too, without a sign.
            _close_all(self._idle)
            raise

        if is_clean and len(self._idle) < MAX_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()
        if self._is_closed:
            _close_all(self._idle)


def _close_all(idle: list[ConnectionT]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop().close()
