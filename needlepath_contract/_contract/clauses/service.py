"""Statuses, credentials and the other routes. Only a probe by the suite can exercise these."""

from needlepath_contract._contract.clauses.base import CLAUSES, must, should
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.parsing import describe
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Fact, Level, Verdict

_REFUSALS: list[tuple[str, Level, str]] = [
    ("auth/missing-key", "MUST", "A request with no key"),
    ("auth/wrong-key", "MUST", "A wrong key"),
    ("auth/x-api-key", "MUST", "The key in `x-api-key`"),
    ("auth/cookie", "MUST", "The key in a cookie"),
    ("auth/other-scheme", "MUST", "The key with no scheme, or under one other than `Bearer`,"),
    ("auth/query", "MUST", "The key in the URL (an opt-in probe)"),
    ("request/both-shapes", "MUST", "A body with both `records` and `text`"),
    ("request/neither-shape", "MUST", "A body with neither `records` nor `text`"),
    ("request/missing-task", "MUST", "A body with no `task`"),
    ("request/missing-budget", "MUST", "A body with no `budget`"),
    ("request/malformed-json", "MUST", "A body that is not JSON"),
    ("request/wrong-type", "MUST", "A `records` that is not an array"),
    ("request/unknown-render-format", "SHOULD", "A `render_format` other than the two"),
    ("request/unknown-kind", "SHOULD", "An unknown record `kind`"),
    ("request/unknown-operating-point", "SHOULD", "An unknown operating point"),
    ("request/null-importance", "SHOULD", "A null `importance`"),
]


def request_is_refused(exchange: Exchange) -> Verdict:
    return 400 <= exchange.status < 500 or Mismatch("status", "a 4xx refusal", exchange.status)


for _id, _level, _subject in _REFUSALS:
    CLAUSES.add(_id, _level, f"{_subject} is refused.", request_is_refused, probe=_id)


@must(
    "request/oversize",
    "A body over 6 MB (an opt-in probe) is refused, with any error.",
    probe="request/oversize",
)
def oversize_is_refused(exchange: Exchange) -> Verdict:
    return exchange.status >= 400 or Mismatch("status", "an error", exchange.status)


@should("auth/status", "A refused credential gets 401 or 403.", probe="auth/status")
def credential_is_refused_as_such(exchange: Exchange) -> Verdict:
    return exchange.status in (401, 403) or Mismatch("status", "401 or 403", exchange.status)


@must(
    "request/valid-accepted",
    "A request that the reference allows gets 200: either shape, no records, any `request_id`.",
    probe="request/valid-accepted",
)
@should(
    "request/options-accepted",
    "The optional fields that the vendor's SDK sends, and its nulls, get 200.",
    probe="request/options-accepted",
)
def request_is_accepted(exchange: Exchange) -> Verdict:
    return exchange.status == 200 or Mismatch("status", "200", exchange.status)


@must(
    "http/no-server-error",
    "No request that the reference covers gets a 5xx: a failed selection is a 200 with"
    " `selection_error`.",
    probe="documented",
)
def status_is_no_server_error(exchange: Exchange) -> Verdict:
    return exchange.status < 500 or Mismatch("status", "below 500", exchange.status)


@should(
    "http/content-type", "A selection is labelled as JSON.", stage=Stage.SUITE, facts=[Fact.OBJECT]
)
def reply_is_labelled_as_json(exchange: Exchange) -> Verdict:
    label = exchange.headers.get("content-type", "")
    return "json" in label.lower() or Mismatch("content-type", "JSON", exchange.quote(label))


@should(
    "errors/bad-request",
    "An invalid request gets 400 and a JSON object with an `error` code.",
    probe="invalid",
)
def bad_request_has_an_error_code(exchange: Exchange) -> Verdict:
    if not 400 <= exchange.status < 500:
        return None
    if exchange.status != 400:
        return Mismatch("status", 400, exchange.status)
    return isinstance(exchange.raw("error"), str) or Mismatch("$.error", "an error code", "none")


@should("routes/health", "The health route says `ok`.", probe="routes/health")
def health_is_ok(exchange: Exchange) -> Verdict:
    return _fault_in_the_reply(exchange, status="ok") or True


@should(
    "routes/operating-points",
    "The operating points are listed by label.",
    probe="routes/operating-points",
)
def operating_points_are_listed(exchange: Exchange) -> Verdict:
    return _fault_in_the_reply(exchange) or True


@should(
    "routes/outcomes", "An outcome report is accepted, and its id echoed.", probe="routes/outcomes"
)
def outcome_report_is_accepted(exchange: Exchange) -> Verdict:
    return _fault_in_the_reply(exchange, status="accepted") or wrong_selection_id(exchange) or True


def wrong_selection_id(exchange: Exchange) -> Mismatch | None:
    """The mismatch, if the reply to an outcome report is about some other selection."""
    sent, echo = (exchange.raw_request or {}).get("selection_id"), exchange.raw("selection_id")
    if echo is None or echo == sent:
        return None
    return Mismatch("$.selection_id", "the id that was sent", exchange.quote(str(echo)))


def _fault_in_the_reply(exchange: Exchange, status: str | None = None) -> Verdict:
    """What keeps a reply from being a success that fits its schema, and has this `status` field."""
    if not 200 <= exchange.status < 300:
        return Mismatch("status", "2xx", exchange.status)
    if not isinstance(exchange.raw_reply, dict):
        return Mismatch("$", "a JSON object", describe(exchange.raw_reply))
    if status and not exchange.mismatches and exchange.raw("status") != status:
        return Mismatch("$.status", f'"{status}"', exchange.quote(str(exchange.raw("status"))))
    return [mismatch for found in exchange.mismatches.values() for mismatch in found]
