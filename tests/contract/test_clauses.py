"""Each clause at its boundary: a reply that just passes it, and one that just fails it."""

import json
from collections import defaultdict

import pytest

from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.clauses.outcomes import PLANTED
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.schema import reply_schema
from needlepath_contract._contract.table import Coverage
from needlepath_contract._contract.tokens import estimate_request_tokens
from tests.layouts import SOMEONE_ELSES
from tests.support import LABEL, ORIGINAL, RECORDS, REQUEST, SELECTED, reply

PASSES, FAILS, SILENT = "passes", "fails", "is not exercised"
CASES = defaultdict(list)


def case(clause, verdict, body=None, *, request=REQUEST, role="select", details=None, **changes):
    body = reply(**changes) if body is None else body
    CASES[clause].append((verdict, reply_schema(role), body, request, details or {}))


def edge(clause, passing, failing, request=REQUEST, **shared):
    """Two replies to one request, on either side of the line."""
    case(clause, PASSES, request=request, **shared | passing)
    case(clause, FAILS, request=request, **shared | failing)


def sent(**changes):
    return {name: value for name, value in (REQUEST | changes).items() if value is not ...}


def budget(size=12, **fields):
    return sent(budget={"max_context_tokens": size, "operating_point": LABEL, **fields})


def ladder(*rungs):
    adaptive = {"initial_tokens": rungs[0], "escalation_tokens": list(rungs[1:])}
    return budget(rungs[-1], mode="adaptive", adaptive=adaptive)


def entries(*ids, **fields):
    return {
        "selected": [{"record_id": name, **fields} for name in ids],
        "records_selected": len(ids),
    }


STOOD_DOWN = {"outcome": "stood_down", "fallback_used": True}
ESCALATED = {"outcome": "escalated", "rendered_context": "", **entries()}
FAILED = {"fallback_used": True, "selection_error": "KeyError: x"}
QUARANTINED = {"format_metrics": {"security_action": "quarantine"}}
REQUIRING = sent(task={"prompt": "Total?", "required_record_ids": ["b"]})
CHUNKED = budget(autochunk=True)
TEXT = sent(records=..., text=ORIGINAL)
SUITE = {"details": {"stage": Stage.SUITE}}

# Types.
case("body/json-object", PASSES, {})
case("body/json-object", FAILS, [])
edge("fields/required", {"selected": ...}, {"outcome": None})
edge("fields/required-types", {"tokens_before": 30.0}, {"tokens_before": 30.5})
edge("fields/optional-types", {"gate": None}, {"gate": "open"})
edge("fields/details", entries("a", score=1), entries("a", score="1"))

# The echo.
edge("echo/exact", {}, {"request_id": "r-1 "})
edge("echo/absent-id", {"request_id": ""}, {"request_id": " "}, sent(request_id=...))
FLAG = {"format_metrics": {"request_id_sanitized": True}}
case("echo/sanitized-flag", PASSES, request=sent(request_id="x" * 129), **FLAG)
case("echo/sanitized-flag", PASSES, request=sent(request_id="a b"), **FLAG)
case("echo/sanitized-flag", FAILS, request=sent(request_id="x" * 128), **FLAG)

# Outcomes.
edge("outcome/open-enum", {"outcome": "z"}, {"outcome": " "})
edge("outcome/engaged-selects", {"records_selected": 1}, {"records_selected": 0})
edge("outcome/escalated-is-empty", {}, {"rendered_context": " "}, **ESCALATED)
case("outcome/escalated-is-empty", FAILS, **ESCALATED | {"records_selected": 1})
case("outcome/escalated-is-empty", FAILS, **ESCALATED | {"selected": [{"record_id": "a"}]})
edge("outcome/stand-down-saves-nothing", {"tokens_saved": 0}, {"tokens_saved": 1}, **STOOD_DOWN)
edge("fallback/on-stand-down", {}, {"fallback_used": False}, **STOOD_DOWN)
edge("fallback/on-error", {}, {"fallback_used": False}, **FAILED)
case("fallback/on-error", SILENT, selection_error="")
edge(
    "fallback/keeps-the-tokens",
    {"tokens_after": 75},
    {"tokens_after": 74},
    tokens_before=100,
    **FAILED,
)
HUNDRED = sent(records=[{"text": "abcd " * 25}] * 2)
edge(
    "fallback/usable-context",
    {"rendered_context": "a" * 50},
    {"rendered_context": "a" * 49},
    HUNDRED,
    **FAILED,
)
edge("fallback/usable-context", {"rendered_context": "-"}, {"rendered_context": " "}, **STOOD_DOWN)
edge(
    "fallback/reason-only-when-aside",
    {"format_metrics": {}},
    {"format_metrics": {"engine_fallback_reason": ""}},
)
EARLIER = {"earlier_policies": {LABEL: "v1"}}
edge("policy/frozen", {"policy_version": "v1"}, {"policy_version": "v2"}, details=EARLIER)
edge("policy/label", {}, {"policy_version": LABEL.upper()})
edge("screening/removes-flagged-text", {}, {"rendered_context": PLANTED}, **QUARANTINED)
edge("screening/removes-flagged-text", entries(), entries("a"), outcome="blocked")

