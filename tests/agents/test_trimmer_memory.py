"""An answer stays the same across threads, loops, workers and whatever a cache does."""

import asyncio
import contextvars
import json
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import diskcache
import pytest

from needlepath_contract import AsyncClient, Client, QuotaError, Trimmer
from needlepath_contract._agents import memory
from tests.histories import (
    FACT,
    FLAGGED,
    LATER_QUESTION,
    PAGE,
    chat_call,
    history,
    last_output,
    many_results,
    page,
    user,
)
from tests.support import KEY, LABEL, answer

either_client = pytest.mark.parametrize("kind", [Client, AsyncClient])


def trimmer_for(server, kind=Client, cache=None, on_error="original", **options):
    client = kind(**{"api_key": KEY, "base_url": server.url, "operating_point": LABEL} | options)
    return Trimmer(client, budget=100, cache=cache, on_error=on_error)


class Held:
    """A step for a peer, which answers only when the test lets it."""

    def __init__(self, **changes):
        self.arrived, self.release = threading.Event(), threading.Event()
        self.answer = answer(**changes)

    def __call__(self, seen):
        self.arrived.set()
        self.release.wait(30)
        return self.answer(seen)


# The caller's cache


@pytest.mark.parametrize("store", [diskcache.Cache, diskcache.Index, diskcache.FanoutCache])
def test_workers_share_a_disk_cache(standin, tmp_path, store):
    first, second = (trimmer_for(standin, cache=store(str(tmp_path))) for _ in range(2))
    messages = many_results(3)
    assert first.trim(messages) == asyncio.run(second.atrim(messages)) != messages
    assert len(standin.requests) == 3


def test_the_key_covers_the_text_the_task_the_settings_and_the_tenant(standin, peer):
    cache = {}
    client = standin.client()
    usual = Trimmer(client, budget=100, cache=cache)
    for messages in (
        history(),
        history(PAGE + "."),
        history(name="other"),
        history(arguments={"name": "other"}),
        [user("Earlier."), *history()],
        [user(LATER_QUESTION), *chat_call(PAGE)],
    ):
        usual.trim(messages)
    usual.trim(history(), scope="another customer")
    for trimmer in (
        Trimmer(client, budget=101, min_tokens=100, cache=cache),
        Trimmer(client, budget=100, cache=cache, on_error="raise"),
        Trimmer(client.with_options(shadow=True), budget=100, cache=cache),
        Trimmer(client.with_options(operating_point="np-2026-10-r7"), budget=100, cache=cache),
        Trimmer(client.with_options(api_key="np_live_other"), budget=100, cache=cache),
        trimmer_for(peer(), cache=cache),
    ):
        trimmer.trim(history())
    assert len(cache) == 13
    assert not any(word in "".join(cache) for word in (KEY, "invoice", "customer"))


def test_the_stored_format():
    """Workers of different releases share entries. To change either, raise `CACHE_FORMAT`."""
    key = "needlepath:1:9ba3ca6cdd3b542a0b614aaf1fe7be62d097595675517fc7b8de2e9a7f4f1307"
    cache = {key: '{"text":"418 euros.","cut":true,"screened":false}'}
    client = Client(KEY, "http://127.0.0.1:1", LABEL)
    trimmer = Trimmer(client, budget=10, cache=cache)
    messages = [user("Hello."), *history("A long ledger. " * 20)]
    assert last_output(trimmer.trim(messages)) == (
        "418 euros.\n"
        '[Trimmed to excerpts. For more: recall_tool_result(call_id="call_1", question=...)]'
    )


def test_an_unchanged_result_is_remembered_without_its_text(standin):
    cache, messages = {}, history(PAGE * 1200)
    trimmer = trimmer_for(standin, cache=cache, on_call=(calls := []).append)
    assert trimmer.trim(messages) == trimmer.trim(messages) == messages
    assert [call.metadata()["error"] for call in calls] == ["RequestTooLargeError"]
    assert list(cache.values()) == ['{"text":null,"cut":false,"screened":false}']


