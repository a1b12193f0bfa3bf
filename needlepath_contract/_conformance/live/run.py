"""Run the probes and the cases against a live server, and tell its faults from a bad setup."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

import attrs

from needlepath_contract._client.delivery import status_error
from needlepath_contract._conformance.cases.running import Case, run_cases
from needlepath_contract._conformance.live.baseline import UNPINNED_NOTE, Snapshot, with_changes
from needlepath_contract._conformance.live.prober import ProbeResult, curl, send_probe
from needlepath_contract._conformance.live.probes import (
    DOCUMENTED,
    MADE_UP_LABELS,
    Probe,
    all_probes,
)
from needlepath_contract._conformance.pacing import Pacer
from needlepath_contract._conformance.report.builder import Options, Origin, ReportBuilder, tally
from needlepath_contract._conformance.report.model import Report
from needlepath_contract._contract.choice import Reason, choose
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.request import selection_id_in
from needlepath_contract._contract.schema import has_route, reply_schema
from needlepath_contract._contract.selection import tokens_billed
from needlepath_contract._contract.table import ClauseCrashError
from needlepath_contract._http.reply import MAX_RESPONSE_BYTES, Reply
from needlepath_contract._http.sync import SyncSender
from needlepath_contract._http.target import Target
from needlepath_contract._text import count, holds_key
from needlepath_contract.errors import ConfigurationError, UnusableInputError, Violation


@attrs.frozen
class Plan:
    """What a run will send, so that its cost is known beforehand."""

    label: str | None
    options: Options
    probes: list[Probe]
    cases: list[Case]
    all_case_ids: list[str]
    needs_a_selection: bool
    """False if all that was chosen is about statuses, as the clauses of `auth` are."""

    @property
    def requests(self) -> list[tuple[str, int]]:
        """The name and the tokens of each."""
        probes = [(probe.name, probe.tokens) for probe in self.probes]
        return probes + [(case.id, case.tokens) for case in self.cases]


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
    options.check_only([*CLAUSES.clauses, *all_case_ids])
    chosen_cases = [case for case in cases if options.chooses(case.id)]
    tags = {clause.probe for clause in CLAUSES.clauses.values() if options.chooses(clause.id)}
    judges_replies = None in tags
    if chosen_cases and label is None:
        tags.add("routes/health")  # It names the default operating point.

    first, *others = all_probes(label, key_in_url, oversize)
    wanted = [probe for probe in others if probe.tags & tags or (probe.is_valid and judges_replies)]
    probes = [first, *(probe for probe in wanted if has_route(probe.role))]
    needs_a_selection = judges_replies or bool(chosen_cases)
    return Plan(label, options, probes, chosen_cases, all_case_ids, needs_a_selection)


def refuse_key_as_label(label: str, api_key: str) -> None:
    """A label is shown in reports."""
    if holds_key(label, api_key):
        raise ConfigurationError("the operating point is an API key: pass a label instead")


class Run:
    def __init__(
        self,
        plan: Plan,
        target: Target,
        *,
        timeout: float,
        max_requests: int | None,
        baseline: Snapshot | None = None,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        refuse_key_as_label(plan.label or "", target.key)
        self._plan = plan
        self._target = target
        self._timeout = timeout
        self._baseline = baseline
        self._progress = progress
        self._builder = ReportBuilder(CLAUSES, Stage.SUITE, plan.options, plan.all_case_ids)
        self._pacer = Pacer(max_requests)
        self._snapshot = Snapshot(plan.label)

        self._done = 0
        self._held_back: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        """What a client would have made of each valid probe."""
        self._exchanges: list[Exchange] = []
        self._default_label: str | None = None

    def report(self) -> Report:
        """Make the run. Whatever stops it early is in the report, as missing evidence."""
        plan, builder = self._plan, self._builder
        if plan.label is None:
            builder.notes.append(UNPINNED_NOTE)
        try:
            with self._pacer:
                self._run_probes()
                self._run_cases()
            self._check_evidence()
        except ClauseCrashError as error:
            builder.add_unjudged(str(error))
        except UnusableInputError as error:
            builder.missing_evidence.append(str(error))

        builder.cases += [case.unsent_result() for case in plan.cases[len(builder.cases) :]]
        for label in MADE_UP_LABELS:
            builder.policies.pop(label, None)
        bills = [bill for bill in map(tokens_billed, self._exchanges) if bill is not None]
        probes = [each for each in self._exchanges if each.stage is Stage.SUITE and each.is_answer]
        totals = {
            "requests": self._pacer.requests,
            "tokens_billed": sum(bills) if bills else None,
            "tokens_planned": sum(tokens for _, tokens in plan.requests),
            "selections": self._reasons[Reason.SELECTED],
            "selection_errors": sum(bool(each.raw("selection_error")) for each in probes),
        }
        marks = ["x-needlepath-stand-in" in each.headers for each in self._exchanges]
        standin = any(marks) if marks else None
        report = builder.build(target=self._target.name, standin=standin, totals=totals)
        return with_changes(report, self._baseline, self._snapshot, plan.options)

    def _run_probes(self) -> None:
        waiting = list(self._plan.probes)
        with closing(SyncSender(self._target, max_response_bytes=MAX_RESPONSE_BYTES)) as sender:
            send = partial(send_probe, sender, self._target, self._pacer, self._timeout)
            # The plainest probe goes alone, so that a bad setup costs one request.
            results = [send(waiting.pop(0))]
            if results[0] and not results[0].reply and waiting and waiting[0].is_valid:
                results.append(send(waiting.pop(0)))  # Was it that probe, or the whole server?
            first_reply = self._check_setup(results[-1])
            for result in results:
                self._judge(result)
            for result in self._pacer.map(send, self._with_selection_id(first_reply, waiting)):
                self._judge(result)

    def _check_setup(self, first: ProbeResult | None) -> Reply:
        name = self._target.name
        if first is None:
            raise UnusableInputError(self._pacer.explain_holding_back("every probe"))
        if first.reply is None:
            raise UnusableInputError(f"{name} timed out after {self._timeout:g} seconds")
        if first.reply.status < 300 or first.reply.status == 500:
            return first.reply
        sentence = f"{name}: {status_error(first.reply, self._target.key)}"
        if first.reply.status == 400 and "operating point" not in sentence:
            sentence += "; is the operating point right?"  # The rest of this probe is plain.
        message = self._server_message(first.reply)
        raise UnusableInputError(sentence + (f" (the server said: {message})" if message else ""))

    def _with_selection_id(self, first_reply: Reply, probes: list[Probe]) -> list[Probe]:
        """An outcome report has to name a real selection, so without one it is left out."""
        selection_id = selection_id_in(first_reply.headers, self._target.key)
        ready = [probe for probe in probes if probe.role != "outcomes"]
        for probe in probes[len(ready) :]:  # It comes last.
            if selection_id and isinstance(probe.body, dict):
                ready.append(attrs.evolve(probe, body=probe.body | {"selection_id": selection_id}))
            elif "engaged" in self._snapshot.outcomes.values():
                # An ordinary selection came without its id, which a baseline should notice.
                self._snapshot.outcomes[probe.place] = "accepted"
        return ready

    def _server_message(self, reply: Reply | None) -> str | None:
        if reply is None or reply.status < 300:
            return None
        message = status_error(reply, self._target.key).server_message
        return message and message[:200]

    def _judge(self, result: ProbeResult | None) -> None:
        if result is None:
            self._held_back["probe"] += 1
            return
        probe, reply, seconds = result
        builder, options = self._builder, self._plan.options
        repeat = curl(self._target.name, probe)
        origin = Origin(probe.place, seconds, repeat, self._server_message(reply))
        exchange = reply and self._exchange(probe, reply)
        self._advance(exchange)
        if probe.clause == DOCUMENTED:
            builder.count_call(exchange)
        if exchange is None:
            # A finding, and a hole in the evidence too: no other clause could look at the reply.
            found = f"a timeout: no reply within {self._timeout:g} seconds"
            builder.add_violation(Violation(probe.clause, "reply", "a reply", found), origin)
            if not options.excuses(probe.clause):
                builder.missing_evidence.append(f"the probe {probe.name} timed out")
            return

        violations, held = builder.add(exchange, origin)
        self._snapshot.add_probe(probe, exchange, held, seconds)
        if probe.role == "health":
            self._default_label = exchange.reply.get("default_operating_point")
        if probe.is_valid:
            # A team that lists a failure as known still wants the rest of the reply judged.
            unexcused = [each for each in violations if not options.excuses(each.clause)]
            is_readable = exchange.is_answer and "outcome" in exchange.reply
            failed = not is_readable or CLAUSES.any_is_fatal(unexcused)
            self._reasons[choose(exchange, failed=failed)] += 1

    def _exchange(self, probe: Probe, reply: Reply) -> Exchange:
        return Exchange.build(
            reply_schema(probe.role),
            parse(reply.body),
            probe.body if isinstance(probe.body, dict) else None,
            request_is_valid=probe.is_valid,
            stage=Stage.SUITE,
            status=reply.status,
            headers=reply.headers,
            from_server=True,
            is_answer=probe.is_valid and 200 <= reply.status < 300,
            probe_tags=probe.tags,
            earlier_policies=self._builder.policies_by_label,
            api_key=self._target.key,
        )

    def _run_cases(self) -> None:
        cases, builder = self._plan.cases, self._builder
        label = self._plan.label or self._default_label or next(iter(builder.policies), None)
        if not cases or self._held_back:
            self._held_back["case"] = len(cases)
            return
        if not label:
            raise UnusableInputError("the cases need a label: pass --operating-point")

        trimmed = 0
        for outcome in run_cases(cases, label, self._target, self._pacer, self._timeout, builder):
            builder.cases.append(outcome.result)
            self._held_back["case"] += outcome.result.reason is None
            trimmed += outcome.is_trimmed
            self._advance(outcome.exchange)
            if outcome.exchange:
                self._snapshot.add(outcome.result.id, outcome.exchange)
        reasons = Counter(case.reason for case in builder.cases if case.reason)
        if reasons and not trimmed:
            builder.missing_evidence.append(
                "no case's context differed from its original, so no fact was at risk"
                f" ({tally(reasons)})"
            )

    def _check_evidence(self) -> None:
        missing = self._builder.missing_evidence
        if unsent := [count(number, noun) for noun, number in self._held_back.items() if number]:
            missing.append(self._pacer.explain_holding_back(" and ".join(unsent)))
        reasons = [*self._reasons, *(case.reason for case in self._builder.cases)]
        if self._plan.needs_a_selection and Reason.SELECTED not in reasons:
            seen = tally(self._reasons)
            missing.append(f"the server made no selection that a client would apply ({seen})")

    def _advance(self, exchange: Exchange | None) -> None:
        self._exchanges += [exchange] if exchange else []
        self._done += 1
        self._progress(self._done, len(self._plan.probes) + len(self._plan.cases))
