"""The model gets all of the caller's text, a selection that passed the table, or the notice."""

import contextlib
import dataclasses
import json
import math
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import needlepath_contract as np
from needlepath_contract._contract.choice import NOTICE
from tests.layouts import MARKER, SOMEONE_ELSES
from tests.support import (
    CALL,
    KEY,
    LABEL,
    ORIGINAL,
    PRIVATE,
    RECORDS,
    REQUEST,
    SELECTED,
    Peer,
    answer,
    http,
    reply,
)

FOREIGN = SOMEONE_ELSES["fifteen words"]
CLEANED = f"{SELECTED} {MARKER}"
QUARANTINE = {"format_metrics": {"security_action": "quarantine"}}
ESCALATED = {"outcome": "escalated", "rendered_context": "", "records_selected": 0, "selected": []}


@dataclasses.dataclass
class Doc:
    text: str


class Frame:
    """Like a data frame, this iterates over the names of its columns."""

    columns = ("text", "title")

    def __iter__(self):
        return iter(self.columns)


UNREADABLE = [
    {"records": [Doc(text=PRIVATE)]},
    {"records": [SimpleNamespace(page_content=PRIVATE, metadata={})]},
    {"records": [{"role": "user", "content": PRIVATE}]},
    {"records": [*RECORDS, {"text": {"body": PRIVATE}}]},
    {"records": [*RECORDS, None]},
    {"records": [np.Record(text=b"a")]},
    {"records": [{"text": "a", "title": ["b"]}]},
    {"records": {"a": PRIVATE}},
    {"records": Frame()},
    {"records": RECORDS, "text": b"a"},
    {"text": b"a"},
    {},
]


@pytest.mark.parametrize("context", UNREADABLE, ids=range(len(UNREADABLE)))
def test_try_select_never_gives_part_of_a_context(peer, caplog, context):
    server = peer()
    client = np.Client(KEY, server.url, LABEL)
    with pytest.raises(np.InvalidRequestError, match="original=") as caught:
        client.try_select(**context, task="x", budget=5)
    assert PRIVATE not in str(caught.value) and not caplog.records

    selection = client.try_select(**context, task="x", budget=5, original="all of it")
    assert (selection.context, type(selection.error)) == ("all of it", np.InvalidRequestError)
    assert not server.seen


def test_an_original_that_is_no_string_is_not_replaced_by_the_default(connect, peer):
    with pytest.raises(np.InvalidRequestError, match="original: expected string, found list"):
        connect(peer()).try_select(**CALL, original=["system prompt"])
    with pytest.raises(np.InvalidRequestError, match="original: expected string, found list"):
        np.check_response(reply(), original=["system prompt"])


@pytest.mark.parametrize(
    ("context", "whole"),
    [
        ({"records": ["a", np.Record(text="b"), {"text": "c"}]}, "a\n\nb\n\nc"),
        ({"records": []}, ""),
        ({"records": "a"}, "a"),
        ({"records": np.Record(text="a")}, "a"),
        ({"records": ["a"], "text": "b"}, "a\n\nb"),
        ({"records": [{"text": "a", "title": 2026}, {"text": "b", "title": ""}]}, "2026\na\n\nb"),
        (
            {"records": [np.Record("418", title="Invoice A"), np.Record("96", title="Invoice B")]},
            "Invoice A\n418\n\nInvoice B\n96",
        ),
    ],
)
def test_the_default_original_is_whole(peer, context, whole):
    for step in (http(500), answer(**ESCALATED)):
        client = np.Client(KEY, peer(step).url, LABEL)
        assert client.try_select(**context, task="x", budget=5).context == whole


def test_a_string_is_sent_as_a_record(connect, peer):
    server = peer()
    assert connect(server).select(**CALL | {"records": [ORIGINAL]}).context == SELECTED
    assert server.seen[0].json["records"] == [{"text": ORIGINAL, "id": "record-0"}]


