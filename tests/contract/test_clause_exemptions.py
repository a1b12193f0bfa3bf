"""Where each clause stops applying, which is what spares a lawful server from false alarms.

A row is a situation, the clause's result, the request, and how the reply differs from the usual.
"""

import copy
import json

import pytest

from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.clauses.service import wrong_selection_id
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.schema import reply_schema
from tests.contract.test_clauses import (
    CHUNKED,
    CSV,
    ESCALATED,
    FAILED,
    FAILS,
    FOREIGN,
    FOUR_WORDS,
    MUTED,
    PASSES,
    QUARANTINED,
    REQUIRING,
    ROWS,
    RUNGS,
    SILENT,
    SIX,
    STOOD_DOWN,
    SUITE,
    TABLE,
    TEXT,
    TWINS,
    budget,
    entries,
    ladder,
    result_of,
    sent,
)
from tests.support import KEY, ORIGINAL, RECORDS, REQUEST, SELECTED, reply


def holding(*texts):
    """A request whose records have these texts, and the ids a, b and so on."""
    pairs = zip("abcdef", texts, strict=False)
    return sent(records=[{"id": name, "text": text} for name, text in pairs])


def rendering(text):
    return {"rendered_context": text}


def quoting(excerpt):
    return entries("a", excerpt=excerpt)


def listing(*selected):
    return {"selected": list(selected), "records_selected": len(selected)}


def trying(*rungs):
    return {"attempted_budget_tokens": list(rungs)}


def billing(tokens):
    return {"usage": {"input_tokens": tokens}}


def tracing(rows):
    return {"selection_trace": {"records": [{}] * rows}}


def with_budget(request, **fields):
    return request | {"budget": request["budget"] | fields}


def with_task(request, **fields):
    return request | {"task": request["task"] | fields}


FIRST, SECOND = (record["text"] for record in RECORDS)
NOT_CHUNKED = budget(autochunk=False)
NO_DETAIL = sent(return_per_record=False)
SAME_ID = sent(records=[RECORDS[0], RECORDS[1] | {"id": "a"}])
NO_RUNGS = budget(mode="adaptive")
FELL_BACK = {"fallback_used": True}
ERRED = {"selection_error": "KeyError: x"}
REROUTED = {"outcome": "rerouted"}
BLANK = rendering("")
UNLISTED = {"selected": []}
CLIENT = {"details": {"stage": Stage.CLIENT}}

ECHO = {
    "echo/exact": [
        ("no id was sent", SILENT, sent(request_id=...), {"request_id": ""}),
        ("the request is empty", SILENT, {}, {}),
        ("a missing echo is a missing field", SILENT, REQUEST, {"request_id": ...}),
        ("a number is a mistyped field", SILENT, sent(request_id="1"), {"request_id": 1}),
        ("a string for a number", FAILS, sent(request_id=1), {"request_id": "1"}),
    ],
    "echo/sanitized-flag": [("no flag", SILENT, REQUEST, {"format_metrics": {}})],
}

