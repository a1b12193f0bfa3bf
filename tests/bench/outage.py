"""200 calls while the service hangs or answers 503, beside the vendor's SDK."""

import contextlib
import logging
import time
from concurrent.futures import ThreadPoolExecutor

import needlepath

from needlepath_contract import Client
from tests.bench.tables import print_heading, print_row, with_goal
from tests.support import KEY, LABEL, ORIGINAL, Peer, http

CALLS = 200
GOAL = 10
# Both clients default to 10 seconds, at which the vendor's first row would take half an hour.
TIMEOUT = 0.5

OUTAGES = {"hang": lambda seen: [], "503": http(503)}
# Calls arriving each second. None is one caller, who makes each call when the last has ended.
ARRIVALS = {"one caller": None, "10 calls a second": 10}


def ours(url):
    client = Client(KEY, url, LABEL, timeout=TIMEOUT)
    return lambda: client.try_select(text=ORIGINAL, task="Total?", budget=12)


def theirs(url):
    settings = {"api_key": KEY, "base_url": url, "operating_point": LABEL, "timeout": TIMEOUT}
    client, task = needlepath.NeedlepathClient(**settings), needlepath.TaskSpec(prompt="Total?")
    return lambda: client.select(text=ORIGINAL, task=task, max_context_tokens=12)


def measure(connect, outage, rate):
    """The seconds that all callers waited, and the requests that reached the server."""
    with contextlib.closing(Peer(outage)) as server, ThreadPoolExecutor(32) as pool:
        call = connect(server.url)

        def timed():
            start = time.perf_counter()
            assert not call().applied
            return time.perf_counter() - start

        waits = []
        for _ in range(CALLS):
            waits.append(pool.submit(timed))
            if rate:
                time.sleep(1 / rate)
            else:
                waits[-1].result()
        return sum(wait.result() for wait in waits), len(server.seen)


def print_table():
    for name in ("needlepath", "needlepath_contract"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    print_heading("Outage", "Waiting, s", "Times less", "Requests", "Times fewer")
    rows = [(outage, arrivals) for outage in OUTAGES for arrivals in ARRIVALS]
    # Nearly all of the time is spent asleep, so the runs go side by side.
    with ThreadPoolExecutor(2 * len(rows)) as pool:
        runs = {
            (outage, arrivals): [
                pool.submit(measure, connect, OUTAGES[outage], ARRIVALS[arrivals])
                for connect in (ours, theirs)
            ]
            for outage, arrivals in rows
        }
    for (outage, arrivals), pair in runs.items():
        (our_wait, our_requests), (their_wait, their_requests) = (run.result() for run in pair)
        print_row(
            f"{outage}, {arrivals}",
            f"{our_wait:.1f} / {their_wait:.1f}",
            with_goal(their_wait / our_wait, GOAL),
            f"{our_requests} / {their_requests}",
            with_goal(their_requests / our_requests, GOAL),
        )
