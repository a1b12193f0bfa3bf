"""Stop calling a service that is down, or that has asked for a pause.

A `Circuit` is closed while calls work. After five failures it opens, and calls fail at once. When
a pause has passed, one call goes through as a trial. If the trial is answered, the circuit closes.
If not, the pause doubles, up to a limit.

Failures hold back only the calls that they say something about:

- Five on one key may be that tenant's own trouble, so each key has its own circuit. The circuit
  that all keys share opens when five different keys have failed, with no answer in between.
- Timeouts are costly. After five in a row, whatever their keys, one is enough to hold a key.
- A call that timed out after 0.05 seconds says nothing about one that will wait for 10. So a
  circuit is open only up to a certain timeout, and calls with more time pass it by.
- Each route has its own circuits, since a working health route must not hide a failing engine.

A hold is a pause that the service asked one key for, with `Retry-After`. It lasts a minute at most,
so that one wrong header cannot turn trimming off for long. The service can then ask again.
"""

import math
import os
import threading
import time
from collections import defaultdict, deque
from functools import lru_cache
from typing import NamedTuple

from needlepath_contract import errors
from needlepath_contract._client.log import logger, warn
from needlepath_contract._http.deadline import now

FAILURES_TO_OPEN = 5
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 30.0
LONGEST_HOLD = 60.0
_MOST_CIRCUITS = 8192
_FAILURES = (errors.RequestTimeoutError, errors.TransportError, errors.ServerError)

# One lock for every client, since it is held only briefly. A log handler may re-enter it.
_lock = threading.RLock()