OUTCOMES = {
    # This clause passes whatever counts as a selection, and is silent on anything else.
    "outcome/engaged-selects": [
        ("an unknown outcome that selects", PASSES, REQUEST, REROUTED),
        ("an unknown outcome with no records", SILENT, REQUEST, REROUTED | entries()),
        ("an unknown outcome with no text", SILENT, REQUEST, REROUTED | BLANK),
        ("an unknown outcome that fell back", SILENT, REQUEST, REROUTED | FELL_BACK),
        ("an unknown outcome with an error", SILENT, REQUEST, REROUTED | ERRED),
        ("a screened fallback", SILENT, REQUEST, {"outcome": "sanitized_fallback"}),
        ("a block", SILENT, REQUEST, {"outcome": "blocked"}),
        ("engaged, and fell back", SILENT, REQUEST, FELL_BACK | entries()),
        ("engaged, with an error", SILENT, REQUEST, ERRED | entries()),
    ],
    "fallback/on-error": [("screened", SILENT, REQUEST, ERRED | QUARANTINED)],
    "fallback/keeps-the-tokens": [("screened", SILENT, REQUEST, FAILED | QUARANTINED)],
    "fallback/usable-context": [
        ("no fallback", SILENT, REQUEST, BLANK),
        ("an escalation is empty", SILENT, REQUEST, ESCALATED | FELL_BACK),
        ("screening left nothing", SILENT, REQUEST, STOOD_DOWN | BLANK | QUARANTINED),
        ("the request is empty", SILENT, {}, STOOD_DOWN | BLANK),
        ("only blanks were sent", SILENT, holding(" ", ""), STOOD_DOWN | BLANK),
    ],
    "policy/label": [("none was pinned", SILENT, sent(budget={"max_context_tokens": 12}), {})],
    "screening/removes-flagged-text": [("not screened", SILENT, REQUEST, {})],
}

NO_SAVING = {"tokens_saved": 0}
TOKENS = {
    "tokens/saved": [
        ("0 on a fallback", PASSES, REQUEST, NO_SAVING | FELL_BACK),
        ("0 on a stand-down", PASSES, REQUEST, NO_SAVING | {"outcome": "stood_down"}),
        ("0 when engaged with no records", FAILS, REQUEST, NO_SAVING | entries()),
        ("0 on an unknown outcome that selects", FAILS, REQUEST, NO_SAVING | REROUTED),
    ],
    "usage/larger-than-before": [
        ("no figure", SILENT, REQUEST, {"usage": {}}),
        ("a free fallback", SILENT, REQUEST, billing(0) | FELL_BACK),
        ("a fallback that is billed too little", FAILS, REQUEST, billing(1) | FELL_BACK),
        ("pieces may overlap", SILENT, CHUNKED, billing(29) | {"records_expanded": 1}),
        ("markers add tokens", SILENT, REQUEST, billing(29) | QUARANTINED),
        ("equal, with no prompt", SILENT, with_task(REQUEST, prompt=""), billing(30)),
        ("lower, with no prompt", FAILS, with_task(REQUEST, prompt=""), billing(29)),
    ],
    "usage/published-estimate": [("a free call", SILENT, REQUEST, billing(0))],
}

BUDGETS = {
    "budget/respected": [
        ("a top rung", PASSES, with_budget(RUNGS, max_context_tokens=12), {"tokens_after": 300}),
    ],
    "budget/exact": [("the rung is not reported", PASSES, RUNGS, {"tokens_after": 300})],
    "budget/reported": [
        ("a ladder", SILENT, RUNGS, {"budget_tokens": 4}),
        ("a capacity cap", SILENT, budget(capacity_cap_tokens=8), {"budget_tokens": 8}),
    ],
    "budget/no-ladder-when-fixed": [
        ("a ladder", SILENT, RUNGS, trying(4)),
        ("the engine's own ladder", SILENT, NO_RUNGS, trying(4)),
    ],
    "budget/ladder-in-order": [
        ("no rung is listed", SILENT, RUNGS, trying()),
        ("the engine's own ladder", SILENT, NO_RUNGS, trying(8, 4)),
    ],
    "budget/ladder-as-sent": [
        ("no rung is listed", FAILS, RUNGS, trying()),
        ("the rungs fall", SILENT, ladder(80, 4, 300), trying(4)),
        ("the mode is fixed", SILENT, with_budget(RUNGS, mode="fixed"), trying()),
        ("a rung is too high", SILENT, with_budget(RUNGS, max_context_tokens=50), trying(4, 50)),
        ("a capacity cap", SILENT, with_budget(RUNGS, capacity_cap_tokens=50), trying(4, 50)),
    ],
    "budget/no-verdict-when-fixed": [("a ladder", SILENT, RUNGS, {"safety": {}})],
    "budget/caps": [
        ("no caps", SILENT, REQUEST, {}),
        ("required records", SILENT, with_budget(REQUIRING, max_records=1), entries("a", "b")),
        ("no entries", PASSES, budget(max_records=1), UNLISTED),
    ],
}

