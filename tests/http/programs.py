"""Forks, signals, exits and frozen clocks, which would not be safe in pytest's own process.

The arguments are the name of a function, and the URL of a server that echoes a request's id.
"""

import asyncio
import atexit
import contextlib
import multiprocessing
import random
import signal
import socket
import sys
import time

import freezegun

import needlepath_contract as np
from tests.support import CALL, KEY, LABEL

OPTIONS = {"timeout": 30, "max_retries": 0, "circuit_breaker": False}


def check(select, request_id):
    assert select(**CALL, request_id=request_id).context == f"for {request_id}"


def fork_after_use(url):
    client = np.Client(KEY, url, LABEL, **OPTIONS)
    async_client = np.AsyncClient(KEY, url, LABEL, **OPTIONS)

    def work(name, runner):
        for number in range(5):
            check(client.select, f"{name}.{number}")
            check(lambda **call: runner.run(async_client.select(**call)), f"{name}.{number}.async")

    with asyncio.Runner() as runner:
        work("before", runner)
        fork = multiprocessing.get_context("fork")
        children = [fork.Process(target=work, args=(name, asyncio.Runner())) for name in "ab"]
        for child in children:
            child.start()
        work("meanwhile", runner)
        for child in children:
            child.join(30)
        assert [child.exitcode for child in children] == [0, 0]
        work("after", runner)


def interrupt_at_any_moment(url):
    client, moments, is_armed = np.Client(KEY, url, LABEL, **OPTIONS), random.Random(1), False

    def interrupt(*_):
        nonlocal is_armed
        if is_armed:  # Under load, a signal can arrive after its call has ended.
            is_armed = False
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    for number in range(60):
        check(client.select, str(number))
        with contextlib.suppress(KeyboardInterrupt):
            is_armed = True
            signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-5, 1e-3))
            check(client.select, f"{number}.interrupted")
            is_armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)


def exit_with_a_stalled_lookup(url):
    client = np.Client(KEY, url, LABEL, **OPTIONS)
    atexit.register(lambda: (check(client.select, "at-exit"), client.close()))
    check(client.select, "first")

    look_up, socket.getaddrinfo = socket.getaddrinfo, lambda *args, **kwargs: time.sleep(600)
    stalled = np.Client(KEY, url, LABEL).try_select(**CALL, timeout=0.1)
    assert type(stalled.error) is np.RequestTimeoutError
    socket.getaddrinfo = look_up


def freeze_the_clock(url):
    client, async_client = np.Client(KEY, url, LABEL), np.AsyncClient(KEY, url, LABEL)
    with freezegun.freeze_time("2099-01-01", real_asyncio=True):
        for select in (client.select, lambda **call: asyncio.run(async_client.select(**call))):
            check(select, "retried")
            with contextlib.suppress(np.RequestTimeoutError):
                select(**CALL, request_id="stalled", timeout=0.05)
                raise AssertionError("it did not time out")


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
