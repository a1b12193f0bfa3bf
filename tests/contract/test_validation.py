"""What becomes of a malformed field, how it is worded, and which clause it breaks."""

import math

import pytest

from needlepath_contract import ContractError, check_response
from needlepath_contract._contract.choice import choose
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.schema import Schema
from tests.support import PRIVATE, REQUEST, SELECTED, http, reply


def judged(fields, body, required=()):
    """What is kept of a reply under a spec with just these fields, and what is said of it."""
    schema = Schema({"properties": fields, "required": list(required)}, "reply", "")
    exchange = Exchange.build(schema, body)
    return exchange.reply, CLAUSES.judge(exchange)


def test_a_malformed_optional_field_is_dropped_whole():
    body = reply(
        selected=[{"record_id": "a", "score": "high", "kind": "x"}],
        safety={"evidence_terms": {PRIVATE: 5, "fine": ["x"]}, "coverage_score": 1},
        selection_trace={"records": [{"input_index": 1.5}, "row"]},
        usage={"input_tokens": 40},
    )
    selection = check_response(body, REQUEST)
    assert (selection.context, selection.raw) == (SELECTED, body)
    assert selection.response.to_dict() == reply(selected=..., usage={"input_tokens": 40})
    assert {warning.path for warning in selection.warnings} == {
        "$.selected[0].score",
        "$.safety.evidence_terms.*",
        "$.selection_trace.records[0].input_index",
        "$.selection_trace.records[1]",
    }


def test_a_required_field_loses_only_the_optional_field_inside_it(connect, peer):
    listed = [{"label": "r7", "policy_version": 7}, {"label": "r8", "policy_version": "r8"}]
    points = connect(peer(http(200, {"operating_points": listed}))).operating_points()
    assert points.to_dict() == {"operating_points": [{"label": "r7"}, listed[1]]}


@pytest.mark.parametrize(("required", "kept"), [([], {}), (["f"], {"f": 1})])
def test_a_broken_bound_is_never_fatal(required, kept):
    usable, violations = judged({"f": {"type": ["integer"], "minimum": 5}}, {"f": 1}, required)
    assert (usable, [each.clause for each in violations]) == (kept, ["fields/optional-types"])


class Watched(list):
    """A list that counts how many of its items Python code reads."""

    read = 0

    def __iter__(self):
        for self.read, item in enumerate(super().__iter__()):
            yield item


@pytest.mark.parametrize("is_in_a_union", [False, True])
def test_only_the_first_of_a_million_bad_items_are_read(is_in_a_union):
    items = Watched(["5"] * 1_000_000)
    in_a_union, plain = {"selection_trace": {"records": items}}, {"attempted_budget_tokens": items}
    selection = check_response(reply(**(in_a_union if is_in_a_union else plain), usage=5))
    assert len(selection.warnings) < 100 and "$.usage" in str(selection.warnings)
    assert 0 < items.read < 10_000


def test_a_value_that_cannot_be_printed_is_still_refused():
    with pytest.raises(ContractError, match="rendered_context"):
        check_response(reply(rendered_context=[10**5000]))


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ({"type": ["number", "null"]}, math.inf, ("a valid value", "inf")),
        ({"type": ["integer"]}, 1.5, ("integer", "number")),
        ({"enum": ["a"]}, PRIVATE, ('one of "a"', "another string")),
        ({"maximum": 3}, 4, ("maximum 3", "4")),
        ({"pattern": "^a$"}, "b", ('pattern "^a$"', "string")),
        ({"pattern": "^a$"}, "a\n", ("a valid value", "string")),
        ({"pattern": "^\\p{L}$"}, "1", ("a valid value", "string")),
        ({"items": {"type": ["integer"]}, "minItems": 2}, [1], ("minItems 2", "array")),
        ({"anyOf": [{"type": ["object"]}, {"type": ["null"]}]}, 5, ("null or object", "integer")),
        (
            {"anyOf": [{"properties": {"a": {}}, "required": ["a"]}, {"type": ["null"]}]},
            {},
            ("a valid value", "no such field"),
        ),
        (
            {"properties": {"a": {}}, "anyOf": [{"required": ["a"]}]},
            {},
            ("a valid value", "no such field"),
        ),
        ({"propertyNames": {"maxLength": 1}}, {PRIVATE: 1}, ("maxLength 1", "string")),
        (False, 1, ("a valid value", "1")),
    ],
)
def test_how_a_mismatch_is_worded(field, value, said):
    _, [violation] = judged({"f": field}, {"f": value})
    assert (violation.expected, violation.found) == said


@pytest.mark.parametrize(
    ("changes", "clause"),
    [
        ({"gate": "open"}, "fields/optional-types"),
        ({"gate": {"engaged": "yes"}}, "fields/details"),
        ({"attempted_budget_tokens": ["12"]}, "fields/details"),
        ({"task_kind": 5}, "fields/details"),
    ],
)
def test_in_our_own_spec_only_a_documented_top_level_field_is_a_must(changes, clause):
    assert [warning.clause for warning in check_response(reply(**changes)).warnings] == [clause]


STATED = {"x-conformance": "must"}
ROW = {
    "type": ["object"],
    "properties": {
        "theirs": {"type": ["string"], **STATED},
        "ours": {"type": ["string"]},
        "counts": {"type": ["object"], "additionalProperties": {"type": ["integer"]}, **STATED},
    },
    "required": ["theirs"],
}


@pytest.mark.parametrize(
    ("row", "clause"),
    [
        (5, "fields/optional-types"),
        ({}, "fields/optional-types"),
        ({"theirs": 5}, "fields/optional-types"),
        ({"theirs": "x", "counts": {"k": "1"}}, "fields/optional-types"),
        ({"theirs": "x", "ours": 5}, "fields/details"),
    ],
)
def test_a_field_that_the_vendor_states_is_a_must_at_any_depth(row, clause):
    rows = {"anyOf": [{"type": ["array"], "items": ROW}, {"type": ["null"]}], **STATED}
    _, violations = judged({"rows": rows}, {"rows": [row]})
    assert [violation.clause for violation in violations] == [clause]


@pytest.mark.parametrize(
    ("status", "body", "is_a_must"),
    [(200, {"theirs": 5}, True), (200, {"theirs": "x", "ours": 5}, False), (404, {}, False)],
)
def test_so_is_one_in_the_reply_of_another_route(status, body, is_a_must):
    probe = {"stage": Stage.SUITE, "is_answer": False, "probe_tags": frozenset(["routes/health"])}
    exchange = Exchange.build(Schema(ROW, "reply", ""), body, status=status, **probe)
    broken = {violation.clause for violation in CLAUSES.judge(exchange)}
    assert broken - {"routes/health"} == ({"fields/optional-types"} if is_a_must else set())


def test_a_flood_of_details_does_not_hide_a_field_that_the_vendor_states():
    rows = [{"theirs": "x", "ours": 5}] * 200 + [{"theirs": 5}]
    _, violations = judged({"rows": {"items": ROW, **STATED}}, {"rows": rows})
    assert "$.rows[200].theirs" in [violation.path for violation in violations]


@pytest.mark.parametrize(("types", "reason"), [(["array"], "unreadable"), (["null"], "selected")])
def test_a_null_list_of_records_is_as_good_as_none_if_the_spec_allows_it(types, reason):
    schema = Schema({"properties": {"selected": {"type": types}}}, "reply", "")
    assert choose(Exchange.build(schema, reply(selected=None), REQUEST)) == reason
