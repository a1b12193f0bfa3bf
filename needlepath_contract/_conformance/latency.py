"""Percentiles of any number of latencies, in bounded memory."""

import math
from collections import Counter
from typing import Any, Literal

from needlepath_contract._conformance.report import Latency

_SHORTEST_MS = 0.001
_LONGEST_MS = 1e9


class Histogram:
    """Counts milliseconds to three significant digits, so a percentile is within 0.5%."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, milliseconds: Any) -> None:
        """Anything that is not a plausible time is left out, such as the -1 of a HAR file."""
        if type(milliseconds) in (int, float) and 0 <= milliseconds < _LONGEST_MS:
            rounded = float(f"{milliseconds:.3g}") if milliseconds >= _SHORTEST_MS else 0.0
            self._counts[rounded] += 1

    def percentiles(self, source: Literal["client", "engine"]) -> Latency | None:
        if not self._counts:
            return None
        p50, p95, p99 = (self._nearest_rank(percent) for percent in (50, 95, 99))
        return Latency(p50=p50, p95=p95, p99=p99, source=source)

    def _nearest_rank(self, percent: int) -> float:
        rank = math.ceil(self._counts.total() * percent / 100)
        for milliseconds in sorted(self._counts):
            rank -= self._counts[milliseconds]
            if rank <= 0:
                break
        return milliseconds
