"""The generated client and models, as a user's program and its type checker see them."""

import asyncio
import json
import pickle
import subprocess
import sys

import httpx
import pytest

from needlepath_contract import Budget, Record
from needlepath_generated import AuthenticatedClient, Client
from needlepath_generated.api.service import get_health
from tests.spec.specs import TIMEOUT
from tests.support import CALL, KEY, ROOT, http

HEALTHY = http(200, {"status": "ok"})


def derive(client):
    return (
        client.with_headers({"x-team": "b"}).with_cookies({"c": "1"}).with_timeout(httpx.Timeout(3))
    )


@pytest.mark.parametrize("is_supplied", [False, True])
def test_a_derived_client_leaves_the_original_alone(peer, stack, is_supplied):
    server, headers = peer(HEALTHY), {"X-Team": "a"}
    client = AuthenticatedClient(server.url, KEY, headers=headers)
    if is_supplied:
        settings = {"base_url": server.url, "timeout": 10}
        own_headers = headers | {"Authorization": f"Bearer {KEY}"}
        client.set_httpx_client(httpx.Client(headers=own_headers, **settings))
    get_health.sync(client=stack.enter_context(client))

    derived = derive(client)
    stack.callback(derived.get_httpx_client().close)
    get_health.sync(client=derived)
    get_health.sync(client=client)
    sent = [(seen.headers["x-team"], seen.headers.get("cookie")) for seen in server.seen]
    assert sent == [("a", None), ("b", "c=1"), ("a", None)]
    assert all(seen.headers["authorization"] == f"Bearer {KEY}" for seen in server.seen)
    assert [each.get_httpx_client().timeout.read for each in (client, derived)] == [10, 3]
    assert headers == {"X-Team": "a"} and KEY not in repr(derived)


@pytest.mark.parametrize("is_supplied", [False, True])
def test_a_derived_client_keeps_the_transport(peer, is_supplied):
    server = peer()
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json={"status": "mocked"}))
    if is_supplied:
        client = Client(server.url)
        client.set_httpx_client(httpx.Client(base_url=server.url, transport=transport))
        client.set_async_httpx_client(httpx.AsyncClient(base_url=server.url, transport=transport))
    else:
        client = Client(server.url, httpx_args={"transport": transport})
    assert get_health.sync(client=derive(client)).status == "mocked"
    assert asyncio.run(get_health.asyncio(client=derive(client))).status == "mocked"
    assert not server.sockets


def test_the_key_is_not_written_into_the_callers_headers(peer):
    server, headers = peer(HEALTHY), {"authorization": "stale"}
    with AuthenticatedClient(server.url, KEY, headers=headers) as client:
        get_health.sync(client=client)
        assert KEY not in repr(client) and headers == {"authorization": "stale"}
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_repr_hides_only_what_can_hold_record_text(standin):
    client = standin.client()
    assert repr(client.operating_points()).count("label='np-2026-") == 7
    assert "status='ok'" in repr(client.health())
    budget = Budget(max_context_tokens=9, operating_point="np-next", mode="fixed")
    assert (
        repr(budget) == "BudgetSpec(max_context_tokens=9, operating_point='np-next', mode='fixed')"
    )
    record = Record(text="secret", id="a", keywords=["secret"], attributes={"secret": 1})
    record["later"] = "secret"
    assert "id='a'" in repr(record) and "secret" not in repr(record)
    shown = repr(client.select(**CALL).response)
    assert "outcome='engaged'" in shown and "policy_version='np-" in shown and "score=" in shown
    assert "A-1002" not in shown
    assert KEY not in repr(Budget(max_context_tokens=9, operating_point=KEY))


def test_a_copy_of_a_model_still_knows_what_is_absent():
    assert pickle.loads(pickle.dumps(Record("a"))).to_dict() == {"text": "a"}


PROGRAM = """
import httpx

from needlepath_contract import Budget, Client, Record, Task
from needlepath_generated import AuthenticatedClient
from needlepath_generated.api.context import select_context
from needlepath_generated.models import AdaptiveBudget, ContextRequest, ContextResponse

record = Record(text="a", kind="tool_result", tags=["b"], attributes={"c": 1})
record["later"] = True
budget = Budget(max_context_tokens=5, adaptive=AdaptiveBudget(initial_tokens=1))
request = ContextRequest(records=[record, Record("a")], task=Task(prompt="b"), budget=budget)
same: ContextRequest = ContextRequest.from_dict(request.to_dict())

low = AuthenticatedClient(base_url="http://127.0.0.1", token="key", timeout=httpx.Timeout(1))
derived: AuthenticatedClient = low.with_headers({"a": "b"}).with_timeout(httpx.Timeout(2))
with AuthenticatedClient("http://127.0.0.1", "key", headers={"a": "b"}) as opened:
    parsed = select_context.sync(client=opened, body=request)
if isinstance(parsed, ContextResponse):
    saved: int = parsed.tokens_saved

client = Client()
context: str = client.select(records=[record], task="b", budget=5, render_format="hybrid").context
select_context.sync(client=client.bindings, body=request)

Record(text=5)  # wrong
Record(text="a", kind="memo")  # wrong
AuthenticatedClient(base_url="http://127.0.0.1")  # wrong
client.select(records=[record], task="b", budget=5, render_format="fancy")  # wrong
"""


def test_a_type_checker_finds_the_mistakes_and_nothing_else(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    settings = {"typeCheckingMode": "strict", "extraPaths": [str(ROOT), str(ROOT / "generated")]}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    options = ["--level=error", "--pythonpath", sys.executable]
    command = [sys.executable, "-m", "basedpyright", *options, "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT)

    errors = [line for line in done.stdout.splitlines() if " error: " in line]
    flagged = {int(line.partition("program.py:")[2].split(":")[0]) for line in errors}
    lines = enumerate(PROGRAM.splitlines(), start=1)
    assert flagged == {number for number, line in lines if "# wrong" in line}, done.stdout
