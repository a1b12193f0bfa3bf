import pytest

from needlepath_contract import AsyncClient, Client, Trimmer


@pytest.fixture(params=[Client, AsyncClient])
def client(request, needlepath_standin):
    """A client of each kind, with its key from the environment, so that it can be pickled."""
    return request.param(max_retries=0)


@pytest.fixture
def new_trimmer(needlepath_standin):
    """Each trimmer is a worker that knows nothing of the others."""
    return lambda shadow=False, **options: Trimmer(
        Client(max_retries=0, shadow=shadow), **{"budget": 300} | options
    )


@pytest.fixture
def trimmer(new_trimmer):
    return new_trimmer()
