"""Stop calling a service that is down, or that has asked for a pause.

A `Circuit` is closed while the service works. After five calls in a row find it down, the circuit
opens, and calls fail at once. When a pause has passed, one call goes through as a trial. If the
trial finds the service up, the circuit closes. If not, the pause doubles, up to a limit.

A `Retry-After` is about one key's rate limit and not about the service, so `Breaker` keeps those
holds apart, by tenant.
"""

import os
import threading
import time
from typing import NamedTuple

from needlepath_contract._client.log import logger, warn_now_and_then
from needlepath_contract.errors import CircuitOpenError

FAILURES_TO_OPEN = 5
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 30.0
LONGEST_HOLD = 3600.0

# One lock for every client, since it is held only for a few assignments.
_lock = threading.Lock()


def _replace_lock() -> None:
    """A child must not wait for a lock that a thread of its parent held at the fork."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_lock)


class Permit(NamedTuple):
    """Lets one call through. It goes stale when the circuit next changes its state."""

    generation: int
    is_trial: bool


class Circuit:
    """The health of one route. A working health route must not hide a failing engine."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._generation = 0
        self._failures = 0
        self._pause = FIRST_PAUSE
        self._next_trial = 0.0

    @property
    def is_open(self) -> bool:
        return self._failures >= FAILURES_TO_OPEN

    def admit(self, timeout: float) -> Permit:
        """Let through a call that may take `timeout` seconds, or raise `CircuitOpenError`."""
        with _lock:
            if not self.is_open:
                return Permit(self._generation, is_trial=False)
            wait = self._next_trial - time.monotonic()
            if wait <= 0:
                # The trial holds its place only until its timeout, in case it never reports back.
                self._next_trial = time.monotonic() + timeout
                self._generation += 1
                return Permit(self._generation, is_trial=True)
        raise CircuitOpenError(f"{self._name} is down, so the call was not sent", retry_after=wait)

    def report(self, permit: Permit, service_is_up: bool | None) -> None:
        """Take note of how a call ended. None means that it was cancelled before it could tell."""
        with _lock:
            if permit.generation != self._generation:
                return
            was_open = self.is_open
            if service_is_up is None:
                if permit.is_trial:
                    self._next_trial = time.monotonic()
            elif service_is_up:
                self._failures = 0
            else:
                self._note_failure(permit)
            is_open = self.is_open
            if is_open != was_open:
                self._generation += 1

        if is_open and not was_open:
            message = "Needlepath: circuit open: %s is down, so calls get their original at once."
            logger.warning(message, self._name)
        elif was_open and not is_open:
            logger.warning("Needlepath: circuit closed: %s has recovered.", self._name)

    def _note_failure(self, permit: Permit) -> None:
        self._failures += 1
        self._pause = min(self._pause * 2, LONGEST_PAUSE) if permit.is_trial else FIRST_PAUSE
        self._next_trial = time.monotonic() + self._pause


class Breaker:
    """The circuits and holds of one service. Clients made by `with_options` share it."""

    def __init__(self, base_url: str) -> None:
        self._base_url = base_url
        self._circuits: dict[str, Circuit] = {}
        self._holds: dict[str, float] = {}

    def circuit(self, path: str) -> Circuit:
        if path not in self._circuits:
            self._circuits.setdefault(path, Circuit(self._base_url + path))
        return self._circuits[path]

    def hold(self, tenant_id: str, seconds: float) -> None:
        """Hold back a tenant's calls, as the service has asked."""
        seconds = min(seconds, LONGEST_HOLD)
        now = time.monotonic()
        with _lock:
            self._holds = {tenant: end for tenant, end in self._holds.items() if end > now}
            self._holds[tenant_id] = max(now + seconds, self._holds.get(tenant_id, 0.0))
        message = f"the service asked for a pause of {seconds:g} seconds on one key."
        warn_now_and_then(self._base_url, "pause", message)

    def seconds_held(self, tenant_id: str) -> float:
        end = self._holds.get(tenant_id)
        return 0.0 if end is None else max(0.0, end - time.monotonic())

    def check_hold(self, tenant_id: str) -> None:
        wait = self.seconds_held(tenant_id)
        if wait:
            message = f"{self._base_url} asked for a pause (Retry-After), so the call was not sent"
            raise CircuitOpenError(message, retry_after=wait)
