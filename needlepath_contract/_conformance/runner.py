"""Send the probes to a server, a few at a time, and tell its faults from a bad setup."""

import shlex
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import quote

import attrs
import httpx

from needlepath_contract._conformance.probes import KEY, OVERSIZE_LETTERS, Probe
from needlepath_contract._conformance.tally import Tally
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.outcome_report import selection_id_in
from needlepath_contract._contract.parsing import parse, string_field
from needlepath_contract._contract.redaction import redact
from needlepath_contract._contract.schema import Json, has_route, reply_schema, route
from needlepath_contract._http.reply import MAX_RESPONSE_BYTES, Reply
from needlepath_contract._http.sync import SyncSender
from needlepath_contract._http.target import Target
from needlepath_contract._text import count
from needlepath_contract.errors import NeedlepathError, ResponseTooLargeError, UnusableInputError

AT_ONCE = 4
MAX_WAIT_SECONDS = 300
_RETRIES = 2


def needed(probes: list[Probe], tally: Tally) -> list[Probe]:
    """The probes that can exercise a chosen clause, and the first, which tests the setup."""

    def serves(probe: Probe, tag: str | None) -> bool:
        return tag in probe.tags if tag else probe.is_valid

    wanted = [clause.probe for clause in tally.chosen.values()]
    rest = (p for p in probes[1:] if has_route(p.role) and any(serves(p, n) for n in wanted))
    return [probes[0], *rest]


