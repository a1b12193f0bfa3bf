"""Which context goes to the model, and what breaks the contract, over a real socket."""

import json

import pytest

from needlepath_contract import (
    ContractError,
    Outcome,
    Reason,
    Record,
    Task,
    check_response,
)
from tests.support import CALL, ORIGINAL, RECORDS, REQUEST, SELECTED, answer, http, reply

REQUIRED = [name for name in reply() if name not in ("policy_version", "selected")]
NOTHING = {"records_selected": 0, "selected": []}
QUARANTINE = {"format_metrics": {"security_action": "quarantine"}}
GREW = {"tokens_after": 45, "tokens_saved": -15}

APPLIED = [
    ({}, "selected"),
    ({"outcome": "brand_new"}, "selected"),
    ({"selected": ...}, "selected"),
    ({"selection_error": None, "safety": None}, "selected"),
    ({"safety": {"selection_safe": True, "coverage_score": "high"}}, "selected"),
    ({"gate": {"engaged": False}, "usage": {"outcome": "fallback"}}, "selected"),
    ({"usage": None, "gate": "boom", "policy_version": 7}, "selected"),
    ({"selected": [{"record_id": "a", "score": "high"}]}, "selected"),
    ({"tokens_saved": 999}, "selected"),
    ({"outcome": "sanitized_fallback", "fallback_used": True, **NOTHING, **GREW}, "screened"),
    ({"outcome": "blocked", "selection_error": "E: x", **NOTHING}, "screened"),
    ({**QUARANTINE, **GREW, "safety": {"selection_safe": False}}, "screened"),
]
NOT_APPLIED = [
    ({"selection_error": "ValueError: x"}, "selection_error"),
    ({"fallback_used": True}, "fallback_used"),
    ({"outcome": "escalated", "rendered_context": "", "tokens_after": 0}, "escalated"),
    ({"outcome": "stood_down", "rendered_context": "[placeholder]"}, "stood_down"),
    ({"safety": {"selection_safe": False}}, "unsafe"),
    ({"safety": {"selection_safe": True, "fallback_required": True}}, "unsafe"),
    (NOTHING, "nothing_selected"),
    ({"rendered_context": " \n\u3000"}, "nothing_selected"),
    ({"tokens_after": 30}, "no_saving"),
    (GREW, "no_saving"),
    ({"selected": [{"record_id": "someone-elses"}]}, "unknown_record"),
    ({"selection_error": {"code": 1}}, "unreadable"),
    ({"selection_error": False}, "unreadable"),
    ({"safety": {"selection_safe": "false"}}, "unreadable"),
    ({"safety": {"fallback_required": 1}}, "unreadable"),
    ({"safety": "fine"}, "unreadable"),
    ({"selected": "a"}, "unreadable"),
    ({"selected": [{"score": 1}]}, "unreadable"),
    ({"selected": [{"record_id": ["a"]}]}, "unreadable"),
]


@pytest.mark.parametrize(("changes", "reason"), APPLIED, ids=str)
def test_the_selection_is_applied(changes, reason):
    selection = check_response(reply(**changes), REQUEST)
    assert (selection.context, selection.applied, selection.reason) == (SELECTED, True, reason)
    assert selection.tokens_saved == max(0, 30 - changes.get("tokens_after", 10))
    assert selection.response.rendered_context == SELECTED


@pytest.mark.parametrize(("changes", "reason"), NOT_APPLIED, ids=str)
def test_the_original_is_kept(connect, peer, changes, reason):
    selection = connect(peer(answer(**changes))).select(**CALL)
    assert (selection.context, selection.applied, selection.reason) == (ORIGINAL, False, reason)
    assert selection.tokens_saved == 0


def test_shadow_mode_says_what_a_live_call_would_have_done(connect, peer):
    client = connect(peer(answer(), answer(outcome="blocked")), shadow=True)
    for reason in (Reason.SELECTED, Reason.SCREENED):
        selection = client.select(**CALL)
        assert (selection.context, selection.applied, selection.reason) == (ORIGINAL, False, reason)
        assert selection.tokens_saved == 0


def test_required_records(connect, peer):
    client = connect(peer(answer(), answer(), answer(selected=...), answer(selected=[])))

    def select(name, **options):
        task = Task(prompt="x", required_record_ids=[name])
        return client.select(**CALL | {"task": task}, **options)

    assert select("a").context == SELECTED
    assert select("b").context == ORIGINAL
    assert select("b").context == SELECTED
    assert select("b", return_per_record=False).context == SELECTED


