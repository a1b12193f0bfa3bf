"""Run the probes and the cases against a live server, and tell its faults from a bad setup."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing

import attrs

from needlepath_contract._client.delivery import status_error
from needlepath_contract._conformance.cases.running import Case, CaseRunner, judge_case
from needlepath_contract._conformance.live.baseline import (
    ACCEPTED,
    UNPINNED_NOTE,
    Observer,
    with_changes,
)
from needlepath_contract._conformance.live.prober import Prober, ProbeResult, curl
from needlepath_contract._conformance.live.probes import (
    DOCUMENTED,
    MISPLACED_LABEL,
    Probe,
    all_probes,
)
from needlepath_contract._conformance.pacing import Pacer
from needlepath_contract._conformance.report.builder import (
    Evidence,
    Options,
    Origin,
    ReportBuilder,
    tally,
)
from needlepath_contract._conformance.report.model import Report, Snapshot
from needlepath_contract._contract.choice import Reason, choose
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.request import selection_id_in
from needlepath_contract._contract.schema import has_route, reply_schema
from needlepath_contract._contract.selection import tokens_billed
from needlepath_contract._contract.table import ClauseCrashError
from needlepath_contract._http.reply import Reply
from needlepath_contract._http.target import Target
from needlepath_contract._text import count, holds_key
from needlepath_contract.errors import ConfigurationError, UnusableInputError, Violation


@attrs.frozen(kw_only=True)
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

    first, *others = all_probes(label, key_in_url=key_in_url, oversize=oversize)
    wanted = [probe for probe in others if probe.tags & tags or (probe.is_valid and judges_replies)]
    return Plan(
        label=label,
        options=options,
        probes=[first, *(probe for probe in wanted if has_route(probe.role))],
        cases=chosen_cases,
        all_case_ids=all_case_ids,
        needs_a_selection=judges_replies or bool(chosen_cases),
    )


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
        self._evidence = Evidence()
        self._observer = Observer()

        self._done = 0
        self._held_back: Counter[str] = Counter()
        self._probe_reasons: Counter[str] = Counter()
        self._case_reasons: Counter[str] = Counter()
        self._trimmed_cases = 0
        self._selection_errors = 0
        self._bills: list[int | None] = []
        self._is_standin: bool | None = None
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
        except ClauseCrashError as error:
            builder.add_unjudged(str(error))
        except UnusableInputError as error:
            builder.missing_evidence.append(str(error))
        else:
            builder.missing_evidence += self._why_too_little()

        builder.cases += [case.unsent_result() for case in plan.cases[len(builder.cases) :]]
        builder.policies.pop(MISPLACED_LABEL, None)
        bills = [bill for bill in self._bills if bill is not None]
        totals = {
            "requests": self._pacer.requests,
            "tokens_billed": sum(bills) if bills else None,
            "tokens_planned": sum(tokens for _, tokens in plan.requests),
            "selections": self._probe_reasons[Reason.SELECTED],
            "selection_errors": self._selection_errors,
        }
        report = builder.build(target=self._target.name, standin=self._is_standin, totals=totals)
        snapshot = self._observer.snapshot(report, plan.label)
        return with_changes(report, self._baseline, snapshot, plan.options)

    def _run_probes(self) -> None:
        waiting = list(self._plan.probes)
        with closing(Prober(self._target, self._pacer, self._timeout)) as prober:
            first_reply = self._start(prober, waiting)
            waiting = self._with_selection_id(first_reply, waiting)
            for result in self._pacer.map(prober.send, waiting):
                if result is None:
                    self._held_back["probe"] += 1
                else:
                    self._judge(result)

    def _start(self, prober: Prober, waiting: list[Probe]) -> Reply:
        """Send the plainest probe alone, so that a bad setup costs one request."""
        results = [prober.send(waiting.pop(0))]
        timed_out = results[0] is not None and results[0].reply is None
        if timed_out and waiting and waiting[0].is_valid:
            results.append(prober.send(waiting.pop(0)))  # Is it that probe, or the whole server?

        last, name = results[-1], self._target.name
        if last is None:
            raise UnusableInputError(self._pacer.explain_holding_back("every probe"))
        if last.reply is None:
            raise UnusableInputError(f"{name} gave {self._no_reply}: it timed out")
        if last.reply.status >= 300 and last.reply.status != 500:
            raise UnusableInputError(self._explain_refusal(last.reply))
        for result in filter(None, results):
            self._judge(result)
        return last.reply

    def _explain_refusal(self, reply: Reply) -> str:
        sentence = f"{self._target.name}: {status_error(reply, self._target.key)}"
        if reply.status == 400 and "operating point" not in sentence:
            sentence += "; is the operating point right?"  # The rest of this probe is plain.
        message = self._server_message(reply)
        return f"{sentence} (the server said: {message})" if message else sentence

    def _with_selection_id(self, first_reply: Reply, probes: list[Probe]) -> list[Probe]:
        """An outcome report has to name a real selection, so without one it is left out."""
        selection_id = selection_id_in(first_reply.headers, self._target.key)
        ready = []
        for probe in probes:
            if probe.role != "outcomes":
                ready.append(probe)
            elif selection_id and isinstance(probe.body, dict):
                ready.append(attrs.evolve(probe, body=probe.body | {"selection_id": selection_id}))
            elif "engaged" in self._observer.outcomes.values():
                # An ordinary selection came without its id, which a baseline should notice.
                self._observer.outcomes[probe.place] = ACCEPTED
        return ready

    @property
    def _no_reply(self) -> str:
        return f"no reply within {self._timeout:g} seconds"

    def _server_message(self, reply: Reply | None) -> str | None:
        if reply is None or reply.status < 300:
            return None
        message = status_error(reply, self._target.key).server_message
        return message and message[:200]

    def _judge(self, result: ProbeResult) -> None:
        probe, reply, seconds = result
        repeat = curl(self._target.name, probe)
        origin = Origin(probe.place, seconds, repeat, self._server_message(reply))
        exchange = reply and self._exchange(probe, reply)
        if exchange is None:
            # A finding, and a hole in the evidence too: no other clause could look at the reply.
            found = f"a timeout: {self._no_reply}"
            self._builder.add_violation(Violation(probe.clause, "reply", "a reply", found), origin)
            if not self._plan.options.excuses(probe.clause):
                self._builder.missing_evidence.append(f"the probe {probe.name} timed out")
        else:
            violations, held = self._builder.add(exchange, origin)
            self._observer.add_probe(probe, exchange, held, seconds)
            self._count(probe, exchange, violations)
        if probe.clause == DOCUMENTED:
            self._evidence.add(exchange)
        self._advance()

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

    def _count(self, probe: Probe, exchange: Exchange, violations: list[Violation]) -> None:
        self._is_standin = self._is_standin or "x-needlepath-stand-in" in exchange.headers
        self._bills.append(tokens_billed(exchange))
        if probe.role == "health":
            self._default_label = exchange.reply.get("default_operating_point")
        if probe.is_valid:
            self._selection_errors += bool(exchange.raw("selection_error"))
            # A team that lists a failure as known still wants the rest of the reply judged.
            unexcused = [each for each in violations if not self._plan.options.excuses(each.clause)]
            is_readable = exchange.is_answer and "outcome" in exchange.reply
            failed = not is_readable or CLAUSES.any_is_fatal(unexcused)
            self._probe_reasons[choose(exchange, failed=failed)] += 1

    def _run_cases(self) -> None:
        cases, builder = self._plan.cases, self._builder
        label = self._plan.label or self._default_label or next(iter(builder.policies), None)
        if not cases or self._held_back:
            self._held_back["case"] = len(cases)
            return
        if not label:
            raise UnusableInputError(
                "the cases need an operating point, and the server names no default:"
                " pass --operating-point"
            )

        with closing(CaseRunner(self._target, label, self._pacer, self._timeout)) as runner:
            for call in self._pacer.map(runner.send, cases):
                outcome = judge_case(call, builder)
                builder.cases.append(outcome.result)
                if outcome.result.reason is None:
                    self._held_back["case"] += 1
                    continue
                if outcome.exchange:
                    self._observer.add_outcome(call.case.id, outcome.exchange)
                    self._bills.append(tokens_billed(outcome.exchange))
                self._case_reasons[outcome.result.reason] += 1
                self._trimmed_cases += outcome.is_trimmed
                self._advance()

    def _why_too_little(self) -> list[str]:
        problems = self._evidence.why_too_little()
        if unsent := [count(number, noun) for noun, number in self._held_back.items() if number]:
            problems.append(self._pacer.explain_holding_back(" and ".join(unsent)))
        reasons = self._probe_reasons + self._case_reasons
        if self._plan.needs_a_selection and not reasons[Reason.SELECTED]:
            seen = tally(self._probe_reasons)
            problems.append(f"the server made no selection that a client would apply ({seen})")
        if self._case_reasons and not self._trimmed_cases:
            problems.append(
                "no case's context differed from its original, so no fact was at risk"
                f" ({tally(self._case_reasons)})"
            )
        return problems

    def _advance(self) -> None:
        self._done += 1
        self._progress(self._done, len(self._plan.probes) + len(self._plan.cases))
