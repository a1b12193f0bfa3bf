"""While the service is down or has asked for a pause, calls get their original at once."""

import asyncio
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import needlepath_contract as np
from needlepath_contract._client import breaker
from tests.support import CALL, KEY, LABEL, ORIGINAL, SELECTED, answer, http


def errors(client, calls, **options):
    return [type(client.try_select(**CALL, **options).error) for _ in range(calls)]


def tenants(client, number):
    return [client.with_options(api_key=f"key-{n}") for n in range(number)]


def hang(seen):
    return []


def lines_about(caplog, words):
    return sum(words in record.getMessage() for record in caplog.records)


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (http(500), np.ServerError),
        (http(503), np.ServerError),
        (None, np.TransportError),
        (hang, np.RequestTimeoutError),
    ],
)
def test_five_failures_in_a_row_open_the_circuit(connect, peer, clock, caplog, step, error):
    client = connect(peer(step), max_retries=0, timeout=0.05 if callable(step) else 30)
    assert errors(client, 9) == [error] * 5 + [np.CircuitOpenError] * 4
    selection = client.try_select(**CALL)
    assert (selection.context, selection.attempts, selection.status) == (ORIGINAL, 0, None)
    assert selection.error.retry_after == pytest.approx(1)
    with pytest.raises(np.CircuitOpenError):
        client.select(**CALL)
    assert lines_about(caplog, "circuit open") == 1 and len(caplog.records) == 2


@pytest.mark.parametrize("step", [answer(), answer(outcome=...), http(400), http(401), http(429)])
def test_any_other_answer_starts_the_count_again(connect, peer, step):
    server = peer(*[*[http(500)] * 4, step] * 3, step)
    assert np.CircuitOpenError not in errors(connect(server, max_retries=0), 30)
    assert len(server.seen) == 30


def test_an_invalid_request_neither_counts_nor_resets(connect, peer, clock):
    client = connect(peer(http(500)))
    for _ in range(5):
        assert errors(client, 3, request_id=5) == [np.InvalidRequestError] * 3
        assert errors(client, 1) == [np.ServerError]
    assert errors(client, 1) == [np.CircuitOpenError]


def test_the_breaker_can_be_turned_off(connect, peer):
    server = peer(http(503, retry_after=3600))
    assert errors(connect(server, circuit_breaker=False), 12) == [np.ServerError] * 12


def test_the_pause_doubles_to_thirty_seconds_and_a_good_trial_closes(connect, peer, clock, caplog):
    server = peer(http(500))
    client = connect(server)
    for _ in range(2):  # The second outage starts from one second again.
        server.steps[:] = [http(500)]
        errors(client, 5)
        server.steps[:] = [http(503)]
        for pause in (1, 2, 4, 8, 16, 30, 30):
            clock.now += pause - 0.01
            assert errors(client, 1) == [np.CircuitOpenError]
            clock.now += 0.02
            trial = client.try_select(**CALL)
            assert (trial.status, trial.attempts) == (503, 1)
        server.steps[:] = [answer()]
        clock.now += 30.01
        assert [client.select(**CALL).context for _ in range(3)] == [SELECTED] * 3
    assert lines_about(caplog, "circuit open") == lines_about(caplog, "circuit closed") == 2


def test_one_trial_at_a_time(peer, clock):
    arrived, release = threading.Event(), threading.Event()
    server = peer(
        *[http(500)] * 5, lambda seen: arrived.set() or (release.wait(60) and answer()(seen))
    )
    client = np.Client(KEY, server.url, LABEL, timeout=60)
    errors(client, 5)
    clock.now += 1.1
    with ThreadPoolExecutor(1) as pool:
        trial = pool.submit(client.select, **CALL)
        assert arrived.wait(60)
        clock.now += 40
        assert errors(client, 20) == [np.CircuitOpenError] * 20
        release.set()
        assert trial.result().applied and client.select(**CALL).applied


def test_a_cancelled_trial_makes_way_for_the_next(peer, clock):
    arrived = threading.Event()
    server = peer(*[http(500)] * 5, lambda seen: arrived.set() or [], http(500))
    client = np.AsyncClient(KEY, server.url, LABEL, timeout=60)

    async def run():
        for _ in range(5):
            await client.try_select(**CALL)
        clock.now += 1.1
        trial = asyncio.create_task(client.try_select(**CALL))
        await asyncio.to_thread(arrived.wait, 60)
        trial.cancel()
        await asyncio.wait([trial])
        return [type((await client.try_select(**CALL)).error) for _ in range(2)]

    assert asyncio.run(run()) == [np.ServerError, np.CircuitOpenError]