# Tokens.
for name in ("tokens_before", "tokens_after", "records_available", "records_selected"):
    edge("tokens/non-negative", {name: 0}, {name: -1})
edge("tokens/non-negative", {"engine_latency_ms": 0}, {"engine_latency_ms": -0.001})
edge("tokens/saved", {"tokens_saved": 20}, {"tokens_saved": 21})
edge("tokens/saved", {"tokens_after": 31}, {"tokens_after": 29}, tokens_saved=0)
edge("tokens/saved", {"tokens_saved": -1}, {"tokens_saved": 1}, tokens_after=31)
edge("tokens/saved", {"tokens_saved": 0}, {"tokens_saved": 1}, tokens_after=0, **ESCALATED)
case("tokens/saved", PASSES, tokens_saved=0, **STOOD_DOWN)
edge("tokens/not-grown", {"tokens_after": 30}, {"tokens_after": 31})
case("tokens/not-grown", PASSES, tokens_after=31, **QUARANTINED)
edge("tokens/ratio", {"reduction_ratio": 0.505}, {"reduction_ratio": 0.5051}, tokens_before=40)
edge("tokens/ratio", {"reduction_ratio": 0.495}, {"reduction_ratio": 0.4949}, tokens_before=40)
edge("tokens/ratio", {"reduction_ratio": 0}, {"reduction_ratio": 1}, tokens_before=0)
edge("usage/larger-than-before", {"usage": {"input_tokens": 31}}, {"usage": {"input_tokens": 30}})
case("usage/larger-than-before", FAILS, usage={"input_tokens": 0})
case("usage/larger-than-before", SILENT, usage={"input_tokens": 0, "outcome": "fallback"})
BILL = estimate_request_tokens(REQUEST)
edge(
    "usage/published-estimate",
    {"usage": {"input_tokens": BILL}},
    {"usage": {"input_tokens": BILL + 1}},
)
CLIENT_LATENCY = {"format_metrics": {"client_latency_ms": 0}}
edge(
    "metrics/no-client-latency",
    {"format_metrics": {}},
    CLIENT_LATENCY,
    details={"from_server": True},
)
case("metrics/no-client-latency", SILENT, **CLIENT_LATENCY)

# Budgets.
edge("budget/respected", {"tokens_after": 500}, {"tokens_after": 501}, budget(400))
edge("budget/respected", {"tokens_after": 80}, {"tokens_after": 81}, budget(12))
edge(
    "budget/respected",
    {"tokens_after": 500},
    {"tokens_after": 501},
    ladder(4, 400),
    budget_tokens=4,
)
case("budget/respected", SILENT, request=REQUIRING, tokens_after=999)
case("budget/respected", SILENT, tokens_after=999, **QUARANTINED)
case("budget/respected", FAILS, tokens_after=999, outcome="rerouted")
edge("budget/exact", {"tokens_after": 12}, {"tokens_after": 13})
edge("budget/exact", {"tokens_after": 10}, {"tokens_after": 11}, ladder(10, 20), budget_tokens=10)
edge("budget/reported", {"budget_tokens": 12}, {"budget_tokens": 13})
edge(
    "budget/no-ladder-when-fixed",
    {"attempted_budget_tokens": []},
    {"attempted_budget_tokens": [12]},
)
RUNGS = ladder(4, 80, 300)
edge(
    "budget/ladder-in-order",
    {"attempted_budget_tokens": [64, 64]},
    {"attempted_budget_tokens": [80, 4]},
    RUNGS,
)
case("budget/ladder-in-order", SILENT, request=ladder(80, 4, 300), attempted_budget_tokens=[80, 4])
edge(
    "budget/ladder-as-sent",
    {"attempted_budget_tokens": [4, 80]},
    {"attempted_budget_tokens": [80]},
    RUNGS,
)
edge(
    "budget/ladder-as-sent",
    {"budget_tokens": 4},
    {"budget_tokens": 300},
    RUNGS,
    attempted_budget_tokens=[4, 80],
)
edge("budget/no-verdict-when-fixed", {"safety": None}, {"safety": {}})
case(
    "budget/no-verdict-when-fixed",
    SILENT,
    request=budget(require_evidence_coverage=True),
    safety={},
)
edge("budget/caps", entries("a"), entries("a", "b"), budget(max_records=1))
edge(
    "budget/caps",
    entries("a", selected_tokens=5),
    entries("a", selected_tokens=6),
    budget(max_excerpt_tokens_per_record=5),
)

