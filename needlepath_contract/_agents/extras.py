"""Say what to install when an adapter's framework is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Goes around the imports of a framework, which also fail if it is too old."""
    try:
        yield
    except ImportError as error:
        advice = f"pip install 'needlepath-contract[{extra}]'"
        raise ImportError(f"{error}. This adapter needs: {advice}", name=error.name) from error
