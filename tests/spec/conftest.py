import pytest


@pytest.fixture(scope="package", autouse=True)
def shared_mypy_cache(tmp_path_factory):
    """Most of a type check goes on the standard library, which need be read only once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MYPY_CACHE_DIR", str(tmp_path_factory.mktemp("mypy")))
        yield
