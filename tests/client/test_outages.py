"""While the service is down or has asked for a pause, calls get their original at once."""

import asyncio
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import needlepath_contract as np
from needlepath_contract._client import breaker
from needlepath_contract._client.breaker import Circuit
from tests.support import CALL, KEY, LABEL, ORIGINAL, SELECTED, answer, http


def errors(client, calls, **options):
    return [type(client.try_select(**CALL, **options).error) for _ in range(calls)]


def lines_about(caplog, words):
    return sum(words in record.getMessage() for record in caplog.records)


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (http(500), np.ServerError),
        (http(503), np.ServerError),
        (None, np.TransportError),
        (lambda seen: [], np.RequestTimeoutError),
    ],
)
def test_five_failures_in_a_row_open_the_circuit(connect, peer, clock, caplog, step, error):
    client = connect(peer(step), max_retries=0, timeout=0.2 if callable(step) else 30)
    assert errors(client, 50) == [error] * 5 + [np.CircuitOpenError] * 45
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


def test_calls_from_before_a_change_of_state_have_no_say(clock):
    circuit = Circuit("x")
    slow_calls = [circuit.admit(10) for _ in range(20)]
    for permit in slow_calls[:5]:
        circuit.report(permit, False)
    circuit.report(slow_calls[5], True)
    assert circuit.is_open

    clock.now += 1.01
    lost_trial = circuit.admit(10)
    clock.now += 10.01
    trial = circuit.admit(10)
    circuit.report(lost_trial, True)
    assert circuit.is_open
    circuit.report(trial, True)
    for permit in slow_calls[6:]:
        circuit.report(permit, False)
    assert not circuit.is_open


def test_tenants_share_the_circuit_but_routes_do_not(connect, peer, clock):
    def route(seen):
        return http(200, {"status": "ok"}) if "health" in seen.line else http(500)

    client = connect(peer(route))
    for _ in range(5):
        assert client.health().status == "ok"
        client.try_select(**CALL)
    assert errors(client.with_options(api_key="another-key"), 1) == [np.CircuitOpenError]
    assert client.health().status == "ok"


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_holds_back_that_key_and_no_other(connect, peer, clock, caplog, status):
    server = peer(http(status, retry_after=120), answer())
    client = connect(server)
    assert client.try_select(**CALL).status == status
    clock.now += 119
    for held in (client, client.with_options(shadow=True), client.with_options(api_key=KEY)):
        error = held.try_select(**CALL).error
        assert (type(error), error.retry_after) == (np.CircuitOpenError, pytest.approx(1))
    with pytest.raises(np.CircuitOpenError):
        client.report_outcome("sel-1", task_success=True)
    assert len(server.seen) == lines_about(caplog, "a pause of 120 seconds") == 1
    assert client.with_options(api_key="another-key").select(**CALL).applied
    clock.now += 1.01
    assert client.select(**CALL).applied


def test_one_tenants_hold_does_not_end_anothers(connect, peer, clock):
    client = connect(peer(http(429, retry_after=120)))
    tenants = [client, client.with_options(api_key="another-key")]
    assert [errors(tenant, 1) for tenant in tenants] == [[np.RateLimitError]] * 2
    assert [errors(tenant, 1) for tenant in tenants] == [[np.CircuitOpenError]] * 2


def test_a_hold_lasts_an_hour_at_most_and_a_bad_request_sets_none(connect, peer, clock):
    client = connect(peer(http(400, retry_after=120), http(429, retry_after=10**20), answer()))
    assert errors(client, 3) == [np.BadRequestError, np.RateLimitError, np.CircuitOpenError]
    clock.now += 3600.01
    assert client.select(**CALL).applied


def test_a_call_in_flight_does_not_retry_into_a_hold(peer):
    arrived, release = threading.Event(), threading.Event()
    server = peer(
        lambda seen: arrived.set() or (release.wait(60) and http(503)), http(429, retry_after=600)
    )
    client = np.Client(KEY, server.url, LABEL, timeout=60)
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
