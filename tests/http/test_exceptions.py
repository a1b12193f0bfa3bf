"""An exception that is not the network's fault reaches the caller as itself."""

import signal
import threading

import httpx
import pytest

import needlepath_contract as np
from tests.network import own_client, stall
from tests.support import CALL, KEY, LABEL, ORIGINAL, SELECTED, answer, http


def raising(error):
    def function(*arguments):
        raise error

    return function


@pytest.mark.parametrize("kind", [KeyError, TimeoutError])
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


@pytest.mark.parametrize("error", [KeyboardInterrupt(), TimeoutError("timed out")])
def test_an_exception_from_a_signal_handler(peer, stack, error):
    def interrupt(seen):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return stall(seen)

    stack.callback(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, raising(error)))
    client = np.Client(KEY, peer(interrupt, answer()).url, LABEL, timeout=60)
    with pytest.raises(type(error)) as caught:
        client.try_select(**CALL)
    assert caught.value is error
    assert client.select(**CALL).context == SELECTED
