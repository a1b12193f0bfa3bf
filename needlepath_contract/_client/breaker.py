"""Stop calling a service that is down, or that has asked for a pause.

A `Circuit` is closed while calls work. After five failures it opens, and calls fail at once. When
a pause has passed, one call goes through as a trial. If the trial is answered, the circuit closes.
If not, the pause doubles, up to a limit.

Failures hold back only the calls that they say something about:

- Five on one key may be that tenant's own trouble, so each key has its own circuit. The circuit
  that all keys share opens when five different keys have failed, with no answer in between.
- A call that timed out after 0.05 seconds says nothing about one that will wait for 10. So a
  circuit is open only up to a certain timeout, and calls with more time pass it by.
- Each route has its own circuits, since a working health route must not hide a failing engine.

A `Hold` is a pause that the service asked one key for, with `Retry-After`.
"""

import heapq
import math
import os
import threading
import time
from typing import NamedTuple

from cachetools import LRUCache

from needlepath_contract._client.log import logger, warn_now_and_then
from needlepath_contract._http.deadline import now
from needlepath_contract.errors import (
    CircuitOpenError,
    NeedlepathError,
    RateLimitError,
    RequestTimeoutError,
    ServerError,
    TransportError,
)

FAILURES_TO_OPEN = 5
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 30.0
LONGEST_HOLD = 3600.0
MOST_SECONDS_BETWEEN_TRIALS = 60.0
MOST_CIRCUITS = 4096

# One lock for every client, since it is held only briefly. `Breaker` takes it.
_lock = threading.Lock()


def _replace_lock() -> None:
    """A child must not wait for a lock that a thread of its parent held at the fork."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_lock)


class Circuit:
    def __init__(self, name: str) -> None:
        self.name = name
        self.open_up_to = 0.0
        """The longest timeout with which five calls have failed. It is 0 while closed."""
        self._failures: dict[object, float] = {}
        self._recovered_at = -math.inf
        self._pause = FIRST_PAUSE
        self._last_trial = self._next_trial = self._trial_timeout = 0.0

    def seconds_to_wait(self, timeout: float) -> float:
        # A caller with more time than the last trial had gets a trial of its own. Otherwise one
        # whose timeout is always too short could take every trial, and keep the circuit open.
        if timeout > min(self.open_up_to, self._trial_timeout):
            return 0.0
        latest = self._last_trial + MOST_SECONDS_BETWEEN_TRIALS
        return min(self._next_trial, latest) - time.monotonic()

    def start_trial(self, timeout: float) -> None:
        """The trial keeps its place only until its timeout, in case it never reports back."""
        self._last_trial = time.monotonic()
        self._next_trial, self._trial_timeout = self._last_trial + timeout, timeout

    def cancel_trial(self) -> None:
        self._next_trial = time.monotonic()

    def note_answer(self, seconds: float) -> None:
        """Forget each failure of a call that had the time for this answer."""
        self._failures = {who: had for who, had in self._failures.items() if had < seconds}
        if self.open_up_to >= seconds:
            self.open_up_to, self._recovered_at = 0.0, now()

    def note_failure(self, who: object, timeout: float, started: float, was_trial: bool) -> None:
        """Count a failure, once for each `who`. `timeout` is infinite if time was not the cause."""
        if started < self._recovered_at:
            return  # It belongs to an outage that is over.
        self._failures[who] = max(timeout, self._failures.get(who, 0.0))
        longest = heapq.nlargest(FAILURES_TO_OPEN, self._failures.items(), key=lambda pair: pair[1])
        self._failures = dict(longest)
        open_up_to = min(self._failures.values()) if len(longest) == FAILURES_TO_OPEN else 0.0

        if was_trial:
            self._pause, self._trial_timeout = min(self._pause * 2, LONGEST_PAUSE), timeout
            self._next_trial = time.monotonic() + self._pause
        elif open_up_to > self.open_up_to:
            self._pause, self._trial_timeout = FIRST_PAUSE, open_up_to
            self._last_trial = time.monotonic()
            self._next_trial = self._last_trial + self._pause
        self.open_up_to = open_up_to


class Hold(NamedTuple):
    end: float
    next_trial: float


class Permit(NamedTuple):
    """Lets one call through, and says what it is a trial of."""

    tenant_id: str
    path: str
    timeout: float
    started: float
    circuits: tuple[Circuit, Circuit]
    """The key's own, and the one that all keys share."""
    tried_circuits: list[Circuit]
    tried_holds: dict[tuple[str, str], Hold]