def test_failures_of_calls_from_before_a_recovery_have_no_say(peer, clock):
    arrived, release = threading.Semaphore(0), threading.Event()

    def slow(seen):
        arrived.release()
        return release.wait(60) and http(500)

    client = np.Client(KEY, peer(*[slow] * 5, *[http(500)] * 5, answer()).url, LABEL, timeout=60)
    with ThreadPoolExecutor(5) as pool:
        for _ in range(5):
            pool.submit(client.try_select, **CALL)
            assert arrived.acquire(timeout=60)
        assert errors(client, 6)[-1] is np.CircuitOpenError
        clock.now += 1.1
        assert client.select(**CALL).applied
        release.set()
    assert client.select(**CALL).applied


def test_one_keys_failures_hold_back_no_other_key_or_route(connect, peer, clock):
    def route(seen):
        if "health" in seen.line:
            return http(200, {"status": "ok"})
        return http(500) if KEY in seen.headers["authorization"] else answer()(seen)

    client = connect(peer(route))
    for _ in range(20):  # Its failed trials do not add up to an outage either.
        errors(client, 5)
        clock.now += 31
    assert errors(client, 2) == [np.ServerError, np.CircuitOpenError]
    assert client.with_options(api_key="another-key").select(**CALL).applied
    assert client.health().status == "ok"
    assert errors(client, 1) == [np.CircuitOpenError]


@pytest.mark.parametrize(("number", "cost"), [(1, 5), (2, 6), (4, 8), (100, 5)])
def test_an_outage_costs_few_timeouts_however_many_tenants(peer, clock, number, cost):
    everyone = tenants(np.Client(KEY, peer(hang).url, LABEL, timeout=0.02), number)
    found = [error for _ in range(9) for tenant in everyone for error in errors(tenant, 1)]
    assert found == [np.RequestTimeoutError] * cost + [np.CircuitOpenError] * (9 * number - cost)


def test_keys_that_time_out_hold_back_no_key_that_has_not(peer, clock):
    server = peer(lambda seen: answer()(seen) if KEY in seen.headers["authorization"] else [])
    client = np.Client(KEY, server.url, LABEL, timeout=0.02)
    assert {errors(tenant, 6)[-1] for tenant in tenants(client, 3)} == {np.CircuitOpenError}
    assert client.try_select(**CALL).attempts == 1


def test_one_broken_key_cannot_keep_an_outage_going(peer, clock):
    server = peer(http(500))
    broken, *others = tenants(np.Client(KEY, server.url, LABEL), 5)
    for tenant in (broken, *others):
        errors(tenant, 1)
    server.steps[:] = [
        lambda seen: http(500) if "key-0" in seen.headers["authorization"] else answer()(seen)
    ]
    for _ in range(2):
        clock.now += 30
        errors(broken, 9)  # It is the busiest, so it always comes first to a trial.
    assert others[0].select(**CALL).applied


def test_one_tenants_trial_ends_an_outage_for_all(connect, peer, clock):
    everyone = tenants(connect(peer(*[http(500)] * 5, answer())), 9)
    assert [errors(tenant, 1) for tenant in everyone][-1] == [np.CircuitOpenError]
    clock.now += 1.1
    assert all(tenant.select(**CALL).applied for tenant in everyone)


def test_short_timeouts_hold_back_no_caller_with_more_time(connect, peer, clock):
    server = peer(lambda seen: time.sleep(0.06) or answer()(seen))
    client = connect(server, timeout=60)
    assert errors(client, 6, timeout=0.02) == [np.RequestTimeoutError] * 5 + [np.CircuitOpenError]
    assert client.select(**CALL).applied
    assert errors(client, 1, timeout=0.01) == [np.CircuitOpenError]


def test_a_caller_with_too_little_time_cannot_keep_the_circuit_open(connect, peer, clock):
    server = peer(http(500))
    client = connect(server, timeout=60)
    errors(client, 5)
    clock.now += 1.1
    server.steps[:] = [lambda seen: answer()(seen) if seen.json["request_id"] == "long" else []]
    assert errors(client, 2, timeout=0.02) == [np.RequestTimeoutError, np.CircuitOpenError]
    assert client.select(**CALL, request_id="long").applied


