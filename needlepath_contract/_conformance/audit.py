"""Check recorded traffic against the same clauses, offline."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from needlepath_contract._conformance import har
from needlepath_contract._conformance.builder import Origin, ReportBuilder
from needlepath_contract._conformance.calls import Call, Skip, read_call
from needlepath_contract._conformance.evidence import Evidence, tally
from needlepath_contract._conformance.options import Options
from needlepath_contract._conformance.recordings import Damage, read_values
from needlepath_contract._conformance.report import Report
from needlepath_contract._conformance.rollout import Rollout
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.schema import reply_schema
from needlepath_contract._contract.table import ClauseCrashError, ClauseTable
from needlepath_contract.errors import UnusableInputError
from needlepath_contract.needle import _rules as needle
from needlepath_contract.needle._tools import Tools

_MOST_DAMAGE_NAMED = 10
# Slow clauses run on the first few replies, and then on one in so many.
_FIRST_REPLIES = 32
_SAMPLING_INTERVAL = 251

_REPLY = reply_schema("select")
_ENVELOPE_KEYS = frozenset(needle.ENVELOPE.fields) - {"message", "reason", "error", "results"}


class _Place(NamedTuple):
    file: str
    line: int
    entry: int
    """Counts from 1 in an array or archive. Otherwise it is 0."""

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" + (f", entry {self.entry}" if self.entry else "")


class Audit(ABC):
    """Walks through files. A subclass knows what their entries are."""

    def __init__(self, table: ClauseTable[Any], options: Options, api_key: str) -> None:
        self._builder = ReportBuilder(table, Stage.AUDIT, options)
        self._api_key = api_key

    def report(self, names: list[str]) -> Report:
        skipped: Counter[str] = Counter()
        for name in names:
            try:
                skipped += self._read_file(name)
            except (UnusableInputError, ClauseCrashError) as error:
                self._builder.add_unjudged(str(error))
        self._builder.notes += [f"Skipped {number:,}: {kind}." for kind, number in skipped.items()]
        return self._build(target=", ".join(names))

    @abstractmethod
    def _add(self, entry: Any, place: _Place, *, is_har: bool) -> Skip | Damage | None:
        """Judge one entry, or say why it was not."""

    @abstractmethod
    def _build(self, target: str) -> Report: ...

    def _read_file(self, name: str) -> Counter[str]:
        """Returns how many entries of each kind were skipped."""
        add_unjudged = self._builder.add_unjudged
        skipped: Counter[str] = Counter()
        judged = damaged = 0
        for line, value in read_values(name):
            har_entries = har.entries_of(value)
            for number, entry in _numbered(value if har_entries is None else har_entries):
                place = _Place(name, line, number)
                is_har = har_entries is not None
                problem = entry if type(entry) is Damage else self._add(entry, place, is_har=is_har)
                if problem is None:
                    judged += 1
                elif isinstance(problem, Skip):
                    skipped[problem.kind] += 1
                else:
                    damaged += 1
                    if damaged <= _MOST_DAMAGE_NAMED:
                        add_unjudged(f"{place}: {problem.cause}")

        if damaged > _MOST_DAMAGE_NAMED:
            add_unjudged(f"{name}: {damaged - _MOST_DAMAGE_NAMED:,} more were not read")
        if not judged and not damaged:
            add_unjudged(f"{name}: nothing to check ({tally(skipped) or 'no entries'})")
        return skipped


def _numbered(value: Any) -> Iterable[tuple[int, Any]]:
    return enumerate(value, start=1) if type(value) is list else [(0, value)]


class SelectAudit(Audit):
    def __init__(self, options: Options, api_key: str) -> None:
        super().__init__(CLAUSES, options, api_key)
        self._evidence = Evidence()
        self._rollout = Rollout(api_key)

    def _add(self, entry: Any, place: _Place, *, is_har: bool) -> Skip | Damage | None:
        call = har.read_call(entry) if is_har else read_call(entry)
        if not isinstance(call, Call):
            return call

        exchange = self._exchange(call)
        failed = True
        if exchange and exchange.is_answer:
            replies = self._builder.exchanges
            skip_slow = replies >= _FIRST_REPLIES and replies % _SAMPLING_INTERVAL != 0
            violations = self._builder.add(exchange, Origin(place), skip_slow=skip_slow)
            failed = call.had_error or (bool(violations) and CLAUSES.any_is_fatal(violations))
        self._evidence.add(exchange)
        self._rollout.add(call, exchange, failed=failed)
        return None

    def _exchange(self, call: Call) -> Exchange | None:
        if call.status is None:
            return None
        return Exchange.build(
            _REPLY,
            call.reply,
            call.request,
            stage=Stage.AUDIT,
            status=call.status,
            is_answer=200 <= call.status < 300,
            from_server=call.from_server,
            earlier_policies=self._builder.policies_by_label,
            api_key=self._api_key,
        )

    def _build(self, target: str) -> Report:
        self._builder.missing_evidence += self._evidence.why_too_little()
        return self._builder.build(
            target=target,
            totals={"replies": self._builder.exchanges, **self._rollout.totals()},
            operating_points=self._rollout.figures(),
        )


class NeedleAudit(Audit):
    def __init__(self, options: Options, api_key: str, tools: Tools | None) -> None:
        super().__init__(needle.CLAUSES, options, api_key)
        self._tools = tools

    def _add(self, entry: Any, place: _Place, *, is_har: bool) -> Skip | None:
        if type(entry) is dict and _ENVELOPE_KEYS.isdisjoint(entry) and "response" in entry:
            entry = parse(entry["response"])
        if type(entry) is not dict or _ENVELOPE_KEYS.isdisjoint(entry):
            return Skip("values that are not envelopes")
        turn = needle.Turn.build(
            needle.ENVELOPE, entry, tools=self._tools, stage=Stage.AUDIT, api_key=self._api_key
        )
        self._builder.add(turn, Origin(place))
        return None

    def _build(self, target: str) -> Report:
        totals = {"replies": self._builder.exchanges}
        return self._builder.build(contract="needle", target=target, totals=totals)


def read_tools(name: str) -> Tools:
    """The tool schemas in a file: an array of them, or one to a line."""
    definitions = []
    for line, value in read_values(name):
        if isinstance(value, Damage):
            raise UnusableInputError(f"{name}, line {line}: {value.cause}")
        definitions += value if isinstance(value, list) else [value]
    if not definitions:
        raise UnusableInputError(f"{name}: holds no tools")
    return Tools(definitions)
