"""Configuration, and what goes on the wire."""

import asyncio
import copy
import datetime
import enum
import json
import math
import pickle
import sqlite3
from decimal import Decimal
from types import MappingProxyType
from uuid import UUID

import httpx
import pytest

import needlepath_contract
from needlepath_contract import (
    AdaptiveBudget,
    AsyncClient,
    Budget,
    Client,
    ConfigurationError,
    ContractError,
    InvalidRequestError,
    Record,
    RequestTooLargeError,
    Task,
)
from needlepath_generated.api.service import get_health
from tests.support import CALL, KEY, LABEL, ORIGINAL, PRIVATE, RECORDS, SELECTED, http, reply

GOOD = {"api_key": KEY, "base_url": "http://127.0.0.1:1", "operating_point": LABEL}


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"api_key": None}, "NEEDLEPATH_API_KEY"),
        ({"api_key": " "}, "NEEDLEPATH_API_KEY"),
        ({"api_key": f"{KEY}\nx"}, "line break"),
        ({"api_key": f"{KEY}\u00e9"}, "non-ASCII"),
        ({"operating_point": None}, "NEEDLEPATH_OPERATING_POINT"),
        ({"base_url": "http://staging.example"}, "use https"),
        ({"base_url": "http://127.0.0.1.example"}, "use https"),
        ({"base_url": "staging.example"}, "must be a URL"),
        ({"base_url": KEY}, "must be a URL"),
        ({"base_url": f"https://{KEY}@staging.example"}, "credentials"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": math.nan}, "timeout"),
        ({"max_retries": -1}, "max_retries"),
        ({"shadow": "false"}, "shadow"),
        ({"http_client": "x"}, "httpx"),
        ({"timeout": True}, "timeout"),
        ({"timeout": "3"}, "timeout"),
        ({"timeout": 86_401}, "timeout"),
        ({"max_request_bytes": 0}, "max_request_bytes"),
        ({"max_response_bytes": 1.5}, "max_response_bytes"),
        ({"operating_point": f"x{KEY}"}, "API key"),
        ({"circuit_breaker": None}, "circuit_breaker"),
        ({"on_call": "print"}, "on_call"),
        ({"on_call": asyncio.sleep}, "async"),
        ({"record_to": 5}, "record_to"),
        ({"record_to": "."}, "folder"),
        ({"record_to": f"{__file__}/calls.jsonl"}, "cannot make"),
        ({"ssl_context": False}, "ssl_context"),
        ({"ssl_context": False, "transport": httpx.MockTransport(print)}, "only one"),
    ],
)
def test_a_bad_setting_fails_at_construction(change, advice):
    with pytest.raises(ConfigurationError, match=advice) as caught:
        Client(**GOOD | change)
    assert KEY not in str(caught.value)


def test_each_client_refuses_the_others_httpx_client():
    for kind, own in ((Client, httpx.AsyncClient), (AsyncClient, httpx.Client)):
        with pytest.raises(ConfigurationError, match=f"^{kind.__name__} takes an httpx"):
            kind(**GOOD, http_client=own(verify=False))


def test_settings_come_from_the_environment(peer, monkeypatch):
    server = peer()
    monkeypatch.setenv("NEEDLEPATH_API_KEY", f" {KEY}\r\n")
    monkeypatch.setenv("NEEDLEPATH_OPERATING_POINT", LABEL)
    assert Client().base_url == "https://api.nextmoca.com"
    monkeypatch.setenv("NEEDLEPATH_BASE_URL", f"{server.url}/stage/")
    assert Client().select(**CALL).context == SELECTED
    assert server.seen[0].line == "POST /stage/v1/context/select HTTP/1.1"
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"


def test_only_what_was_given_is_sent(connect, peer):
    class Kind(enum.Enum):
        ERROR = "error"

    server = peer()
    budget = Budget(max_context_tokens=9, mode="adaptive", adaptive=AdaptiveBudget(3))
    extended = Record(text="d")
    extended["novel"] = (1, 2)
    records = [
        copy.deepcopy(Record(text="a")),
        Record(text="b", importance=0.0, kind=Kind.ERROR),
        MappingProxyType({"text": "c", "title": None}),
        extended,
    ]
    connect(server).select(
        records=records,
        task=Task(prompt="p"),
        budget=budget,
        render=False,
        extra_body={"later": {"x": 1}},
    )
    sent = server.seen[0].json
    assert len(sent.pop("request_id")) == 32
    assert sent == {
        "records": [
            {"id": "record-0", "text": "a"},
            {"id": "record-1", "text": "b", "importance": 0.0, "kind": "error"},
            {"id": "record-2", "text": "c", "title": None},
            {"id": "record-3", "text": "d", "novel": [1, 2]},
        ],
        "task": {"prompt": "p"},
        "budget": {
            "max_context_tokens": 9,
            "mode": "adaptive",
            "adaptive": {"initial_tokens": 3},
            "operating_point": LABEL,
        },
        "render": False,
        "later": {"x": 1},
    }
    assert not budget.operating_point