SCREENED = [
    {"outcome": "sanitized_fallback", "fallback_used": True},
    {"outcome": "blocked"},
    {"format_metrics": {"security_action": "block"}},
    {"security_action": "quarantine"},
    {**QUARANTINE, "outcome": "stood_down", "fallback_used": True},
    {**QUARANTINE, "outcome": "escalated", "records_selected": 0},
    {**QUARANTINE, "outcome": "brand_new"},
    {**QUARANTINE, "selection_error": "KeyError: x"},
    {**QUARANTINE, "selected": [{"record_id": "someone-elses"}], "tokens_after": 999},
]


@pytest.mark.parametrize("changes", SCREENED, ids=str)
def test_a_screened_reply_never_gives_the_original(peer, changes):
    for rendered, reason, context in [
        (CLEANED, "screened", CLEANED),
        (f"{ORIGINAL} {MARKER}", "screened", f"{ORIGINAL} {MARKER}"),
        (" \n", "withheld", NOTICE),
        (FOREIGN, "withheld", NOTICE),
    ]:
        fields = changes | {"rendered_context": rendered}
        client = np.Client(KEY, peer(answer(**fields)).url, LABEL)
        for selection in (client.select(**CALL), np.check_response(reply(**fields), REQUEST)):
            assert (selection.context, selection.reason) == (context, reason)
            assert selection.applied and selection.screened
        shadow = client.select(**CALL, shadow=True)
        assert (shadow.context, shadow.reason, shadow.screened) == (ORIGINAL, reason, True)


@pytest.mark.parametrize(
    ("changes", "context"),
    [
        ({"engine_latency_ms": ...}, CLEANED),
        ({"tokens_before": "30", "fallback_used": None}, CLEANED),
        ({"reduction_ratio": math.nan, "tokens_before": math.inf}, CLEANED),
        ({"rendered_context": "\u200b\ufeff", "tokens_after": ...}, NOTICE),
        ({"rendered_context": ...}, NOTICE),
        ({"rendered_context": [CLEANED]}, NOTICE),
    ],
)
def test_a_screened_reply_that_breaks_the_contract(connect, peer, caplog, changes, context):
    fields = {"outcome": "sanitized_fallback", "rendered_context": CLEANED} | changes
    client = connect(peer(answer(**fields)))
    with pytest.raises(np.ContractError):
        client.select(**CALL)
    selection = client.try_select(**CALL)
    assert (selection.context, type(selection.error)) == (context, np.ContractError)
    assert selection.screened and selection.applied and selection.response is None
    assert "the screened context is used" in caplog.text and "original" not in caplog.text


def test_a_screened_reply_with_a_number_too_long_to_read(connect, peer):
    def step(seen):
        body = json.dumps(seen.reply(outcome="blocked", serial=777))
        return http(200, body.replace(": 777}", f": {'7' * 5000}}}").encode())

    assert connect(peer(step)).try_select(**CALL).context == SELECTED


@pytest.mark.parametrize(
    "later", [http(503), None, http(400), answer(), answer(**ESCALATED), answer(outcome=...)]
)
def test_no_later_attempt_undoes_a_screened_reply(connect, peer, later):
    def screened(seen):
        fields = {"outcome": "sanitized_fallback", "rendered_context": CLEANED, "tokens_after": ...}
        return http(503, seen.reply(**fields))

    selection = connect(peer(screened, later), max_retries=1).try_select(**CALL)
    assert (selection.context, selection.reason, selection.attempts) == (CLEANED, "screened", 2)
    assert selection.response is None and PRIVATE not in selection.excerpts[0].text


def test_a_refusal_that_says_blocked_is_screened_too(connect, peer):
    server = peer(lambda seen: http(422, seen.reply(outcome="blocked", rendered_context="")))
    selection = connect(server).try_select(**CALL)
    assert (selection.context, selection.error.status) == (NOTICE, 422)


@pytest.mark.parametrize(
    ("sent", "echo", "context"),
    [("r-1", "r-2", ORIGINAL), ("r-1", ..., ORIGINAL), (None, "r-2", ORIGINAL)]
    + [(None, echo, SELECTED) for echo in ("", ...)],
)
def test_only_a_reply_to_this_request_can_screen_it(connect, peer, sent, echo, context):
    server = peer(answer(outcome="blocked", request_id=echo))
    selection = connect(server).try_select(**CALL, request_id=sent)
    assert (selection.context, selection.screened) == (context, context == SELECTED)


