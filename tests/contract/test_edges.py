"""Corners of the contract core: odd messages, a looser spec, and the wording of what goes wrong."""

from types import MappingProxyType

import pytest

import needlepath_contract as np
from needlepath_contract._contract.choice import choose, tokens_saved_if_live
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import Schema
from needlepath_contract._text import hide_key, redact
from tests.layouts import SOMEONE_ELSES
from tests.support import (
    CALL,
    KEY,
    ORIGINAL,
    PRIVATE,
    RECORDS,
    REQUEST,
    SELECTED,
    answer,
    reply,
)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"rendered_context": None}, "unreadable"),
        ({"records_selected": "1"}, "nothing_selected"),
        ({"tokens_after": "10"}, "no_saving"),
        ({"tokens_before": ...}, "no_saving"),
        ({"selection_error": ""}, "selected"),
        ({"outcome": "blocked", "tokens_after": None}, "screened"),
        ({"outcome": "blocked", "tokens_before": None}, "screened"),
    ],
)
def test_a_spec_that_allows_anything_does_not_weaken_the_choice(changes, reason):
    exchange = Exchange.build(Schema({}, "reply", ""), reply(**changes), REQUEST)
    assert choose(exchange) == reason and not exchange.has_foreign_text
    assert tokens_saved_if_live(exchange, choose(exchange)) == (20 if reason == "selected" else 0)


@pytest.mark.parametrize(
    "changes",
    [
        {"records": [RECORDS[1], RECORDS[0] | {"id": ""}]},
        {"records": [RECORDS[0] | {"id": "c"}, RECORDS[1] | {"id": None}]},
        {"task": {"prompt": "x", "required_record_ids": "b"}},
        {"task": {"prompt": "x", "required_record_ids": [["b"]]}},
        {"budget": "twelve", "novel": 1},
    ],
)
def test_a_request_made_elsewhere_is_used_as_far_as_it_can_be(changes):
    selection = np.check_response(MappingProxyType(reply()), REQUEST | changes)
    assert (selection.context, selection.warnings) == (SELECTED, [])


def test_a_request_without_its_context_leaves_the_original_to_judge_by():
    theirs = reply(rendered_context=SOMEONE_ELSES["fifteen words"])
    assert np.check_response(theirs, {"request_id": "r-1"}).applied
    assert not np.check_response(theirs, {"request_id": "r-1"}, original=ORIGINAL).applied


@pytest.mark.parametrize(
    ("body", "found"),
    [(b"", "an empty body"), (b"{", "a body that is not JSON"), (b"[]", "array")],
)
def test_a_body_that_is_no_object_is_described(body, found):
    with pytest.raises(np.ContractError) as caught:
        np.check_response(body)
    assert [violation.found for violation in caught.value.violations] == [found]


@pytest.mark.parametrize(
    ("echo", "found"),
    [
        ("r-2", '"r-2", which differs at character 3'),
        ("r-12", '"r-12", which differs at character 4'),
        (PRIVATE, "<17 characters>, which differs at character 1"),
    ],
)
def test_a_wrong_echo_is_shown_unless_it_is_record_text(echo, found):
    with pytest.raises(np.ContractError) as caught:
        np.check_response(reply(request_id=echo), REQUEST)
    assert caught.value.violations[0].found == found


def test_a_known_outcome_is_its_constant():
    assert np.check_response(reply()).outcome is np.Outcome.ENGAGED


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("rerouted", True),
        ("np-2026-11-r9", True),
        (PRIVATE, False),
        (KEY[8:16], False),
        ("np_live_other", False),
        ("two words", False),
        ("x1" * 33, False),
    ],
)
def test_which_strings_of_a_server_are_shown(text, shown):
    assert (redact(text, KEY, [f"rerouted {PRIVATE}"]) == text) == shown


def test_a_short_key_is_hidden_only_as_a_whole_string():
    hidden = "$NEEDLEPATH_API_KEY"
    assert [hide_key(text, "1234567") for text in ("1234567", "x1234567")] == [hidden, "x1234567"]
    assert (hide_key("x12345678", "12345678"), hide_key("", "")) == (f"x{hidden}", "")


def test_a_huge_number_reaches_no_message_or_metadata():
    selection = np.check_response(reply(tokens_before=10**4000, usage={"input_tokens": 2**63}))
    facts = selection.metadata()
    assert (facts["tokens_before"], facts["tokens_saved"], facts["tokens_billed"]) == (None,) * 3
    assert selection.warnings[0].expected == "a huge number"


def test_the_id_in_metadata_is_the_callers_own_or_else_redacted():
    odd = "an id with spaces"
    alone = np.check_response(reply(request_id=odd))
    assert (alone.request_id, alone.metadata()["request_id"]) == (odd, "<17 characters>")
    request = REQUEST | {
        "request_id": odd,
        "budget": {"max_context_tokens": 12, "operating_point": odd},
    }
    facts = np.check_response(reply(request_id=odd, policy_version=odd), request).metadata()
    assert facts["request_id"] == facts["policy_version"] == odd


def test_only_a_server_is_blamed_for_a_clients_own_metric(connect, peer):
    metrics = {"format_metrics": {"client_latency_ms": 5}}
    assert connect(peer(answer(**metrics))).select(**CALL).warnings
    assert not np.check_response(reply(**metrics), REQUEST).warnings


def test_a_call_with_both_shapes_has_all_of_its_context_in_its_excerpts(connect, peer):
    selection = connect(peer()).try_select(**CALL, text="more")
    assert [excerpt.text for excerpt in selection.excerpts] == [f"{ORIGINAL}\n\nmore"]


def test_a_request_that_is_no_object_is_refused():
    with pytest.raises(np.InvalidRequestError, match="request: expected a JSON object"):
        np.check_response(reply(), b"[]")
