"""Recorded agent runs against the stand-in, through our trimmer and through the vendor's adapters.

The figures are those of `needlepath-contract replay`, made by the same code. The vendor's adapters
can rewrite the whole history at each turn, so their hooks are called turn by turn, as their
frameworks call them. They need runs in the OpenAI chat format. `make bench` installs them.
"""

import asyncio
import json
import random
import statistics
import timeit
from collections import Counter, defaultdict

import tests.offline  # noqa: F401
from needlepath_contract import Trimmer
from needlepath_contract._agents.history import find_results
from needlepath_contract._cli.replay import METHODS, TITLES, cells
from needlepath_contract._conformance.pacing import Pacer
from needlepath_contract._contract.tokens import estimate_request_tokens
from needlepath_contract._replay.figures import make_row, score
from needlepath_contract._replay.runs import find_files, read_runs
from needlepath_contract._replay.session import MeteredClient, replay
from needlepath_contract.testing import StandIn
from tests.bench.inputs import prose
from tests.bench.tables import print_heading, print_row
from tests.histories import chat_call, user

BUDGETS = (400, 1000, 2000, 4000)
DEFAULT_BUDGET = 2000
TIMEOUT = 120


def starts_a_turn(run, index):
    roles = [message["role"] for message in run.messages[index - 1 : index + 1]]
    return roles[-1:] == ["assistant"] and roles[0] != "assistant"


def through_langchain(run, settings):
    """The adapter, and the texts of the messages in each prompt."""
    from langchain.agents.middleware import ModelRequest, ToolCallRequest
    from langchain_core.messages import ToolMessage, convert_to_messages
    from needlepath_langchain import NeedlepathMiddleware

    adapter = NeedlepathMiddleware(**settings)
    stored, calls, prompts = [], {}, []
    filled = [message | {"content": message.get("content") or ""} for message in run.messages]
    for index, message in enumerate(convert_to_messages(filled)):
        if starts_a_turn(run, index):
            request = ModelRequest(model=None, messages=list(stored))
            sent = adapter.wrap_model_call(request, lambda request: request.messages)
            prompts.append([each.text for each in sent])
        if isinstance(message, ToolMessage):
            request = ToolCallRequest(calls[message.tool_call_id], None, {"messages": stored}, None)
            message = adapter.wrap_tool_call(request, lambda _, result=message: result)
        calls |= {call["id"]: call for call in getattr(message, "tool_calls", [])}
        stored.append(message)
    adapter.close()
    return adapter, prompts


def through_litellm(run, settings):
    from needlepath_litellm import NeedlepathGuardrail

    adapter = NeedlepathGuardrail(default_on=True, event_hook="pre_call", **settings)

    async def converse():
        prompts = []
        for index in range(len(run.messages)):
            if starts_a_turn(run, index):
                data = {"messages": run.messages[:index]}
                await adapter.async_pre_call_hook(None, None, data, "acompletion")
                prompts.append([message.get("content") for message in data["messages"]])
        await adapter.aclose()
        return prompts

    return adapter, asyncio.run(converse())


def vendor_row(name, through, runs, server):
    settings = {
        "base_url": server.url,
        "api_key": server.api_key,
        "operating_point": server.operating_point,
        "timeout": TIMEOUT,
    }
    kinds = defaultdict(Counter)
    for run in runs:
        server.requests.clear()
        adapter, prompts = through(run, settings)
        # These adapters hide a failure and leave the results whole, which would look perfect.
        assert not adapter.stats.failures, (run.where, adapter.stats.reasons)
        indexes = [result.paths[0][0] for result in find_results(run.messages)]
        places = list(zip(run.results, indexes, strict=True))
        shown = [{at: texts[i] for at, i in places if i < len(texts)} for texts in prompts]
        billed = sum(estimate_request_tokens(request.json) for request in server.requests)
        kinds[run.kind].update(score(run, shown), tokens_billed=billed)
    return make_row(f"the vendor's {name} adapter", None, kinds)


def print_runs(folder):
    runs = list(read_runs(find_files([folder])))
    with StandIn() as server:
        settings = (server.api_key, server.url, server.operating_point)
        with MeteredClient(*settings, Pacer(None), TIMEOUT) as client:
            report = replay(runs, BUDGETS, client)
        assert not report.missing_evidence, report.missing_evidence
        rows = [
            *report.rows,
            vendor_row("LangChain", through_langchain, runs, server),
            vendor_row("LiteLLM", through_litellm, runs, server),
        ]

    print_heading("Trimming", "Budget", *TITLES)
    for row in rows:
        print_row(METHODS.get(row["method"], row["method"]), str(row["budget"] or ""), *cells(row))

    print_heading(f"Ours at {DEFAULT_BUDGET}, by kind", "Runs", "Values", *TITLES)
    (ours,) = (r for r in rows if (r["method"], r["budget"]) == ("with_service", DEFAULT_BUDGET))
    for name, kind in ours["kinds"].items():
        print_row(name, f"{kind['runs']:,}", f"{kind['values']:,}", *cells(kind))
    print("\nThese figures come from the stand-in. No model ran, so they are not task success.")


def cached_call(size):
    """The time of a `trim` whose 200 results are all cached, over that of `json.dumps`."""
    chance, messages = random.Random(size), []
    for number in range(200):
        messages += [user(f"What is the total of invoice A-{number}?")]
        messages += chat_call(prose(chance, size), f"call_{number}")
    with StandIn() as server, server.client(timeout=TIMEOUT) as client:
        trimmer = Trimmer(client, on_error="raise")
        trimmer.trim(messages)
        server.requests.clear()
        ratios = [
            timeit.timeit(lambda: trimmer.trim(messages), number=5)
            / timeit.timeit(lambda: json.dumps(messages), number=5)
            for _ in range(15)
        ]
        assert not server.requests
        return statistics.median(ratios)


def print_cached_calls():
    print_heading("A `trim` of 200 cached results", "Time, over `json.dumps`", "At most")
    for size in (2_000, 12_000, 40_000):
        ratio = cached_call(size)
        print_row(f"{size:,} characters each", f"{ratio:.1f}", "5" if ratio <= 5 else "5, missed")
