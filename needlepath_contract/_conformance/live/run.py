"""Run the probes and the cases against a live server, and tell its faults from a bad setup."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import attrs

from needlepath_contract import errors
from needlepath_contract._client.delivery import status_error
from needlepath_contract._conformance.cases.running import Case, run_cases
from needlepath_contract._conformance.live.baseline import UNPINNED_NOTE, Snapshot, with_changes
from needlepath_contract._conformance.live.probes import MADE_UP_LABELS, Probe, all_probes
from needlepath_contract._conformance.pacing import HeldBackError, Pacer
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
from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import MAX_RESPONSE_BYTES, Reply
from needlepath_contract._http.sync import SyncSender
from needlepath_contract._http.target import Target
from needlepath_contract._text import count, holds_key
from needlepath_contract.errors import UnusableInputError


class Plan:
    """What a run will send, so that its cost is known beforehand."""

    def __init__(
        self, label: str | None, options: Options, cases: Sequence[Case] = (), **opt_in: bool
    ) -> None:
        """`label` is the operating point to pin, and `opt_in` is passed on to `all_probes`."""
        self.label, self.options = label, options
        self.all_case_ids = [case.id for case in cases]
        options.check_only([*CLAUSES.clauses, *self.all_case_ids])
        self.cases = [case for case in cases if options.chooses(case.id)]
        # A clause with no probe of its own judges the reply to every valid request.
        tags = {clause.probe for clause in CLAUSES.clauses.values() if options.chooses(clause.id)}
        self.needs_a_selection = None in tags or bool(self.cases)
        if self.cases and label is None:
            tags.add("routes/health")  # It names the default operating point.

        # The first probe tests the setup, so it always runs.
        first, *others = all_probes(label, **opt_in)
        wanted = [each for each in others if each.tags & tags or (each.is_valid and None in tags)]
        self.probes = [first, *(probe for probe in wanted if has_route(probe.role))]
        self.requests = [(probe.name, probe.tokens) for probe in self.probes]
        self.requests += [(case.id, case.tokens) for case in self.cases]


def refuse_key_as_label(label: str, api_key: str) -> None:
    """A label is shown in reports."""
    if holds_key(label, api_key):
        raise errors.ConfigurationError("the operating point is an API key: pass a label instead")


class _Sent(NamedTuple):
    probe: Probe
    reply: Reply | None
    """None if the probe timed out."""
    seconds: float


class Run:
    def __init__(
        self,
        plan: Plan,
        target: Target,
        *,
        timeout: float,
        max_requests: int | None,
        baseline: Snapshot | None = None,
    ) -> None:
        refuse_key_as_label(plan.label or "", target.key)
        self._plan, self._target, self._timeout, self._baseline = plan, target, timeout, baseline
        self._builder = ReportBuilder(CLAUSES, Stage.SUITE, plan.options, plan.all_case_ids)
        self._pacer = Pacer(max_requests)
        self._sender = SyncSender(target, max_response_bytes=MAX_RESPONSE_BYTES)
        self._snapshot = Snapshot(plan.label)
        self._exchanges: list[Exchange] = []
        self._reasons: Counter[str] = Counter()
        """What a client would have made of each valid probe."""
        self._default_label: str | None = None

    def report(self) -> Report:
        """Make the run. Whatever stops it early is in the report, as missing evidence."""
        plan, builder = self._plan, self._builder
        if plan.label is None:
            builder.notes.append(UNPINNED_NOTE)
        try:
            with closing(self._sender), self._pacer:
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
        first, *waiting = self._plan.probes
        # The plainest probe goes alone, so that a bad setup costs one request.
        sent = [self._send(first)]
        if sent[0] and not sent[0].reply and waiting and waiting[0].is_valid:
            sent.append(self._send(waiting.pop(0)))  # Is it that probe or the server that hangs?
        selection_id = selection_id_in(self._check_setup(sent[-1]).headers, self._target.key)
        for each in filter(None, sent):
            self._judge(*each)

        # An outcome report has to name a real selection, so without one it is left out.
        if waiting and waiting[-1].role == "outcomes":
            last = waiting.pop()
            if selection_id:
                waiting.append(attrs.evolve(last, body=last.body | {"selection_id": selection_id}))
            elif "engaged" in self._snapshot.outcomes.values():
                # An ordinary selection came without its id, which a baseline should notice.
                self._snapshot.outcomes[last.place] = "accepted"
        for each in filter(None, self._pacer.map(self._send, waiting)):
            self._judge(*each)

    def _send(self, probe: Probe) -> _Sent | None:
        """The last attempt at `probe`, or None if it was held back."""
        attempts: list[_Sent] = []

        def attempt() -> None:
            started, reply = now(), None
            try:
                reply = self._sender.send(probe.request(self._target), started + self._timeout)
            except errors.RequestTimeoutError:
                pass  # It is a finding, and is not retried.
            except errors.TransportError:
                if probe.clause != "request/oversize":
                    raise
                reply = Reply(413, {}, b"")  # A gateway may refuse a huge upload by hanging up.
            attempts.append(_Sent(probe, reply, now() - started))
            if reply and reply.status >= 400:
                raise status_error(reply, self._target.key)  # The pacer may try again.

        try:
            with suppress(errors.StatusError):  # The clauses judge a refusal like any other reply.
                self._pacer.send(attempt)
        except HeldBackError:
            return None
        except (errors.TransportError, errors.ResponseTooLargeError) as error:
            raise UnusableInputError(f"{error} (probe {probe.name})") from None
        return attempts[-1]

    def _check_setup(self, first: _Sent | None) -> Reply:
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

    def _server_message(self, reply: Reply | None) -> str | None:
        if reply is None or reply.status < 300:
            return None
        message = status_error(reply, self._target.key).server_message
        return message and message[:200]

    def _judge(self, probe: Probe, reply: Reply | None, seconds: float) -> None:
        builder, options = self._builder, self._plan.options
        curl = probe.curl(self._target.name)
        origin = Origin(probe.place, seconds, curl, self._server_message(reply))
        exchange = reply and Exchange.build(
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
            earlier_policies=builder.policies_by_label,
            api_key=self._target.key,
        )
        if probe.is_valid and "documented" in probe.tags:
            builder.count_call(exchange)
        if exchange is None:
            # A finding, and a hole in the evidence too: no other clause could look at the reply.
            found = f"a timeout: no reply within {self._timeout:g} seconds"
            builder.add_violation(errors.Violation(probe.clause, "reply", "a reply", found), origin)
            if not options.excuses(probe.clause):
                builder.missing_evidence.append(f"the probe {probe.name} timed out")
            return

        self._exchanges.append(exchange)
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

    def _run_cases(self) -> None:
        cases, builder = self._plan.cases, self._builder
        label = self._plan.label or self._default_label or next(iter(builder.policies), None)
        if not cases or self._pacer.held_back:
            self._pacer.held_back += len(cases)
            return
        if not label:
            raise UnusableInputError("the cases need a label: pass --operating-point")

        trimmed = 0
        for outcome in run_cases(cases, label, self._target, self._pacer, self._timeout, builder):
            builder.cases.append(outcome.result)
            trimmed += outcome.is_trimmed
            if outcome.exchange:
                self._exchanges.append(outcome.exchange)
                self._snapshot.add(outcome.result.id, outcome.exchange)
        if not trimmed and (reasons := Counter(c.reason for c in builder.cases if c.reason)):
            cause = "no case's context differed from its original, so no fact was at risk"
            builder.missing_evidence.append(f"{cause} ({tally(reasons)})")

    def _check_evidence(self) -> None:
        missing, pacer = self._builder.missing_evidence, self._pacer
        if pacer.held_back:
            missing.append(pacer.explain_holding_back(count(pacer.held_back, "request")))
        reasons = [*self._reasons, *(case.reason for case in self._builder.cases)]
        if self._plan.needs_a_selection and Reason.SELECTED not in reasons:
            seen = tally(self._reasons)
            missing.append(f"the server made no selection that a client would apply ({seen})")
