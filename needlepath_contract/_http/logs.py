"""Keep the server's words out of the log lines that httpx writes about our calls.

httpx logs the reason phrase, and httpcore logs headers and errors that quote the reply. A server
can put the key or record text in any of them. The program's other httpx calls are logged in full.
"""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

import httpx

_in_our_call: ContextVar[bool] = ContextVar("needlepath_in_our_call", default=False)


@contextlib.contextmanager
def redacted_logs() -> Iterator[None]:
    token = _in_our_call.set(True)
    try:
        yield
    finally:
        _in_our_call.reset(token)


def _use_standard_phrase(record: logging.LogRecord) -> bool:
    """httpx's one line ends with the status and the reason phrase."""
    if _in_our_call.get():
        match record.args:
            case (*start, int(status), str()):
                record.args = (*start, status, httpx.codes.get_reason_phrase(status))
    return True


def _keep_event_name(record: logging.LogRecord) -> bool:
    """httpcore's lines are the name of an event, and then its details."""
    if _in_our_call.get():
        record.msg = record.getMessage().partition(" ")[0]
        record.args = ()
    return True


def _drop(record: logging.LogRecord) -> bool:
    """With a caller's HTTP/2 client, hpack logs reply headers, and ours in Huffman code."""
    return not _in_our_call.get()


logging.getLogger("httpx").addFilter(_use_standard_phrase)
for _part in ("connection", "http11", "http2", "proxy", "socks"):
    logging.getLogger(f"httpcore.{_part}").addFilter(_keep_event_name)
for _part in ("hpack", "table"):
    logging.getLogger(f"hpack.{_part}").addFilter(_drop)