class Run:
    def __init__(
        self, target: Target, tally: Tally, timeout: float, max_requests: int | None
    ) -> None:
        self._target, self._tally, self._timeout, self._cap = target, tally, timeout, max_requests
        self._wire = SyncSender(target, max_response_bytes=MAX_RESPONSE_BYTES)
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._resume_at = 0.0
        self._requests = 0
        self._billed: int | None = None
        self._standin = False

    def __call__(self, probes: list[Probe], progress: Callable[[int, int, str], None]) -> Json:
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            first = self._send(probes[0])
            if first is None:
                raise UnusableInputError(
                    "--max-requests ran out before the first probe was answered"
                )
            self._check_setup(first, probes[0])
            rest = [p for probe in probes[1:] if (p := self._completed(probe, first))]
            replies = pool.map(self._send, rest)
            unsent = 0
            for done, probe in enumerate([probes[0], *rest], 1):
                reply = first if done == 1 else next(replies)
                if reply is None:
                    unsent += 1
                else:
                    self._judge(probe, reply)
                progress(done, len(rest) + 1, probe.name)
        finally:
            self._stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)
            self._wire.close()
        if unsent:
            self._tally.notes.append(f"--max-requests held back {count(unsent, 'probe')}.")
        estimate = sum(probe.tokens for probe in probes)
        totals = {
            "requests": self._requests,
            "tokens_billed": self._billed,
            "tokens_planned": estimate,
        }
        return self._tally.report("needlepath", self._target.name, self._standin, **totals)

    def _completed(self, probe: Probe, first: Reply) -> Probe | None:
        """An outcome report has to name a real selection."""
        if probe.role != "outcomes" or not isinstance(probe.body, dict):
            return probe
        if (name := selection_id_in(first.headers, self._target.key)) is None:
            return None
        return attrs.evolve(probe, body=probe.body | {"selection_id": name})

    def _check_setup(self, reply: Reply, probe: Probe) -> None:
        if reply.status < 300 or reply.status == 500:
            return
        code = string_field(parse(reply.body), "error")
        said = "" if code is None else f" ({redact(code, self._target.key)})"
        label = isinstance(probe.body, dict) and probe.body["budget"].get("operating_point")
        if reply.status in (401, 403):
            cause = "the key was rejected: check NEEDLEPATH_API_KEY"
        elif reply.status in (400, 422) and label:
            cause = (
                f"the plainest request was refused: the operating point {label} is likely unknown"
            )
        elif reply.status >= 500:
            cause = "the service is unavailable"
        else:
            cause = "the select route is not served here: check the URL"
        raise UnusableInputError(f"{self._target.name}: {cause}. HTTP {reply.status}{said}")

    def _send(self, probe: Probe) -> Reply | None:
        """The final reply to `probe`, or None if the cap on requests came first."""
        key, (method, path) = self._target.key, route(probe.role)
        headers = None
        if probe.headers is not None:
            given = {name: value.replace(KEY, key) for name, value in probe.headers.items()}
            headers = httpx.Headers({**self._target.anonymous, **given})
        path += probe.query.replace(KEY, quote(key, safe=""))
        request = self._target.request(method, path, probe.data.encode(), headers)
        started, failures, limited = time.monotonic(), 0, 0
        while not self._stopped.wait(max(0, self._resume_at - time.monotonic())):
            with self._lock:
                if self._requests == self._cap:
                    break
                self._requests += 1
            result: Reply | NeedlepathError
            try:
                result = self._wire.send(request, time.monotonic() + self._timeout)
            except NeedlepathError as error:
                result = error
            if isinstance(result, Reply) and result.status == 429:
                pause = max(result.retry_after() or min(0.5 * 2**limited, 30), 0.1)
                if time.monotonic() + pause - started > MAX_WAIT_SECONDS:
                    raise UnusableInputError(
                        f"the rate limit lasts over {MAX_WAIT_SECONDS} seconds"
                    )
                self._resume_at = max(self._resume_at, time.monotonic() + pause)
                limited += 1
            elif final := self._final(probe, result, last=failures == _RETRIES):
                return final
            else:
                failures += 1
                self._stopped.wait(0.2 * failures)
        return None

    def _final(self, probe: Probe, result: Reply | NeedlepathError, last: bool) -> Reply | None:
        if isinstance(result, Reply):
            if result.status == 402:
                raise UnusableInputError(f"{self._target.name}: the quota is used up. HTTP 402")
            return result if last or result.status not in (502, 503, 504) else None
        if "request/oversize" in probe.tags and not isinstance(result, TimeoutError):
            return Reply(413, {}, b"")  # A gateway may refuse a huge upload by hanging up on it.
        if last or isinstance(result, TimeoutError | ResponseTooLargeError):
            raise UnusableInputError(f"{result} (probe {probe.name})")
        return None

    def _judge(self, probe: Probe, reply: Reply) -> None:
        sent = probe.body if isinstance(probe.body, dict) else None
        x = Exchange.build(
            reply_schema(probe.role),
            parse(reply.body),
            sent,
            request_is_valid=probe.is_valid,
            stage=Stage.SUITE,
            status=reply.status,
            headers=reply.headers,
            from_server=True,
            is_answer=probe.is_valid and 200 <= reply.status < 300,
            probe_tags=frozenset(probe.tags),
            earlier_policies=self._tally.policies_by_label,
            api_key=self._target.key,
        )
        self._standin |= "x-needlepath-stand-in" in reply.headers
        usage = x.reply.get("usage")
        if isinstance(usage, dict) and isinstance(billed := usage.get("input_tokens"), int):
            self._billed = (self._billed or 0) + min(max(billed, 0), 10**12)
        self._tally.add(x, lambda: f"probe {probe.name}", partial(curl, self._target.name, probe))


def curl(base_url: str, probe: Probe) -> str:
    """A shell line that repeats `probe`, reading the key from the environment."""

    def word(text: str) -> str:
        return (
            f'"{text}"'
            if KEY in text and not set(text.replace(KEY, "")) & set('"$`\\!')
            else shlex.quote(text)
        )

    method, path = route(probe.role)
    headers = {"Authorization": f"Bearer {KEY}"} if probe.headers is None else probe.headers
    url = shlex.quote(base_url + path) + (word(probe.query) if probe.query else "")
    line = ["curl", "-sS", "-X", method, url]
    for name, value in {**headers, "Content-Type": "application/json"}.items():
        line += ["-H", word(f"{name}: {value}")]
    if "request/oversize" in probe.tags:
        head, tail = map(shlex.quote, probe.data.split("a" * OVERSIZE_LETTERS))
        letters = f"head -c {OVERSIZE_LETTERS} /dev/zero | tr '\\0' a"
        feed = f"{{ printf %s {head}; {letters}; printf %s {tail}; }}"
        return " ".join([feed, "|", *line, "--data-binary", "@-"])
    return " ".join(line + (["--data-binary", shlex.quote(probe.data)] if probe.data else []))