@pytest.mark.parametrize("junk", ["", "junk", "null", "[1]", '{"text": 1}', b"\xff", 7, None])
def test_junk_in_the_cache_is_replaced(standin, junk):
    cache = {}
    trimmed = trimmer_for(standin, cache=cache).trim(history())
    entries = dict(cache)
    cache.update(dict.fromkeys(cache, junk))
    assert trimmer_for(standin, cache=cache).trim(history()) == trimmed
    assert cache == entries


class Broken(dict):
    def fail(self, *arguments):
        raise OSError(f"cannot reach the store: {arguments}")

    get = setdefault = __setitem__ = fail


class Forgetful(dict):
    def forget(self, key, value):
        pass

    setdefault = __setitem__ = forget


@pytest.mark.parametrize(("cache", "warnings"), [(Broken(), 1), (Forgetful(), 0)])
def test_a_cache_that_fails_changes_no_prompt(standin, caplog, cache, warnings):
    trimmer = trimmer_for(standin, cache=cache)
    assert trimmer.trim(history()) == trimmer.trim(history()) != history()
    assert len(standin.requests) == 1
    assert caplog.text.count("cache raised OSError") == warnings and FACT not in caplog.text


def test_the_default_cache_is_bounded_in_bytes(standin, monkeypatch):
    monkeypatch.setattr(memory, "MAX_BYTES", 5000)
    trimmer, messages = trimmer_for(standin), many_results(12)
    trimmed = trimmer.trim(messages)
    assert trimmer.trim(messages) == trimmed
    assert len(standin.requests) > 12


def race(peer, cache, slow_reply, quick_step):
    """Two workers ask at once. Returns what each gives the model: the slow one's first."""
    held = Held(**slow_reply)
    server, messages = peer(held, quick_step), history(page(FLAGGED))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(trimmer_for(server, cache=cache).trim, messages)
        assert held.arrived.wait(30)
        quick = trimmer_for(server, cache=cache).trim(messages)
        held.release.set()
        return last_output(slow.result()), last_output(quick)


@pytest.mark.parametrize("on_disk", [False, True])
def test_the_first_worker_to_write_wins(peer, tmp_path, on_disk):
    cache = diskcache.Cache(tmp_path) if on_disk else {}
    reply = {"selected": [], "rendered_context": "Slow."}
    slow, quick = race(peer, cache, reply, answer(selected=[], rendered_context="Quick."))
    assert slow == quick and quick.startswith("Quick.")


def test_screened_text_wins_over_another_workers_failure(peer):
    cache, reply = {}, {"outcome": "sanitized_fallback", "rendered_context": "Clean."}
    slow, quick = race(peer, cache, reply, answer(request_id="another"))
    assert (slow, FLAGGED in quick) == ("Clean.", True)
    assert [json.loads(entry)["text"] for entry in cache.values()] == ["Clean."]


# Threads and event loops


@either_client
def test_callers_that_race_share_one_request(standin, kind):
    trimmer, start = trimmer_for(standin, kind), threading.Barrier(8)
    standin.script(delay=0.2)

    async def several():
        return await asyncio.gather(*(trimmer.atrim(history()) for _ in range(20)))

    def run(number):
        start.wait()
        return asyncio.run(several()) if number % 2 else [trimmer.trim(history())]

    with ThreadPoolExecutor(8) as pool:
        outputs = {last_output(prompt) for prompts in pool.map(run, range(8)) for prompt in prompts}
    assert len(outputs) == len(standin.requests) == 1 and PAGE not in outputs


@either_client
def test_new_results_go_side_by_side_six_at_a_time(peer, kind):
    six, under_way, counts = threading.Barrier(6, timeout=30), set(), []

    def step(seen):
        under_way.add(id(seen))
        counts.append(len(under_way))
        six.wait()
        under_way.remove(id(seen))
        return answer(selected=[])(seen)

    trimmed = trimmer_for(peer(step), kind, timeout=60).trim(many_results(18))
    assert json.dumps(trimmed).count("Trimmed") == 18 and max(counts) == 6


