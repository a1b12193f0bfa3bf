"""`select`, beside the vendor's SDK and a bare httpx post of the same bytes, which is the limit."""

import asyncio
import contextlib
import json
import statistics
import time
from dataclasses import dataclass
from typing import Any

import httpx
import needlepath
import orjson
from needlepath.transport import HttpxAsyncTransport, UrllibTransport

from needlepath_contract import AsyncClient, Client, Record
from tests.bench import inputs
from tests.bench.server import canned

KEY = "np_test_bench"
ROUNDS = 9
_ROUND_SECONDS = 0.15


@dataclass
class Workload:
    name: str
    goal: float  # The least that we may be, in times the vendor's speed.
    count: int
    size: int
    callers: int = 0  # Zero is the sync client.
    style: Any = inputs.prose
    form: str = "models"
    reply: tuple = (40, 200)  # The most records selected, and the characters of each.

    def __post_init__(self):
        self.form = getattr(self, f"_{self.form}")

    def _models(self, model):
        return {
            "records": [
                model(text=r["text"], id=r["id"], kind=r["kind"], title=r["title"])
                for r in self.records
            ]
        }

    def _mappings(self, model):
        make = dict if model is Record else model  # The vendor's SDK takes only its own class.
        return {"records": [make(**record) for record in self.records]}

    def _tagged(self, model):
        return {"records": [model(**r, importance=0.5, tags=["a", "b"]) for r in self.records]}

    def _text(self, model):
        return {"text": self.text}

    @contextlib.contextmanager
    def served(self):
        self.records = inputs.records(self.count, self.size, self.style)
        self.text = "\n\n".join(record["text"] for record in self.records)
        reply = inputs.reply(self.records, "ECHO", self.form == self._text, *self.reply)
        room, workers = self.size * 3 + 65536, self.callers * 3 + 4
        with canned(json.dumps(reply).encode(), room, workers) as target:
            yield target

    def ours(self, client):
        return client.select(**self.form(Record), task=inputs.TASK, budget=4000)

    def theirs(self, client):
        task = needlepath.TaskSpec(prompt=inputs.TASK)
        context = self.form(needlepath.ContextRecord)
        return client.select(**context, task=task, max_context_tokens=4000)


WORKLOADS = [
    Workload("sync, 12 records, 5 KB", 6, 12, 5_000),
    Workload("sync, 180 records, 300 KB", 3.5, 180, 300_000),
    Workload("sync, 1,900 records, 5 MB", 2.3, 1900, 5_000_000),
    Workload("async, one caller, 5 KB", 1, 12, 5_000, callers=1),
    Workload("async, one caller, 300 KB", 1.5, 180, 300_000, callers=1),
    Workload("async, one caller, 5 MB", 2.3, 1900, 5_000_000, callers=1),
    Workload("async, 64 callers, 5 KB", 2.4, 12, 5_000, callers=64),
    Workload("sync, CJK, 300 KB", 2, 180, 300_000, style=inputs.cjk),
    Workload("sync, JSON tool output, 3 MB", 2, 600, 3_000_000, style=inputs.tool_output),
    Workload("sync, text shape, 1 MB", 2, 180, 1_000_000, form="text"),
    Workload("sync, mappings, 300 KB", 2, 180, 300_000, form="mappings"),
    Workload("sync, 10,000 tiny records", 2, 10_000, 900_000),
    Workload("sync, 10,000 tiny records with tags", 2, 10_000, 900_000, form="tagged"),
    Workload("sync, 3 MB, and a 1.5 MB reply", 2, 1900, 3_000_000, reply=(500, 1500)),
]


def interleave(batches):
    """The median seconds per call of each batch. A batch makes n calls, and returns how many."""

    def timed(batch, n):
        start = time.perf_counter()
        calls = batch(n)
        return (time.perf_counter() - start), calls

    sizes = []
    for batch in batches:
        batch(2)
        sizes.append(max(1, int(_ROUND_SECONDS * 2 / timed(batch, 2)[0])))
    rounds = [[timed(*pair) for pair in zip(batches, sizes, strict=True)] for _ in range(ROUNDS)]
    return [statistics.median(s / n for s, n in column) for column in zip(*rounds, strict=True)]


def repeat(call):
    def batch(n):
        for _ in range(n):
            assert call()
        return n

    return batch


def _gathered(runner, callers, call):
    async def caller(number, n):
        for _ in range(n):
            assert await call(number)

    async def everyone(n):
        await asyncio.gather(*(caller(number, n) for number in range(callers)))
        return n * callers

    return lambda n: runner.run(everyone(n))


def _sync_batches(stack, work, settings, tls, body):
    ours = stack.enter_context(Client(**settings, ssl_context=tls))
    theirs = needlepath.NeedlepathClient(**settings, transport=UrllibTransport(ssl_context=tls))
    bare = stack.enter_context(httpx.Client(verify=tls, trust_env=False))
    return [
        repeat(lambda: work.ours(ours).applied),
        repeat(lambda: work.theirs(theirs).applied),
        repeat(lambda: bare.post(settings["base_url"], content=body).is_success),
    ]


def _async_batches(stack, work, settings, tls, body):
    runner = stack.enter_context(asyncio.Runner())
    # The bare callers get a client each, since httpx's pool slows down when they share one.
    clients = [httpx.AsyncClient(verify=tls, trust_env=False) for _ in range(work.callers + 1)]
    for client in clients:
        stack.callback(lambda client=client: runner.run(client.aclose()))
    ours = AsyncClient(**settings, ssl_context=tls)
    theirs = needlepath.AsyncNeedlepathClient(
        **settings, transport=HttpxAsyncTransport(clients[-1])
    )

    async def call_ours(caller):
        return (await work.ours(ours)).applied

    async def call_theirs(caller):
        return (await work.theirs(theirs)).applied

    async def post(caller):
        return (await clients[caller].post(settings["base_url"], content=body)).is_success

    return [_gathered(runner, work.callers, call) for call in (call_ours, call_theirs, post)]


def measure(work):
    """Seconds per call: ours, the vendor's, and a bare httpx post of a body that is ready."""
    with work.served() as (url, tls), contextlib.ExitStack() as stack:
        settings = {"api_key": KEY, "base_url": url, "operating_point": inputs.LABEL}
        body = orjson.dumps(inputs.request(None) | work.form(dict))
        batches = _async_batches if work.callers else _sync_batches
        return interleave(batches(stack, work, settings, tls, body))
