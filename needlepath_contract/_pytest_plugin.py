"""The `needlepath_standin` fixture. pytest loads this by itself, so it imports little up front."""

from __future__ import annotations  # An older pytest would evaluate a fixture's annotations.

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from needlepath_contract.testing import StandIn


@pytest.fixture
def needlepath_standin(monkeypatch: pytest.MonkeyPatch) -> Iterator[StandIn]:
    """A running stand-in. The NEEDLEPATH_ variables point at it, so a bare `Client()` finds it."""
    from needlepath_contract.testing import StandIn

    with StandIn() as server:
        monkeypatch.setenv("NEEDLEPATH_BASE_URL", server.url)
        monkeypatch.setenv("NEEDLEPATH_API_KEY", server.api_key)
        monkeypatch.setenv("NEEDLEPATH_OPERATING_POINT", server.operating_point)
        yield server
