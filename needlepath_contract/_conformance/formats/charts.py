"""The rollout figures as bar charts in SVG. Every bar has its name and its value beside it."""

from collections.abc import Callable
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from needlepath_contract._conformance.formats import wording
from needlepath_contract._conformance.report import RolloutFigures
from needlepath_contract._contract.choice import Reason

_WIDTH = 460
_NAME_WIDTH = 150
_LONGEST_BAR = 190
_ROW_HEIGHT = 20
_BAR_HEIGHT = 12
_GROUP_GAP = 8
_STYLE_OF_REASON: dict[str, str] = {
    Reason.SELECTED: "gain",
    Reason.SCREENED: "gain",
    Reason.CALL_FAILED: "fault",
    Reason.SELECTION_ERROR: "fault",
    Reason.FOREIGN_TEXT: "fault",
}


class _Bar(NamedTuple):
    name: str
    value: float
    text: str
    style: str = "plain"


def rollout_charts(points: list[RolloutFigures]) -> list[Element]:
    kinds = {"Calls by reason": _reasons, "Tokens": _tokens, "Latency": _latency}
    return [
        _chart(title, points, bars_of)
        for title, bars_of in kinds.items()
        if any(map(bars_of, points))
    ]


def _reasons(point: RolloutFigures) -> list[_Bar]:
    return [
        _Bar(
            reason, calls, wording.share(calls, point.calls), _STYLE_OF_REASON.get(reason, "plain")
        )
        for reason, calls in point.reasons.items()
    ]


def _tokens(point: RolloutFigures) -> list[_Bar]:
    before, saved, billed = point.tokens_before, point.tokens_saved_if_live, point.tokens_billed
    return [
        _Bar("before", before, f"{before:,}"),
        _Bar("saved if live", saved, wording.share(saved, before), "gain"),
        _Bar("billed", billed, f"{billed:,}"),
    ]


def _latency(point: RolloutFigures) -> list[_Bar]:
    latency = point.latency_ms
    if latency is None:
        return []
    whose = ", engine only" if latency.source == "engine" else ""
    values = {"p50": latency.p50, "p95": latency.p95, "p99": latency.p99}
    return [
        _Bar(name + whose, value, f"{wording.milliseconds(value)} ms")
        for name, value in values.items()
    ]


def _chart(
    title: str, points: list[RolloutFigures], bars_of: Callable[[RolloutFigures], list[_Bar]]
) -> Element:
    """One group of bars for each operating point, all on one scale."""
    groups = {point.operating_point: bars_of(point) for point in points if bars_of(point)}
    largest = max(bar.value for bars in groups.values() for bar in bars)
    figure = Element("figure")
    SubElement(figure, "figcaption").text = title
    svg = SubElement(figure, "svg", {"role": "img", "aria-label": title})

    baseline = 0
    for label, bars in groups.items():
        baseline += _ROW_HEIGHT
        _add_text(svg, label, 0, baseline).set("font-weight", "600")
        for bar in bars:
            baseline += _ROW_HEIGHT
            _add_bar(svg, bar, baseline, largest)
        baseline += _GROUP_GAP
    svg.set("viewBox", f"0 0 {_WIDTH} {baseline}")
    return figure


def _add_bar(svg: Element, bar: _Bar, baseline: int, largest: float) -> None:
    length = max(1.0, _LONGEST_BAR * bar.value / largest) if bar.value > 0 else 0.0
    _add_text(svg, bar.name, _NAME_WIDTH - 8, baseline).set("text-anchor", "end")
    shape = {
        "class": bar.style,
        "x": str(_NAME_WIDTH),
        "y": str(baseline - _BAR_HEIGHT + 2),
        "width": f"{length:.1f}",
        "height": str(_BAR_HEIGHT),
        "rx": "2",
    }
    SubElement(svg, "rect", shape)
    _add_text(svg, bar.text, _NAME_WIDTH + round(length) + 6, baseline)


def _add_text(svg: Element, text: str, left: int, baseline: int) -> Element:
    element = SubElement(svg, "text", x=str(left), y=str(baseline))
    element.text = text
    return element
