"""What reaches logs, and what never does."""

import logging
import subprocess
import sys
import traceback

import pytest

from needlepath_contract import NeedlepathError, Record, Task
from needlepath_generated import AuthenticatedClient
from needlepath_generated.api.context import select_context
from needlepath_generated.models import ContextRequest
from tests.support import CALL, KEY, LABEL, PRIVATE, REQUEST, answer, http


def leaks(secret):
    yield answer(selection_error=f"ValueError: {secret}", fallback_used=True)
    yield answer(selection_error=secret)
    yield answer(rendered_context=secret, selected=[{"record_id": secret, "excerpt": secret}])
    for name in ("outcome", "policy_version", "request_id", "tokens_before", "usage", "safety"):
        yield answer(**{name: secret})
    yield answer(safety={"evidence_terms": {secret: secret}, "fallback_reason": secret})
    yield answer(**{secret: secret}, selected=[{"record_id": "a", "kind": secret}])
    yield http(400, {"error": secret, "message": secret}, x_amzn_requestid=secret)
    yield http(200, secret.encode())
    yield http(302, location=f"/{secret}")
    yield [f"{secret}\r\n\r\n".encode(), None]
    yield [f"HTTP/1.1 200 OK\r\n{secret} bad\r\n\r\n".encode(), None]


@pytest.mark.parametrize("secret", [KEY, PRIVATE])
def test_a_server_cannot_get_a_secret_shown(connect, peer, caplog, secret):
    caplog.set_level(logging.DEBUG)
    for step in leaks(secret):
        client = connect(peer(step), max_retries=0)
        selection = client.try_select(**CALL)
        shown = [client, selection, selection.metadata(), selection.warnings, selection.response]
        try:
            client.select(**CALL)
        except NeedlepathError as error:
            attributes = vars(error) | ({"server_message": None} if secret == PRIVATE else {})
            shown += [error, attributes, traceback.format_exception(error)]
        assert secret not in repr(shown) + caplog.text


def test_models_do_not_show_text():
    assert PRIVATE not in repr([Record(text=PRIVATE, title=PRIVATE), Task(prompt=PRIVATE)])


def test_labels_are_shown(standin):
    assert LABEL in str(standin.client().operating_points())


def test_the_low_level_client_works_alone_and_hides_the_key(standin):
    standin.script(status=520, body="<html>")
    standin.script(fields={"novel": 1, "outcome": "novel"})
    with AuthenticatedClient(standin.url, token=KEY, httpx_args={"trust_env": False}) as client:
        body = ContextRequest.from_dict(REQUEST)
        assert select_context.sync_detailed(client=client, body=body).status_code == 520
        response = select_context.sync_detailed(client=client, body=body)
        assert (response.parsed.outcome, response.parsed["novel"]) == ("novel", 1)
        assert KEY not in repr(client) and PRIVATE not in repr([response, body])


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (http(402), "QuotaError"),
        (answer(selection_error="KeyError: x"), "selection_error (KeyError)"),
        (answer(policy_version="np-other"), f"policy np-other ran, but {LABEL} is pinned"),
        (answer(outcome="rerouted"), "outcome rerouted"),
    ],
)
def test_an_alarm_is_logged_once(connect, peer, caplog, step, words):
    client = connect(peer(answer(), step))
    for _ in range(5):
        client.try_select(**CALL)
    assert [words in record.getMessage() for record in caplog.records] == [True]


def test_an_operator_who_set_nothing_up_sees_alarms_and_pays_for_no_extras(peer):
    program = f"""
import sys
from needlepath_contract import Client
Client("k3y", "{peer(http(500)).url}", "p").try_select(text="x", task="x", budget=1)
extras = {{"starlette", "uvicorn", "ruamel", "yaml", "jsonschema", "opentelemetry"}}
print(*extras & sys.modules.keys())
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )
    assert "the original context is used" in done.stderr
    assert done.stdout == "\n"
