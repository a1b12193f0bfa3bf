"""Send one probe and bring back whatever came of it, or write the curl line that repeats it."""

import shlex
from typing import NamedTuple
from urllib.parse import quote

import httpx

from needlepath_contract._client.delivery import status_error
from needlepath_contract._conformance.live.probes import OVERSIZE_LETTERS, Probe
from needlepath_contract._conformance.pacing import HeldBackError, Pacer
from needlepath_contract._contract.schema import route
from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import MAX_RESPONSE_BYTES, Reply
from needlepath_contract._http.sync import SyncSender
from needlepath_contract._http.target import Target
from needlepath_contract._text import KEY_PLACEHOLDER
from needlepath_contract.errors import (
    RequestTimeoutError,
    ResponseTooLargeError,
    StatusError,
    TransportError,
    UnusableInputError,
)


class ProbeResult(NamedTuple):
    probe: Probe
    reply: Reply | None
    """None if the probe timed out."""
    seconds: float


class Prober:
    def __init__(self, target: Target, pacer: Pacer, timeout: float) -> None:
        self._target = target
        self._pacer = pacer
        self._timeout = timeout
        self._sender = SyncSender(target, max_response_bytes=MAX_RESPONSE_BYTES)

    def close(self) -> None:
        self._sender.close()

    def send(self, probe: Probe) -> ProbeResult | None:
        """The last attempt at `probe`, or None if it was held back."""
        request = self._request(probe)
        results: list[ProbeResult] = []

        def attempt() -> None:
            started = now()
            reply = self._exchange(probe, request, started + self._timeout)
            results.append(ProbeResult(probe, reply, now() - started))
            if reply and reply.status >= 400:
                raise status_error(reply, self._target.key)  # The pacer may try again.

        try:
            self._pacer.send(attempt)
        except HeldBackError:
            return None
        except StatusError:
            pass  # The clauses judge a refusal like any other reply.
        except (TransportError, ResponseTooLargeError) as error:
            raise UnusableInputError(f"{error} (probe {probe.name})") from None
        return results[-1]

    def _exchange(self, probe: Probe, request: httpx.Request, deadline: float) -> Reply | None:
        try:
            return self._sender.send(request, deadline)
        except RequestTimeoutError:
            return None
        except TransportError:
            if probe.clause != "request/oversize":
                raise
            return Reply(413, {}, b"")  # A gateway may refuse a huge upload by hanging up on it.

    def _request(self, probe: Probe) -> httpx.Request:
        key = self._target.key
        method, path = route(probe.role)
        query = probe.query.replace(KEY_PLACEHOLDER, quote(key, safe=""))
        headers = None
        if probe.headers is not None:
            headers = httpx.Headers(self._target.anonymous)
            for name, value in probe.headers.items():
                headers[name] = value.replace(KEY_PLACEHOLDER, key)
        return self._target.request(method, path + query, probe.data.encode(), headers)


def curl(base_url: str, probe: Probe) -> str:
    """A shell line that repeats a probe, and reads the key from the environment."""
    method, path = route(probe.role)
    url = shlex.quote(base_url + path) + (_quote(probe.query) if probe.query else "")
    words = ["curl", "-sS", "-X", method, url]

    usual = {"Authorization": f"Bearer {KEY_PLACEHOLDER}"}
    headers = usual if probe.headers is None else probe.headers
    for name, value in {**headers, "Content-Type": "application/json"}.items():
        words += ["-H", _quote(f"{name}: {value}")]

    if probe.clause == "request/oversize":
        return " ".join([_oversize_feed(probe), "|", *words, "--data-binary", "@-"])
    if probe.data:
        words += ["--data-binary", shlex.quote(probe.data)]
    return " ".join(words)


def _quote(text: str) -> str:
    """Quote one of the probes' own headers or queries, so that the shell fills in the key."""
    return f'"{text}"' if KEY_PLACEHOLDER in text else shlex.quote(text)


def _oversize_feed(probe: Probe) -> str:
    """Commands that print a body which is too long for a command line."""
    head, tail = map(shlex.quote, probe.data.split("a" * OVERSIZE_LETTERS))
    letters = f"head -c {OVERSIZE_LETTERS} /dev/zero | tr '\\0' a"
    return f"{{ printf %s {head}; {letters}; printf %s {tail}; }}"
