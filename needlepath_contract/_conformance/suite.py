"""Run the probes and the cases against a live server, and tell its faults from a bad setup."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing

import attrs

from needlepath_contract._client.statuses import status_error
from needlepath_contract._conformance.builder import Origin
from needlepath_contract._conformance.cases import CaseRunner, unsent_result
from needlepath_contract._conformance.curl import curl
from needlepath_contract._conformance.evidence import Evidence, tally
from needlepath_contract._conformance.pacing import Pacer
from needlepath_contract._conformance.plan import Plan, refuse_key_as_label
from needlepath_contract._conformance.prober import Answer, Prober
from needlepath_contract._conformance.probes import DOCUMENTED, Probe
from needlepath_contract._conformance.report import Report
from needlepath_contract._contract.choice import Reason, choose
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.outcome_report import selection_id_in
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.schema import reply_schema
from needlepath_contract._contract.selection import tokens_billed
from needlepath_contract._contract.table import ClauseCrashError
from needlepath_contract._http.reply import Reply
from needlepath_contract._http.target import Target
from needlepath_contract._text import count
from needlepath_contract.errors import UnusableInputError, Violation

Progress = Callable[[int, int, str], None]
"""Told how many requests are done, of how many, and the name of the last."""

_LONGEST_SERVER_MESSAGE = 200


class Run:
    def __init__(
        self,
        plan: Plan,
        target: Target,
        *,
        timeout: float,
        max_requests: int | None,
        progress: Progress = lambda done, total, name: None,
    ) -> None:
        refuse_key_as_label(plan.label or "", target.key)
        self._plan = plan
        self._target = target
        self._timeout = timeout
        self._progress = progress
        self._builder = plan.new_builder()
        self._pacer = Pacer(max_requests)
        self._evidence = Evidence()

        self._done = 0
        self._held_back_probes = 0
        self._held_back_cases = 0
        self._unfinished_cases = list(plan.cases)
        self._reasons: Counter[str] = Counter()
        self._case_selections = 0
        self._selection_errors = 0
        self._tokens_billed: int | None = None
        self._is_standin: bool | None = None
        self._default_label: str | None = None
        self._policy_version: str | None = None

    def report(self) -> Report:
        """Make the run. Whatever stops it early is in the report, as missing evidence."""
        builder = self._builder
        if self._plan.label is None:
            builder.notes.append("No operating point was pinned, so the server's default ran.")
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

        for case in self._unfinished_cases:
            builder.add_case(unsent_result(case))
        totals = {
            "requests": self._pacer.requests,
            "tokens_billed": self._tokens_billed,
            "tokens_planned": self._plan.tokens,
            "selections": self._reasons[Reason.SELECTED],
            "selection_errors": self._selection_errors,
        }
        return builder.build(target=self._target.name, standin=self._is_standin, totals=totals)

    def _run_probes(self) -> None:
        waiting = list(self._plan.probes)
        with closing(Prober(self._target, self._pacer, self._timeout)) as prober:
            first_reply = self._start(prober, waiting)
            selection_id = selection_id_in(first_reply.headers, self._target.key)
            for answer in self._pacer.map(prober.send, _naming(selection_id, waiting)):
                if answer is None:
                    self._held_back_probes += 1
                else:
                    self._judge(answer)

    def _start(self, prober: Prober, waiting: list[Probe]) -> Reply:
        """Send the plainest probe alone, so that a bad setup costs one request."""
        answers = [prober.send(waiting.pop(0))]
        timed_out = answers[0] is not None and answers[0].reply is None
        if timed_out and waiting and waiting[0].is_valid:
            answers.append(prober.send(waiting.pop(0)))  # Is it that probe, or the whole server?

        last = answers[-1]
        if last is None:
            raise UnusableInputError(self._pacer.explain_holding_back("every probe"))
        if last.reply is None:
            raise UnusableInputError(f"{self._target.name} gave {self._silence}: it timed out")
        if last.reply.status >= 300 and last.reply.status != 500:
            raise UnusableInputError(self._explain_refusal(last.reply))
        for answer in filter(None, answers):
            self._judge(answer)
        return last.reply

    @property
    def _silence(self) -> str:
        return f"no reply within {self._timeout:g} seconds"

    def _explain_refusal(self, reply: Reply) -> str:
        sentence = f"{self._target.name}: {status_error(reply, self._target.key)}"
        message = self._server_message(reply)
        return f"{sentence} (the server said: {message})" if message else sentence

    def _server_message(self, reply: Reply) -> str | None:
        if reply.status < 300:
            return None
        message = status_error(reply, self._target.key).server_message
        return message and message[:_LONGEST_SERVER_MESSAGE]

    def _judge(self, answer: Answer) -> None:
        probe, reply = answer.probe, answer.reply
        origin = Origin(
            place=f"probe {probe.name}",
            seconds=answer.seconds,
            curl=curl(self._target.name, probe),
            server_message=reply and self._server_message(reply),
        )
        exchange = reply and self._exchange(probe, reply)
        if exchange is None:
            self._note_timeout(probe, origin)
        else:
            violations = self._builder.add(exchange, origin)
            self._learn_from(probe, exchange, violations)
        if probe.clause == DOCUMENTED:
            self._evidence.add(exchange)
        self._advance(probe.name)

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

    def _note_timeout(self, probe: Probe, origin: Origin) -> None:
        """A finding, and a hole in the evidence too: no other clause could look at the reply."""
        found = f"a timeout: {self._silence}"
        self._builder.add_violation(Violation(probe.clause, "reply", "a reply", found), origin)
        if not self._plan.options.excuses(probe.clause):
            self._builder.missing_evidence.append(f"the probe {probe.name} timed out")

    def _learn_from(self, probe: Probe, exchange: Exchange, violations: list[Violation]) -> None:
        self._is_standin = self._is_standin or "x-needlepath-stand-in" in exchange.headers
        self._add_to_bill(tokens_billed(exchange))
        if probe.role == "health":
            self._default_label = exchange.reply.get("default_operating_point")
        if not probe.is_valid:
            return

        self._policy_version = self._policy_version or exchange.reply.get("policy_version")
        self._selection_errors += bool(exchange.raw("selection_error"))
        # A team that lists a failure as known still wants the rest of the reply judged.
        unexcused = [each for each in violations if not self._plan.options.excuses(each.clause)]
        is_readable = exchange.is_answer and "outcome" in exchange.reply
        reason = choose(exchange, failed=not is_readable or CLAUSES.any_is_fatal(unexcused))
        self._reasons[reason] += 1

    def _run_cases(self) -> None:
        cases = self._plan.cases
        label = self._plan.label or self._default_label or self._policy_version
        if not cases:
            return
        if not label and not self._held_back_probes:
            raise UnusableInputError(
                "the cases need an operating point, and the server names no default:"
                " pass --operating-point"
            )
        if not label:
            self._held_back_cases = len(cases)
            return

        with closing(CaseRunner(self._target, label, self._pacer, self._timeout)) as runner:
            for case, outcome in zip(cases, self._pacer.map(runner.run, cases), strict=True):
                if outcome is None:
                    self._held_back_cases += 1
                    continue
                self._unfinished_cases.remove(case)
                self._builder.add_case(outcome.result)
                self._case_selections += outcome.result.reason == Reason.SELECTED
                self._add_to_bill(outcome.tokens_billed)
                self._advance(case.id)

    def _why_too_little(self) -> list[str]:
        held_back = {"probe": self._held_back_probes, "case": self._held_back_cases}
        unsent = [count(number, noun) for noun, number in held_back.items() if number]
        problems = self._evidence.why_too_little()
        if unsent:
            problems.append(self._pacer.explain_holding_back(" and ".join(unsent)))
        selections = self._reasons[Reason.SELECTED] + self._case_selections
        if self._plan.needs_a_selection and not selections:
            seen = tally(self._reasons)
            problems.append(f"the server made no selection that a client would apply ({seen})")
        return problems

    def _add_to_bill(self, tokens: int | None) -> None:
        if tokens is not None:
            self._tokens_billed = (self._tokens_billed or 0) + tokens

    def _advance(self, name: str) -> None:
        self._done += 1
        self._progress(self._done, len(self._plan.probes) + len(self._plan.cases), name)


def _naming(selection_id: str | None, probes: list[Probe]) -> list[Probe]:
    """An outcome report has to name a real selection, so without one it is left out."""
    ready = []
    for probe in probes:
        if probe.role != "outcomes":
            ready.append(probe)
        elif selection_id and isinstance(probe.body, dict):
            ready.append(attrs.evolve(probe, body=probe.body | {"selection_id": selection_id}))
    return ready
