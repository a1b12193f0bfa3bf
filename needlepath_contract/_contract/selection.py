"""The result of a select call."""

from functools import cached_property
from typing import Any

import attrs

from needlepath_contract._contract.choice import Reason
from needlepath_contract._contract.outcome import Outcome
from needlepath_contract.errors import NeedlepathError, Violation
from needlepath_generated.models import ContextResponse

_FIGURES = ("tokens_before", "tokens_after", "records_available", "records_selected")


@attrs.frozen(slots=False, repr=False, kw_only=True)
class Selection:
    """The context to give the model, and how it came to be chosen."""

    context: str
    """Always right to send: the selection if `applied`, and otherwise the original."""
    applied: bool = False
    reason: Reason
    outcome: Outcome | None = None
    """None if the call failed."""
    raw: dict[str, Any] | None = None
    """The decoded body with every key kept, or None if the call failed."""
    warnings: list[Violation] = attrs.Factory(list)
    error: NeedlepathError | None = None
    request_id: str = ""
    selection_id: str | None = None
    """What `report_outcome` takes."""
    tokens_saved: int = 0
    shadow: bool = False
    _reply: dict[str, Any] | None = None
    # The server's strings, in a form that is safe to log.
    _labels: dict[str, str | None] = attrs.Factory(dict)

    @cached_property
    def response(self) -> ContextResponse | None:
        """The generated model. A malformed optional field is unset here, and kept in `raw`."""
        return None if self._reply is None else ContextResponse.from_dict(self._reply)

    def metadata(self) -> dict[str, str | int | float | bool | None]:
        """Flat facts for a log or a span, with neither the key nor record text."""
        reply = self._reply or {}
        figures = {name: reply.get(name) for name in (*_FIGURES, "engine_latency_ms")}
        return {
            "applied": self.applied,
            "reason": self.reason.value,
            "shadow": self.shadow,
            "outcome": None,
            "policy_version": None,
            "request_id": self.request_id,
            "selection_id": self.selection_id,
            **self._labels,
            **{k: v if isinstance(v, int | float) else None for k, v in figures.items()},
            "tokens_saved": self.tokens_saved,
            "warnings": len(self.warnings),
            "error": type(self.error).__name__ if self.error else None,
        }

    def __repr__(self) -> str:
        facts = self.metadata()
        shown = ("applied", "reason", "outcome", "tokens_saved", "warnings", "error")
        listed = ", ".join(f"{name}={facts[name]!r}" for name in shown)
        return f"Selection(context=<str of {len(self.context)}>, {listed})"