PIECES = entries("a", "a") | {"records_selected": 1}
REVERSED = entries("a", "z", score=1)
BETTER_FIRST = listing({"record_id": "a", "score": 2}, {"record_id": "z", "score": 1})
COUNTS = {
    "records/expanded-only-with-autochunk": [
        ("autochunk is on", SILENT, CHUNKED, {"records_expanded": 0}),
        ("autochunk is set to false", SILENT, NOT_CHUNKED, {"records_expanded": 0}),
    ],
    "records/autochunk-honoured": [("autochunk is off", SILENT, NOT_CHUNKED, {})],
    "records/expanded-count": [
        ("autochunk is off", SILENT, NOT_CHUNKED, {"records_expanded": -1}),
        ("a record is dropped", PASSES, CHUNKED, {"records_expanded": 0, "records_available": 1}),
    ],
    "records/all-considered": [
        ("screening removed one", SILENT, REQUEST, {"records_available": 1} | QUARANTINED),
    ],
    "records/selected-count": [
        ("pieces, with no autochunk", FAILS, REQUEST, PIECES),
        ("pieces of too few", FAILS, CHUNKED, {"records_selected": 2, "records_expanded": 1}),
        ("the request is not known", SILENT, None, UNLISTED),
        ("detail is off", SILENT, NO_DETAIL, UNLISTED),
        ("an unknown outcome", SILENT, REQUEST, UNLISTED | REROUTED),
        ("a fallback lists none", SILENT, REQUEST, UNLISTED | FELL_BACK),
        ("a fallback lists too few", FAILS, REQUEST, {"records_selected": 2} | FELL_BACK),
    ],
    "records/detail-off": [("detail is on", SILENT, sent(return_per_record=True), {})],
    "records/known-ids": [
        ("no entries", SILENT, NO_DETAIL, UNLISTED),
        ("a malformed entry still names a record", FAILS, REQUEST, entries("x", score="high")),
    ],
    "records/empty-input": [
        ("a count with no entry", FAILS, holding(), STOOD_DOWN | UNLISTED),
        ("an entry with no count", FAILS, holding(), STOOD_DOWN | {"records_selected": 0}),
    ],
    "records/tie-order": [
        ("the scores differ", SILENT, TWINS, BETTER_FIRST),
        ("the first id is unknown", SILENT, TWINS, entries("x", "z", score=1)),
        ("the second id is unknown", SILENT, TWINS, entries("a", "x", score=1)),
        ("a repeat is not out of order", PASSES, TWINS, entries("a", "a", score=1)),
        ("one is required", SILENT, with_task(TWINS, required_record_ids=["a"]), REVERSED),
        ("one is a parent", SILENT, with_task(TWINS, parent_record_ids=["a"]), REVERSED),
    ],
    "records/required-kept": [
        ("none is required", SILENT, REQUEST, {}),
        ("detail is off", SILENT, REQUIRING | {"return_per_record": False}, UNLISTED),
    ],
    "records/importance-zero": [
        ("none is muted", SILENT, REQUEST, {}),
        ("no entries", SILENT, NO_DETAIL | {"records": MUTED}, UNLISTED),
        ("the id is shared", SILENT, sent(records=[MUTED[0], MUTED[1] | {"id": "a"}]), {}),
    ],
    "records/no-repeats": [("no entries", SILENT, NO_DETAIL, UNLISTED)],
    "records/text-ids": [("no entries", SILENT, TEXT, UNLISTED)],
    "records/trace": [
        ("a trace with no rows", SILENT, REQUEST, {"selection_trace": {}}),
        ("a row for each piece", SILENT, CHUNKED, tracing(3)),
        ("no row for a blank record", SILENT, holding(FIRST, ""), tracing(1)),
        ("a row for a blank record", PASSES, holding(FIRST, ""), tracing(2)),
        ("a row too many", FAILS, holding(FIRST, ""), tracing(3)),
    ],
}

