"""The result of a select call, and how one is made from a reply or from a failure."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs

from needlepath_contract._contract.choice import NOTICE, Reason, choose, tokens_saved_if_live
from needlepath_contract._contract.excerpts import (
    Excerpt,
    cut_to_ceiling,
    selected_parts,
    whole_records,
)
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.original import default_original, task_ids
from needlepath_contract._contract.outcome import Outcome, as_outcome
from needlepath_contract._contract.schema import Json, reply_schema
from needlepath_contract._contract.tokens import fits
from needlepath_contract.errors import ConfigurationError, NeedlepathError, Violation
from needlepath_generated.models import ContextResponse

_APPLIED = (Reason.SELECTED, Reason.SCREENED, Reason.WITHHELD)
_REQUIRED_FIELDS = frozenset(reply_schema("select").required)
_FIGURES = (
    "tokens_before",
    "tokens_after",
    "records_available",
    "records_selected",
    "engine_latency_ms",
)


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
    truncated: bool = False
    """Whether `context` was over the call's `ceiling`, and has been cut down to it."""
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

    # The well-typed fields of the reply, its strings as they may be logged, and the records: as
    # the caller gave them, and as they were sent, with an id on each.
    _reply: Json = attrs.field(factory=dict, alias="reply")
    _labels: Mapping[str, str] = attrs.field(factory=dict, alias="labels")
    _records: Any = attrs.field(default=None, alias="records", eq=False)
    _sent_records: Any = attrs.field(default=None, alias="sent_records", eq=False)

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
        is_notice = self.applied and self.reason is Reason.WITHHELD
        if is_notice or not isinstance(self._records, list):
            return [Excerpt(None, None, self.context)]
        if not self.applied:
            return whole_records(self._records, self.context)
        return selected_parts(self._records, self._sent_records, self.context, self._reply)

    @cached_property
    def response(self) -> ContextResponse | None:
        """The generated model, or None after an error. A malformed optional field is left unset."""
        if self.error is not None or not self._reply.keys() >= _REQUIRED_FIELDS:
            return None
        return ContextResponse.from_dict(self._reply)

    def metadata(self) -> dict[str, str | int | float | bool | None]:
        """Flat facts for a log or a span, with neither the key nor record text."""
        return {
            "applied": self.applied,
            "reason": self.reason.value,
            "shadow": self.shadow,
            "truncated": self.truncated,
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
        shown = ("applied", "reason", "outcome", "truncated", "tokens_saved", "warnings", "error")
        listed = ", ".join(f"{name}={facts[name]!r}" for name in shown)
        context = "<unknown>" if self._context is None else f"<str of {len(self._context)}>"
        return f"Selection(context={context}, {listed})"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the excerpts, in place of all the records that they come from."""
        state = vars(self) | {"_records": None, "_sent_records": None}
        if self._context is not None:
            state["excerpts"] = self.excerpts
        return state


def build_selection(
    request: Json,
    exchange: Exchange | None,
    *,
    original: str | None,
    sent: Json | None = None,
    shadow: bool = False,
    ceiling: int | None = None,
    error: NeedlepathError | None = None,
    selection_id: str | None = None,
    **fields: Any,
) -> Selection:
    """Choose the context. `exchange` is None if no reply came, and `error` is why the call failed.

    `sent` is `request` with our own record ids. `fields` go into the `Selection` as they are.
    """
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
    selection = Selection(
        context=context,
        applied=applied,
        reason=reason,
        screened=reason in (Reason.SCREENED, Reason.WITHHELD),
        shadow=shadow,
        error=error,
        outcome=as_outcome(heeded.raw("outcome")) if heeded else None,
        raw=heeded.raw_reply if heeded else None,
        request_id=request_id if isinstance(request_id, str) else "",
        selection_id=selection_id if heeded else None,
        tokens_saved=saving if applied else 0,
        tokens_saved_if_live=saving,
        reply=heeded.reply if heeded else {},
        labels=_labels(heeded) if heeded else {},
        records=None if "text" in request else request.get("records"),
        sent_records=(sent or request).get("records"),
        **fields,
    )
    if ceiling is None or context is None or fits(context, ceiling):
        return selection
    return _truncate(selection, request, ceiling)


def _truncate(selection: Selection, request: Json, ceiling: int) -> Selection:
    """Cut the context down, using only what its excerpts hold: flagged text cannot come back."""
    excerpts = selection.excerpts
    if not any(excerpt.text.strip() for excerpt in excerpts):
        excerpts = [Excerpt(None, None, selection.context)]
    # Screening may have removed a title, and a context that is in one piece has its own already.
    has_own_titles = selection.applied and excerpts[0].text == selection.context
    is_screened = selection.applied and selection.screened
    titled = [] if is_screened or has_own_titles else request.get("records") or []
    required_ids = task_ids(request, "required_record_ids")
    context, excerpts = cut_to_ceiling(excerpts, titled, required_ids, ceiling)
    truncated = attrs.evolve(selection, context=context, truncated=True)
    vars(truncated)["excerpts"] = excerpts  # Where `cached_property` keeps its value.
    return truncated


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