def test_a_withheld_context_is_one_logged_line_that_claims_no_saving(connect, peer, caplog):
    client = connect(peer(answer(outcome="sanitized_fallback", rendered_context="")))
    selection = client.select(**CALL)
    assert len(selection.context.splitlines()) == 1 and selection.tokens_saved == 0
    assert ["is withheld" in record.getMessage() for record in caplog.records] == [True]


@pytest.mark.parametrize(
    ("rendered", "reason"),
    [
        (FOREIGN, "foreign_text"),
        ("x" * 1_000_000, "no_saving"),
        (ORIGINAL, "no_saving"),
        (ORIGINAL[:-1], "selected"),
    ],
    ids=range(4),
)
def test_a_selection_is_shorter_than_the_original_and_drawn_from_it(
    connect, peer, rendered, reason
):
    selection = connect(peer(answer(rendered_context=rendered))).select(**CALL, original="mine")
    assert selection.reason == reason
    assert selection.context == (rendered if reason == "selected" else "mine")
    assert np.check_response(reply(rendered_context=rendered), REQUEST).reason == reason


def test_foreign_text_is_a_warning_and_a_log_line(connect, peer, caplog):
    selection = connect(peer(answer(rendered_context=FOREIGN))).select(**CALL)
    assert [warning.clause for warning in selection.warnings] == ["render/from-the-input"]
    assert "never sent" in caplog.text and "deposit" not in caplog.text


@pytest.mark.parametrize(
    "request_", [None, {"request_id": "r-1"}, REQUEST | {"records": [RECORDS[0], {"text": 5}]}]
)
def test_check_response_has_no_context_to_make_up(request_):
    selection = np.check_response(reply(**ESCALATED), request_)
    assert selection.reason == "escalated" and "<unknown>" in repr(selection)
    for name in ("context", "excerpts"):
        with pytest.raises(np.ConfigurationError, match=r"request=.*original="):
            getattr(selection, name)
    assert np.check_response(reply(**ESCALATED), request_, original="mine").context == "mine"
    assert np.check_response(reply(), request_).context == SELECTED


def test_shadow_for_one_call(connect, peer):
    server = peer()
    live, shadow = connect(server), connect(server, shadow=True)
    assert live.try_select(**CALL, shadow=True).context == ORIGINAL
    assert live.try_select(**CALL).context == SELECTED
    assert shadow.select(**CALL, shadow=False).context == SELECTED
    assert not any("shadow" in seen.json for seen in server.seen)


@pytest.mark.parametrize(
    ("keyword", "advice"),
    [
        ("api_key", "with_options"),
        ("orignal", "extra_body"),
        ("timout", "extra_body"),
        ("autochunk", "inside Budget"),
        ("required_record_ids", "inside Task"),
    ],
)
def test_an_unknown_keyword_is_a_type_error_and_nothing_is_sent(connect, peer, keyword, advice):
    server = peer()
    client = connect(server)
    for method in (client.select, client.try_select):
        with pytest.raises(TypeError, match=f"{keyword}.*{advice}") as caught:
            method(**CALL, **{keyword: KEY})
        assert KEY not in str(caught.value)
    with pytest.raises(TypeError, match=keyword):
        client.report_outcome("sel-1", task_success=True, **{keyword: None})
    assert not server.seen


# The promise itself.