SCREENED = {"outcome": "sanitized_fallback", "fallback_used": True}
MIXED_KEYS = '{"total": 1, "invoice": "A-1"}'
NOTED = ROWS[0] | {"note": "The total of this invoice is 5 \u20ac"}
NOTE = quoting("The total  of this invoice is 5 \u20ac")
TITLE = "Quarterly ledger overview"
TITLED = sent(records=[RECORDS[0] | {"title": TITLE}])
FOURTH_IS_MADE_UP = listing(
    *[{"record_id": name, "excerpt": SELECTED} for name in "abc"],
    {"record_id": "d", "excerpt": SIX},
)
ONE_HAS_NO_EXCERPT = listing({"record_id": "a", "excerpt": SELECTED}, {"record_id": "b"})
BOTH = rendering(ORIGINAL)
TEXTS = {
    "render/from-the-input": [
        ("a failure gives the input back", PASSES, REQUEST, FAILED | BOTH),
        ("a failure gives other text", FAILS, REQUEST, FAILED | FOREIGN),
        ("a failure gives a client other text", FAILS, REQUEST, FAILED | FOREIGN | CLIENT),
        ("a failure gives the suite other text", FAILS, TEXT, FAILED | FOREIGN | SUITE),
        ("a stand-down with an error", FAILS, REQUEST, STOOD_DOWN | ERRED | FOREIGN),
        ("a failure gives a blank", SILENT, REQUEST, FAILED | BLANK),
        ("a fallback with no error", SILENT, REQUEST, FELL_BACK | FOREIGN),
        ("an empty error", SILENT, REQUEST, FELL_BACK | FOREIGN | {"selection_error": ""}),
        ("a stand-down's placeholder", SILENT, REQUEST, {"outcome": "stood_down"} | FOREIGN),
        ("a block's notice", SILENT, REQUEST, {"outcome": "blocked"} | ERRED | FOREIGN),
        ("screening gives other text", FAILS, REQUEST, SCREENED | FOREIGN),
        ("screening gives a short notice", PASSES, REQUEST, SCREENED | rendering(SIX)),
        ("the context was not recorded", SILENT, sent(records=...), FOREIGN),
        ("a record cannot be read", PASSES, holding(FIRST, None), rendering(SIX)),
        ("JSON as a table", PASSES, TABLE, rendering("total invoice\n2 1") | SUITE),
        ("prose, shuffled", FAILS, REQUEST, rendering("euros totals Invoice") | SUITE),
        ("a figure", PASSES, REQUEST, rendering("418") | SUITE),
        ("a heading", PASSES, REQUEST, quoting("euros") | rendering("Best: euros") | SUITE),
        ("only blanks were sent", SILENT, holding(" "), rendering(SIX) | SUITE),
    ],
    "render/plain-format": [
        ("JSON with its keys in another order", PASSES, TABLE, quoting(MIXED_KEYS)),
        ("a table of only two keys", FAILS, holding(MIXED_KEYS), CSV),
        ("prose that names keys", PASSES, holding(json.dumps(NOTED, ensure_ascii=False)), NOTE),
        ("the same prose, unescaped", PASSES, holding(json.dumps(NOTED)), NOTE),
    ],
    "render/extractive": [
        ("two records share the id", PASSES, SAME_ID, quoting(SELECTED)),
        ("the title comes first", PASSES, TITLED, quoting(f"{TITLE}: 418 euros")),
        ("the fourth, with no ids", FAILS, TEXT, FOURTH_IS_MADE_UP),
        ("the record is empty", SILENT, holding(""), quoting(TITLE)),
        ("the record is not text", SILENT, holding(418), quoting("418")),
        ("the fourth is made up", FAILS, holding(*[FIRST] * 4), FOURTH_IS_MADE_UP),
    ],
    "render/holds-the-selection": [
        ("no excerpts", SILENT, REQUEST, {}),
        ("one entry has no excerpt", PASSES, REQUEST, ONE_HAS_NO_EXCERPT),
        ("an excerpt stops inside a word", PASSES, REQUEST, quoting("Invoi")),
        ("screening removed it", SILENT, REQUEST, FOUR_WORDS | rendering("-") | QUARANTINED),
    ],
    "render/only-the-selection": [
        ("a blank text", SILENT, REQUEST, BLANK),
        ("nothing is selected", SILENT, REQUEST, BOTH | entries()),
        ("screened", SILENT, REQUEST, BOTH | QUARANTINED),
        ("there is no prompt", FAILS, with_task(REQUEST, prompt=""), BOTH),
        ("the other is the task", PASSES, with_task(REQUEST, prompt=SECOND), BOTH),
        (
            "the other is a title",
            PASSES,
            sent(records=[RECORDS[0] | {"title": SECOND}, RECORDS[1]]),
            BOTH,
        ),
        ("the other could be a label", PASSES, holding(FIRST, SECOND[:11]), BOTH),
        ("the other is too long for a label", FAILS, holding(FIRST, SECOND), BOTH),
    ],
}


