"""One client, shared in every way that a service shares it."""

import asyncio
import multiprocessing
import os
import pickle
import signal
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import needlepath_contract as np
from tests.network import SHORT, open_connections, wait_until
from tests.support import CALL, KEY, LABEL, answer, http


def own_echo(seen):
    return http(200, seen.reply(rendered_context=f"for {seen.json['request_id']}"))


def make(kind, server, **options):
    return kind(KEY, server.url, LABEL, max_retries=0, **options)


def test_threads(peer):
    client = make(np.Client, peer(own_echo), timeout=60)
    with ThreadPoolExecutor(32) as pool:
        got = pool.map(lambda n: client.select(**CALL, request_id=str(n)).context, range(200))
    assert list(got) == [f"for {n}" for n in range(200)]


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_fork_after_use(connect, peer):
    server = peer(own_echo)
    client = connect(server, max_retries=0)
    client.select(**CALL)

    def work(name):
        inner = getattr(client, "client", client)
        for n in range(5):
            result = inner.select(**CALL, request_id=f"{name}.{n}")
            result = asyncio.run(result) if connect.is_async else result
            assert result.context == f"for {name}.{n}"

    context = multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=(name,), daemon=True) for name in "abc"]
    for child in children:
        child.start()
    for n in range(5):
        assert client.select(**CALL, request_id=str(n)).context == f"for {n}"
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]


def test_event_loops_side_by_side_and_one_after_another(peer, caplog):
    client = make(np.AsyncClient, peer(own_echo), timeout=60)

    def call(number):
        return asyncio.run(client.select(**CALL, request_id=str(number))).context

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(20))) == [f"for {n}" for n in range(20)]
    assert not caplog.records


@pytest.mark.parametrize("secure", [False, True])
def test_calls_cancelled_at_every_step_leave_nothing_behind(peer, tls, secure):
    server = peer(own_echo, tls=tls.server if secure else None)
    trusted = ssl.create_default_context(cafile=tls.ca_file)
    client = make(np.AsyncClient, server, timeout=60, ssl_context=trusted)

    async def run():
        for steps in range(35):
            tasks = [asyncio.create_task(client.try_select(**CALL)) for _ in range(4)]
            for _ in range(steps):
                await asyncio.sleep(0)
            live = [task for task in tasks if task.cancel()]
            await asyncio.wait(tasks)
            assert all(task.cancelled() for task in live)
        calls = (client.select(**CALL, request_id=str(n)) for n in range(10))
        return [selection.context for selection in await asyncio.gather(*calls)]

    assert asyncio.run(run()) == [f"for {n}" for n in range(10)]
    wait_until(lambda: open_connections(server) == 0)


def start_program(stack, url, program):
    settings = {"API_KEY": KEY, "BASE_URL": url, "OPERATING_POINT": LABEL}
    environment = os.environ | {f"NEEDLEPATH_{name}": value for name, value in settings.items()}
    program = (
        "from asyncio import run; from needlepath_contract import Client, AsyncClient\n" + program
    )
    child = subprocess.Popen(
        [sys.executable, "-c", program], env=environment, stderr=subprocess.PIPE
    )
    stack.callback(child.kill)
    return child


def test_a_stalled_resolver_does_not_keep_a_program_from_ending(peer, stack):
    program = f"""
import socket, time
socket.getaddrinfo = lambda *args, **kwargs: time.sleep(600)
call = dict(text="x", task="x", budget=1, timeout={SHORT})
assert Client().try_select(**call).error
"""
    child = start_program(stack, f"http://localhost:{peer().port}", program)
    child.communicate(timeout=60)
    assert child.returncode == 0


def test_a_client_works_while_the_program_exits(peer, stack):
    program = """
import atexit
call = dict(text="x", task="x", budget=1, timeout=60)
atexit.register(lambda: (client.try_select(**call), client.close()))
client = Client()
client.try_select(**call)
"""
    server = peer()
    start_program(stack, server.url, program).communicate(timeout=30)
    assert len(server.seen) == 2


@pytest.mark.parametrize("call", ["Client().try_select({})", "run(AsyncClient().try_select({}))"])
def test_ctrl_c_ends_try_select(peer, stack, call):
    arrived = threading.Event()
    server = peer(lambda seen: arrived.set() or [])
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program += call.format("text='x', task='x', budget=1, timeout=600")
    child = start_program(stack, server.url, program)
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
