"""The stand-in server and the conformance suite, for your own tests. They need the `cli` extra."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from needlepath_contract._client.async_ import AsyncClient
from needlepath_contract._client.sync import Client
from needlepath_contract._conformance.cases.running import CaseSource
from needlepath_contract._conformance.live.baseline import read_baseline
from needlepath_contract._conformance.live.run import Plan, Run
from needlepath_contract._conformance.report.builder import Options, read_known_failures
from needlepath_contract._conformance.report.model import ClauseResult, Finding, Report
from needlepath_contract._http.target import Target, environment, setting
from needlepath_contract._standin.engine import DEFAULT_LABEL
from needlepath_contract._standin.faults import DROP, FAULTS, patch
from needlepath_contract._standin.script import Script, force_outcome
from needlepath_contract._standin.server import Server, check_fault
from needlepath_contract._standin.service import Answer, Received
from needlepath_contract.errors import ConfigurationError

__all__ = ["ClauseResult", "Finding", "Received", "Report", "StandIn", "run_conformance"]


class StandIn(Server):
    """A stand-in on a free loopback port: `with StandIn() as server:`.

    `api_key` is the key that it accepts, or a list of them. `faults` names clauses to break.
    """

    operating_point = DEFAULT_LABEL
    _keeps_requests = True

    def client(self, **options: Any) -> Client:
        return Client(**self._settings() | options)

    def async_client(self, **options: Any) -> AsyncClient:
        return AsyncClient(**self._settings() | options)

    def _settings(self) -> dict[str, Any]:
        return {
            "api_key": self.api_key,
            "base_url": self.url,
            "operating_point": self.operating_point,
        }

    def script(
        self,
        *,
        outcome: str | None = None,
        status: int | None = None,
        fields: Mapping[str, Any] | None = None,
        without: Iterable[str] = (),
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        fault: str | None = None,
        delay: float = 0.0,
        truncate: bool = False,
        times: int = 1,
    ) -> None:
        """Dictate the next `times` replies. Scripts queue up, and after them the engine answers.

        `outcome` gives a consistent reply with that outcome. `fields` sets top-level fields and
        `without` removes them. `body` replaces the whole body, with bytes, text or JSON data.
        `fault` breaks a clause by its id, and `truncate` hangs up before the body ends.
        """
        dropped = dict.fromkeys([without] if isinstance(without, str) else without, DROP)
        fault = check_fault(fault) if fault else None

        def change(answer: Answer) -> None:
            if outcome is not None:
                force_outcome(answer, outcome)
            if fault:
                FAULTS[fault](answer)
            if status is not None:
                answer.status = status
                answer.body = answer.body if status < 300 else {"error": "scripted"}
            if isinstance(answer.body, dict):
                answer.body = patch(answer.body, {**(fields or {}), **dropped})
            if body is not None:
                answer.body = body.encode() if isinstance(body, str) else body
            answer.headers |= {name.lower(): value for name, value in (headers or {}).items()}

        self._scripts.extend([Script(change, fault, delay, truncate)] * times)


def run_conformance(
    base_url: str,
    api_key: str | None = None,
    operating_point: str | None = None,
    cases: CaseSource | None = None,
    *,
    only: str | Iterable[str] = (),
    known_failures: str | os.PathLike[str] | Iterable[str] = (),
    baseline: str | os.PathLike[str] | None = None,
    strict: bool = False,
    timeout: float = 30.0,
    max_requests: int | None = None,
    probe_key_in_url: bool = False,
    probe_oversize: bool = False,
) -> Report:
    """Run the suite as the `conformance` command does, and return its report.

    Whatever the server does is in the report: one that is down, or rejects the key, gives a report
    that is not `ok`, with the cause in `missing_evidence`.

    Args:
        base_url: The server to judge. There is no default.
        api_key: Defaults to NEEDLEPATH_API_KEY.
        operating_point: Defaults to NEEDLEPATH_OPERATING_POINT, or else to the server's default.
        cases: The path of a cases file, or the cases themselves as mappings.
        only: Patterns of the clauses and cases to run. The default is all of them.
        known_failures: The path of a known-failures file, or a list of patterns.
        baseline: The path of an earlier JSON report, to fail on what has changed since.
        strict: Fail on SHOULD clauses too.
        timeout: For each request, in seconds.
        max_requests: The most requests to send, retries included.
        probe_key_in_url: Also put the real key in a URL, where the server may log it.
        probe_oversize: Also send a body over 6 MB.

    Raises:
        NeedlepathError: A setting, the cases or a pattern cannot be used. Nothing was sent.
    """
    from needlepath_contract._conformance.cases.loading import load_cases  # It imports YAML.

    if not isinstance(base_url, str) or not base_url.strip():
        raise ConfigurationError("base_url must be the URL of the server to judge")
    if not timeout > 0 or (max_requests is not None and max_requests < 1):
        raise ConfigurationError("timeout and max_requests must be above 0")
    target = Target(base_url.strip(), setting(api_key, "api_key"))
    if isinstance(known_failures, str | os.PathLike):
        known_failures = read_known_failures(Path(known_failures))

    options = Options(
        only=[only] if isinstance(only, str) else list(only),
        known_failures=list(known_failures),
        strict=strict,
    )
    plan = Plan(
        (operating_point or "").strip() or environment("operating_point") or None,
        options,
        [] if cases is None else load_cases(cases),
        key_in_url=probe_key_in_url,
        oversize=probe_oversize,
    )
    earlier = None if baseline is None else read_baseline(Path(baseline))
    return Run(plan, target, timeout=timeout, max_requests=max_requests, baseline=earlier).report()
