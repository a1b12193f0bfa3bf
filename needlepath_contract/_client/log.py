"""Warnings for operators. The logger has no handler, so Python shows them unless told otherwise."""

import logging
import re
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from needlepath_contract._client.hooks import FinishedCall
from needlepath_contract._contract.choice import Reason
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.selection import Selection
from needlepath_contract.errors import CircuitOpenError

QUIET_SECONDS = 60.0
_MOST_KINDS = 1000
_MOST_OUTCOMES = 10
_EXCEPTION_NAME = re.compile(r"\w+(Error|Exception)(?=:|$)")

logger = logging.getLogger("needlepath_contract")


class _Silence(NamedTuple):
    until: float
    held_back: int


# Threads may race on these. The worst result is one line too many, and no lock can outlive a fork.
_silences: dict[tuple[str, str], _Silence] = {}
_outcomes_seen: dict[str, set[str]] = {}


def warn_now_and_then(origin: str, kind: str, message: str) -> None:
    """Log `message`, unless one of this kind was logged for this origin in the last minute."""
    now = time.monotonic()
    silence = _silences.get((origin, kind))
    if silence and now < silence.until:
        _silences[origin, kind] = _Silence(silence.until, silence.held_back + 1)
        return
    if len(_silences) > _MOST_KINDS:
        _silences.clear()
    _silences[origin, kind] = _Silence(now + QUIET_SECONDS, 0)
    if silence and silence.held_back:
        message += f" ({silence.held_back:,} more since last logged)"
    logger.warning("Needlepath: %s", message)


def log_surprises(call: FinishedCall) -> None:
    """The hook that warns of what a reply should not have needed to say."""
    selection, origin = call.selection, call.origin
    if call.exchange is None or selection.reason is Reason.CALL_FAILED:
        return

    if selection.reason is Reason.WITHHELD:
        effect = "would be" if selection.shadow else "is"
        message = f"screening left no usable text, so the context {effect} withheld."
        warn_now_and_then(origin, "withheld", message)
    if selection.reason is Reason.FOREIGN_TEXT:
        message = "a reply held text that was never sent, so the original context is used."
        warn_now_and_then(origin, "foreign_text", message)
    if selection.outcome is not None and not selection.outcome.is_known:
        _log_unknown_outcome(origin, call.exchange.redact(str(selection.outcome)))
    _log_other_policy(origin, call.exchange)
    _log_selection_error(origin, call.exchange)


def log_fallback(origin: str, selection: Selection) -> None:
    """Say that `try_select` caught an error, since its caller may never look."""
    if isinstance(selection.error, CircuitOpenError):
        return  # The breaker has said so once, for all of these.
    kind = type(selection.error).__name__
    used = "screened" if selection.applied else "original"
    message = f"a call failed, so the {used} context is used. {kind}: {selection.error}"
    warn_now_and_then(origin, f"{kind} {used}", message)


@contextmanager
def logging_errors(origin: str, hook: str) -> Iterator[None]:
    """Log whatever a hook raises, so that it costs no call."""
    try:
        yield
    except Exception as error:
        # The exception's own message is left out, since it could quote record text.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = type(error).__name__
        if isinstance(error, OSError) and error.errno:
            cause += f" ({error.strerror})"
        message = f"{hook} raised {cause} at {frame.filename}:{frame.lineno}. The call went on."
        warn_now_and_then(origin, f"{hook} {cause}", message)


def _log_unknown_outcome(origin: str, label: str) -> None:
    """Once for each new outcome, and then now and then if a server keeps inventing them."""
    if len(_outcomes_seen) > _MOST_KINDS:
        _outcomes_seen.clear()
    seen = _outcomes_seen.setdefault(origin, set())
    if label in seen:
        return
    kind = "many outcomes"
    if len(seen) < _MOST_OUTCOMES:
        seen.add(label)
        kind = f"outcome {label}"
    message = f"the outcome {label} is not in the spec. It was passed through."
    warn_now_and_then(origin, kind, message)


def _log_other_policy(origin: str, exchange: Exchange) -> None:
    policy, pinned = exchange.raw("policy_version"), exchange.operating_point
    if isinstance(policy, str) and pinned and policy != pinned:
        message = f"policy {exchange.redact(policy)} ran, but {exchange.redact(pinned)} is pinned."
        warn_now_and_then(origin, "policy", message)


def _log_selection_error(origin: str, exchange: Exchange) -> None:
    error = exchange.raw("selection_error")
    if not error:
        return
    # Only the name of the engine's exception is shown, since its message can quote record text.
    name = _EXCEPTION_NAME.match(error) if isinstance(error, str) else None
    detail = f" ({exchange.redact(name[0])})" if name else ""
    warn_now_and_then(origin, "selection_error", f"the engine reported a selection_error{detail}.")