def test_ids_are_not_judged_unless_every_record_had_one(connect, peer):
    client = connect(peer(answer(selected=[{"record_id": "made-up"}])))
    assert client.select(**CALL | {"records": [RECORDS[0], Record(text="x")]}).context == SELECTED
    assert client.select(text=ORIGINAL, task="x", budget=12).context == SELECTED


def test_the_original_defaults_to_the_input(connect, peer):
    client = connect(peer(answer(outcome="escalated")))
    assert client.select(text="all of it", task="x", budget=1).context == "all of it"
    assert client.select(**CALL, original="").context == ""
    assert client.select(**CALL | {"records": iter(RECORDS)}).context == ORIGINAL


@pytest.mark.parametrize("name", REQUIRED)
def test_a_required_field_is_never_coerced(connect, peer, name):
    right = reply()[name]
    others = [123, {"a": 1}] if isinstance(right, str) else [str(right), [right]]
    others += [0] if right is False else [True] + [1.5] * isinstance(right, int)
    for wrong in [..., None, *others]:
        selection = connect(peer(answer(**{name: wrong}))).try_select(**CALL)
        assert selection.context == ORIGINAL
        assert f"$.{name}" in [violation.path for violation in selection.error.violations]


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"[]", b"null", b'"x"', b"\xff\xfe\xfd", b"[" * 200_000, b'{"a":NaN}']
)
def test_a_body_that_is_no_object(connect, peer, body):
    with pytest.raises(ContractError, match="body/json-object"):
        connect(peer(http(200, body))).select(**CALL)


@pytest.mark.parametrize(
    ("sent", "echo"),
    [
        (" a ", "a"),
        ("Ab", "ab"),
        ("e\u0301", "\u00e9"),
        ("x" * 129, "x" * 128),
        ("a", ""),
        ("", "a"),
    ],
)
def test_the_echo_is_exact(connect, peer, sent, echo):
    server = peer(answer(), answer(request_id=echo))
    client = connect(server)
    assert client.select(**CALL, request_id=sent).request_id == sent
    with pytest.raises(ContractError, match="echo/exact"):
        client.select(**CALL, request_id=sent)
    assert len(server.seen) == 2


def test_an_absent_id_comes_back_empty(connect, peer):
    server = peer(answer(), answer(request_id="invented"))
    client = connect(server)
    assert client.select(**CALL, request_id=None).context == SELECTED
    assert "request_id" not in server.seen[0].json
    with pytest.raises(ContractError, match="echo/absent-id"):
        client.select(**CALL, request_id=None)


def test_every_violation_is_listed():
    with pytest.raises(ContractError) as caught:
        check_response(reply(outcome=..., tokens_before="550", request_id="other"), REQUEST)
    assert {(v.clause, v.path, v.expected) for v in caught.value.violations} == {
        ("fields/required", "$.outcome", "string"),
        ("fields/required-types", "$.tokens_before", "integer"),
        ("echo/exact", "$.request_id", '"r-1"'),
    }


@pytest.mark.parametrize("sent", [5, "\ud800"])
def test_an_odd_id_in_a_request_made_elsewhere_is_still_compared(sent):
    with pytest.raises(ContractError, match="echo/exact"):
        check_response(reply(request_id="5"), REQUEST | {"request_id": sent})


def test_a_sloppy_optional_field_costs_a_warning():
    selection = check_response(reply(usage=None, gate="boom", tokens_saved=3), REQUEST)
    assert {v.path for v in selection.warnings} == {"$.usage", "$.gate", "$.tokens_saved"}
    assert selection.raw["gate"] == "boom"
    assert not selection.response.gate


@pytest.mark.parametrize("form", [dict, json.dumps, lambda value: json.dumps(value).encode()])
def test_check_response_takes_any_form(form):
    assert check_response(form(reply()), form(REQUEST)).context == SELECTED
    assert check_response(form(reply(fallback_used=True)), form(REQUEST)).context == ORIGINAL
    assert check_response(form(reply())).warnings == []


def test_an_unknown_outcome_is_kept_and_matches():
    def meaning(name):
        match check_response(reply(outcome=name)).outcome:
            case Outcome.ENGAGED:
                return "engaged"
            case other:
                return other, other.is_known

    assert meaning("engaged") == "engaged"
    assert meaning("blocked") == ("blocked", True)
    assert meaning("Engaged ") == ("Engaged ", False)
