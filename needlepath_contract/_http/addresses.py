"""Look up a host's addresses, and share the time out among them."""

import functools
import ipaddress
import itertools
import math
import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future

import httpcore

from needlepath_contract._http.deadline import start_thread, time_left

_FIRST_TRY_SECONDS = 0.5

_lookups: dict[tuple[str, int], Future[list[str]]] = {}
_lookups_lock = threading.Lock()


def look_up(host: str, port: int) -> Future[list[str]]:
    """The IP addresses of a host.

    A lookup cannot be timed out, so it runs on a thread. Calls join one that is under way, so a
    stalled resolver costs one thread, however many calls give up on it.
    """
    if _is_address(host):
        known: Future[list[str]] = Future()
        known.set_result([host])
        return known

    with _lookups_lock:
        lookup = _lookups.get((host, port))
        if lookup is None or lookup.done():
            lookup = start_thread(functools.partial(_resolve, host, port))
            _lookups[host, port] = lookup
    return lookup


def connection_attempts(addresses: list[str], deadline: float) -> Iterator[tuple[str, float]]:
    """Each address to try, with the seconds to give it.

    The first round is quick, so that an address that drops packets costs little. The second shares
    out all the time that is left, for a network that is only slow.
    """
    for longest in (_FIRST_TRY_SECONDS, math.inf):
        for tried, address in enumerate(addresses):
            share = time_left(deadline) / (len(addresses) - tried)
            yield address, min(share, longest)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _resolve(host: str, port: int) -> list[str]:
    """IPv6 and IPv4 addresses take turns, since a network often breaks a whole family."""
    try:
        answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise httpcore.ConnectError(error) from error

    families: dict[int, list[str]] = {}
    for family, _, _, _, socket_address in answers:
        families.setdefault(family, []).append(str(socket_address[0]))

    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*families.values()))
    return [address for address in in_turn if address is not None]


def _forget_lookups() -> None:
    """A forked child has none of its parent's threads, so their lookups would never end."""
    global _lookups_lock
    _lookups_lock = threading.Lock()
    _lookups.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_lookups)
