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

A `Hold` is a pause that the service asked one key for, with `Retry-After`. It has trials too.
"""

import math
import os
import threading
import time
from functools import lru_cache
from typing import NamedTuple

from needlepath_contract import errors
from needlepath_contract._client.log import logger, warn_now_and_then
from needlepath_contract._http.deadline import now

FAILURES_TO_OPEN = 5
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 30.0
LONGEST_HOLD = 3600.0
MOST_SECONDS_BETWEEN_TRIALS = 60.0
MOST_REMEMBERED = 8192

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
        self._failures: dict[object, float] = {}  # Who failed, and with what timeout.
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
        """Forget the failures of calls that would have had the time for this answer."""
        self._failures = {who: had for who, had in self._failures.items() if had < seconds}
        if self.open_up_to and self.open_up_to >= seconds:
            self.open_up_to, self._recovered_at = 0.0, now()

    def note_failure(self, who: object, timeout: float, started: float, was_trial: bool) -> None:
        """Count a failure, once for each `who`. `timeout` is infinite if time was not the cause."""
        if started < self._recovered_at:
            return  # It belongs to an outage that is over.
        failures = self._failures
        failures[who] = max(timeout, failures.get(who, 0.0))
        if len(failures) > FAILURES_TO_OPEN:
            del failures[min(failures, key=failures.__getitem__)]
        open_up_to = min(failures.values()) if len(failures) == FAILURES_TO_OPEN else 0.0

        if was_trial:
            self._pause, self._trial_timeout = min(self._pause * 2, LONGEST_PAUSE), timeout
            self._next_trial = time.monotonic() + self._pause
        elif open_up_to > self.open_up_to:  # It opens, at least for some callers.
            self._pause, self._trial_timeout = FIRST_PAUSE, open_up_to
            self._last_trial = time.monotonic()
            self._next_trial = self._last_trial + self._pause
        self.open_up_to = open_up_to


class Hold:
    end = _next_trial = -math.inf

    def seconds_to_wait(self) -> float:
        return min(self.end, self._next_trial) - time.monotonic()

    def put_off_next_trial(self) -> None:
        self._next_trial = time.monotonic() + MOST_SECONDS_BETWEEN_TRIALS


class Permit(NamedTuple):
    """Lets one call through."""

    tenant_id: str
    timeout: float
    started: float
    circuits: tuple[Circuit, Circuit]
    """The key's own, and the one that all keys share."""
    holds: tuple[Hold, Hold]
    """The key's hold on this route, and its hold on all routes."""
    trial_of: list[Circuit | Hold]


class Breaker:
    """The circuits and holds of one service. Clients made by `with_options` share it."""

    def __init__(self, base_url: str) -> None:
        def new_circuit(tenant_id: str | None, path: str) -> Circuit:
            return Circuit(base_url + path + (" (for one key)" if tenant_id else ""))

        self._base_url = base_url
        # None stands for every key, or every route. What has not been used for longest is dropped.
        self._circuit = lru_cache(MOST_REMEMBERED)(new_circuit)
        self._hold = lru_cache(MOST_REMEMBERED)(lambda tenant_id, path: Hold())

    def admit(self, tenant_id: str, path: str, timeout: float) -> Permit:
        """Let through a call that may take `timeout` seconds, or raise `CircuitOpenError`."""
        with _lock:
            circuits = self._circuit(tenant_id, path), self._circuit(None, path)
            holds = self._hold(tenant_id, path), self._hold(tenant_id, None)
            paused = f"{self._base_url} asked for a pause (Retry-After)"
            wait, cause = max(
                *((each.seconds_to_wait(timeout), f"{each.name} is down") for each in circuits),
                *((each.seconds_to_wait(), paused) for each in holds),
            )
            if wait > 0:
                raise errors.CircuitOpenError(f"{cause}, so the call was not sent", wait)

            permit = Permit(tenant_id, timeout, now(), circuits, holds, trial_of=[])
            for circuit in circuits:
                if timeout <= circuit.open_up_to:
                    circuit.start_trial(timeout)
                    permit.trial_of.append(circuit)
            for hold in holds:
                if time.monotonic() < hold.end:
                    hold.put_off_next_trial()
                    permit.trial_of.append(hold)
        return permit

    def seconds_until_retry(self, permit: Permit) -> float:
        """How long a call in flight has to wait before another attempt. Infinite if it may not."""
        if any(permit.timeout <= circuit.open_up_to for circuit in permit.circuits):
            return math.inf
        return max(hold.seconds_to_wait() for hold in permit.holds)

    def hold(self, permit: Permit, seconds: float, *, every_route: bool) -> None:
        """Hold back the calls on a key, as the service has asked."""
        seconds = min(seconds, LONGEST_HOLD)
        hold = permit.holds[1 if every_route else 0]
        with _lock:
            end = time.monotonic() + seconds
            hold.end = end if hold in permit.trial_of else max(end, hold.end)
            hold.put_off_next_trial()
        message = f"the service asked for a pause of {seconds:g} seconds on one key."
        warn_now_and_then(self._base_url, "pause", message)

    def report(self, permit: Permit, error: BaseException | None) -> None:
        """Take note of how a call ended."""
        with _lock:
            were_open = [circuit.open_up_to > 0 for circuit in permit.circuits]
            _note_result(permit, error)
            are_open = [circuit.open_up_to > 0 for circuit in permit.circuits]
        for circuit, was_open, is_open in zip(permit.circuits, were_open, are_open, strict=True):
            if is_open and not was_open:
                logger.warning("Needlepath: circuit open: %s is down.", circuit.name)
            elif was_open and not is_open:
                logger.warning("Needlepath: circuit closed: %s has recovered.", circuit.name)


def _note_result(permit: Permit, error: BaseException | None) -> None:
    is_cancelled = not isinstance(error, errors.NeedlepathError | None)
    if is_cancelled or (isinstance(error, errors.ServerError) and error.retry_after):
        # The first shows nothing about the service, and a hold deals with the second.
        for circuit in permit.circuits:
            if circuit in permit.trial_of:
                circuit.cancel_trial()
    elif isinstance(error, errors.RequestTimeoutError | errors.TransportError | errors.ServerError):
        timeout = permit.timeout if isinstance(error, errors.RequestTimeoutError) else math.inf
        # A key's own circuit counts calls, and the shared one counts keys.
        for circuit, who in zip(permit.circuits, (object(), permit.tenant_id), strict=True):
            circuit.note_failure(who, timeout, permit.started, circuit in permit.trial_of)
    else:  # Any other reply, even a refusal, shows that the service is up.
        for circuit in permit.circuits:
            circuit.note_answer(min(now() - permit.started, permit.timeout))
        for hold in permit.holds:
            if hold in permit.trial_of and not isinstance(error, errors.RateLimitError):
                hold.end = -math.inf
