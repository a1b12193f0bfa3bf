"""What recorded calls would save and cost when live, by the client's own rules."""

from collections import Counter
from typing import Any

from needlepath_contract._conformance.calls import Call
from needlepath_contract._conformance.latency import Histogram
from needlepath_contract._conformance.report import RolloutFigures
from needlepath_contract._contract.choice import Reason, choose, tokens_saved_if_live
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.redaction import hide_key
from needlepath_contract._contract.selection import as_figure, tokens_billed

_MOST_OPERATING_POINTS = 20
_LONGEST_LABEL = 64
_UNKNOWN = "(unknown)"
_OTHERS = "(others)"


class _Sums:
    """The running figures of one operating point."""

    def __init__(self) -> None:
        self.reasons: Counter[Reason] = Counter()
        self.errors = 0
        self.tokens_before = 0
        self.tokens_saved = 0
        self.tokens_billed = 0
        self.client_latency = Histogram()
        self.engine_latency = Histogram()

    def figures(self, label: str) -> RolloutFigures:
        latency = self.client_latency.percentiles("client")
        return RolloutFigures(
            operating_point=label,
            calls=self.reasons.total(),
            errors=self.errors,
            reasons={reason.value: calls for reason, calls in self.reasons.most_common()},
            tokens_before=self.tokens_before,
            tokens_saved_if_live=self.tokens_saved,
            tokens_billed=self.tokens_billed,
            latency_ms=latency or self.engine_latency.percentiles("engine"),
        )


class Rollout:
    def __init__(self, api_key: str) -> None:
        self._api_key = api_key
        self._sums: dict[str, _Sums] = {}

    def add(self, call: Call, exchange: Exchange | None, *, failed: bool) -> None:
        """`exchange` is None if no reply came. `failed` is whether a client would have an error."""
        sums = self._sums_for(call, exchange)
        reason = choose(exchange, failed=failed) if exchange else Reason.CALL_FAILED
        sums.reasons[reason] += 1
        sums.errors += failed
        sums.client_latency.add(call.latency_ms)
        if exchange is None:
            return

        sums.tokens_billed += tokens_billed(exchange) or 0
        if reason is not Reason.CALL_FAILED:
            sums.tokens_before += _as_count(exchange.reply.get("tokens_before"))
            sums.tokens_saved += _as_count(tokens_saved_if_live(exchange, reason))
        if call.latency_ms is None:
            sums.engine_latency.add(exchange.reply.get("engine_latency_ms"))

    def figures(self) -> list[RolloutFigures]:
        return [sums.figures(label) for label, sums in sorted(self._sums.items())]

    def totals(self) -> dict[str, Any]:
        figures = self.figures()
        reasons: Counter[str] = Counter()
        for point in figures:
            reasons.update(point.reasons)
        return {
            "calls": reasons.total(),
            "errors": sum(point.errors for point in figures),
            "tokens_before": sum(point.tokens_before for point in figures),
            "tokens_saved_if_live": sum(point.tokens_saved_if_live for point in figures),
            "tokens_billed": sum(point.tokens_billed for point in figures),
            "reasons": dict(reasons.most_common()),
        }

    def _sums_for(self, call: Call, exchange: Exchange | None) -> _Sums:
        label = self._label(call, exchange)
        if label not in self._sums and len(self._sums) >= _MOST_OPERATING_POINTS:
            label = _OTHERS
        if label not in self._sums:
            self._sums[label] = _Sums()
        return self._sums[label]

    def _label(self, call: Call, exchange: Exchange | None) -> str:
        """The label that the call pinned, or else the policy that its reply names."""
        budget = call.request.get("budget") if call.request else None
        pinned = budget.get("operating_point") if type(budget) is dict else None
        label = pinned or call.operating_point
        if label and isinstance(label, str):
            return label if label in self._sums else hide_key(label, self._api_key)[:_LONGEST_LABEL]

        policy = exchange.reply.get("policy_version") if exchange else None
        if exchange and policy and isinstance(policy, str):
            return policy if policy in self._sums else exchange.redact(policy)
        return _UNKNOWN


def _as_count(value: Any) -> int:
    return int(as_figure(value) or 0)
