"""Connections that are kept open between calls."""

import contextlib
import itertools
import math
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
        self._moments = itertools.count()  # Puts loans and returns in order.
        self._idle: dict[int, ConnectionT] = {}  # By the moment of their return.
        self._process_id = os.getpid()
        self._is_closed = False
        weakref.finalize(self, _close_idle, self._idle)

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
        _close_idle(self._idle)

    @contextlib.contextmanager
    def lend(self) -> Iterator[ConnectionT]:
        """Lend a connection to one call. It is kept only if the call ends well."""
        lent_at = next(self._moments)
        try:
            _, connection = self._idle.popitem()
        except KeyError:
            connection = self._make_connection()

        try:
            yield connection
            is_clean = not connection.has_unread_data()
        except BaseException:
            connection.close()
            # What broke one connection has often broken the idle ones too, without a sign.
            # Those that have served a call in the meantime are known to work.
            _close_idle(self._idle, returned_before=lent_at)
            raise

        if is_clean and len(self._idle) < MAX_CONNECTIONS:
            self._idle[next(self._moments)] = connection
        else:
            connection.close()
        if self._is_closed:
            _close_idle(self._idle)


def _close_idle(idle: dict[int, ConnectionT], returned_before: float = math.inf) -> None:
    for moment in list(idle):
        if moment < returned_before:
            connection = idle.pop(moment, None)  # Another thread may have taken it.
            if connection is not None:
                connection.close()