# Records.
edge("records/selected-within-available", {"records_selected": 2}, {"records_selected": 3})
edge(
    "records/selected-within-available",
    {"records_selected": 3},
    {"records_selected": 4},
    records_expanded=1,
)
edge("records/available-within-sent", {"records_available": 2}, {"records_available": 3})
case("records/available-within-sent", SILENT, request=CHUNKED, records_available=3)
edge("records/all-considered", {"records_available": 2}, {"records_available": 1})
for odd in ({"text": " "}, {"text": RECORDS[0]["text"]}, {"id": "a"}, {"importance": 0}):
    case(
        "records/all-considered",
        SILENT,
        request=sent(records=[RECORDS[0], RECORDS[1] | odd]),
        records_available=1,
    )
edge("records/selected-count", {"records_selected": 1}, {"records_selected": 2})
case("records/selected-count", FAILS, selected=[])
case("records/selected-count", SILENT, selected=[], **STOOD_DOWN)
case(
    "records/selected-count",
    PASSES,
    **entries("a", "a") | {"records_selected": 1},
    records_expanded=1,
)
edge("records/detail-off", {"selected": []}, {}, sent(return_per_record=False))
edge("records/known-ids", entries("b"), entries("B"))
case("records/known-ids", SILENT, request=sent(records=[{"text": SELECTED}]))
edge("records/empty-input", entries(), entries("a"), sent(records=[]), **STOOD_DOWN)
case("records/empty-input", FAILS, request=sent(records=[]), **entries())
TWINS = sent(records=[{"id": "z", "text": SELECTED}, {"id": "a", "text": SELECTED}])
edge("records/tie-order", entries("z", "a", score=1), entries("a", "z", score=1), TWINS)
case("records/tie-order", SILENT, **entries("b", "a", score=1))
case("records/tie-order", SILENT, request=TWINS, **entries("a", "z"))
edge("records/expanded-only-with-autochunk", {}, {"records_expanded": 0})
edge("records/autochunk-honoured", {"records_expanded": 0}, {}, CHUNKED)
edge(
    "records/expanded-count",
    {"records_expanded": 3},
    {"records_expanded": 2},
    CHUNKED,
    records_available=5,
)
edge("records/expanded-count", {"records_expanded": 3}, {"records_expanded": -1}, CHUNKED)
edge("records/required-kept", entries("b"), entries("a"), REQUIRING)
MUTED = [RECORDS[0] | {"importance": 0.01}, RECORDS[1] | {"importance": 0.0}]
edge("records/importance-zero", entries("a"), entries("b"), sent(records=MUTED))
case("records/importance-zero", PASSES, request=REQUIRING | {"records": MUTED}, **entries("b"))
edge("records/no-repeats", entries("a", "b"), entries("a", "a"))
case("records/no-repeats", SILENT, request=CHUNKED, **entries("a", "a"))
case("records/no-repeats", SILENT, request=sent(records=[RECORDS[0]] * 2), **entries("a", "a"))
edge("records/text-ids", entries("sha256:" + "a" * 16), entries("sha256:" + "a" * 17), TEXT)
edge(
    "records/trace",
    {"selection_trace": {"records": [{}, {}]}},
    {"selection_trace": {"records": [{}]}},
)

# The text.
edge("render/always", {"rendered_context": "-"}, {"rendered_context": "\n"})
SIX = "Penguins waddle across frozen beaches daily"
FOREIGN = {"rendered_context": SOMEONE_ELSES["english"]}
for shape in (REQUEST, TEXT):
    edge("render/from-the-input", {"rendered_context": SIX}, FOREIGN, shape)
    edge(
        "render/from-the-input",
        {"rendered_context": "418 euros"},
        {"rendered_context": "Paid."},
        shape,
        **SUITE,
    )
