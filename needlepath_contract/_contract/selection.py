"""The result of a select call, and how one is made from a reply or from a failure."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import attrs

from needlepath_contract._contract.choice import NOTICE, Reason, choose, tokens_saved_if_live
from needlepath_contract._contract.excerpts import Excerpt, selected_parts, whole_records
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.original import default_original
from needlepath_contract._contract.outcome import Outcome, as_outcome
from needlepath_contract._contract.schema import Json
from needlepath_contract.errors import ConfigurationError, NeedlepathError, Violation
from needlepath_generated.models import ContextResponse

_APPLIED = (Reason.SELECTED, Reason.SCREENED, Reason.WITHHELD)
_FIGURES = (
    "tokens_before",
    "tokens_after",
    "records_available",
    "records_selected",
    "engine_latency_ms",
)


class Transit(NamedTuple):
    """What happened on the way to the service and back."""

    attempts: int = 0
    status: int | None = None
    latency_ms: float | None = None
    selection_id: str | None = None


_NO_TRANSIT = Transit()


@attrs.frozen(slots=False, repr=False, kw_only=True)
class Selection:
    """The context to give the model, and how it came to be chosen."""

    _context: str | None = attrs.field(alias="context")
    applied: bool = False
    """Whether `context` takes the place of the original."""
    reason: Reason
    """Why. In shadow mode, what a live call would have done."""
    screened: bool = False
    """Whether the service flagged some of the original, in shadow mode too."""
    shadow: bool = False
    error: NeedlepathError | None = None
    warnings: list[Violation] = attrs.Factory(list)

    outcome: Outcome | None = None
    """None if the call failed."""
    raw: dict[str, Any] | None = None
    """The decoded body with every key kept, or None if the call failed."""
    request_id: str = ""
    selection_id: str | None = None
    """What `report_outcome` takes."""

    tokens_saved: int = 0
    """0 unless the selection is applied."""
    tokens_saved_if_live: int = 0
    """The same as `tokens_saved`, but counted in shadow mode too."""
    tokens_billed: int | None = None
    """The reply's `usage.input_tokens`."""
    attempts: int = 0
    status: int | None = None
    """The HTTP status of the last attempt, if it got one."""
    latency_ms: float | None = None

    # The well-typed fields of the reply, its strings as they may be logged, and what was sent.
    _reply: Json = attrs.field(factory=dict, alias="reply")
    _labels: Mapping[str, str] = attrs.field(factory=dict, alias="labels")
    _records: Any = attrs.field(default=None, alias="records", eq=False)

    @property
    def context(self) -> str:
        """What to send to the model: the service's text if `applied`, or else the original."""
        if self._context is None:
            raise ConfigurationError(
                f"the reply cannot be applied ({self.reason}), and the original context is not"
                " known: pass the whole request=, or original="
            )
        return self._context

    @cached_property
    def excerpts(self) -> list[Excerpt]:
        """What `context` holds, record by record."""
        if not self.applied:
            return whole_records(self._records, self.context)
        if self.reason is Reason.WITHHELD:
            return [Excerpt(None, None, self.context)]
        return selected_parts(self._records, self.context, self._reply)

    @cached_property
    def response(self) -> ContextResponse | None:
        """The generated model, or None after an error. A malformed optional field is left unset."""
        if self.error is not None or not self._reply:
            return None
        return ContextResponse.from_dict(self._reply)

    def metadata(self) -> dict[str, str | int | float | bool | None]:
        """Flat facts for a log or a span, with neither the key nor record text."""
        return {
            "applied": self.applied,
            "reason": self.reason.value,
            "shadow": self.shadow,
            "outcome": self._labels.get("outcome"),
            "policy_version": self._labels.get("policy_version"),
            "request_id": self._labels.get("request_id", self.request_id),
            "selection_id": self.selection_id,
            **{name: as_figure(self._reply.get(name)) for name in _FIGURES},
            "tokens_saved": as_figure(self.tokens_saved),
            "tokens_saved_if_live": as_figure(self.tokens_saved_if_live),
            "tokens_billed": self.tokens_billed,
            "latency_ms": self.latency_ms,
            "attempts": self.attempts,
            "status": self.status,
            "warnings": len(self.warnings),
            "error": type(self.error).__name__ if self.error else None,
        }

    def __repr__(self) -> str:
        facts = self.metadata()
        shown = ("applied", "reason", "outcome", "tokens_saved", "warnings", "error")
        listed = ", ".join(f"{name}={facts[name]!r}" for name in shown)
        context = "<unknown>" if self._context is None else f"<str of {len(self._context)}>"
        return f"Selection(context={context}, {listed})"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the excerpts, in place of all the records that they come from."""
        state = vars(self) | {"_records": None}
        if self._context is not None:
            state["excerpts"] = self.excerpts
        return state


def build_selection(
    request: Json,
    exchange: Exchange | None,
    *,
    original: str | None,
    shadow: bool = False,
    warnings: list[Violation] | None = None,
    error: NeedlepathError | None = None,
    transit: Transit = _NO_TRANSIT,
) -> Selection:
    """Choose the context. `exchange` is None if no reply came. `error` is why the call failed."""
    reason = choose(exchange, failed=error is not None) if exchange else Reason.CALL_FAILED
    applied = reason in _APPLIED and not shadow
    if exchange is None or not applied:
        context = default_original(request) if original is None else original
    else:
        context = NOTICE if reason is Reason.WITHHELD else exchange.raw("rendered_context")

    # A reply that broke the contract is heeded only if it says that the original was flagged.
    heeded = None if reason is Reason.CALL_FAILED else exchange
    saving = tokens_saved_if_live(heeded, reason) if heeded else 0
    request_id = request.get("request_id", heeded.raw("request_id") if heeded else "")
    return Selection(
        context=context,
        applied=applied,
        reason=reason,
        screened=reason in (Reason.SCREENED, Reason.WITHHELD),
        shadow=shadow,
        error=error,
        warnings=warnings or [],
        outcome=as_outcome(heeded.raw("outcome")) if heeded else None,
        raw=heeded.raw_reply if heeded else None,
        request_id=request_id if isinstance(request_id, str) else "",
        selection_id=transit.selection_id if heeded else None,
        tokens_saved=saving if applied else 0,
        tokens_saved_if_live=saving,
        tokens_billed=tokens_billed(exchange) if exchange else None,
        attempts=transit.attempts,
        status=transit.status,
        latency_ms=transit.latency_ms,
        reply=heeded.reply if heeded else {},
        labels=_labels(heeded) if heeded else {},
        records=None if "text" in request else request.get("records"),
    )


def tokens_billed(exchange: Exchange) -> int | None:
    usage = exchange.reply.get("usage")
    billed = as_figure(usage.get("input_tokens")) if isinstance(usage, dict) else None
    return None if billed is None else max(0, int(billed))


def as_figure(value: Any) -> int | float | None:
    """`value` if it is a number that any log or span can hold."""
    return value if isinstance(value, int | float) and abs(value) < 2**63 else None


def _labels(exchange: Exchange) -> dict[str, str]:
    """The server's strings as they may be logged. One that we expected is shown as it is."""
    labels = {}
    outcome = as_outcome(exchange.raw("outcome"))
    if outcome is not None:
        labels["outcome"] = str(outcome) if outcome.is_known else exchange.redact(str(outcome))
    policy = exchange.raw("policy_version")
    if isinstance(policy, str):
        is_pinned = policy == exchange.operating_point
        labels["policy_version"] = policy if is_pinned else exchange.redact(policy)
    echo = exchange.raw("request_id")
    if isinstance(echo, str) and exchange.raw_request is None:
        labels["request_id"] = exchange.redact(echo)
    return labels
