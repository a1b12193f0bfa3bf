"""An exception that is not the network's fault reaches the caller as itself."""

import contextlib
import random
import signal

import httpx
import pytest

import needlepath_contract as np
from tests.network import SHORT, own_client, stall
from tests.support import CALL, KEY, LABEL, ORIGINAL, SELECTED, answer, http


def raising(error):
    def function(*arguments):
        raise error

    return function


@pytest.fixture
def alarm():
    """`alarm(seconds, error)` has a signal handler raise `error`. Zero seconds calls it off."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs setitimer")

    def set_alarm(seconds, error=None):
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, raising(error))
        signal.setitimer(signal.ITIMER_REAL, seconds)

    previous = signal.getsignal(signal.SIGALRM)
    yield set_alarm
    set_alarm(0)
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("kind", [KeyError, FileNotFoundError, TimeoutError, ConnectionError])
def test_a_bug_in_a_hook(connect, peer, kind):
    server, bug = peer(), kind("bug")
    client = connect(server, http_client=own_client(connect, on_response=raising(bug)))
    with pytest.raises(kind) as caught:
        client.try_select(**CALL)
    assert caught.value is bug and len(server.seen) == 1


def test_a_bug_in_a_transport(connect, peer):
    client = connect(peer(), transport=httpx.MockTransport(raising(KeyError("bug"))))
    with pytest.raises(KeyError, match="bug"):
        client.try_select(**CALL)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (httpx.ConnectError(KEY), np.TransportError),
        (httpx.PoolTimeout(KEY), np.RequestTimeoutError),
        (ConnectionResetError(KEY), np.TransportError),
        (TimeoutError(KEY), np.RequestTimeoutError),
    ],
)
def test_a_fault_of_a_callers_transport_is_ours_to_report(connect, peer, fault, error):
    client = connect(peer(), transport=httpx.MockTransport(raising(fault)), max_retries=0)
    selection = client.try_select(**CALL)
    assert (selection.context, type(selection.error)) == (ORIGINAL, error)
    assert KEY not in str(selection.error)


def test_a_hook_that_raises_for_status_changes_nothing(connect, peer):
    own = own_client(connect, on_response=httpx.Response.raise_for_status)
    client = connect(peer(http(503), answer(), http(429, retry_after=99)), http_client=own)
    assert client.select(**CALL).context == SELECTED
    with pytest.raises(np.RateLimitError) as caught:
        client.select(**CALL)
    assert caught.value.retry_after == 99


def test_the_status_of_a_hooks_own_request_is_not_taken_for_ours(connect, peer):
    def fetch_token(response):
        httpx.Response(401, request=httpx.Request("GET", response.url)).raise_for_status()

    client = connect(peer(), http_client=own_client(connect, on_response=fetch_token))
    with pytest.raises(httpx.HTTPStatusError):
        client.try_select(**CALL)


@pytest.mark.parametrize("error", [KeyError("x"), TimeoutError("timed out")])
def test_an_exception_from_a_signal_handler(alarm, peer, error):
    server = peer(stall)
    client = np.Client(KEY, server.url, LABEL, timeout=60)
    with pytest.raises(type(error)) as caught:
        alarm(SHORT, error)
        client.try_select(**CALL)
    assert caught.value is error


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_signal_at_any_moment_leaves_the_client_working(alarm, peer):
    client = np.Client(KEY, peer().url, LABEL, timeout=60, circuit_breaker=False)
    moments = random.Random(1)
    for _ in range(150):
        assert client.select(**CALL).context == SELECTED
        with contextlib.suppress(KeyboardInterrupt):
            alarm(moments.uniform(1e-5, 1e-3), KeyboardInterrupt)
            client.select(**CALL)
            alarm(0)