def probing(tag, status):
    details = {"stage": Stage.SUITE, "status": status, "is_answer": False}
    return {"details": details | {"probe_tags": frozenset([tag])}}


REPORT = {"selection_id": "s-1"}
RECEIPT = {"role": "outcomes", "body": {"status": "accepted"} | REPORT}
SERVICE = {
    "auth/missing-key": [("let in", FAILS, REQUEST, probing("auth/missing-key", 200))],
    "errors/bad-request": [
        ("it was accepted", SILENT, REQUEST, probing("invalid", 200)),
        ("the server failed", SILENT, REQUEST, probing("invalid", 500)),
    ],
    "routes/operating-points": [
        (
            "a bare list",
            FAILS,
            None,
            probing("routes/operating-points", 200) | {"role": "operating_points", "body": []},
        ),
    ],
    "routes/outcomes": [
        ("a receipt in an error", FAILS, REPORT, RECEIPT | probing("routes/outcomes", 500)),
    ],
}

CASES = ECHO | OUTCOMES | TOKENS | BUDGETS | COUNTS | TEXTS | SERVICE


def result(clause, request, *, role="select", body=None, details=None, **changes):
    body = reply(**changes) if body is None else body
    return result_of(clause, reply_schema(role), body, request, details or {})


@pytest.mark.parametrize("clause", CASES)
def test_a_clause_at_its_exemptions(clause):
    assert clause in CLAUSES.clauses  # A mistyped id would always be silent.
    for situation, verdict, request, changes in CASES[clause]:
        assert result(clause, request, **changes) == verdict, situation


def test_a_spec_that_makes_the_echo_optional_does_not_excuse_its_absence():
    relaxed = copy.copy(reply_schema("select"))
    relaxed.required = [name for name in relaxed.required if name != "request_id"]
    exchange = Exchange.build(relaxed, reply(request_id=...), REQUEST, stage=Stage.AUDIT)
    assert [violation.clause for violation in CLAUSES.judge(exchange)] == ["echo/exact"]


def test_a_wrong_echo_does_not_show_an_id_that_holds_the_key():
    exchange = Exchange.build(reply_schema("select"), reply(), sent(request_id=KEY), api_key=KEY)
    [violation] = CLAUSES.judge(exchange)
    assert (violation.clause, violation.expected) == ("echo/exact", "the id that was sent")


def test_a_receipt_with_no_id_is_not_about_another_selection():
    exchange = Exchange.build(reply_schema("outcomes"), {"status": "accepted"}, REPORT)
    assert wrong_selection_id(exchange) is None
