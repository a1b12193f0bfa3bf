"""From verdicts to reports: `builder` fills the `model`, `layout` words it, `formats` writes it."""

from needlepath_contract._conformance.report.model import (  # MOVED
    TOOL,
    ClauseResult,
    Finding,
    Report,
    made_printable,
    now,
)

__all__ = ["TOOL", "ClauseResult", "Finding", "Report", "made_printable", "now"]