def test_a_trial_that_hangs_is_followed_by_another_within_a_minute(peer, clock):
    arrived, release = threading.Event(), threading.Event()
    stuck = lambda seen: arrived.set() or (release.wait(60) and http(500))  # noqa: E731
    client = np.Client(KEY, peer(*[http(500)] * 5, stuck, answer()).url, LABEL, timeout=600)
    errors(client, 5)
    clock.now += 1.1
    with ThreadPoolExecutor(1) as pool:
        pool.submit(client.try_select, **CALL)
        assert arrived.wait(60)
        clock.now += 60
        selection = client.try_select(**CALL)
        release.set()
    assert selection.applied


@pytest.mark.parametrize(("status", "other_route"), [(429, False), (503, True)])
def test_retry_after_holds_back_that_key_and_no_other(
    connect, peer, clock, caplog, status, other_route
):
    server = peer(http(status, retry_after=40), answer())
    client = connect(server)
    assert client.try_select(**CALL).status == status
    clock.now += 39
    for held in (client, client.with_options(shadow=True), client.with_options(api_key=KEY)):
        error = held.try_select(**CALL).error
        assert (type(error), error.retry_after) == (np.CircuitOpenError, pytest.approx(1))
    assert len(server.seen) == lines_about(caplog, "a pause of 40 seconds") == 1
    assert client.with_options(api_key="another-key").select(**CALL).applied
    with pytest.raises(np.NeedlepathError) as caught:
        client.report_outcome("sel-1", task_success=True)
    assert (caught.type is not np.CircuitOpenError) == other_route
    clock.now += 1.01
    assert client.select(**CALL).applied


def test_a_long_hold_has_a_trial_each_minute_until_one_is_answered(connect, peer, clock):
    client = connect(peer(*[http(429, retry_after=3600)] * 3, answer()))
    for _ in range(3):
        assert errors(client, 2) == [np.RateLimitError, np.CircuitOpenError]
        clock.now += 59.9
        assert errors(client, 1) == [np.CircuitOpenError]
        clock.now += 0.11
    assert all(client.select(**CALL).applied for _ in range(3))


def test_one_tenants_hold_does_not_end_anothers(connect, peer, clock):
    client = connect(peer(http(429, retry_after=120)))
    both = tenants(client, 2)
    assert [errors(tenant, 1) for tenant in both] == [[np.RateLimitError]] * 2
    assert [errors(tenant, 1) for tenant in both] == [[np.CircuitOpenError]] * 2


def test_a_bad_request_sets_no_hold(connect, peer, clock):
    client = connect(peer(http(400, retry_after=120), http(429, retry_after=10**20)))
    assert errors(client, 3) == [np.BadRequestError, np.RateLimitError, np.CircuitOpenError]


def test_a_call_in_flight_does_not_retry_into_a_hold(peer):
    arrived, release = threading.Event(), threading.Event()
    server = peer(
        lambda seen: arrived.set() or (release.wait(60) and http(503)), http(429, retry_after=600)
    )
    client = np.Client(KEY, server.url, LABEL, timeout=50)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(client.try_select, **CALL)
        assert arrived.wait(60)
        client.try_select(**CALL)
        release.set()
        assert first.result().attempts == 1


def test_pauses_between_retries_are_jittered_and_grow_to_two_seconds(peer, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    client = np.Client(KEY, peer(http(503)).url, LABEL, max_retries=7)
    assert [client.try_select(**CALL).attempts for _ in range(2)] == [8, 8]
    for pause, longest in zip(pauses, [0.1, 0.2, 0.4, 0.8, 1.6, 2, 2] * 2, strict=True):
        assert longest / 2 <= pause <= longest
    assert pauses[:7] != pauses[7:]


def test_503s_that_ask_for_a_pause_do_not_open_the_circuit_for_other_tenants(connect, peer, clock):
    client = connect(peer(*[http(503, retry_after=120)] * 9, answer()))
    for tenant in range(9):
        assert errors(client.with_options(api_key=f"key-{tenant}"), 1) == [np.ServerError]
    assert client.select(**CALL).applied


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_child_does_not_inherit_the_breakers_lock(peer):
    client = np.Client(KEY, peer().url, LABEL)
    with breaker._lock:
        child = multiprocessing.get_context("fork").Process(
            target=lambda: client.select(**CALL), daemon=True
        )
        child.start()
    child.join(60)
    assert child.exitcode == 0
