"""One OpenTelemetry span for each select call, in a program that has set up a provider."""

import sys
from functools import lru_cache
from typing import TYPE_CHECKING

from needlepath_contract._contract.selection import Selection
from needlepath_contract._version import __version__

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer, TracerProvider


def is_in_use() -> bool:
    """A program that has a provider has imported this already. No other pays for the import."""
    return "opentelemetry.trace" in sys.modules


class CallSpan:
    """The span is the current one until it ends, so that the spans of HTTP requests nest in it."""

    def __init__(self) -> None:
        from opentelemetry import context, trace

        tracer = _tracer(trace.get_tracer_provider())
        self._span = tracer.start_span("needlepath.select", kind=trace.SpanKind.CLIENT)
        self._token = context.attach(trace.set_span_in_context(self._span))

    def end(self, selection: Selection | None, error: BaseException | None) -> None:
        """`selection` is None if the call was cancelled, or a caller's own code raised."""
        from opentelemetry import context, trace

        context.detach(self._token)
        if selection is not None and self._span.is_recording():
            for name, value in selection.metadata().items():
                if value is not None:
                    self._span.set_attribute(f"needlepath.{name}", value)
        if isinstance(error, Exception):
            self._span.set_attribute("error.type", type(error).__name__)
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()


@lru_cache(maxsize=1)
def _tracer(provider: "TracerProvider") -> "Tracer":
    return provider.get_tracer("needlepath_contract", __version__)
