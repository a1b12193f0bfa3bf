"""The guardrail in a real LiteLLM proxy, between a client and a provider on loopback.

The proxy needs an environment of its own, and `redis-server` on the PATH. So pytest does not
collect this: run `make test-proxy`.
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
import redis

import tests.offline  # noqa: F401
from needlepath_contract.testing import StandIn
from tests.histories import FACT, anthropic_call, chat_call, filler, history, responses_call
from tests.integrations.provider import provide
from tests.integrations.scripts import ORIGINAL
from tests.support import ROOT, Peer

MASTER_KEY = "sk-proxy-test-0123456789abcdef0123456789"
ROUTES = {
    "/v1/chat/completions": ("gpt", "messages", chat_call),
    "/v1/messages": ("claude", "messages", anthropic_call),
    "/v1/responses": ("gpt", "input", responses_call),
}


# A callback for the proxy, which writes down what LiteLLM's own loggers are told of guardrails.
LOGGER = """
import json
from litellm.integrations.custom_logger import CustomLogger

class Logger(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        with open("log.jsonl", "a") as log:
            print(json.dumps(kwargs["standard_logging_object"]["guardrail_information"]), file=log)

logger = Logger()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def config(provider, redis_port):
    """The guardrail as the manual gives it, and two models at the provider."""
    manual = (ROOT / "docs/frameworks.md").read_text("utf-8")
    (guardrails,) = re.findall(r"^```yaml\n(.*?)^```", manual, re.M | re.S)
    guardrails, found = re.subn(r"redis://\S+", f"redis://127.0.0.1:{redis_port}", guardrails)
    assert found == 1
    gpt = {"model": "openai/gpt-4o", "api_base": f"{provider.url}/v1", "api_key": "unused"}
    claude = {"model": "anthropic/claude-sonnet-4-5", "api_base": provider.url, "api_key": "unused"}
    models = [
        {"model_name": "gpt", "litellm_params": gpt},
        {"model_name": "claude", "litellm_params": claude},
    ]
    settings = "litellm_settings: {callbacks: [guardrail_log.logger]}"
    return f"{guardrails}model_list: {json.dumps(models)}\n{settings}\n"


@pytest.fixture(scope="module")
def service():
    with StandIn() as server:
        yield server


@pytest.fixture(scope="module")
def provider():
    with contextlib.closing(Peer(provide)) as peer:
        yield peer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("proxy")


@pytest.fixture(scope="module")
def redis_port(folder):
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder) as process:
        yield port
        process.terminate()


@pytest.fixture(scope="module")
def proxy(service, provider, redis_port, folder):
    (folder / "config.yaml").write_text(config(provider, redis_port))
    (folder / "guardrail_log.py").write_text(LOGGER)
    (folder / "log.jsonl").touch()
    port = free_port()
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


def log_after(folder, start, count):
    """The next `count` entries. The proxy logs a request after it has replied."""
    deadline = time.monotonic() + 30
    while len(lines := (folder / "log.jsonl").read_text().splitlines()) < start + count:
        assert time.monotonic() < deadline, "the proxy did not log the request"
        time.sleep(0.1)
    return [entry for line in lines[start:] for entry in json.loads(line)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_each_route(proxy, service, provider, redis_port, folder, route, stream):
    model, field, call = ROUTES[route]
    messages = history(f"{ORIGINAL}\n{filler(6000, seed=9)}\n{route} {stream}", call)
    body = {"model": model, field: messages, "stream": stream}
    if field == "messages":
        body["max_tokens"] = 10
    cache = redis.Redis("127.0.0.1", redis_port)
    asked, cached = len(service.requests), cache.dbsize()
    logged = len((folder / "log.jsonl").read_text().splitlines())

    for _ in range(2):
        reply = proxy.post(route, json=body)
        assert reply.status_code == 200 and "Done." in reply.text, reply.text

    *_, first, second = (seen.json for seen in provider.seen if seen.body)
    assert first[field] == second[field]
    sent = json.dumps(first)
    assert FACT in sent and "Mallory" not in sent and "guardrail" not in sent
    assert len(service.requests) == asked + 1 and cache.dbsize() > cached

    entries = log_after(folder, logged, 2)
    assert {entry["guardrail_status"] for entry in entries} == {"guardrail_flagged", "success"}
    assert "messages_changed" in str(entries) and "invoice" not in str(entries)
