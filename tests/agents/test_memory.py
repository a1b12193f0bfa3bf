"""An answer stays the same across threads, loops, workers and whatever a cache does."""

import asyncio
import contextvars
import json
import multiprocessing
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import diskcache
import pytest

from needlepath_contract import AsyncClient, Client, QuotaError, Trimmer
from needlepath_contract._agents import memory
from tests.histories import (
    FACT,
    FLAGGED,
    LATER_FACT,
    LATER_QUESTION,
    PAGE,
    chat_call,
    history,
    last_output,
    many_results,
    page,
    user,
)
from tests.support import KEY, LABEL, ROOT, answer

either_client = pytest.mark.parametrize("kind", [Client, AsyncClient])


def trimmer_for(server, kind=Client, cache=None, on_error="original", **options):
    client = kind(**{"api_key": KEY, "base_url": server.url, "operating_point": LABEL} | options)
    return Trimmer(client, budget=200, cache=cache, on_error=on_error)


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
        Trimmer(client, budget=100, cache=cache, ceiling=500),
        Trimmer(client.with_options(shadow=True), budget=100, cache=cache),
        Trimmer(client.with_options(operating_point="np-2026-10-r7"), budget=100, cache=cache),
        Trimmer(client.with_options(api_key="np_live_other"), budget=100, cache=cache),
        trimmer_for(peer(), cache=cache),
    ):
        trimmer.trim(history())
    assert len(cache) == 14
    assert not any(word in "".join(cache) for word in (KEY, "invoice", "customer"))


@pytest.mark.parametrize("version", [1, 2])
def test_entries_that_a_release_stored_give_the_same_prompts(version):
    """Nothing listens on that port, so any request would raise."""
    stored = json.loads((ROOT / f"tests/fixtures/cache_version_{version}.json").read_text())
    client = Client(KEY, "http://127.0.0.1:1", LABEL, max_retries=0)
    trimmer = Trimmer(client, budget=100, cache=stored["cache"], on_error="raise")
    for chat in stored["chats"]:
        assert trimmer.trim(chat["messages"], **chat["options"]) == chat["prompt"]


def test_a_flag_that_a_recall_stored_in_version_1_holds():
    stored = json.loads((ROOT / "tests/fixtures/cache_version_1.json").read_text())
    client = Client(KEY, "http://127.0.0.1:1", LABEL, max_retries=0)
    trimmer = Trimmer(client, budget=100, cache=stored["cache"])
    assert "Mallory" not in json.dumps(trimmer.trim(stored["flagged_by_recall"]))


def test_a_failure_stays_with_its_own_chat_on_any_worker(standin):
    cache, unlucky, lucky = {}, history(), history(call_id="call_2")
    first, second = (trimmer_for(standin, cache=cache) for _ in range(2))
    standin.script(status=402)
    assert first.trim(unlucky) == unlucky
    assert second.trim(lucky) == first.trim(lucky) != lucky
    assert second.trim(unlucky) == unlucky
    assert len(standin.requests) == 2


@pytest.mark.parametrize("junk", ["junk", '{"blocks": [1]}', b"\xff", None])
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


class Stalled(dict):
    def __init__(self):
        self.entered, self.release, self.calls = threading.Event(), threading.Event(), 0

    def get(self, key):
        self.calls += 1
        self.entered.set()
        self.release.wait(60)
        return super().get(key)


def test_a_stalled_cache_is_waited_for_once_and_gets_its_flags_later(standin, stack):
    cache = Stalled()
    stack.callback(cache.release.set)
    trimmer = trimmer_for(standin, cache=cache)

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        waiting = asyncio.gather(*(trimmer.atrim(history(page(seed=n))) for n in range(5)))
        await asyncio.to_thread(cache.entered.wait, 30)
        assert not waiting.done()
        return await waiting

    assert all(FACT in last_output(prompt) != PAGE for prompt in asyncio.run(main()))
    assert "Mallory" not in last_output(trimmer.trim(history(page(FLAGGED))))
    assert (cache.calls, len(cache)) == (1, 0)

    cache.release.set()
    wait_until(lambda: trimmer.trim([]) or any("flag" in key for key in cache))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_memory_that_answers_take_is_within_their_limit(monkeypatch):
    monkeypatch.setattr(memory, "MAX_BYTES", 500_000)
    kept = memory.Memory(Client(KEY, "http://127.0.0.1:1", LABEL), None)
    tracemalloc.start()
    for number in range(2000):
        blocks = (f"{number} \U0001f600" * 50,) if number % 9 == 0 else ()
        kept.keep(f"needlepath:2:{number:081}", memory.Answer(blocks, footer_room=number))
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 150_000 < taken < 500_000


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
    reply = {"selected": [], "rendered_context": LATER_FACT}
    slow, quick = race(peer, cache, reply, answer(selected=[], rendered_context=FACT))
    assert slow == quick and FACT in quick and LATER_FACT not in quick


