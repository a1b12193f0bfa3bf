"""Clients made from other clients: `with_options`, deep copies and pickles."""

import asyncio
import copy
import inspect
import pickle
import ssl

import httpx
import pytest

import needlepath_contract as np
from tests.support import CALL, KEY, LABEL, ORIGINAL, SELECTED, answer, http

KINDS = [np.Client, np.AsyncClient]


def select(client):
    result = client.select(**CALL)
    return asyncio.run(result) if inspect.isawaitable(result) else result


def test_a_hundred_tenants_share_one_connection(connect, peer):
    server = peer()
    client = connect(server)
    for number in range(100):
        tenant = client.with_options(api_key=f" key-{number}\n", operating_point=f"p{number}")
        tenant.select(**CALL)
        (tenant.aclose if connect.is_async else tenant.close)()
    client.select(**CALL)
    sent = [(s.headers["authorization"], s.json["budget"]["operating_point"]) for s in server.seen]
    assert sent == [(f"Bearer key-{n}", f"p{n}") for n in range(100)] + [(f"Bearer {KEY}", LABEL)]
    assert len(server.sockets) == 1


def test_each_option_changes_the_copy_alone(connect, peer):
    server = peer(answer(), answer(), http(503), lambda seen: [])
    client = connect(server, shadow=True, timeout=600)
    assert client.with_options(shadow=False).select(**CALL).context == SELECTED
    assert client.with_options().select(**CALL).context == ORIGINAL
    assert client.with_options(max_retries=0).try_select(**CALL).attempts == 1
    assert type(client.with_options(timeout=0.2).try_select(**CALL).error) is np.RequestTimeoutError
    inner = getattr(client, "client", client)
    assert (inner.shadow, inner.timeout, inner.max_retries) == (True, 600, 2)


@pytest.mark.parametrize(
    "option",
    [
        {"api_key": None},
        {"api_key": ""},
        {"api_key": "a\nb"},
        {"operating_point": ""},
        {"operating_point": KEY},
        {"shadow": "no"},
        {"timeout": 0},
        {"max_retries": -1},
    ],
)
def test_a_bad_option_is_refused(option, monkeypatch):
    monkeypatch.setenv("NEEDLEPATH_API_KEY", KEY)  # An empty tenant key must not fall back on it.
    with pytest.raises(np.ConfigurationError):
        np.Client(KEY, "http://127.0.0.1:1", LABEL).with_options(**option)


@pytest.mark.parametrize("kind", KINDS)
def test_a_deep_copy_works_whatever_the_key(kind, peer):
    client = kind(KEY, peer().url, LABEL, on_call=lambda selection: None)
    select(client)
    twin = copy.deepcopy({"client": client})["client"]
    assert twin is not client and select(twin).context == SELECTED


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_keeps_the_settings_and_holds_no_key(kind, peer, monkeypatch, tmp_path):
    monkeypatch.setenv("NEEDLEPATH_API_KEY", f"{KEY}\n")
    server, path = peer(), tmp_path / "calls.jsonl"
    client = kind(KEY, server.url, LABEL, timeout=77, record_to=path).with_options(shadow=True)
    select(client)
    data = pickle.dumps(client)
    assert KEY.encode() not in data and pickle.loads(data).timeout == 77
    selection = select(pickle.loads(data))
    assert (selection.reason, selection.context) == ("selected", ORIGINAL)
    assert server.seen[1].headers["authorization"] == f"Bearer {KEY}"
    assert len(path.read_text().splitlines()) == 2

    monkeypatch.delenv("NEEDLEPATH_API_KEY")
    with pytest.raises(np.ConfigurationError, match="NEEDLEPATH_API_KEY"):
        pickle.loads(data)


@pytest.mark.parametrize("kind", KINDS)
def test_what_cannot_be_pickled_says_why(kind, monkeypatch):
    settings = (KEY, "https://127.0.0.1:1", LABEL)
    with pytest.raises(np.ConfigurationError, match="NEEDLEPATH_API_KEY"):
        pickle.dumps(kind(*settings))
    monkeypatch.setenv("NEEDLEPATH_API_KEY", KEY)
    with pytest.raises(np.ConfigurationError, match="NEEDLEPATH_API_KEY"):
        pickle.dumps(kind(*settings).with_options(api_key="a-tenants-key"))
    own = {"ssl_context": ssl.create_default_context(), "transport": httpx.MockTransport(print)}
    for name, part in own.items():
        with pytest.raises(np.ConfigurationError, match=name):
            pickle.dumps(kind(*settings, **{name: part}))
