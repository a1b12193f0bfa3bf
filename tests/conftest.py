import asyncio
import contextlib
import os
import ssl
import time
from types import SimpleNamespace

import pytest
import trustme
from hypothesis import HealthCheck, settings

import tests.offline  # noqa: F401
from needlepath_contract import AsyncClient, Client
from needlepath_contract._cli import main
from needlepath_contract._client import log
from needlepath_contract.testing import StandIn
from tests.manual import make_folder
from tests.support import KEY, LABEL, Peer

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """No test reaches a real service through the developer's settings, or inherits a silence."""
    for name in list(os.environ):
        if name.startswith("NEEDLEPATH_"):
            monkeypatch.delenv(name)
    # What was logged is remembered for the process, and users have no reason to reset it.
    monkeypatch.setattr(log, "_silences", {})
    monkeypatch.setattr(log, "_names_logged", {})


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def peer(stack):
    return lambda *steps, **options: stack.enter_context(
        contextlib.closing(Peer(*steps, **options))
    )


@pytest.fixture
def standin():
    with StandIn(KEY) as server:
        yield server


class Awaited:
    """An AsyncClient that tests can call as if it were a Client."""

    def __init__(self, client, runner):
        self.client, self.runner = client, runner

    def __getattr__(self, name):
        method = getattr(self.client, name)
        return lambda *args, **kwargs: self.runner.run(method(*args, **kwargs))

    def with_options(self, **options):
        return Awaited(self.client.with_options(**options), self.runner)

    def __repr__(self):
        return repr(self.client)


@pytest.fixture(params=["sync", "async"])
def connect(request, stack):
    """Makes a client for a server. A test that uses this runs once with each kind."""

    def make(server, **options):
        options = {"api_key": KEY, "base_url": server.url, "operating_point": LABEL} | options
        if request.param == "sync":
            return stack.enter_context(Client(**options))
        client = Awaited(AsyncClient(**options), stack.enter_context(asyncio.Runner()))
        stack.callback(client.aclose)
        return client

    make.is_async = request.param == "async"
    return make


@pytest.fixture
def clock(monkeypatch):
    """Stops `time.monotonic`, which the breaker and the log go by. Add to `now` to skip ahead."""
    real = time.monotonic
    clock = SimpleNamespace(now=real())
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    monkeypatch.setattr(asyncio.BaseEventLoop, "time", lambda loop: real())
    return clock


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    authority, server = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server)
    authority.cert_pem.write_to_path(path := tmp_path_factory.mktemp("tls") / "ca.pem")
    return SimpleNamespace(server=server, ca_file=str(path))


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with the files that the examples in the manual name."""
    make_folder(tmp_path, monkeypatch)