def _replace_lock() -> None:
    """A child must not wait for a lock that a thread of its parent held at the fork."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_lock)


class Caller(NamedTuple):
    """What the breaker knows of one call."""

    tenant_id: str
    path: str
    timeout: float
    started: float


class Circuit:
    def __init__(self, name: str) -> None:
        self._name = name
        self._open_up_to = 0.0  # The longest timeout that is held back, or 0 while closed.
        self._failures: dict[object, float] = {}  # Who failed, and with what timeout.
        self.recovered_at = -math.inf
        self._pause = FIRST_PAUSE
        self._next_trial = 0.0
        self._trial: Caller | None = None
        self._failed_last_trial: object = None

    def is_open(self, caller: Caller) -> bool:
        return caller.timeout <= self._open_up_to

    def check(self, caller: Caller) -> None:
        """For an open circuit: raise `CircuitOpenError` unless it is time for a trial."""
        wait = self._next_trial - time.monotonic()
        # A caller with more time than the last trial had gets a trial of its own. Otherwise one
        # whose timeout is always too short could take every trial, and keep the circuit open.
        if wait > 0 and not (self._trial and caller.timeout > self._trial.timeout):
            raise errors.CircuitOpenError(f"{self._name} is down, so the call was not sent", wait)

    def start_trial(self, caller: Caller) -> None:
        """A trial keeps its place only for a while, in case it never reports back."""
        self._trial = caller
        self._next_trial = time.monotonic() + min(caller.timeout, LONGEST_HOLD)

    def cancel_trial(self, caller: Caller) -> None:
        if caller is self._trial:
            self._next_trial = time.monotonic()

    def open(self, up_to: float) -> None:
        if not self._open_up_to:
            logger.warning("Needlepath: circuit open: %s is down.", self._name)
        if up_to > self._open_up_to:
            self._open_up_to, self._trial, self._pause = up_to, None, FIRST_PAUSE
            self._next_trial = time.monotonic() + self._pause

    def note_answer(self, seconds: float) -> None:
        """Forget the failures of calls that would have had the time for this answer."""
        if self._failures:
            self._failures = {who: had for who, had in self._failures.items() if had < seconds}
        if self._open_up_to and self._open_up_to >= seconds:
            self._open_up_to, self.recovered_at = 0.0, now()
            logger.warning("Needlepath: circuit closed: %s has recovered.", self._name)

    def note_failure(self, caller: Caller, who: object, timeout: float) -> None:
        """Count a failure, once for each `who`. `timeout` is infinite if time was not the cause."""
        if caller is self._trial and who == self._failed_last_trial:
            self.cancel_trial(caller)  # One broken key must not use up everyone's trials.
        elif caller is self._trial:
            self._failed_last_trial, self._pause = who, min(self._pause * 2, LONGEST_PAUSE)
            self._next_trial = time.monotonic() + self._pause

        failures = self._failures
        failures[who] = max(timeout, failures.get(who, 0.0))
        if len(failures) > FAILURES_TO_OPEN:  # Keep those with the longest timeouts.
            del failures[min(failures, key=failures.__getitem__)]
        if len(failures) == FAILURES_TO_OPEN:
            self.open(up_to=min(failures.values()))


class Breaker:
    """The circuits and holds of one service. Clients made by `with_options` share it."""

    def __init__(self, base_url: str) -> None:
        def new_circuit(tenant_id: str | None, path: str) -> Circuit:
            return Circuit(base_url + path + (" (for one key)" if tenant_id else ""))

        self._base_url = base_url
        # Both go by key and route. None stands for every key, or for every route.
        self._circuit = lru_cache(_MOST_CIRCUITS)(new_circuit)
        self._hold_ends: dict[tuple[str, str | None], float] = {}
        # For each route, the last few timeouts that have run out since it last answered.
        self._timeouts = defaultdict[str, deque[float]](lambda: deque(maxlen=FAILURES_TO_OPEN))

    def _circuits(self, caller: Caller) -> tuple[Circuit, Circuit]:
        """The key's own, and the one that all keys share."""
        return self._circuit(caller.tenant_id, caller.path), self._circuit(None, caller.path)

    def open_circuits(self, caller: Caller) -> list[Circuit]:
        return [circuit for circuit in self._circuits(caller) if circuit.is_open(caller)]

    def admit(self, caller: Caller) -> None:
        """Let a call through, or raise `CircuitOpenError`."""
        if self._hold_ends and (wait := self.seconds_held(caller)) > 0:
            message = f"{self._base_url} asked for a pause (Retry-After), so the call was not sent"
            raise errors.CircuitOpenError(message, wait)
        with _lock:
            circuits = self.open_circuits(caller)
            for circuit in circuits:
                circuit.check(caller)
            for circuit in circuits:
                circuit.start_trial(caller)

    def report(self, caller: Caller, error: BaseException | None) -> None:
        """Take note of how a call ended."""
        was_cancelled = error is not None and not isinstance(error, errors.NeedlepathError)
        with _lock:
            if was_cancelled or (isinstance(error, errors.ServerError) and error.retry_after):
                # The first shows nothing about the service, and a hold deals with the second.
                for circuit in self._circuits(caller):
                    circuit.cancel_trial(caller)
            elif isinstance(error, _FAILURES):
                self._note_failure(caller, timed_out=isinstance(error, errors.RequestTimeoutError))
            else:  # Any other reply, even a refusal, shows that the service is up.
                self._timeouts.pop(caller.path, None)
                for circuit in self._circuits(caller):
                    circuit.note_answer(min(now() - caller.started, caller.timeout))

    def _note_failure(self, caller: Caller, *, timed_out: bool) -> None:
        own, shared = self._circuits(caller)
        if caller.started < max(own.recovered_at, shared.recovered_at):
            return  # It belongs to an outage that is over.
        timeout = caller.timeout if timed_out else math.inf
        own.note_failure(caller, object(), timeout)  # Each call counts here, and each key below.
        shared.note_failure(caller, caller.tenant_id, timeout)
        if timed_out and not shared.is_open(caller):
            timeouts = self._timeouts[caller.path]
            timeouts.append(timeout)
            if len(timeouts) == FAILURES_TO_OPEN:
                own.open(up_to=min(timeouts))

    def hold(self, caller: Caller, seconds: float, *, every_route: bool) -> None:
        """Hold back the calls on a key, as the service has asked."""
        scope, start = (caller.tenant_id, None if every_route else caller.path), time.monotonic()
        with _lock:
            ends = {each: end for each, end in self._hold_ends.items() if end > start}
            ends[scope] = max(start + min(seconds, LONGEST_HOLD), ends.get(scope, start))
            self._hold_ends = ends
        message = f"the service asked for a pause of {seconds:g} seconds on one key."
        warn(self._base_url, "pause", message)

    def seconds_held(self, caller: Caller) -> float:
        scopes = (caller.tenant_id, caller.path), (caller.tenant_id, None)
        return max(self._hold_ends.get(scope, -math.inf) for scope in scopes) - time.monotonic()
