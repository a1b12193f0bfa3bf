"""Corners of the contract core: odd messages, a looser spec, and the wording of what goes wrong."""

import math
import tracemalloc
from fractions import Fraction
from types import MappingProxyType

import pytest

import needlepath_contract as np
from needlepath_contract._contract.choice import choose, tokens_saved_if_live
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.request import (
    MAX_REQUEST_BYTES,
    Unsendable,
    context_fields,
    encode,
    to_json_value,
)
from needlepath_contract._contract.schema import Schema, request_schema
from needlepath_contract._text import hide_key, redact
from needlepath_generated.types import UNSET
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
    http,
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


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({PRIVATE: 2**64}, r"^records\[0\].attributes.\*: "),
        ({"size": 2**64}, r"^records\[0\].attributes.size: "),
        ({"\ud800": 1}, "keys that are valid strings"),
    ],
    ids=range(3),
)
def test_an_error_names_a_key_only_if_it_looks_like_a_name(attributes, message):
    body = REQUEST | {"records": [{"text": "a", "attributes": attributes}]}
    with pytest.raises(np.InvalidRequestError, match=message):
        encode(body, request_schema(body), MAX_REQUEST_BYTES)


@pytest.mark.parametrize("shape", ["text", "records"])
@pytest.mark.parametrize(("size", "most_bytes"), [(3_000_000, 10_000_000), (9_000_000, 100_000)])
def test_a_long_text_costs_little_memory_and_an_oversize_one_none(shape, size, most_bytes):
    body = {"task": REQUEST["task"], "budget": REQUEST["budget"]}
    body[shape] = "a" * size if shape == "text" else [{"text": ""}, {"text": "a" * size}]
    tracemalloc.start()
    try:
        assert len(encode(body, request_schema(body), MAX_REQUEST_BYTES)) > size
    except np.RequestTooLargeError:
        assert size > MAX_REQUEST_BYTES
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < most_bytes


class Name(str):
    pass


class Count(int):
    pass


class Share(float):
    pass


def nested(depth):
    return [nested(depth - 1)] if depth else []


def test_values_of_other_libraries_become_plain_json():
    given = {"a": Name("x"), "b": Count(3), "c": Share(0.5), "d": UNSET, "e": [Fraction(1, 4), 0.5]}
    converted = to_json_value(given)
    assert repr(converted) == "{'a': 'x', 'b': 3, 'c': 0.5, 'e': [0.25, 0.5]}" and "d" in given
    assert to_json_value([Share("nan"), math.inf]) == [Unsendable("nan"), Unsendable("inf")]


def test_the_limit_on_nesting_loses_no_text():
    assert to_json_value(nested(100)) == nested(100)
    deep = nested(101)
    records = context_fields([np.Record("a", title=None, attributes={"k": deep}), deep], None)[
        "records"
    ]
    assert records[0] == {"text": "a", "title": None, "attributes": records[1]}
    assert "nested over 100 deep" in records[1].found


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


@pytest.mark.parametrize(("status", "attempts"), [(300, 1), (400, 1), (500, 3), (501, 1)])
def test_which_statuses_an_outcome_report_retries(connect, peer, status, attempts):
    server = peer(http(status))
    with pytest.raises(np.StatusError):
        connect(server).report_outcome("sel-1", task_success=True)
    assert len(server.seen) == attempts


def test_retry_after_is_heeded_without_the_breaker_too(connect, peer):
    server = peer(http(429, retry_after=3600))
    assert connect(server, circuit_breaker=False).try_select(**CALL).attempts == 1
