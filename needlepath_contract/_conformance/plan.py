"""Which probes and cases a run needs, so that its cost is known before anything is sent."""

from collections.abc import Sequence

import attrs

from needlepath_contract._conformance.builder import ReportBuilder
from needlepath_contract._conformance.cases import Case
from needlepath_contract._conformance.options import Options
from needlepath_contract._conformance.probes import Probe, all_probes
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Stage
from needlepath_contract._contract.redaction import holds_key
from needlepath_contract._contract.schema import has_route
from needlepath_contract.errors import ConfigurationError


@attrs.frozen(kw_only=True)
class Plan:
    """What a run will send, if all goes well."""

    label: str | None
    options: Options
    probes: list[Probe]
    cases: list[Case]
    all_case_ids: list[str]
    needs_a_selection: bool
    """False if all that was chosen is about statuses, as the clauses of `auth` are."""

    @property
    def tokens(self) -> int:
        return sum(probe.tokens for probe in self.probes) + sum(case.tokens for case in self.cases)

    def new_builder(self) -> ReportBuilder:
        return ReportBuilder(CLAUSES, Stage.SUITE, self.options, self.all_case_ids)


def refuse_key_as_label(label: str, api_key: str) -> None:
    """A label is shown in reports."""
    if holds_key(label, api_key):
        raise ConfigurationError("the operating point is an API key: pass a label instead")


def make_plan(
    label: str | None,
    options: Options,
    cases: Sequence[Case] = (),
    *,
    key_in_url: bool = False,
    oversize: bool = False,
) -> Plan:
    """The probes that can exercise a chosen clause, after the first, which tests the setup."""
    all_case_ids = [case.id for case in cases]
    chosen_cases = [case for case in cases if options.chooses(case.id)]
    chosen = ReportBuilder(CLAUSES, Stage.SUITE, options, all_case_ids).chosen
    wanted_tags = {clause.probe for clause in chosen}
    judges_replies = None in wanted_tags
    if chosen_cases and label is None:
        wanted_tags.add("routes/health")  # It names the default operating point.

    first, *others = all_probes(label, key_in_url=key_in_url, oversize=oversize)
    probes = [first]
    for probe in others:
        is_wanted = probe.tags & wanted_tags or (probe.is_valid and judges_replies)
        if is_wanted and has_route(probe.role):
            probes.append(probe)
    return Plan(
        label=label,
        options=options,
        probes=probes,
        cases=chosen_cases,
        all_case_ids=all_case_ids,
        needs_a_selection=judges_replies or bool(chosen_cases),
    )
