"""Whether a server did enough for its replies to show anything.

Most clauses hold for a server that fails or stands aside every time, since they never apply to it.
"""

from collections import Counter

from needlepath_contract._contract.choice import Reason
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._text import count


class Evidence:
    """Counts what became of valid select calls."""

    def __init__(self) -> None:
        self.calls = 0
        self._faults: Counter[str] = Counter()

    def add(self, exchange: Exchange | None) -> None:
        """`exchange` is None for a call that got no reply."""
        self.calls += 1
        fault = _fault_in(exchange)
        if fault:
            self._faults[fault] += 1

    def why_too_little(self) -> list[str]:
        """A few errors are to be expected. When most calls have one, the rest prove little."""
        failed = self._faults.total()
        if failed * 2 <= self.calls:
            return []
        return [f"{failed:,} of {count(self.calls, 'call')} failed ({tally(self._faults)})"]


def _fault_in(exchange: Exchange | None) -> str | None:
    if exchange is None:
        return "no reply"
    if not 200 <= exchange.status < 300:
        return f"HTTP {exchange.status}" if exchange.status else "an error body"
    if not isinstance(exchange.raw_reply, dict):
        return "not a JSON object"
    return Reason.SELECTION_ERROR.value if exchange.raw_reply.get("selection_error") else None


def tally(counts: Counter[str]) -> str:
    """The commonest few, as in "stood_down: 12, escalated: 2"."""
    return ", ".join(f"{name}: {number:,}" for name, number in counts.most_common(5))
