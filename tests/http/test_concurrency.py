"""One client, shared in every way that a service shares it."""

import asyncio
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import needlepath_contract as np
from tests.support import CALL, KEY, LABEL, ORIGINAL, SELECTED, answer, http


def own_echo(seen):
    return http(200, seen.reply(rendered_context=f"for {seen.json['request_id']}"))


def make(kind, server, **options):
    return kind(KEY, server.url, LABEL, max_retries=0, **options)


@pytest.mark.parametrize("threads", [64, 300])
def test_threads(peer, threads):
    client = make(np.Client, peer(own_echo), timeout=60)
    with ThreadPoolExecutor(threads) as pool:
        got = pool.map(lambda n: client.select(**CALL, request_id=str(n)).context, range(1000))
    assert list(got) == [f"for {n}" for n in range(1000)]


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_fork_after_use(connect, peer):
    server = peer(own_echo)
    client = connect(server, max_retries=0)
    client.select(**CALL)

    def work(name):
        inner = getattr(client, "client", client)
        for n in range(20):
            result = inner.select(**CALL, request_id=f"{name}.{n}")
            result = asyncio.run(result) if connect.is_async else result
            assert result.context == f"for {name}.{n}"

    context = multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=(name,), daemon=True) for name in "abc"]
    for child in children:
        child.start()
    for n in range(20):
        assert client.select(**CALL, request_id=str(n)).context == f"for {n}"
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]


def test_the_timeout_covers_waiting_for_a_connection(connect, peer, monkeypatch):
    for module in ("sync", "async_"):
        monkeypatch.setattr(f"needlepath_contract._http.{module}.MAX_CONNECTIONS", 1)
    arrived, release = threading.Event(), threading.Event()
    server = peer(lambda seen: arrived.set() or (release.wait(60) and answer()(seen)))
    client = connect(server, timeout=60)

    def start(**options):
        if connect.is_async:
            return asyncio.create_task(client.client.try_select(**CALL, **options))
        return asyncio.create_task(asyncio.to_thread(client.try_select, **CALL, **options))

    async def run():
        holding = start()
        await asyncio.to_thread(arrived.wait, 60)
        waiting = await start(timeout=0.3)
        release.set()
        return waiting, await holding

    waiting, holding = asyncio.run(run())
    assert (waiting.context, type(waiting.error)) == (ORIGINAL, np.RequestTimeoutError)
    assert holding.context == SELECTED and len(server.seen) == 1


def test_a_second_event_loop(peer, caplog):
    client = make(np.AsyncClient, peer())
    assert [asyncio.run(client.select(**CALL)).context for _ in range(3)] == [SELECTED] * 3
    assert not caplog.records


def test_a_thousand_calls_at_once_after_thousands_of_cancellations(peer):
    client = make(np.AsyncClient, peer(own_echo), timeout=60)

    async def run():
        for turn in range(20):
            tasks = [asyncio.create_task(client.try_select(**CALL)) for _ in range(150)]
            for _ in range(turn):
                await asyncio.sleep(0)
            live = [task for task in tasks if task.cancel()]
            await asyncio.wait(tasks)
            assert all(task.cancelled() for task in live)
        calls = (client.select(**CALL, request_id=str(n)) for n in range(1000))
        return [selection.context for selection in await asyncio.gather(*calls)]

    assert asyncio.run(run()) == [f"for {n}" for n in range(1000)]


@pytest.mark.parametrize("call", ["Client().try_select({})", "run(AsyncClient().try_select({}))"])
def test_ctrl_c_ends_try_select(peer, stack, call):
    arrived = threading.Event()
    server = peer(lambda seen: arrived.set() or [])
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from asyncio import run; from needlepath_contract import *\n"
    ) + call.format("text='x', task='x', budget=1, timeout=600")
    settings = {"API_KEY": KEY, "BASE_URL": server.url, "OPERATING_POINT": LABEL}
    environment = os.environ | {f"NEEDLEPATH_{name}": value for name, value in settings.items()}
    child = subprocess.Popen(
        [sys.executable, "-c", program], env=environment, stderr=subprocess.PIPE
    )
    stack.callback(child.kill)
    assert arrived.wait(60)
    time.sleep(0.2)  # asyncio can overlook a signal that lands just as it starts to wait.
    child.send_signal(signal.SIGINT)
    assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]


@pytest.mark.parametrize(
    "step",
    [answer(outcome="novel", usage=None), answer(outcome=...), http(429, retry_after=99), None],
)
def test_a_selection_can_be_pickled(connect, peer, step):
    selection = connect(peer(step), max_retries=0).try_select(**CALL)
    response = selection.response
    copy = pickle.loads(pickle.dumps(selection))
    assert (copy.context, copy.metadata()) == (selection.context, selection.metadata())
    assert copy.response == response
    assert (type(copy.error), str(copy.error)) == (type(selection.error), str(selection.error))
    assert getattr(copy.error, "__dict__", None) == getattr(selection.error, "__dict__", None)


def test_every_error_can_be_pickled():
    for kind in (getattr(np, name) for name in np.__all__ if name.endswith("Error")):
        error = kind([np.Violation("a", "b", "c", "d")] if kind is np.ContractError else "why")
        copy = pickle.loads(pickle.dumps(error))
        assert isinstance(copy, np.NeedlepathError) and (type(copy), str(copy)) == (
            kind,
            str(error),
        )