class Breaker:
    """The circuits and holds of one service. Clients made by `with_options` share it."""

    def __init__(self, base_url: str) -> None:
        self._base_url = base_url
        # Both go by tenant and path, where "" stands for all. The least used are forgotten.
        self._circuits: LRUCache[tuple[str, str], Circuit] = LRUCache(MOST_CIRCUITS)
        self._holds: LRUCache[tuple[str, str], Hold] = LRUCache(MOST_CIRCUITS)

    def admit(self, tenant_id: str, path: str, timeout: float) -> Permit:
        """Let through a call that may take `timeout` seconds, or raise `CircuitOpenError`."""
        with _lock:
            circuits = self._circuit(tenant_id, path), self._circuit("", path)
            holds = self._holds_on(tenant_id, path)
            waits = {f"{each.name} is down": each.seconds_to_wait(timeout) for each in circuits}
            waits[f"{self._base_url} asked for a pause (Retry-After)"] = _seconds_held(holds)
            cause = max(waits, key=waits.__getitem__)
            if waits[cause] > 0:
                raise CircuitOpenError(f"{cause}, so the call was not sent", waits[cause])

            tried = [circuit for circuit in circuits if timeout <= circuit.open_up_to]
            for circuit in tried:
                circuit.start_trial(timeout)
            for scope, hold in holds.items():
                next_trial = time.monotonic() + MOST_SECONDS_BETWEEN_TRIALS
                holds[scope] = self._holds[scope] = Hold(hold.end, next_trial)
        return Permit(tenant_id, path, timeout, now(), circuits, tried, holds)

    def seconds_until_retry(self, permit: Permit) -> float:
        """How long a call in flight has to wait before another attempt. Infinite if it may not."""
        if any(permit.timeout <= circuit.open_up_to for circuit in permit.circuits):
            return math.inf
        with _lock:
            return _seconds_held(self._holds_on(permit.tenant_id, permit.path))

    def hold(self, permit: Permit, seconds: float, *, every_route: bool) -> None:
        """Hold back the calls on a key, as the service has asked."""
        seconds = min(seconds, LONGEST_HOLD)
        scope = permit.tenant_id, "" if every_route else permit.path
        with _lock:
            moment = time.monotonic()
            end = max(moment + seconds, self._holds.get(scope, Hold(0, 0)).end)
            if scope in permit.tried_holds:  # This answer replaces the one that was on trial.
                end = moment + seconds
            self._holds[scope] = Hold(end, moment + MOST_SECONDS_BETWEEN_TRIALS)
        message = f"the service asked for a pause of {seconds:g} seconds on one key."
        warn_now_and_then(self._base_url, "pause", message)

    def report(self, permit: Permit, error: BaseException | None) -> None:
        """Take note of how a call ended."""
        with _lock:
            were_open = [circuit.open_up_to > 0 for circuit in permit.circuits]
            self._note(permit, error)
            are_open = [circuit.open_up_to > 0 for circuit in permit.circuits]
        for circuit, was_open, is_open in zip(permit.circuits, were_open, are_open, strict=True):
            if is_open and not was_open:
                message = "Needlepath: circuit open: %s is down, so calls get their original."
                logger.warning(message, circuit.name)
            elif was_open and not is_open:
                logger.warning("Needlepath: circuit closed: %s has recovered.", circuit.name)

    def _note(self, permit: Permit, error: BaseException | None) -> None:
        is_cancelled = not isinstance(error, NeedlepathError | None)
        if is_cancelled or (isinstance(error, ServerError) and error.retry_after):
            # The first shows nothing about the service, and a hold deals with the second.
            for circuit in permit.tried_circuits:
                circuit.cancel_trial()
        elif isinstance(error, RequestTimeoutError | TransportError | ServerError):
            timeout = permit.timeout if isinstance(error, RequestTimeoutError) else math.inf
            # A key's own circuit counts calls, and the shared one counts keys.
            for circuit, who in zip(permit.circuits, (object(), permit.tenant_id), strict=True):
                circuit.note_failure(who, timeout, permit.started, circuit in permit.tried_circuits)
        else:
            for circuit in permit.circuits:
                circuit.note_answer(min(now() - permit.started, permit.timeout))
            for scope, hold in permit.tried_holds.items():
                if self._holds.get(scope) is hold and not isinstance(error, RateLimitError):
                    del self._holds[scope]

    def _circuit(self, tenant_id: str, path: str) -> Circuit:
        if (tenant_id, path) not in self._circuits:
            name = self._base_url + path + (" (for one key)" if tenant_id else "")
            self._circuits[tenant_id, path] = Circuit(name)
        return self._circuits[tenant_id, path]

    def _holds_on(self, tenant_id: str, path: str) -> dict[tuple[str, str], Hold]:
        holds = {scope: self._holds.get(scope) for scope in ((tenant_id, ""), (tenant_id, path))}
        return {
            scope: hold for scope, hold in holds.items() if hold and hold.end > time.monotonic()
        }


def _seconds_held(holds: dict[tuple[str, str], Hold]) -> float:
    return max((min(hold) - time.monotonic() for hold in holds.values()), default=0.0)
