"""The server that a command talks to. There is no default, least of all production."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from needlepath_contract._http.target import Target, environment
from needlepath_contract._standin.engine import DEFAULT_LABEL
from needlepath_contract.errors import ConfigurationError


def operating_point(args: Namespace) -> str | None:
    # With --local, the environment describes some other server.
    default = DEFAULT_LABEL if args.local else environment("operating_point")
    return (args.operating_point or "").strip() or default or None


def name(args: Namespace) -> str:
    """What to call the target, without connecting to it."""
    key = environment("api_key") or "unused"
    return "the stand-in" if args.local else Target(_base_url(args), key).name


@contextmanager
def connect(args: Namespace, faults: Sequence[str] = ()) -> Iterator[Target]:
    if args.local:
        from needlepath_contract._standin.server import Server

        with Server(faults=faults) as server:
            yield Target(server.url, server.api_key)
        return

    base_url = _base_url(args)
    if faults:
        raise ConfigurationError("--fault needs --local")
    if not environment("api_key"):
        raise ConfigurationError("no API key: set NEEDLEPATH_API_KEY")
    yield Target(base_url, environment("api_key"))


def _base_url(args: Namespace) -> str:
    url: str = environment("base_url") if args.base_url is None else args.base_url.strip()
    if not url:
        raise ConfigurationError(
            "no target: pass --base-url URL or --local, or set NEEDLEPATH_BASE_URL"
        )
    return url
