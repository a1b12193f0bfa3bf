"""Send one probe and bring back whatever came of it, or write the curl line that repeats it."""

import shlex
from typing import NamedTuple
from urllib.parse import quote

import httpx

from needlepath_contract import errors
from needlepath_contract._client.delivery import status_error
from needlepath_contract._conformance.live.probes import OVERSIZE_LETTERS, Probe
from needlepath_contract._conformance.pacing import HeldBackError, Pacer
from needlepath_contract._contract.schema import route
from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import Reply
from needlepath_contract._http.sync import SyncSender
from needlepath_contract._http.target import Target
from needlepath_contract._text import KEY_PLACEHOLDER


class ProbeResult(NamedTuple):
    probe: Probe
    reply: Reply | None
    """None if the probe timed out."""
    seconds: float


def send_probe(
    sender: SyncSender, target: Target, pacer: Pacer, timeout: float, probe: Probe
) -> ProbeResult | None:
    """The last attempt at `probe`, or None if it was held back."""
    request = _request(target, probe)
    reply, started = None, 0.0

    def attempt() -> None:
        nonlocal reply, started
        reply, started = None, now()
        try:
            reply = sender.send(request, started + timeout)
        except errors.RequestTimeoutError:
            return
        except errors.TransportError:
            if probe.clause != "request/oversize":
                raise
            reply = Reply(413, {}, b"")  # A gateway may refuse a huge upload by hanging up on it.
        if reply.status >= 400:
            raise status_error(reply, target.key)  # The pacer may try again.

    try:
        pacer.send(attempt)
    except HeldBackError:
        return None
    except errors.StatusError:
        pass  # The clauses judge a refusal like any other reply.
    except (errors.TransportError, errors.ResponseTooLargeError) as error:
        raise errors.UnusableInputError(f"{error} (probe {probe.name})") from None
    return ProbeResult(probe, reply, now() - started)


def _request(target: Target, probe: Probe) -> httpx.Request:
    method, path = route(probe.role)
    query = probe.query.replace(KEY_PLACEHOLDER, quote(target.key, safe=""))
    headers = None
    if probe.headers is not None:
        headers = httpx.Headers(target.anonymous)
        for name, value in probe.headers.items():
            headers[name] = value.replace(KEY_PLACEHOLDER, target.key)
    return target.request(method, path + query, probe.data.encode(), headers)


def curl(base_url: str, probe: Probe) -> str:
    """A shell line that repeats a probe, and reads the key from the environment."""
    method, path = route(probe.role)
    url = shlex.quote(base_url + path) + (_quote(probe.query) if probe.query else "")
    words = ["curl", "-sS", "-X", method, url]

    usual = {"Authorization": f"Bearer {KEY_PLACEHOLDER}"}
    headers = usual if probe.headers is None else probe.headers
    for name, value in {**headers, "Content-Type": "application/json"}.items():
        words += ["-H", _quote(f"{name}: {value}")]

    if probe.clause == "request/oversize":  # Its body is too long for a command line.
        head, tail = map(shlex.quote, probe.data.split("a" * OVERSIZE_LETTERS))
        letters = f"head -c {OVERSIZE_LETTERS} /dev/zero | tr '\\0' a"
        feed = f"{{ printf %s {head}; {letters}; printf %s {tail}; }}"
        return " ".join([feed, "|", *words, "--data-binary", "@-"])
    if probe.data:
        words += ["--data-binary", shlex.quote(probe.data)]
    return " ".join(words)


def _quote(text: str) -> str:
    """Quote one of the probes' own headers or queries, so that the shell fills in the key."""
    return f'"{text}"' if KEY_PLACEHOLDER in text else shlex.quote(text)
