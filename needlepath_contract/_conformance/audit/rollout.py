"""Audit recorded select calls, and add up what they would save and cost when live.

The figures follow the client's own rules, so they agree with what it said of the same calls.
"""

from collections import Counter, defaultdict
from typing import Any

import attrs

from needlepath_contract._client.delivery import status_error
from needlepath_contract._conformance.audit.calls import RecordedCall, read_call, read_har_call
from needlepath_contract._conformance.audit.reading import Damage, Skip, audit_files
from needlepath_contract._conformance.report import model
from needlepath_contract._conformance.report.builder import Options, Origin, ReportBuilder
from needlepath_contract._contract.choice import Reason, choose, tokens_saved_if_live
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.original import texts_in
from needlepath_contract._contract.schema import reply_schema
from needlepath_contract._contract.selection import as_figure, tokens_billed
from needlepath_contract._http.reply import Reply
from needlepath_contract._text import hide_key, redact

_MOST_ROWS = 20
"""Past this many operating points, or kinds of failure, the rest are added up as one."""


class _Sums:
    """The running figures of one operating point."""

    def __init__(self) -> None:
        self.reasons: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self.client_latency, self.engine_latency = model.Histogram(), model.Histogram()

    def add(self, call: RecordedCall, exchange: Exchange | None, reason: Reason) -> None:
        counts = self.counts
        self.reasons[reason.value] += 1
        self.client_latency.add(call.latency_ms)
        billed = tokens_billed(exchange) if exchange else None
        counts["billed"] += billed or 0
        length = sum(map(len, texts_in(call.request or {})))
        if exchange is None or reason is Reason.CALL_FAILED:
            counts["failed_length"] += length
            counts["failed_of_unknown_length"] += not length
            return

        before = int(as_figure(exchange.reply.get("tokens_before")) or 0)
        counts["worked"] += 1
        counts["before"] += before
        counts["length"] += length
        counts["tokens_of_known_length"] += before if length else 0
        counts["saved"] += int(as_figure(tokens_saved_if_live(exchange, reason)) or 0)
        if billed is None and not exchange.raw("fallback_used"):
            counts["charged_without_usage"] += before
        if call.latency_ms is None:
            self.engine_latency.add(exchange.reply.get("engine_latency_ms"))

    def figures(self, label: str, overall: Counter[str]) -> model.RolloutFigures:
        """`overall` are the counts of all operating points together."""
        # The engine did not count the failed calls, so they are sized by those that worked: by the
        # length of the request if it was recorded, and otherwise as an average call.
        per_character = overall["tokens_of_known_length"] / max(1, overall["length"]) or 0.25
        per_call = overall["before"] / max(1, overall["worked"])
        own = self.counts
        failed = own["failed_length"] * per_character + own["failed_of_unknown_length"] * per_call
        charged = own["billed"] + own["charged_without_usage"]
        return model.RolloutFigures(
            operating_point=label,
            calls=self.reasons.total(),
            errors=own["errors"],
            reasons=dict(self.reasons.most_common()),
            tokens_before=own["before"],
            tokens_in_all_calls=own["before"] + round(failed),
            tokens_saved_if_live=own["saved"],
            tokens_billed=own["billed"],
            break_even=round(own["saved"] / charged, 4) if charged > 0 else None,
            latency_ms=self.client_latency.latency() or self.engine_latency.latency("engine"),
        )


class SelectAudit:
    def __init__(self, options: Options, api_key: str) -> None:
        self._builder = ReportBuilder(CLAUSES, Stage.AUDIT, options)
        self._api_key = api_key
        self._sums: dict[str, _Sums] = defaultdict(_Sums)
        self._failures: Counter[tuple[str, int | None]] = Counter()
        """By the class of the error and the status."""
        self._excused_failures = 0

    def report(self, names: list[str], max_error_rate: float) -> model.Report:
        audit_files(names, self._judge, self._builder)
        overall = sum((sums.counts for sums in self._sums.values()), Counter[str]())
        points = [sums.figures(label, overall) for label, sums in sorted(self._sums.items())]
        reasons = sum((sums.reasons for sums in self._sums.values()), Counter[str]())
        counts = [field.name for field in attrs.fields(model.RolloutFigures) if field.type is int]
        totals = {name: sum(getattr(point, name) for point in points) for name in counts}
        failures = self._failures.total() - self._excused_failures
        return self._builder.build(
            target=", ".join(names),
            totals={"replies": self._builder.exchanges, **totals, "reasons": dict(reasons)},
            failed_calls=[model.FailedCalls(*kind, n) for kind, n in self._failures.most_common()],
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
            has_room = kind in self._failures or len(self._failures) < _MOST_ROWS
            self._failures[kind if has_room else ("(others)", None)] += 1
        # A clause that the user has set aside must not fail the run through the error rate.
        options = self._builder.options
        if fatal and all(options.excuses(name) or not options.chooses(name) for name in fatal):
            self._excused_failures += 1

        self._builder.count_call(exchange)
        sums = self._sums[self._label(call, exchange)]
        sums.add(call, exchange, reason)
        sums.counts["errors"] += bool(error)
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
        has_room = label in self._sums or len(self._sums) < _MOST_ROWS
        return label if has_room else "(others)"
