"""Audit recorded select calls, and add up what they would save and cost when live.

The figures follow the client's own rules, so they agree with what it said of the same calls.
"""

from collections import Counter, defaultdict
from typing import Any

import attrs

from needlepath_contract._client.delivery import status_error
from needlepath_contract._conformance.audit.calls import RecordedCall, read_call, read_har_call
from needlepath_contract._conformance.audit.reading import Damage, Skip, audit_files
from needlepath_contract._conformance.report.builder import Options, Origin, ReportBuilder
from needlepath_contract._conformance.report.model import (
    FailedCalls,
    Histogram,
    Report,
    RolloutFigures,
)
from needlepath_contract._contract.choice import Reason, choose, tokens_saved_if_live
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.original import texts_in
from needlepath_contract._contract.schema import reply_schema
from needlepath_contract._contract.selection import as_figure, tokens_billed
from needlepath_contract._http.reply import Reply
from needlepath_contract._text import hide_key, redact

_MOST_OPERATING_POINTS = 20
_MOST_KINDS_OF_FAILURE = 50


@attrs.define
class _Sums:
    """The running figures of one operating point."""

    answered: Counter[str]
    """The size of the calls that worked, under any operating point."""
    reasons: Counter[str] = attrs.Factory(Counter)
    errors: int = 0
    tokens_before: int = 0
    tokens_saved: int = 0
    tokens_billed: int = 0
    tokens_without_receipt: int = 0
    failed_characters: int = 0
    failed_without_request: int = 0
    client_latency: Histogram = attrs.Factory(Histogram)
    engine_latency: Histogram = attrs.Factory(Histogram)

    def add(self, call: RecordedCall, exchange: Exchange | None, reason: Reason) -> None:
        self.reasons[reason.value] += 1
        self.client_latency.add(call.latency_ms)
        billed = tokens_billed(exchange) if exchange else None
        self.tokens_billed += billed or 0
        characters = sum(map(len, texts_in(call.request or {})))
        if exchange is None or reason is Reason.CALL_FAILED:
            self.failed_characters += characters
            self.failed_without_request += not characters
            return

        before = int(as_figure(exchange.reply.get("tokens_before")) or 0)
        self.tokens_before += before
        self.answered.update(calls=1, tokens=before)
        self.answered.update(characters=characters, tokens_of_those=before if characters else 0)
        self.tokens_saved += int(as_figure(tokens_saved_if_live(exchange, reason)) or 0)
        if billed is None and not exchange.raw("fallback_used"):
            self.tokens_without_receipt += before  # It was charged all the same.
        if call.latency_ms is None:
            self.engine_latency.add(exchange.reply.get("engine_latency_ms"))

    def figures(self, label: str) -> RolloutFigures:
        # The engine did not count the failed calls, so they are sized by those that worked: by the
        # length of the request if it was recorded, and otherwise as an average call.
        size = self.answered
        per_character = size["tokens_of_those"] / size["characters"] if size["characters"] else 0.25
        per_call = size["tokens"] / max(1, size["calls"])
        failed = self.failed_characters * per_character + self.failed_without_request * per_call
        charged = self.tokens_billed + self.tokens_without_receipt
        return RolloutFigures(
            operating_point=label,
            calls=self.reasons.total(),
            errors=self.errors,
            reasons=dict(self.reasons.most_common()),
            tokens_before=self.tokens_before,
            tokens_in_all_calls=self.tokens_before + round(failed),
            tokens_saved_if_live=self.tokens_saved,
            tokens_billed=self.tokens_billed,
            break_even=round(self.tokens_saved / charged, 4) if charged > 0 else None,
            latency_ms=self.client_latency.latency() or self.engine_latency.latency("engine"),
        )