def test_a_rows_other_keys_are_not_sent_and_are_named_once(connect, standin, caplog):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    query = "select 7 as id, 'a' as text, x'00' as embedding"
    other = {"id": "b", "text": "b", "embedding": [math.nan], "ownerId": 5, KEY: 1}
    client = connect(standin)
    for _ in range(3):
        client.with_options().select(**CALL | {"records": [*database.execute(query), other]})
    database.close()
    assert standin.requests[0].json["records"] == [
        {"id": "7", "text": "a"},
        {"id": "b", "text": "b"},
    ]
    (line,) = caplog.messages
    assert (
        line.endswith(f"not sent: <{len(KEY)} characters>, embedding, ownerId")
        and "embedding" in other
    )


@pytest.mark.parametrize(("make", "name"), [(dict, 0), (Record, 2**70), (dict, UUID(int=7))])
def test_a_databases_types_are_sent_as_strings(connect, standin, make, name):
    at = datetime.datetime(2026, 1, 2, 3, 4, tzinfo=datetime.UTC)
    attributes = {"at": at, "on": [at.date()], "price": Decimal("4.10"), "by": UUID(int=1)}
    records = [RECORDS[0], make(id=name, text="Soup.", attributes=attributes)]
    task = Task("invoice", required_record_ids=[name])
    selection = connect(standin).select(records=records, task=task, budget=12)
    assert selection.applied and selection.excerpts[0].record_id == str(name)
    assert standin.requests[0].json["records"][1]["attributes"] == {
        "at": "2026-01-02T03:04:00+00:00",
        "on": ["2026-01-02"],
        "price": "4.10",
        "by": "00000000-0000-0000-0000-000000000001",
    }


@pytest.mark.parametrize("make", [dict, Record])
def test_none_is_left_out_where_the_spec_refuses_null(standin, make):
    record = make(**RECORDS[0], tags=None, kind=None, title=None)
    task, budget = Task("x", keywords=None), Budget(12, mode=None)
    standin.client().select(records=[record], task=task, budget=budget)
    sent = standin.requests[0].json
    assert sent["records"] == [RECORDS[0] | {"title": None}]
    assert sent["task"] == {"prompt": "x"} and "mode" not in sent["budget"]


def test_a_numeric_column_can_be_the_importance(connect, standin):
    connect(standin).select(**CALL | with_record(importance=Decimal("0.5")))
    assert standin.requests[0].json["records"][1]["importance"] == 0.5


def looped():
    attributes = {}
    attributes["self"] = attributes
    return attributes