@either_client
def test_answers_beside_a_failure_are_not_paid_for_twice(standin, kind):
    trimmer = trimmer_for(standin, kind, on_error="raise")
    standin.script(status=402)
    with pytest.raises(QuotaError):
        trimmer.trim(many_results(4))
    trimmer.trim(many_results(4))
    assert len(standin.requests) == 5


@either_client
def test_the_loop_runs_while_atrim_waits_for_the_cache_and_the_service(peer, kind):
    held, threads = Held(selected=[]), set()

    class Watched(dict):
        def get(self, key):
            threads.add(threading.current_thread())
            return super().get(key)

    async def main():
        trimmer = trimmer_for(peer(held), kind, cache=Watched(), timeout=60)
        task = asyncio.create_task(trimmer.atrim(history()))
        await asyncio.to_thread(held.arrived.wait, 30)
        assert not task.done()
        held.release.set()
        return await task

    assert "Trimmed" in last_output(asyncio.run(main()))
    assert threads and threading.current_thread() not in threads


@either_client
def test_a_cancelled_caller_leaves_the_others_an_answer(peer, kind):
    held = Held(selected=[])

    async def main():
        trimmer = trimmer_for(peer(held), kind, timeout=60)
        leader = asyncio.create_task(trimmer.atrim(history()))
        await asyncio.to_thread(held.arrived.wait, 30)
        follower = asyncio.create_task(trimmer.atrim(history()))
        leader.cancel()
        await asyncio.wait([leader])
        held.release.set()
        return await follower

    assert "Trimmed" in last_output(asyncio.run(main()))


def test_trim_does_not_wait_for_good_on_the_loop_that_it_blocks(peer, monkeypatch):
    held = Held(selected=[])
    trimmer = trimmer_for(peer(held, answer(selected=[])), AsyncClient, timeout=60)
    monkeypatch.setattr(trimmer, "_patience", lambda: 0.05)

    async def main():
        leader = asyncio.create_task(trimmer.atrim(history()))
        await asyncio.to_thread(held.arrived.wait, 30)
        trimmed = trimmer.trim(history())
        held.release.set()
        assert trimmed == await leader != history()

    asyncio.run(main())


@either_client
def test_mixed_use_opens_one_connection_and_leaks_no_thread(peer, kind):
    server = peer(answer(selected=[]))
    trimmer = trimmer_for(server, kind)

    async def main():
        for seed in range(20):
            messages = history(page(seed=seed))
            await trimmer.atrim(messages) if kind is Client else trimmer.trim(messages)

    before = set(threading.enumerate())
    asyncio.run(main())
    assert (len(server.seen), len(server.sockets)) == (20, 1)
    assert len(set(threading.enumerate()) - before) <= 2  # The peer's, and the background loop's.


@either_client
def test_context_variables_reach_the_client(standin, kind):
    trace, seen = contextvars.ContextVar("trace"), []
    trimmer = trimmer_for(standin, kind, on_call=lambda selection: seen.append(trace.get(None)))
    trace.set("span")
    trimmer.trim(many_results(2))
    asyncio.run(trimmer.atrim(many_results(4)))
    trimmer.recall(history(), "call_1", LATER_QUESTION)
    asyncio.run(trimmer.arecall(history(), "call_1", LATER_QUESTION))
    assert seen == ["span"] * 6


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_a_background_loop_of_its_own(standin):
    trimmer = trimmer_for(standin, AsyncClient)
    trimmer.trim(history())
    context = multiprocessing.get_context("fork")
    child = context.Process(target=trimmer.trim, args=[history(page(seed=7))], daemon=True)
    child.start()
    child.join(60)
    assert (child.exitcode, len(standin.requests)) == (0, 2)
