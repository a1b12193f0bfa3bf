"""Start-up, memory and scaling. Each function yields a name, a figure and the most it may be."""

import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from needlepath_contract import Client
from needlepath_contract.testing import StandIn
from tests.bench import inputs
from tests.bench.calls import KEY, Workload, interleave, repeat

_COMMAND = ("-m", "needlepath_contract")
_BARE_LOOP = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
_PEAK = """import re, sys
from needlepath_contract._cli import main
main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""


def _python(*arguments):
    # An installed package has its bytecode, so these runs may write it.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def _processes(*commands, rounds=9):
    """The median seconds of each command, after one run to warm up."""

    def timed(command):
        start = time.perf_counter()
        _python(*command)
        return time.perf_counter() - start

    times = [[timed(command) for command in commands] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def start_up():
    ours, theirs, suite, bare = _processes(
        ("-c", "from needlepath_contract import Client; Client('key', operating_point='x')"),
        ("-c", "import httpx; httpx.Client()"),
        (*_COMMAND, "conformance", "--local"),
        ("-c", "import httpx"),
    )
    yield "import and first `Client`, over the same for httpx", ours / theirs, 1.5
    yield "`conformance --local`, over `import httpx`", suite / bare, 5


def memory():
    for form in ("models", "text"):
        work = Workload("", 0, 1900, 5_000_000, form=form)
        with work.served() as (url, tls), Client(KEY, url, inputs.LABEL, ssl_context=tls) as client:
            work.ours(client)
            tracemalloc.start()
            work.ours(client)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        yield f"peak extra memory of a 5 MB call ({form}), over the body", peak / work.size, 4
    work = Workload("", 0, 12, 5_000)
    with work.served() as (url, tls), Client(KEY, url, inputs.LABEL, ssl_context=tls) as client:
        blocks = []
        for calls in (100, 10_000):
            repeat(lambda: work.ours(client))(calls)
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    yield "live memory blocks after 10,000 calls, over those before", blocks[1] / blocks[0], 1.01


def _recorded_lines(path):
    """What a client in shadow mode records of the stand-in, with and without ids."""
    with StandIn() as server, server.client(shadow=True, record_to=path) as client:
        for number in range(50):
            records = inputs.records(12, 5_000 + number)
            sent = [record["text"] for record in records] if number % 2 else records
            client.select(records=sent, task=inputs.TASK, budget=300)
    return path.read_text().splitlines(keepends=True)


def audit():
    sent = inputs.records(12, 5_000)
    pair = {"request": inputs.request(sent, "r-1"), "response": inputs.reply(sent, "r-1")}
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.jsonl"), Path(folder, "large.jsonl")
        kinds = {
            "replies": [json.dumps(pair["response"]) + "\n"],
            "pairs": [json.dumps(pair) + "\n"],
            "`record_to` lines": _recorded_lines(Path(folder, "recorded.jsonl")),
        }
        for name, lines in kinds.items():
            small.write_text("".join(lines) * (5_000 // len(lines)))
            large.write_text("".join(lines) * (50_000 // len(lines)))
            tenth, ours, bare = _processes(
                (*_COMMAND, "check", small),
                (*_COMMAND, "check", large),
                ("-c", _BARE_LOOP, large),
                rounds=3,
            )
            yield f"`check` on 50,000 {name}, over a `json.loads` loop", ours / bare, 5
        yield "`check` time at ten times the size", ours / tenth, 10
        if sys.platform == "linux":
            low, high = (int(_python("-c", _PEAK, "check", f).split()[-1]) for f in (small, large))
            yield "`check` peak memory at ten times the size", high / low, 1.1


def stand_in():
    with StandIn() as server, server.client(timeout=600) as client:

        def select(records):
            client.select(records=records, task=inputs.TASK, budget=4000)
            server.requests.clear()
            return True

        sizes = [inputs.records(n, n * 2_500) for n in (200, 2_000)]
        small, large = interleave([repeat(lambda r=records: select(r)) for records in sizes])
    yield "the stand-in's time per byte at 5 MB, over that at 0.5 MB", large / small / 10, 1.2