def with_record(**fields):
    return {"records": [RECORDS[0], RECORDS[1] | fields]}


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (with_record(id=True), r"records\[1\].id: expected"),
        (with_record(kind="memo"), r"records\[1\].kind"),
        (with_record(importance=None), r"records\[1\].importance"),
        (with_record(importance=True), r"records\[1\].importance"),
        (with_record(importance=math.nan), r"records\[1\].importance.*nan"),
        (with_record(attributes={"x": [math.inf]}), r"records\[1\].attributes.x\[0\]"),
        (with_record(attributes={1: 2}), r"records\[1\].attributes"),
        (with_record(attributes={"when": object()}), r"records\[1\].attributes.when"),
        (with_record(attributes={"n": 2**64}), r"records\[1\].attributes.n"),
        (with_record(attributes=looped()), r"records\[1\].attributes: .* nested"),
        (with_record(source="\ud800"), r"records\[1\].source.*surrogate"),
        (with_record(tags="one"), r"records\[1\].tags"),
        ({"task": None}, "task"),
        ({"task": "\udfff"}, "task.prompt"),
        ({"budget": "4000"}, "budget.max_context_tokens"),
        ({"budget": True}, "budget.max_context_tokens"),
        ({"budget": 0}, "budget.max_context_tokens"),
        ({"request_id": 5}, "request_id"),
        ({"request_id": f"run-{KEY}"}, "request_id"),
        ({"render_format": "yaml"}, "render_format"),
        ({"extra_body": {"records": []}}, "extra_body: records"),
        ({"extra_body": {"task": "x"}}, "extra_body: task"),
        ({"extra_body": {"operating_point": "x"}}, "extra_body: operating_point"),
        ({"extra_body": ["x"]}, "extra_body: expected object"),
        ({"extra_body": {"later": looped()}}, "nested over 100 deep"),
        ({"shadow": "false"}, "shadow"),
        ({"operating_point": KEY}, "operating_point"),
        ({"operating_point": 8}, "operating_point"),
        ({"timeout": -1}, "timeout"),
    ],
)
def test_a_bad_request_names_its_field_and_loses_nothing(peer, change, field):
    server = peer()
    client = Client(KEY, server.url, LABEL)
    with pytest.raises(InvalidRequestError, match=field) as caught:
        client.select(**CALL | change)
    assert PRIVATE not in str(caught.value) and KEY not in str(caught.value)
    assert client.try_select(**CALL | change).context == ORIGINAL
    assert not server.seen


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({}, "neither"),
        ({"records": RECORDS, "text": "x"}, "both"),
        ({"records": "x"}, "records: expected array"),
        ({"records": [5]}, r"records\[0\]: expected object"),
        ({"records": [{"id": "a"}]}, r"records\[0\].text"),
        ({"records": [Record(text=b"x")]}, r"records\[0\].text"),
        ({"text": 5}, "text: expected string"),
    ],
)
def test_a_bad_context(context, message):
    with pytest.raises(InvalidRequestError, match=message):
        Client(**GOOD).select(**context, task="x", budget=5)


@pytest.mark.parametrize("padding", [0, 200_000])
def test_a_lone_surrogate_passes_through_try_select(connect, peer, padding):
    text = "x" * padding + "\ud83d"
    selection = connect(peer()).try_select(text=text, task="x", budget=5)
    assert selection.context == text and "text: " in str(selection.error)


def test_the_size_limit_counts_the_gateways_escaping(connect, peer):
    server = peer()
    client = connect(server)
    for text in ('"' * 1_700_000, "\n" * 2_200_000, "\u4e00" * 2_100_000, "a" * 6_290_000):
        selection = client.try_select(records=[Record(text=text)], task="x", budget=12)
        assert isinstance(selection.error, RequestTooLargeError) and selection.context == text
    assert not server.seen
    assert client.select(text="a" * 6_100_000, task="x", budget=12).context == SELECTED
    with pytest.raises(RequestTooLargeError):
        connect(server, max_request_bytes=20_000).select(text="a" * 20_000, task="x", budget=1)


def test_a_long_text_arrives_intact(connect, peer):
    server, text = peer(), 'a"\\\n\u00e9\U0001f9f5\x00' * 60_000
    connect(server).select(records=[RECORDS[0], {"id": "b", "text": text}], task="x", budget=12)
    assert server.seen[0].json["records"] == [RECORDS[0], {"id": "b", "text": text}]


def test_the_other_routes(connect, standin):
    client = connect(standin)
    selection = client.select(**CALL)
    accepted = client.report_outcome(selection.selection_id, task_success=False, task_latency_ms=3)
    assert (accepted.status, accepted.selection_id) == ("accepted", selection.selection_id)
    assert standin.requests[-1].json["task_success"] is False
    assert "stand-in" in client.health().service
    assert LABEL in [point.label for point in client.operating_points().operating_points]
    with pytest.raises(InvalidRequestError, match="task_success"):
        client.report_outcome("sel-1")
    for name in ("has space", "line\n", None):
        with pytest.raises(InvalidRequestError, match="selection_id"):
            client.report_outcome(name, task_success=True)


def test_the_other_routes_check_their_replies(connect, peer):
    client = connect(peer(http(200, {"status": 5, "selection_id": "x"})))
    for call in (client.health, client.operating_points):
        with pytest.raises(ContractError):
            call()
    client = connect(peer(http(500), http(202, {"status": "accepted", "selection_id": "x"})))
    assert client.report_outcome("x", context_sufficient=True).status == "accepted"
    with pytest.raises(ContractError, match="selection_id"):
        client.report_outcome("y", context_sufficient=True)


