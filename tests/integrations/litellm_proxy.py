"""The guardrail in a real LiteLLM proxy, between a client and a provider on loopback.

The proxy needs an environment of its own, so pytest does not collect this: run `make test-proxy`.
"""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from needlepath_contract.testing import StandIn
from tests.histories import FACT, anthropic_call, chat_call, history, responses_call
from tests.integrations.provider import provide
from tests.integrations.scripts import ORIGINAL
from tests.support import ROOT, Peer

MASTER_KEY = "sk-proxy-test-0123456789abcdef0123456789"
ROUTES = {
    "/v1/chat/completions": ("gpt", "messages", chat_call),
    "/v1/messages": ("claude", "messages", anthropic_call),
    "/v1/responses": ("gpt", "input", responses_call),
}


def config(provider):
    """The guardrail as the manual gives it, and two models at the provider."""
    manual = (ROOT / "docs/agents.md").read_text("utf-8")
    (guardrails,) = re.findall(r"^```yaml\n(.*?)^```", manual, re.M | re.S)
    gpt = {"model": "openai/gpt-4o", "api_base": f"{provider.url}/v1", "api_key": "unused"}
    claude = {"model": "anthropic/claude-sonnet-4-5", "api_base": provider.url, "api_key": "unused"}
    models = [
        {"model_name": "gpt", "litellm_params": gpt},
        {"model_name": "claude", "litellm_params": claude},
    ]
    return f"{guardrails}model_list: {json.dumps(models)}\n"


@pytest.fixture(scope="module")
def service():
    with StandIn() as server:
        yield server


@pytest.fixture(scope="module")
def provider():
    with contextlib.closing(Peer(provide)) as peer:
        yield peer


@pytest.fixture(scope="module")
def proxy(service, provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    (folder / "config.yaml").write_text(config(provider))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {
        "LITELLM_MASTER_KEY": MASTER_KEY,
        "NEEDLEPATH_API_KEY": service.api_key,
        "NEEDLEPATH_BASE_URL": service.url,
    }
    program = Path(sys.executable).with_name("litellm")
    command = [program, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    headers = {"authorization": f"Bearer {MASTER_KEY}"}
    with (
        subprocess.Popen(command, cwd=folder, env=environment) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60) as client,
    ):
        try:
            wait_until_ready(process, client)
            yield client
        finally:
            process.terminate()


def wait_until_ready(process, client):
    deadline = time.monotonic() + 300
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if client.get("/health/liveliness").is_success:
                return
        time.sleep(0.2)
    pytest.fail("the proxy did not start")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_the_provider_gets_the_trimmed_result(proxy, service, provider, route, stream):
    model, field, call = ROUTES[route]
    messages = history(f"{ORIGINAL}\n{route} {stream}", call)
    body = {"model": model, field: messages, "stream": stream}
    if field == "messages":
        body["max_tokens"] = 10
    asked_before = len(service.requests)

    for _ in range(2):
        reply = proxy.post(route, json=body)
        assert reply.status_code == 200 and "Done." in reply.text, reply.text

    *_, first, second = (seen.json.get(field) for seen in provider.seen if seen.body)
    assert first == second
    sent = json.dumps(first)
    assert FACT in sent and "Trimmed" in sent and "Mallory" not in sent
    assert len(service.requests) == asked_before + 1
