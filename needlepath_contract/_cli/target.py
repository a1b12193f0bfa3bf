"""The server that a command talks to. There is no default, least of all production."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from needlepath_contract.errors import ConfigurationError


def variable(name: str) -> str:
    return os.environ.get(f"NEEDLEPATH_{name}", "").strip()


def operating_point(args: Namespace) -> str | None:
    if args.local:  # The environment describes some other server.
        from needlepath_contract._standin.engine import DEFAULT_LABEL

        return str(args.operating_point or DEFAULT_LABEL)
    return args.operating_point or variable("OPERATING_POINT") or None


def base_url(args: Namespace) -> str:
    if not (url := variable("BASE_URL") if args.base_url is None else args.base_url.strip()):
        raise ConfigurationError(
            "no target: pass --base-url URL or --local, or set NEEDLEPATH_BASE_URL"
        )
    return str(url)


@contextmanager
def connect(args: Namespace) -> Iterator[tuple[str, str]]:
    """The URL and the key."""
    faults = getattr(args, "fault", [])
    if args.local:
        from needlepath_contract._standin.server import Server

        with Server(faults=faults) as server:
            yield server.url, server.api_key
        return
    url = base_url(args)
    if faults:
        raise ConfigurationError("--fault needs --local")
    if not variable("API_KEY"):
        raise ConfigurationError("no API key: set NEEDLEPATH_API_KEY")
    yield url, variable("API_KEY")