def test_a_callers_own_httpx_client(connect, peer):
    server = peer(http(307, location="/elsewhere"), lambda seen: http(200, seen.reply()))
    kind = httpx.AsyncClient if connect.is_async else httpx.Client
    own = kind(headers={"x-team": "a"}, follow_redirects=True, auth=("u", "p"), trust_env=False)
    client = connect(server, http_client=own)
    assert client.try_select(**CALL).error.status == 307
    assert client.select(**CALL).context == SELECTED
    assert server.seen[1].headers["x-team"] == "a"
    assert server.seen[1].headers["authorization"] == f"Bearer {KEY}"
    (client.aclose if connect.is_async else client.close)()
    assert not own.is_closed


def test_a_callers_own_transport(connect, peer):
    def handle(request):
        return httpx.Response(200, json=reply(request_id=json.loads(request.content)["request_id"]))

    assert connect(peer(), transport=httpx.MockTransport(handle)).select(**CALL).context == SELECTED


def test_every_export_exists():
    assert all(hasattr(needlepath_contract, name) for name in needlepath_contract.__all__)


def test_the_nearest_operating_point_wins(connect, peer):
    server = peer()
    client = connect(server)
    client.select(**CALL, operating_point="of-the-call")
    own = Budget(12, operating_point="of-the-budget")
    client.select(**CALL | {"budget": own}, operating_point="of-the-call")
    client.select(**CALL | {"budget": Budget(12, operating_point=None)})
    sent = [seen.json["budget"]["operating_point"] for seen in server.seen]
    assert sent == ["of-the-call", "of-the-budget", LABEL]


@pytest.mark.parametrize("name", [KEY, f"sel-{KEY}", "x" * 129, "a b"])
def test_an_unfit_selection_id_is_neither_kept_nor_sent(connect, peer, name):
    server = peer(lambda seen: http(200, seen.reply(), x_needlepath_selection_id=name))
    client = connect(server)
    assert client.select(**CALL).selection_id is None
    with pytest.raises(InvalidRequestError, match="selection_id"):
        client.report_outcome(name, task_success=True)


def test_an_outcome_report_takes_a_selection_and_extra_fields(connect, standin):
    client = connect(standin)
    selection = client.select(**CALL)
    client.report_outcome(selection, context_sufficient=False, extra_body={"later": 1})
    expected = {"selection_id": selection.selection_id, "context_sufficient": False, "later": 1}
    assert standin.requests[-1].json == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"error": "bad_request", "message": f"bad {PRIVATE}"}, f"bad {PRIVATE}"),
        (f" no {PRIVATE} for {KEY}\n".encode(), f"no {PRIVATE} for $NEEDLEPATH_API_KEY"),
        (b"", None),
    ],
)
def test_a_400_keeps_the_servers_message_out_of_sight(connect, peer, body, message):
    error = connect(peer(http(400, body))).try_select(**CALL).error
    assert error.server_message == message and PRIVATE not in f"{error} {error!r}"


def test_a_400_has_what_a_support_ticket_needs(connect, peer):
    ids = {"x-amzn-requestid": "66b53bf4-73c1-486c", "x-amz-apigw-id": "Ab+c/GhIAMEFx9w="}
    refusal = http(400, {"error": "too_many_records"}, x_request_id=PRIVATE, **ids)
    error = connect(peer(refusal)).try_select(**CALL, request_id="r-1").error
    error = pickle.loads(pickle.dumps(error))
    assert (error.code, error.request_id, error.gateway_ids) == ("too_many_records", "r-1", ids)
    assert all(name in str(error) for name in ("too_many_records", "r-1", *ids.values()))
    assert "operating point" not in str(error) and PRIVATE not in str(error)


@pytest.mark.parametrize(("status", "words"), [(403, "URL"), (302, "redirect"), (418, "failed")])
def test_what_a_status_means(connect, peer, status, words):
    assert words in str(connect(peer(http(status))).try_select(**CALL).error)


def test_leaving_the_with_block_closes_the_connection(peer):
    server = peer()
    with Client(KEY, server.url, LABEL) as client:
        client.select(**CALL)
    client.select(**CALL)
    assert len(server.sockets) == 2


def test_the_bindings_use_the_clients_own_key_and_connection(peer):
    server = peer(http(200, {"status": "ok"}))
    with Client(KEY, server.url, LABEL) as client:
        client.health()
        assert get_health.sync(client=client.with_options(api_key="other").bindings).status == "ok"
    assert server.seen[1].headers["authorization"] == "Bearer other" and len(server.sockets) == 1