def test_screened_text_wins_over_another_workers_failure(peer):
    reply = {"outcome": "sanitized_fallback", "rendered_context": "Clean."}
    slow, quick = race(peer, {}, reply, answer(request_id="another"))
    assert (slow.strip(), FLAGGED in quick) == ("Clean.", True)


# Threads and event loops


@either_client
def test_callers_that_race_share_one_request(standin, kind):
    trimmer, start = trimmer_for(standin, kind), threading.Barrier(8, timeout=30)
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
    assert json.dumps(trimmed).count("For the rest") == 18 and max(counts) == 6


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

    assert "characters cut" in last_output(asyncio.run(main()))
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

    assert "characters cut" in last_output(asyncio.run(main()))


def test_trim_does_not_wait_for_good_on_the_loop_that_it_blocks(peer):
    held = Held(selected=[])
    trimmer = trimmer_for(peer(held, answer(selected=[])), AsyncClient, timeout=1)

    async def main():
        leader = asyncio.create_task(trimmer.atrim(history()))
        await asyncio.to_thread(held.arrived.wait, 30)
        trimmed = trimmer.trim(history())
        held.release.set()
        assert trimmed == await leader != history()

    asyncio.run(main())


@either_client
def test_sixty_chats_are_all_under_way_at_once(peer, kind):
    sixty = threading.Barrier(60, timeout=30)

    def step(seen):
        sixty.wait()
        return answer(selected=[])(seen)

    trimmer = trimmer_for(peer(step), kind, cache={}, on_error="raise", timeout=60)

    async def main():
        return await asyncio.gather(*(trimmer.atrim(history(page(seed=n))) for n in range(60)))

    assert all("characters cut" in last_output(prompt) for prompt in asyncio.run(main()))


@either_client
def test_mixed_use_opens_one_connection(peer, kind):
    server = peer(answer(selected=[]))
    trimmer = trimmer_for(server, kind)

    async def main():
        for seed in range(5):
            messages = history(page(seed=seed))
            await trimmer.atrim(messages) if kind is Client else trimmer.trim(messages)

    asyncio.run(main())
    assert (len(server.seen), len(server.sockets)) == (5, 1)


@either_client
def test_context_variables_reach_the_client(standin, kind):
    trace, seen = contextvars.ContextVar("trace"), []
    trimmer = trimmer_for(standin, kind, on_call=lambda selection: seen.append(trace.get(None)))
    trace.set("span")
    trimmer.trim(many_results(2))
    asyncio.run(trimmer.atrim(many_results(4)))
    trimmer.recall(history(), "call_1", LATER_QUESTION)
    asyncio.run(trimmer.arecall(history(), "call_1", "Tickets?"))
    assert seen == ["span"] * 6


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@either_client
def test_a_forked_child_waits_for_no_thread_of_its_parent(peer, kind):
    """At the fork, one thread is asking the child's question, and another holds the cache."""
    held, cache = Held(selected=[]), Stalled()
    cache.release.set()
    trimmer = trimmer_for(peer(held, answer(selected=[])), kind, cache=cache, timeout=100)

    def in_child():
        cache.release = threading.Event()
        cache.release.set()
        entries = len(cache)
        assert "characters cut" in last_output(trimmer.trim(history())) and len(cache) > entries

    with ThreadPoolExecutor() as pool:
        pool.submit(trimmer.trim, history())
        assert held.arrived.wait(30)
        cache.release.clear()
        cache.entered.clear()
        pool.submit(trimmer.trim, history("Done."))
        assert cache.entered.wait(30)
        child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
        child.start()
        child.join(30)
        cache.release.set()
        held.release.set()
    assert child.exitcode == 0
