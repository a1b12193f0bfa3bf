import asyncio
from types import SimpleNamespace

import pytest

from needlepath_contract import Trimmer


@pytest.fixture(params=["sync on AsyncClient", "async on Client"])
def make(request, standin, stack):
    """Makes a trimmer. A test that uses this runs twice, with the client of the other kind."""
    runner = stack.enter_context(asyncio.Runner())
    is_async_client = request.param == "sync on AsyncClient"

    def make(shadow=False, **options):
        connect = standin.async_client if is_async_client else standin.client
        trimmer = Trimmer(connect(shadow=shadow, max_retries=0), **{"budget": 200} | options)
        if request.param.startswith("sync"):
            return trimmer
        return SimpleNamespace(
            trim=lambda *args, **kwargs: runner.run(trimmer.atrim(*args, **kwargs)),
            screen=lambda *args, **kwargs: runner.run(trimmer.ascreen(*args, **kwargs)),
            recall=lambda *args, **kwargs: runner.run(trimmer.arecall(*args, **kwargs)),
        )

    return make


@pytest.fixture
def client(standin):
    with standin.client(max_retries=0, circuit_breaker=False) as client:
        yield client


@pytest.fixture
def trimmer(client):
    return Trimmer(client, budget=200)
