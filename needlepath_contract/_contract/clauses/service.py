"""Statuses, credentials and the other routes. Only the suite's probes can exercise these."""

from collections.abc import Callable

from needlepath_contract._contract.clauses.base import must, should
from needlepath_contract._contract.exchange import Exchange, error_code
from needlepath_contract._contract.table import Check, Miss, Verdict

_Level = Callable[[str, str, str], Callable[[Check], Check]]


def _status(level: _Level, id: str, text: str, allowed: range | tuple[int, ...], say: str) -> None:
    """A clause about the status of the probes that carry its id."""
    level(id, text, f"probe:{id}")(lambda x: x.status in allowed or Miss("status", say, x.status))


def _refused(level: _Level, id: str, what: str) -> None:
    _status(level, id, f"{what} is refused.", range(400, 500), "a 4xx refusal")


_refused(must, "auth/missing-key", "A request with no key")
_refused(must, "auth/wrong-key", "A wrong key")
_refused(must, "auth/x-api-key", "The key in `x-api-key`")
_refused(must, "auth/cookie", "The key in a cookie")
_refused(must, "auth/other-scheme", "The key with no scheme, or under one other than `Bearer`,")
_refused(must, "auth/query", "The key in the URL (an opt-in probe)")
_status(should, "auth/status", "A refused credential gets 401 or 403.", (401, 403), "401 or 403")

_status(
    must,
    "request/valid-accepted",
    "A request that the reference allows gets 200: either shape, no records, any `request_id`.",
    (200,),
    "200",
)
_status(
    should,
    "request/options-accepted",
    "The optional fields that the vendor's SDK sends, and its nulls, get 200.",
    (200,),
    "200",
)
_refused(must, "request/both-shapes", "A body with both `records` and `text`")
_refused(must, "request/neither-shape", "A body with neither `records` nor `text`")
_refused(must, "request/missing-task", "A body with no `task`")
_refused(must, "request/missing-budget", "A body with no `budget`")
_refused(must, "request/malformed-json", "A body that is not JSON")
_refused(must, "request/wrong-type", "A `records` that is not an array")
_refused(must, "request/unknown-render-format", "A `render_format` other than the two")
_refused(must, "request/oversize", "A body over 6 MB (an opt-in probe)")
_refused(should, "request/unknown-kind", "An unknown record `kind`")
_refused(should, "request/unknown-operating-point", "An unknown operating point")
_refused(should, "request/null-importance", "A null `importance`")


@must(
    "http/no-server-error",
    "A select request never gets a 5xx: a failed selection is a 200 with `selection_error`.",
    "probe:select",
)
def _(x: Exchange) -> Verdict:
    return x.status < 500 or Miss("status", "below 500", x.status)


@should("http/content-type", "A selection is labelled as JSON.", "probe object")
def _(x: Exchange) -> Verdict:
    label = x.headers.get("content-type", "")
    return "json" in label.lower() or Miss("content-type", "application/json", x.quote(label))


@should(
    "errors/bad-request",
    "An invalid request gets 400 and a JSON object with an `error` code.",
    "probe:invalid",
)
def _(x: Exchange) -> Verdict:
    if x.status not in range(400, 500):
        return None
    if x.status != 400:
        return Miss("status", 400, x.status)
    return error_code(x.raw) is not None or Miss("$.error", "an error code", "none")


def _route(id: str, text: str, status: str | None) -> None:
    @should(id, text, f"probe:{id}")
    def _(x: Exchange) -> Verdict:
        if x.status not in range(200, 300):
            return Miss("status", "2xx", x.status)
        if not isinstance(x.raw, dict):
            return Miss("$", "a JSON object", x.describe_body())
        if x.flaws:
            return [Miss(flaw.where, flaw.expected, flaw.found) for flaw in x.flaws]
        expected = {"status": status, "selection_id": (x.sent or {}).get("selection_id")}
        for name, value in expected.items():
            if value is not None and x.raw.get(name) != value:
                return Miss(f"$.{name}", x.quote(value), x.quote(str(x.raw.get(name))))
        return True


_route("routes/health", "The health route says `ok`.", "ok")
_route("routes/operating-points", "The operating points are listed by label.", None)
_route("routes/outcomes", "An outcome report is accepted, and its id echoed.", "accepted")