TEXTS = st.sampled_from([record["text"] for record in RECORDS] + ["418", "", "\ud800"])
JUNK = st.sampled_from([None, 5, math.nan, b"bytes", ["list"], {"k": "v"}, Doc("a"), True])
TITLES = st.sampled_from(["Invoice A total", None])
FIELDS = st.fixed_dictionaries({"text": TEXTS}, optional={"title": TITLES, "id": st.just("a")})
GOOD_RECORDS = TEXTS | FIELDS | FIELDS.map(lambda fields: np.Record(**fields))
ODD_RECORDS = JUNK | st.builds(
    lambda fields, name, value: fields | {name: value},
    FIELDS,
    st.sampled_from(["text", "id", "importance", "attributes"]),
    JUNK,
)
ARGUMENTS = st.just({"records": RECORDS}) | st.one_of(
    st.fixed_dictionaries({"records": st.lists(GOOD_RECORDS, max_size=4)}),
    st.fixed_dictionaries({"records": st.lists(GOOD_RECORDS | ODD_RECORDS, max_size=4)}),
    st.fixed_dictionaries({"text": TEXTS | JUNK}),
    st.fixed_dictionaries(
        {"records": st.just(RECORDS)},
        optional=dict.fromkeys(("task", "budget", "request_id", "extra_body"), JUNK),
    ),
)
VALUES = st.sampled_from([..., None, "", 0, 1, 30, -1, True, "true", [], {}, 10**400])
CHANGES = st.fixed_dictionaries(
    {
        "rendered_context": st.sampled_from([SELECTED, CLEANED, FOREIGN, " ", ORIGINAL, 5, ...]),
        "outcome": st.just("engaged")
        | st.sampled_from(["stood_down", "escalated", "sanitized_fallback", "blocked", "new", ...]),
        "format_metrics": st.sampled_from([..., ..., {}, QUARANTINE["format_metrics"], "x"]),
    }
)
DAMAGE = st.dictionaries(
    st.sampled_from([*reply(rendered_context=...), "safety", "selection_error"]), VALUES, max_size=2
)


def texts_of(arguments):
    """Every text and title in the arguments, or None if one of the texts cannot be read."""
    found = []
    for record in arguments.get("records", [arguments]):
        fields = record.to_dict() if isinstance(record, np.Record) else record
        fields = {"text": fields} if isinstance(fields, str) else fields
        if not isinstance(fields, dict) or not isinstance(fields.get("text"), str):
            return None
        found += [fields.get("title") or "", fields["text"]]
    return found


@pytest.fixture(scope="module")
def scripted():
    with (
        contextlib.closing(Peer()) as server,
        np.Client(KEY, server.url, LABEL, max_retries=0, circuit_breaker=False) as client,
    ):
        yield server, client


@settings(max_examples=250)
@given(ARGUMENTS, CHANGES, DAMAGE, st.sampled_from([200] * 9 + [503]), st.booleans())
def test_the_promise(scripted, arguments, changes, damage, status, shadow):
    server, client = scripted
    server.steps[:] = [lambda seen: http(status, seen.reply(**changes | damage))]
    server.seen.clear()
    texts = texts_of(arguments)
    try:
        selection = client.try_select(**{"task": "x", "budget": 12} | arguments, shadow=shadow)
    except np.InvalidRequestError:
        assert texts is None and not server.seen
        return

    sent = server.seen[0].json if server.seen else None
    body = server.seen[0].reply(**changes | damage) if sent else {}
    flagged = body.get("outcome") in ("sanitized_fallback", "blocked") or "quar" in json.dumps(body)
    echo = body.get("request_id")
    screened = flagged and (
        echo == sent["request_id"] if "request_id" in sent else echo in ("", None)
    )
    rendered = body.get("rendered_context")
    assert selection.screened == screened

    if screened and not shadow:
        assert selection.context in (rendered, NOTICE) and selection.context.strip()
        assert selection.context != FOREIGN
    elif selection.applied:
        assert not shadow and status == 200 and selection.error is None
        assert selection.context == rendered != FOREIGN and rendered.strip()
        assert echo == sent.get("request_id", "")
        assert body["outcome"] not in ("stood_down", "escalated") and not body["fallback_used"]
        assert body["tokens_after"] < body["tokens_before"] and body["records_selected"] > 0
        assert not body.get("selection_error")
        assert len(rendered) < sum(len(text) + 2 for text in texts)
    else:
        assert selection.context.replace("\n", "") == "".join(texts)
