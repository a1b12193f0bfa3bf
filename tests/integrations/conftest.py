import pytest

from needlepath_contract import AsyncClient, Client, Trimmer


@pytest.fixture(params=[Client, AsyncClient])
def client(request, needlepath_standin):
    """A client of each kind, with its key from the environment, so that it can be pickled."""
    return request.param(max_retries=0)


@pytest.fixture
def trimmer(client):
    return Trimmer(client, budget=100)


@pytest.fixture
def shadow_trimmer(needlepath_standin):
    return Trimmer(Client(shadow=True), budget=100)
