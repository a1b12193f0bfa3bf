"""The shared cache in a real Redis. `make test-redis` runs this, and needs `redis-server`."""

import asyncio
import json
import multiprocessing
import pickle
import signal
import socket
import subprocess
import time
from types import SimpleNamespace

import pytest
import redis
import redis.asyncio

from needlepath_contract import Client, ConfigurationError, Trimmer
from tests.agents.test_memory import wait_until
from tests.histories import FACT, PAGE, TAINTED, history, last_output, many_results, page
from tests.support import KEY, LABEL, ROOT

PASSWORD = "hunter2-redis"


@pytest.fixture
def server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = f"--bind 127.0.0.1 --port {port} --requirepass {PASSWORD} --dir {tmp_path}"
    with subprocess.Popen(["redis-server", *options.split()], stdout=subprocess.PIPE) as process:
        assert any(b"Ready to accept" in line for line in process.stdout)
        url = f"redis://:{PASSWORD}@127.0.0.1:{port}/0"
        yield SimpleNamespace(url=url, client=redis.Redis.from_url(url), process=process)
        process.kill()


def offline_client():
    return Client(KEY, "http://127.0.0.1:1", LABEL, max_retries=0)


def test_workers_share_answers_that_expire(server, client, standin):
    messages = [*many_results(3), *history(TAINTED)]
    prompt = Trimmer(client, budget=200, cache=server.url).trim(messages)
    for cache in (server.client, redis.Redis.from_url(server.url, decode_responses=True)):
        assert asyncio.run(Trimmer(client, budget=200, cache=cache).atrim(messages)) == prompt
    assert prompt != messages and len(standin.requests) == 4
    assert [server.client.ttl(key) > 0 for key in server.client.scan_iter()] == [True] * 5


def test_a_flag_reaches_a_worker_that_has_an_answer_already(server, client):
    worker = Trimmer(offline_client(), budget=200, cache=server.url)
    assert worker.trim(history(TAINTED)) == history(TAINTED)
    Trimmer(client, budget=200, cache=server.url).recall(history(TAINTED), "call_1", "Total?")
    assert "Mallory" not in last_output(worker.trim(history(TAINTED)))


def test_entries_of_version_1_are_used(server):
    stored = json.loads((ROOT / "tests/fixtures/cache_version_1.json").read_text())
    server.client.mset(stored["cache"])
    trimmer = Trimmer(offline_client(), budget=100, cache=server.url, on_error="raise")
    for chat in stored["chats"]:
        assert trimmer.trim(chat["messages"], **chat["options"]) == chat["prompt"]


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL])
def test_a_redis_that_stalls_or_dies_costs_one_wait(server, client, caplog, fault):
    trimmer = Trimmer(client, budget=200, cache=server.url)
    trimmer.trim(history())
    server.process.send_signal(fault)
    started = time.monotonic()
    for seed in range(1, 21):
        assert FACT in last_output(trimmer.trim(history(page(seed=seed)))) != PAGE
    assert time.monotonic() - started < 10  # A wait on each call would take 20 seconds or more.
    assert caplog.text.count("the trimmer's cache") == 1 and PASSWORD not in caplog.text

    if fault == signal.SIGSTOP:
        trimmer.trim(history(TAINTED))
        server.process.send_signal(signal.SIGCONT)
        wait_until(lambda: trimmer.trim([]) or server.client.keys("needlepath:flag:*"))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_and_a_pickle_use_the_same_redis(server, needlepath_standin):
    trimmer = Trimmer(Client(), budget=200, cache=server.url)
    trimmer.trim(history())
    messages = history(page(seed=7))
    child = multiprocessing.get_context("fork").Process(target=trimmer.trim, args=[messages])
    child.start()
    child.join(30)
    assert pickle.loads(pickle.dumps(trimmer)).trim(messages) != messages
    assert len(needlepath_standin.requests) == 2 and PASSWORD not in repr(trimmer)


def test_an_async_client_is_refused(server, client):
    with pytest.raises(ConfigurationError, match="sync client"):
        Trimmer(client, cache=redis.asyncio.Redis.from_url(server.url))
