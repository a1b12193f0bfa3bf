"""What operators see: warnings, and a span for each select call.

The logger has no handler, so Python shows its warnings unless it is told otherwise.
"""

import logging
import math
import re
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from needlepath_contract._contract.choice import Reason
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.original import texts_in
from needlepath_contract._contract.schema import Json
from needlepath_contract._contract.selection import Selection
from needlepath_contract._text import redact
from needlepath_contract._version import __version__
from needlepath_contract.errors import CircuitOpenError

QUIET_SECONDS = 60.0
_MOST_UNSENT_KEYS = 1000
_MOST_OUTCOMES = 10
_EXCEPTION_NAME = re.compile(r"\w+(Error|Exception)(?=:|$)")

logger = logging.getLogger("needlepath_contract")


# Both go by origin, which is the service's URL or "check_response", and then by kind of warning.
# Threads may race on them. The worst result is one line too many, and no lock can outlive a fork.
_silences: dict[tuple[str, str], tuple[float, int]] = {}
_names_logged: dict[tuple[str, str], set[str]] = {}


def warn(origin: str, kind: str, message: str) -> None:
    """Log `message`, unless one of this kind was logged for this origin in the last minute."""
    until, skipped = _silences.get((origin, kind), (-math.inf, 0))
    if time.monotonic() < until:
        _silences[origin, kind] = until, skipped + 1
        return
    _silences[origin, kind] = time.monotonic() + QUIET_SECONDS, 0
    more = f" ({skipped:,} more since last logged)" if skipped else ""
    logger.warning("Needlepath: %s%s", message, more)


def _new_names(origin: str, kind: str, names: set[str], most: int) -> list[str]:
    """Those of `names` that were never logged. No more than `most` ever are."""
    logged = _names_logged.setdefault((origin, kind), set())
    new = sorted(names - logged)[: max(0, most - len(logged))]
    logged.update(new)
    return new


def log_unsent_keys(origin: str, keys: set[str], request: Json, api_key: str) -> None:
    if new := _new_names(origin, "unsent keys", keys, _MOST_UNSENT_KEYS):
        names = ", ".join(sorted(redact(key, api_key, texts_in(request)) for key in new))
        message = "Needlepath: these keys of a record are not in the spec, so they are not sent: %s"
        logger.warning(message, names)


def log_surprises(origin: str, selection: Selection, exchange: Exchange | None) -> None:
    """Warn of whatever in a finished call an operator should look into."""
    if selection.truncated:
        warn(origin, "truncated", "a context was cut down to its ceiling.")
    if exchange is None or selection.reason is Reason.CALL_FAILED:
        return

    if selection.reason is Reason.WITHHELD:
        effect = "would be" if selection.shadow else "is"
        warn(
            origin, "withheld", f"screening left no usable text, so the context {effect} withheld."
        )
    if selection.reason is Reason.FOREIGN_TEXT:
        message = "a reply held text that was never sent, so the original context is used."
        warn(origin, "foreign_text", message)
    if selection.outcome is not None and not selection.outcome.is_known:
        outcome = exchange.redact(str(selection.outcome))
        if _new_names(origin, "outcome", {outcome}, _MOST_OUTCOMES):
            message = "Needlepath: the outcome %s is not in the spec. It was passed through."
            logger.warning(message, outcome)

    policy, pinned = exchange.raw("policy_version"), exchange.operating_point
    if isinstance(policy, str) and pinned and policy != pinned:
        message = f"policy {exchange.redact(policy)} ran, but {exchange.redact(pinned)} is pinned."
        warn(origin, "policy", message)
    if error := exchange.raw("selection_error"):
        # Only the name of the engine's exception is shown, since its message can quote a record.
        name = _EXCEPTION_NAME.match(error) if isinstance(error, str) else None
        detail = f" ({exchange.redact(name[0])})" if name else ""
        warn(origin, "selection_error", f"the engine reported a selection_error{detail}.")


def log_fallback(origin: str, selection: Selection) -> None:
    """Say that `try_select` caught an error, since its caller may never look."""
    if isinstance(selection.error, CircuitOpenError):
        return  # The breaker has said so once, for all of these.
    kind = type(selection.error).__name__
    used = "screened" if selection.applied else "original"
    message = f"a call failed, so the {used} context is used. {kind}: {selection.error}"
    warn(origin, f"{kind} {used}", message)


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
        warn(origin, f"{hook} {cause}", message)


class CallSpan:
    """An OpenTelemetry span. It is the current one until it ends, so that httpx's nest in it."""

    def __init__(self) -> None:
        from opentelemetry import context, trace

        tracer = _tracer(trace.get_tracer_provider())
        self._span = tracer.start_span("needlepath.select", kind=trace.SpanKind.CLIENT)
        self._token = context.attach(trace.set_span_in_context(self._span))

    def end(self, selection: Selection | None, error: BaseException | None) -> None:
        """`selection` is None if the call was cancelled, or a caller's own code raised."""
        from opentelemetry import context, trace

        context.detach(self._token)
        if selection is not None and self._span.is_recording():
            for name, value in selection.metadata().items():
                if value is not None:
                    self._span.set_attribute(f"needlepath.{name}", value)
        if isinstance(error, Exception):
            self._span.set_attribute("error.type", type(error).__name__)
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()


@lru_cache(maxsize=1)
def _tracer(provider: Any) -> Any:
    return provider.get_tracer("needlepath_contract", __version__)
