"""A canned select route in a process of its own. It does no more than echo the request's id."""

import contextlib
import multiprocessing
import re
import socket
import ssl
import threading

import trustme

_ID = re.compile(rb'"request_id": ?"([^"]*)"')
_LENGTH = re.compile(rb"(?i)content-length: (\d+)")
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


def read_message(sock, buffer):
    """Read one HTTP message into `buffer`. Returns its length, or 0 at the end of the stream."""
    view, size, total = memoryview(buffer), 0, None
    while total is None or size < total:
        if not (count := sock.recv_into(view[size:])):
            return 0
        size += count
        if total is None and (end := buffer.find(b"\r\n\r\n", 0, size)) >= 0:
            total = end + 4 + int(_LENGTH.search(buffer, 0, end)[1])
    return size


def _answer(listener, tls, reply, buffer_size):
    buffer = bytearray(buffer_size)
    while True:
        sock, _ = listener.accept()
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            contextlib.suppress(OSError),
            tls.wrap_socket(sock, server_side=True) as sock,
        ):
            while size := read_message(sock, buffer):
                sent = _ID.search(buffer, max(0, size - 2000), size) or _ID.search(buffer, 0, size)
                body = reply.replace(b"ECHO", sent[1], 1)
                sock.sendall(_HEAD % len(body) + body)


def _serve(listener, tls, reply, buffer_size, workers):
    for _ in range(workers):
        threading.Thread(target=_answer, args=(listener, tls, reply, buffer_size)).start()
    threading.Event().wait()


@contextlib.contextmanager
def canned(reply, buffer_size, workers):
    """Yields the URL, and an SSL context that trusts it."""
    authority = trustme.CA()
    server_tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server_tls)
    client_tls = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        arguments = (listener, server_tls, reply, buffer_size, workers)
        process = multiprocessing.get_context("fork").Process(target=_serve, args=arguments)
        process.start()
        try:
            yield f"https://127.0.0.1:{listener.getsockname()[1]}", client_tls
        finally:
            process.kill()
            process.join()
