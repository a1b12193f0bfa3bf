"""Claims about every JSON value, on seeded samples."""

import copy
import json
import pickle
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from needlepath_contract import ContractError, check_response
from needlepath_contract._contract.choice import NOTICE
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.schema import reply_schema
from needlepath_contract._contract.validation import validate
from needlepath_contract._standin import engine
from needlepath_contract._standin.lexical import tokens
from needlepath_contract.needle import check_completion
from needlepath_generated.models import ContextResponse
from tests.support import ORIGINAL, REQUEST, reply

RESPONSE = reply_schema("select")
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from([10**400, -(10**400), 1e308, 2.0, "\ud800", "engaged", "blocked", "a"])
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=5,
)
FULL = reply(
    selected=[{"record_id": "a", "score": 1.0, "excerpt": "Invoice", "selected_tokens": 3}],
    selection_error=None,
    budget_tokens=12,
    attempted_budget_tokens=[12],
    reduction_ratio=0.67,
    records_expanded=0,
    safety={"selection_safe": True, "fallback_required": False, "evidence_terms": {"k": ["v"]}},
    gate={"engaged": True, "reason": "engage:needle", "signals": {}},
    format_metrics={"security_action": "none", "request_id_sanitized": False},
    usage={"input_tokens": 40, "outcome": "fallback"},
    selection_trace={"version": 1, "records": [{"input_index": 0, "record_id": "a"}]},
)
ENVELOPE = {
    "type": "call",
    "success": True,
    "function_calls": [{"name": "fan", "arguments": {"speed": 1}}],
    "suppressed_calls": [{"name": "fan", "arguments": {}}],
    "confidence": 0.5,
    "error_code": None,
    "validation": {"ungrounded": ["fan.speed"], "negation": False},
}
FAN = {"name": "fan", "parameters": {"properties": {"speed": {"type": "integer", "maximum": 3}}}}


def slots(node):
    """Every container in `node`, with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


@st.composite
def damaged(draw, original):
    body = copy.deepcopy(original)
    for _ in range(draw(st.integers(1, 3))):
        holder, key = draw(st.sampled_from(list(slots(body))))
        if draw(st.integers(0, 5)):
            holder[key] = draw(SCALARS | VALUES)
        else:
            del holder[key]
    return body


@settings(max_examples=100)
@given(damaged(FULL), st.just(REQUEST) | damaged(REQUEST))
def test_no_reply_raises_anything_but_a_contract_error(body, request):
    # A client would turn the crash of a clause into a warning. The suite's stage raises it.
    CLAUSES.judge(Exchange.build(RESPONSE, body, request, stage=Stage.SUITE, from_server=True))
    try:
        selection = check_response(json.dumps(body), json.dumps(request), original=ORIGINAL)
    except ContractError as error:
        assert any(CLAUSES.clauses[violation.clause].fatal for violation in error.violations)
        return
    applied = NOTICE if selection.reason == "withheld" else body["rendered_context"]
    assert selection.context == (applied if selection.applied else ORIGINAL)
    assert selection.raw == body
    assert selection.response.to_dict()["outcome"] == body["outcome"]
    assert all(isinstance(v, str | int | float | None) for v in selection.metadata().values())
    assert repr(pickle.loads(pickle.dumps(selection))) == repr(selection)


@settings(max_examples=40)
@given(damaged(ENVELOPE))
def test_no_envelope_raises_anything_but_a_contract_error(body):
    try:
        turn = check_completion(json.dumps(body), [FAN])
    except ContractError as error:
        assert error.violations and "crashed" not in str(error)
        return
    assert "crashed" not in str(turn.warnings)
    assert bool(turn.calls) == (turn.status == "calls")
    assert all(call.name == "fan" and call.arguments.get("speed", 0) <= 3 for call in turn.calls)
    assert turn.envelope.success is body["success"]


@settings(max_examples=40)
@given(damaged(FULL))
def test_a_field_is_kept_whole_or_else_dropped_and_reported(body):
    kept, flaws = validate(RESPONSE, body)
    paths = [mismatch.path for found in flaws.values() for mismatch in found]
    reported = {re.split(r"[.\[]", path)[1] for path in paths}
    assert kept == {name: value for name, value in body.items() if name not in reported}
    assert RESPONSE.accepts(body) == (not flaws) or "\\ud800" in json.dumps(body)


@settings(max_examples=20)
@given(damaged({name: FULL[name] for name in ("usage", "gate", "selection_trace")}), VALUES)
def test_a_malformed_field_hides_neither_a_flag_nor_a_refusal(others, junk):
    def reason(**changes):
        return check_response(reply(**others, **changes), REQUEST).reason

    flag = {"security_action": "quarantine", "request_id_sanitized": junk}
    assert reason(format_metrics=flag, fallback_used=True) == "screened"
    assert reason(safety={"selection_safe": False, "coverage_score": junk}) == "unsafe"
    assert reason(selected=[{"record_id": "x", "score": junk}]) == "unknown_record"


@settings(max_examples=20)
@given(st.data(), VALUES)
def test_an_unknown_key_at_any_depth_survives_the_models(data, value):
    body = copy.deepcopy(FULL)
    typed_map = body["safety"]["evidence_terms"]
    objects = [node for node, _ in slots(body) if isinstance(node, dict) and node is not typed_map]
    data.draw(st.sampled_from(objects))["x" + data.draw(st.text(max_size=5))] = value
    assert ContextResponse.from_dict(body).to_dict() == body
    assert check_response(body).response.to_dict() == body


WORDS = st.lists(st.sampled_from(["invoice", "total", "soup", ".", "\n", "\u8acb\u6c42", "x" * 90]))
PROSE = WORDS.map(" ".join) | st.text()


@settings(max_examples=40)
@given(
    st.lists(st.fixed_dictionaries({"text": PROSE}, optional={"title": PROSE}), max_size=6),
    st.integers(1, 60),
    st.fixed_dictionaries({}, optional={"autochunk": st.booleans(), "max_records": st.just(1)}),
)
def test_the_stand_in_is_lawful_on_any_input(records, room, options):
    records = [record | {"id": str(n)} for n, record in enumerate(records)]
    request = REQUEST | {"records": records, "budget": {"max_context_tokens": room, **options}}
    body = engine.select(request)
    assert CLAUSES.judge(Exchange.build(RESPONSE, body, request, stage=Stage.AUDIT)) == []
    assert body["outcome"] != "engaged" or tokens(body["rendered_context"]) <= room
