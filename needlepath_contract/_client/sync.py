"""The sync client."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Self

import httpx

from needlepath_contract._client import calls
from needlepath_contract._client.calls import Calls, P
from needlepath_contract._client.retry import Flow, T
from needlepath_contract._http.sync import SyncSender
from needlepath_contract.errors import ConfigurationError, NeedlepathError


def _driven(call: Callable[Concatenate[Any, P], Flow[T]]) -> Callable[Concatenate["Client", P], T]:
    @wraps(call, assigned=["__doc__"])
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        flow, result = call(self, *args, **kwargs), None
        while True:
            try:
                step = flow.send(result)
            except StopIteration as stop:
                value: T = stop.value
                return value
            if isinstance(step, tuple):
                try:
                    result = self._wire.send(*step)
                except NeedlepathError as error:
                    result = error
            else:
                time.sleep(step)

    return method


class Client(Calls[httpx.Client, httpx.BaseTransport]):
    """A Needlepath client. Make one and share it: it is safe across threads and forks.

    `select` raises a `NeedlepathError` when a call fails. `try_select` returns the error in
    `Selection.error`, with the original context.
    """

    select = _driven(calls.select)
    try_select = _driven(calls.try_select)
    report_outcome = _driven(calls.report_outcome)
    health = _driven(calls.health)
    operating_points = _driven(calls.operating_points)

    def _connect(self, limit: int, own: httpx.Client | httpx.BaseTransport | None) -> None:
        if not isinstance(own, httpx.Client | httpx.BaseTransport | None):
            raise ConfigurationError("Client takes an httpx.Client or an httpx.BaseTransport")
        self._wire = SyncSender(
            self._target, max_response_bytes=limit, ssl_context=self._ssl_context, own=own
        )

    def close(self) -> None:
        """Close idle connections."""
        self._wire.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
