"""The table: what becomes of a clause that crashes, and the page that is made from it."""

import json

import pytest

from needlepath_contract import ContractError, estimate_tokens
from needlepath_contract._contract import table
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.schema import reply_schema
from tests import clause_page
from tests.support import PRIVATE, RECORDS, REQUEST, reply


@pytest.mark.parametrize("fatal", [False, True])
def test_a_crash_stops_the_suite_but_is_a_violation_to_a_client(monkeypatch, fatal):
    clauses = table.ClauseTable()
    clauses.must("buggy/clause", "Text.", fatal=fatal)(lambda exchange: {}[PRIVATE])
    live = Exchange.build(reply_schema("select"), reply())
    try:
        (violation,) = clauses.enforce(live)
        assert not fatal
    except ContractError as error:
        (violation,) = error.violations
        assert fatal
    assert "KeyError" in violation.found and PRIVATE not in str(violation)

    for stage in (Stage.AUDIT, Stage.SUITE):
        with pytest.raises(table.ClauseCrashError, match="buggy/clause"):
            clauses.judge(Exchange.build(reply_schema("select"), reply(), stage=stage))


def test_no_clause_is_sampled(command, tmp_path):
    bill = sum(map(estimate_tokens, [REQUEST["task"]["prompt"], *(r["text"] for r in RECORDS)]))
    log = tmp_path / "calls.jsonl"
    for overbilled, status in ((None, 0), (217, 1)):
        bills = [bill * 10 if number == overbilled else bill for number in range(250)]
        replies = [reply(usage={"input_tokens": tokens}) for tokens in bills]
        lines = [json.dumps({"request": REQUEST, "response": body}) for body in replies]
        log.write_text("\n".join(lines))
        assert command("check", "--strict", log).status == status


def test_the_clause_page_is_current():
    advice = "run python -m tests.clause_page"
    assert clause_page.PAGE.read_text("utf-8") == clause_page.render(), advice
