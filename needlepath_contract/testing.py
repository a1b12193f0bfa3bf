"""The stand-in server for your own tests. It needs the `cli` extra."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from needlepath_contract._client.async_ import AsyncClient
from needlepath_contract._client.sync import Client
from needlepath_contract._standin.engine import DEFAULT_LABEL
from needlepath_contract._standin.script import Script
from needlepath_contract._standin.server import DEFAULT_KEY, Server, check_fault
from needlepath_contract._standin.service import Received

__all__ = ["Received", "StandIn"]


class StandIn(Server):
    """A stand-in on a free loopback port: `with StandIn() as server:`."""

    operating_point = DEFAULT_LABEL

    def __init__(
        self, api_key: str = DEFAULT_KEY, *, port: int = 0, faults: Collection[str] = ()
    ) -> None:
        super().__init__(api_key, port=port, faults=faults)
        self.requests: list[Received] = []
        """Every request so far, oldest first."""

    def _saw(self, received: Received) -> None:
        self.requests.append(received)

    def client(self, **options: Any) -> Client:
        return Client(**self._settings() | options)

    def async_client(self, **options: Any) -> AsyncClient:
        return AsyncClient(**self._settings() | options)

    def _settings(self) -> dict[str, Any]:
        return {
            "api_key": self.api_key,
            "base_url": self.url,
            "operating_point": self.operating_point,
        }

    def script(
        self,
        *,
        outcome: str | None = None,
        status: int | None = None,
        fields: Mapping[str, Any] | None = None,
        without: Iterable[str] = (),
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        fault: str | None = None,
        delay: float = 0.0,
        truncate: bool = False,
        times: int = 1,
    ) -> None:
        """Dictate the next `times` replies. Scripts queue up, and after them the engine answers.

        `outcome` gives a consistent reply with that outcome. `fields` sets top-level fields and
        `without` removes them. `body` replaces the whole body, with bytes, text or JSON data.
        `fault` breaks a clause by its id, and `truncate` hangs up before the body ends.
        """
        script = Script(
            outcome=outcome,
            status=status,
            fields=fields or {},
            without=[without] if isinstance(without, str) else list(without),
            body=body,
            headers=headers or {},
            fault=check_fault(fault) if fault else None,
            delay=delay,
            truncate=truncate,
        )
        self._scripts.extend([script] * times)
