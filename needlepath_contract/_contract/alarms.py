"""Warnings for operators. The logger has no handler, so Python shows them unless told otherwise."""

import logging
import math
import time

QUIET_SECONDS = 60.0
_MAX_KINDS = 1000
_MAX_OUTCOMES = 10

logger = logging.getLogger("needlepath_contract")

# Threads may race on these. The worst result is one line too many, and no lock can outlive a fork.
_quiet_until: dict[tuple[str, str], tuple[float, int]] = {}
_outcomes: dict[str, set[str]] = {}


def alarm(origin: str, kind: str, message: str) -> None:
    """Log `message`, unless this kind was logged for this origin within the quiet period."""
    now = time.monotonic()
    until, held = _quiet_until.get((origin, kind), (-math.inf, 0))
    if now < until:
        _quiet_until[origin, kind] = (until, held + 1)
        return
    if len(_quiet_until) > _MAX_KINDS:
        _quiet_until.clear()
    _quiet_until[origin, kind] = (now + QUIET_SECONDS, 0)
    logger.warning(
        "Needlepath: %s%s", message, f" ({held:,} more since last logged)" if held else ""
    )


def unknown_outcome(origin: str, label: str) -> None:
    if len(_outcomes) > _MAX_KINDS:
        _outcomes.clear()
    seen = _outcomes.setdefault(origin, set())
    if label not in seen:
        message = f"the outcome {label} is not in the spec. It was passed through."
        if len(seen) < _MAX_OUTCOMES:
            seen.add(label)
        alarm(origin, f"outcome {label}" if label in seen else "many outcomes", message)