class SelectAudit:
    def __init__(self, options: Options, api_key: str) -> None:
        self._builder = ReportBuilder(CLAUSES, Stage.AUDIT, options)
        self._api_key = api_key
        answered: Counter[str] = Counter()
        self._sums: dict[str, _Sums] = defaultdict(lambda: _Sums(answered))
        self._failures: Counter[tuple[str, int | None]] = Counter()
        """By the class of the error and the status."""
        self._excused_failures = 0

    def report(self, names: list[str], max_error_rate: float) -> Report:
        audit_files(names, self._judge, self._builder)
        points = [sums.figures(label) for label, sums in sorted(self._sums.items())]
        reasons = sum((sums.reasons for sums in self._sums.values()), Counter[str]())
        counts = [field.name for field in attrs.fields(RolloutFigures) if field.type is int]
        totals = {name: sum(getattr(point, name) for point in points) for name in counts}
        failures = self._failures.total() - self._excused_failures
        return self._builder.build(
            target=", ".join(names),
            totals={"replies": self._builder.exchanges, **totals, "reasons": dict(reasons)},
            failed_calls=[FailedCalls(*kind, n) for kind, n in self._failures.most_common()],
            error_rate=failures / totals["calls"] if points else None,
            max_error_rate=max_error_rate,
            operating_points=points,
        )

    def _judge(self, entry: Any, origin: Origin, is_har: bool) -> Skip | Damage | None:
        call = read_har_call(entry) if is_har else read_call(entry)
        if not isinstance(call, RecordedCall):
            return call

        exchange = self._exchange(call)
        fatal = []
        if exchange and exchange.is_answer:
            violations, _ = self._builder.add(exchange, origin)
            fatal = [each.clause for each in violations if CLAUSES.clauses[each.clause].fatal]
        error = self._error_class(call, breaks_the_contract=bool(fatal))
        reason = choose(exchange, failed=bool(error)) if exchange else Reason.CALL_FAILED

        if error or (exchange and exchange.raw("selection_error")):
            kind = (error or Reason.SELECTION_ERROR.value, call.status or None)
            is_listed = kind in self._failures or len(self._failures) < _MOST_KINDS_OF_FAILURE
            self._failures[kind if is_listed else ("(others)", None)] += 1
        # A clause that the user has set aside must not fail the run through the error rate.
        options = self._builder.options
        if fatal and all(options.excuses(name) or not options.chooses(name) for name in fatal):
            self._excused_failures += 1

        self._builder.count_call(exchange)
        sums = self._sums[self._label(call, exchange)]
        sums.add(call, exchange, reason)
        sums.errors += bool(error)
        return None

    def _exchange(self, call: RecordedCall) -> Exchange | None:
        if call.status is None:
            return None
        return Exchange.build(
            reply_schema("select"),
            call.reply,
            call.request,
            stage=Stage.AUDIT,
            status=call.status,
            is_answer=200 <= call.status < 300,
            from_server=call.from_server,
            earlier_policies=self._builder.policies_by_label,
            api_key=self._api_key,
        )

    def _error_class(self, call: RecordedCall, *, breaks_the_contract: bool) -> str | None:
        """The error that the client recorded, or else the one that it would have had."""
        if call.error:
            return redact(str(call.error), self._api_key)
        if call.status is None:
            return "TransportError"
        if not 200 <= call.status < 300:
            return type(status_error(Reply(call.status, {}, b""), self._api_key)).__name__
        return "ContractError" if breaks_the_contract else None

    def _label(self, call: RecordedCall, exchange: Exchange | None) -> str:
        """The label that the call pinned, or else the policy that its reply names."""
        budget = call.request.get("budget") if call.request else None
        pinned = budget.get("operating_point") if type(budget) is dict else None
        label = pinned or call.operating_point
        policy = exchange.reply.get("policy_version") if exchange else None
        if label and isinstance(label, str):
            label = label if label in self._sums else hide_key(label, self._api_key)[:64]
        elif exchange and policy and isinstance(policy, str):
            label = policy if policy in self._sums else exchange.redact(policy)
        else:
            label = "(unknown)"
        has_room = label in self._sums or len(self._sums) < _MOST_OPERATING_POINTS
        return label if has_room else "(others)"
