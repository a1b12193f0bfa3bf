"""`check --contract needle`: recorded turns of Needle, the other contract that we know."""

from typing import Any

from needlepath_contract._conformance.audit.reading import Damage, Skip, audit_files, read_values
from needlepath_contract._conformance.report.builder import Options, Origin, ReportBuilder
from needlepath_contract._conformance.report.model import Report
from needlepath_contract._contract.exchange import Stage
from needlepath_contract._contract.parsing import parse
from needlepath_contract.errors import UnusableInputError
from needlepath_contract.needle._rules import CLAUSES, ENVELOPE, Turn
from needlepath_contract.needle._tools import Tools

_ENVELOPE_KEYS = frozenset(ENVELOPE.fields) - {"message", "reason", "error", "results"}


def audit_turns(names: list[str], options: Options, api_key: str, tools_file: str | None) -> Report:
    tools = _read_tools(tools_file) if tools_file else None
    builder = ReportBuilder(CLAUSES, Stage.AUDIT, options)

    def judge(entry: Any, origin: Origin, is_har: bool) -> Skip | None:
        if type(entry) is dict and _ENVELOPE_KEYS.isdisjoint(entry) and "response" in entry:
            entry = parse(entry["response"])
        if type(entry) is not dict or _ENVELOPE_KEYS.isdisjoint(entry):
            return Skip("values that are not envelopes")
        turn = Turn.build(ENVELOPE, entry, tools=tools, stage=Stage.AUDIT, api_key=api_key)
        builder.add(turn, origin)
        return None

    audit_files(names, judge, builder)
    totals = {"replies": builder.exchanges}
    return builder.build(contract="needle", target=", ".join(names), totals=totals)


def _read_tools(name: str) -> Tools:
    """The tool schemas in a file: an array of them, or one to a line."""
    definitions = []
    for line, value in read_values(name):
        if isinstance(value, Damage):
            raise UnusableInputError(f"{name}, line {line}: {value.cause}")
        definitions += value if isinstance(value, list) else [value]
    if not definitions:
        raise UnusableInputError(f"{name}: holds no tools")
    return Tools(definitions)
