"""Send one probe, and bring back whatever came of it."""

from typing import NamedTuple
from urllib.parse import quote

import httpx

from needlepath_contract._client.statuses import status_error
from needlepath_contract._conformance.pacing import HeldBackError, Pacer
from needlepath_contract._conformance.probes import Probe
from needlepath_contract._contract.redaction import KEY_PLACEHOLDER
from needlepath_contract._contract.schema import route
from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import MAX_RESPONSE_BYTES, Reply
from needlepath_contract._http.sync import SyncSender
from needlepath_contract._http.target import Target
from needlepath_contract.errors import (
    RequestTimeoutError,
    ResponseTooLargeError,
    StatusError,
    TransportError,
    UnusableInputError,
)


class Answer(NamedTuple):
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

    def send(self, probe: Probe) -> Answer | None:
        """The last answer to `probe`, or None if it was held back."""
        request = self._request(probe)
        answers: list[Answer] = []

        def attempt() -> None:
            started = now()
            reply = self._exchange(probe, request, started + self._timeout)
            answers.append(Answer(probe, reply, now() - started))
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
        return answers[-1]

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
