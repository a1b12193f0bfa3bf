"""One request at a time for each question, across threads and event loops.

The first caller with a key leads. Others wait for it to finish, find its answer in memory, and
ask for themselves only if it left none. They wait no longer than a call can take, because the
leader may be on an event loop that has stopped, or in the parent of a forked process.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent import futures
from contextlib import asynccontextmanager, contextmanager
from typing import Any


class Flights:
    """The questions that are being asked now."""

    def __init__(self) -> None:
        self._by_key: dict[str, futures.Future[None]] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Flights":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Flights, ()

    @contextmanager
    def turn(self, key: str, patience: float) -> Iterator[None]:
        """Enter when nobody else is asking about `key`, or after `patience` seconds."""
        with self._flight(key) as mine:
            while (leader := self._by_key.setdefault(key, mine)) is not mine:
                if futures.wait([leader], patience).not_done:
                    break
            yield

    @asynccontextmanager
    async def async_turn(self, key: str, patience: float) -> AsyncIterator[None]:
        """`turn`, without blocking the event loop."""
        with self._flight(key) as mine:
            while (leader := self._by_key.setdefault(key, mine)) is not mine:
                done, _ = await asyncio.wait([asyncio.wrap_future(leader)], timeout=patience)
                if not done:
                    break
            yield

    @contextmanager
    def _flight(self, key: str) -> Iterator[futures.Future[None]]:
        """A future that finishes, and gives up the key if it has it, when the block ends."""
        flight: futures.Future[None] = futures.Future()
        try:
            yield flight
        finally:
            if self._by_key.get(key) is flight:
                del self._by_key[key]
            flight.set_result(None)
