"""One client, shared in every way that a service shares it."""

import asyncio
import contextlib
import itertools
import os
import pickle
import signal
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import needlepath_contract as np
from tests.network import open_connections, stall, wait_until
from tests.support import CALL, KEY, LABEL, ROOT, answer, http


def own_echo(seen):
    return http(200, seen.reply(rendered_context=f"for {seen.json['request_id']}"))


def make(kind, server, **options):
    return kind(KEY, server.url, LABEL, max_retries=0, **options)


def test_threads(peer):
    client = make(np.Client, peer(own_echo), timeout=60)
    with ThreadPoolExecutor(16) as pool:
        got = pool.map(lambda n: client.select(**CALL, request_id=str(n)).context, range(64))
    assert list(got) == [f"for {n}" for n in range(64)]


def test_event_loops_side_by_side_and_one_after_another(peer, caplog):
    client = make(np.AsyncClient, peer(own_echo), timeout=60)

    def call(number):
        return asyncio.run(client.select(**CALL, request_id=str(number))).context

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(12))) == [f"for {n}" for n in range(12)]
    assert not caplog.records


def test_calls_cancelled_at_every_step_leave_nothing_behind(peer, tls):
    server = peer(own_echo, tls=tls.server)
    trusted = ssl.create_default_context(cafile=tls.ca_file)
    client = make(np.AsyncClient, server, timeout=60, ssl_context=trusted)

    async def run():
        for steps in range(35):
            tasks = [asyncio.create_task(client.try_select(**CALL)) for _ in range(2)]
            for _ in range(steps):
                await asyncio.sleep(0)
            live = [task for task in tasks if task.cancel()]
            await asyncio.wait(tasks, timeout=30)
            assert all(task.cancelled() for task in live)
        calls = (client.select(**CALL, request_id=str(n)) for n in range(10))
        return [selection.context for selection in await asyncio.gather(*calls)]

    assert asyncio.run(run()) == [f"for {n}" for n in range(10)]
    wait_until(lambda: open_connections(server) == 0)


def run_program(name, server):
    """Run a function of `programs.py` in a process of its own, and leave no child of it behind."""
    command = [sys.executable, "-m", "tests.http.programs", name, f"http://localhost:{server.port}"]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.DEVNULL, start_new_session=True
    ) as program:
        try:
            assert program.wait(60) == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)


@pytest.mark.parametrize("name", ["fork_after_use", "interrupt_at_any_moment"])
def test_each_caller_gets_its_own_reply(peer, name):
    run_program(name, peer(own_echo))


def test_a_frozen_clock_does_not_stop_retries_or_the_timeout(peer):
    failures = itertools.cycle([http(503), None])

    def step(seen):
        if seen.json["request_id"] == "stalled":
            return stall(seen)
        return next(failures) or own_echo(seen)

    run_program("freeze_the_clock", peer(step))


def test_a_program_ends_despite_a_stalled_resolver_and_can_call_as_it_exits(peer):
    server = peer(own_echo)
    run_program("exit_with_a_stalled_lookup", server)
    assert [seen.json["request_id"] for seen in server.seen] == ["first", "at-exit"]


@pytest.mark.parametrize(
    "step",
    [answer(outcome="novel", usage=None), answer(outcome=...), http(429, retry_after=99), None],
)
def test_a_selection_can_be_pickled(peer, step):
    selection = make(np.Client, peer(step)).try_select(**CALL)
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
        assert isinstance(copy, np.NeedlepathError)
        assert (type(copy), str(copy)) == (kind, str(error))
