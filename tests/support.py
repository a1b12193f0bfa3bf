"""A raw socket server that tests can make do anything, and the usual request and reply."""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
KEY = "np_live_s3cretKEY0123456789"
LABEL = "np-2026-10-r8"
PRIVATE = "Patient-Zeta-4471"
RECORDS = [
    {"id": "a", "text": f"Invoice A-1002 totals 418 euros. {PRIVATE}"},
    {"id": "b", "text": "The canteen serves lentil soup on Mondays."},
]
ORIGINAL = "\n\n".join(record["text"] for record in RECORDS)
SELECTED = "Invoice A-1002 totals 418 euros."
CALL = {"records": RECORDS, "task": "What is the total of invoice A-1002?", "budget": 12}
REQUEST = {
    "request_id": "r-1",
    "records": RECORDS,
    "task": {"prompt": CALL["task"]},
    "budget": {"max_context_tokens": 12, "operating_point": LABEL},
}


def reply(**changes):
    """A lawful reply to REQUEST. `...` removes a field."""
    fields = {
        "request_id": "r-1",
        "rendered_context": SELECTED,
        "tokens_before": 30,
        "tokens_after": 10,
        "tokens_saved": 20,
        "records_available": 2,
        "records_selected": 1,
        "fallback_used": False,
        "outcome": "engaged",
        "engine_latency_ms": 1.5,
        "policy_version": LABEL,
        "selected": [{"record_id": "a"}],
    }
    return {key: value for key, value in (fields | changes).items() if value is not ...}


def http(status=200, body=b"", **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    fields = {"content_length": len(data), "content_type": "application/json"} | headers
    lines = (f"{k.replace('_', '-')}: {v}\r\n" for k, v in fields.items() if v is not None)
    return f"HTTP/1.1 {status} X\r\n{''.join(lines)}\r\n".encode("latin-1") + data


@dataclass
class Seen:
    """One request, and the socket that it came on."""

    line: str
    headers: dict
    body: bytes
    sock: socket.socket

    @property
    def json(self):
        return json.loads(self.body)

    def reply(self, **changes):
        return reply(**{"request_id": self.json.get("request_id", "")} | changes)


def answer(**changes):
    return lambda seen: http(200, seen.reply(**changes))


class Peer:
    """Answers with each step in turn, and then with the last one again.

    A step is bytes, or a function of the request that gives bytes or an iterable of them. `None`,
    as a step or among the bytes, hangs up.
    """

    def __init__(self, *steps, tls=None):
        self.steps, self.tls = list(steps) or [answer()], tls
        self.seen, self.sockets = [], []
        self.closing = threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.port = self.listener.getsockname()[1]
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.closing.set()
        self.hang_up(self.listener)
        self.listener.close()

    def hang_up(self, *others):
        for sock in [*others, *self.sockets]:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=(sock,), daemon=True).start()

    def _serve(self, sock):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            contextlib.suppress(OSError),
            self.tls.wrap_socket(sock, server_side=True) if self.tls else sock as sock,
            sock.makefile("rb") as stream,
        ):
            self.sockets.append(sock)
            while line := stream.readline().decode().strip():
                lines = iter(lambda: stream.readline().decode().strip(), "")
                headers = {k.lower(): v for k, _, v in (h.partition(": ") for h in lines)}
                body = stream.read(size := int(headers.get("content-length", 0)))
                if len(body) < size or not self._answer(Seen(line, headers, body, sock)):
                    return

    def _answer(self, seen):
        self.seen.append(seen)
        step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        result = step(seen) if callable(step) else step
        for chunk in [result] if isinstance(result, bytes | None) else result:
            if chunk is None or self.closing.is_set():
                return False
            seen.sock.sendall(chunk)
        return True
