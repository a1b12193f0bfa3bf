import functools
import subprocess
from types import SimpleNamespace

import pytest

from needlepath_contract._spec import generate
from tests.spec.specs import TIMEOUT


@pytest.fixture(scope="module", autouse=True)
def generator_tools(tmp_path_factory):
    """The tools get a timeout, and mypy reads the standard library once for all the tests."""
    run = functools.partial(subprocess.run, timeout=TIMEOUT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(generate, "subprocess", SimpleNamespace(run=run))
        patch.setenv("MYPY_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "mypy"))
        yield


@pytest.fixture
def unproved(monkeypatch):
    """Skips the slow checks of new bindings, for a test that goes on to use them itself."""
    monkeypatch.setattr(generate, "_prove", lambda scratch: None)