case("render/from-the-input", FAILS, **entries("a", excerpt="The total is 999."), **SUITE)
case("render/from-the-input", SILENT, rendered_context=SIX, **STOOD_DOWN)
ROWS = [
    {"invoice": f"A-{n}", "total": n, "note": "The total of this invoice is due. Pay soon."}
    for n in range(3)
]
TABLE = sent(records=[{"id": "a", "text": json.dumps(ROWS)}])
CSV = entries("a", excerpt="invoice,total\nA-1,1", excerpt_format="plain")
edge(
    "render/plain-format",
    entries("a", excerpt=json.dumps(ROWS[1:], indent=1), excerpt_format="table"),
    CSV,
    TABLE,
)
case(
    "render/plain-format",
    PASSES,
    request=TABLE,
    **entries("a", excerpt="Pay soon. The total of this  invoice"),
)
case("render/plain-format", SILENT, request=TABLE | {"render_format": "hybrid"}, **CSV)
FOUR_WORDS = entries("a", excerpt="Invoice totals 418 euros")
edge(
    "render/holds-the-selection",
    {"rendered_context": "euros 418 totals"},
    {"rendered_context": "418 euros"},
    **FOUR_WORDS,
)
case(
    "render/holds-the-selection",
    PASSES,
    rendered_context=json.dumps("a\nb\nc\nd"),
    **entries("a", excerpt="a\nb\nc\nd"),
)
edge("render/only-the-selection", entries("a", "b"), entries("a"), rendered_context=ORIGINAL)
QUOTING = sent(
    records=[
        {"id": "a", "text": ORIGINAL + " More."},
        *[{"text": each["text"]} for each in RECORDS * 2],
        {"text": ""},
    ]
)
case("render/only-the-selection", PASSES, request=QUOTING, rendered_context=ORIGINAL)
for shape in (REQUEST, TEXT):
    edge(
        "render/extractive",
        entries("a", excerpt="Invoice  A-1002 ... 418 euros"),
        entries("a", excerpt="Invoice totals 999 pounds"),
        shape,
    )
case("render/extractive", FAILS, **entries("a", excerpt="lentil soup on Mondays"))


# Statuses and the other routes.
def probed(clause, verdict, status, body=None, *, tag=None, **options):
    details = {"stage": Stage.SUITE, "status": status, "probe_tags": frozenset([tag or clause])}
    case(clause, verdict, body or {}, details=details | {"is_answer": False}, **options)


for refusal in (
    name for name, clause in CLAUSES.clauses.items() if clause.text.endswith("is refused.")
):
    for status, verdict in {399: FAILS, 400: PASSES, 499: PASSES, 500: FAILS}.items():
        probed(refusal, verdict, status)
for clause, statuses in {
    "request/oversize": {399: FAILS, 400: PASSES, 502: PASSES},
    "auth/status": {400: FAILS, 401: PASSES, 402: FAILS, 403: PASSES},
    "request/valid-accepted": {200: PASSES, 201: FAILS},
    "request/options-accepted": {200: PASSES, 201: FAILS},
}.items():
    for status, verdict in statuses.items():
        probed(clause, verdict, status)
probed("http/no-server-error", PASSES, 499, tag="documented")
probed("http/no-server-error", FAILS, 500, tag="documented")
probed("http/no-server-error", SILENT, 500, tag="invalid")
probed("errors/bad-request", PASSES, 400, {"error": "any"}, tag="invalid")
probed("errors/bad-request", FAILS, 422, {"error": "any"}, tag="invalid")
probed("errors/bad-request", FAILS, 400, {"message": "any"}, tag="invalid")
for label, verdict in {"Application/JSON; charset=utf-8": PASSES, "text/plain": FAILS}.items():
    case(
        "http/content-type",
        verdict,
        details={"stage": Stage.SUITE, "headers": {"content-type": label}},
    )
probed("routes/health", PASSES, 200, {"status": "ok"}, role="health")
probed("routes/health", FAILS, 200, {"status": "OK"}, role="health")
probed("routes/health", FAILS, 300, {"status": "ok"}, role="health")
probed("routes/operating-points", PASSES, 200, {"operating_points": []}, role="operating_points")
probed("routes/operating-points", FAILS, 200, {"operating_points": [{}]}, role="operating_points")
for echo, verdict in {"s-1": PASSES, "s-2": FAILS}.items():
    receipt = {"status": "accepted", "selection_id": echo}
    probed(
        "routes/outcomes", verdict, 202, receipt, role="outcomes", request={"selection_id": "s-1"}
    )


def result_of(clause, schema, body, request, details):
    exchange = Exchange.build(schema, body, request, **{"stage": Stage.AUDIT} | details)
    coverage = Coverage()
    broken = {violation.clause for violation in CLAUSES.judge(exchange, coverage)}
    return FAILS if clause in broken else PASSES if clause in coverage.passed else SILENT


@pytest.mark.parametrize("clause", sorted(CLAUSES.clauses))
def test_a_clause_on_both_sides_of_its_boundary(clause):
    """This also catches a mistyped need, with which a clause would never run."""
    assert {PASSES, FAILS} <= {verdict for verdict, *_ in CASES[clause]}
    for verdict, *exchange in CASES[clause]:
        assert result_of(clause, *exchange) == verdict, exchange


def test_only_statuses_and_headers_need_the_live_suite():
    live = [name for name, clause in CLAUSES.clauses.items() if clause.stage is Stage.SUITE]
    assert {name.split("/")[0] for name in live} == {"auth", "errors", "http", "request", "routes"}
