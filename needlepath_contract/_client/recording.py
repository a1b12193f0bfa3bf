"""The file behind `record_to`: one line of JSON for each select call, which `check` reads.

Writing can block for any length of time, on a lock or a full pipe. So a thread does it, and a call
waits only briefly for its line. A line that is late stays queued, and is written when it can be.
"""

import atexit
import concurrent.futures
import contextlib
import datetime
import json
import os
import select
import stat
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from needlepath_contract._client.log import logging_errors, warn_now_and_then
from needlepath_contract._contract.schema import Json
from needlepath_contract._http.deadline import now
from needlepath_contract._text import hide_key
from needlepath_contract.errors import ConfigurationError

RECORDING_VERSION = 1
LONGEST_WAIT = 1.0

_SHORTEST_WAIT = 0.1
_MOST_QUEUED_BYTES = 64 * 1024 * 1024
_OWNER_ONLY = 0o600


class QueuedLine(NamedTuple):
    data: bytes
    written: Future[None]
    queued_at: float
    end: int
    """The bytes that have joined its queue so far, its own included."""


# A path has a queue, and a thread that empties it, only while it has lines to write.
_queues: dict[Path, deque[QueuedLine]] = {}
_lock = threading.Lock()


def _forget_the_parents_lines() -> None:
    global _queues, _lock
    _queues, _lock = {}, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_lines)


def recording_path(given: str | os.PathLike[str]) -> Path:
    """Where to record, with its folder made. It is absolute, in case the program changes folder."""
    if not isinstance(given, str | os.PathLike):
        raise ConfigurationError(f"record_to must be a path, not {type(given).__name__}")
    path = Path(given).expanduser().absolute()
    if path.is_dir():
        raise ConfigurationError(f"record_to must be a file, and {path} is a folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"record_to: cannot make {path.parent}: {error.strerror}"
        raise ConfigurationError(message) from None
    return path


def record(path: Path, facts: Json, request: bytes, api_key: str, origin: str) -> None:
    """Queue the line of one call."""
    time = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
    start = json.dumps({"version": RECORDING_VERSION, "time": time, **facts}).removesuffix("}")
    # The request is JSON on one line already, and can be megabytes, so it is not encoded again.
    line = f'{start}, "request": {request.decode()}}}\n'
    data = hide_key(line, json.dumps(api_key)[1:-1]).encode()

    written: Future[None] = Future()
    written.set_running_or_notify_cancel()  # A caller that stops waiting cannot cancel it.
    with _lock:
        if path not in _queues:
            threading.Thread(target=_write_queue, args=(path, origin), daemon=True).start()
        queue = _queues.setdefault(path, deque())
        end = len(data) + (queue[-1].end if queue else 0)
        if not queue or end - queue[0].end <= _MOST_QUEUED_BYTES:
            queue.append(QueuedLine(data, written, now(), end))
            return
    warn_now_and_then(origin, "record_to", f"record_to: {path} is blocked, so a line was dropped.")


def unwritten(
    path: Path | None, deadline: float | None = None
) -> tuple[Future[None], float] | None:
    """What to wait on until the queued lines are written, and for how long. None if not at all.

    A call gives its `deadline`. It gets a moment even past that, so that a timeout is recorded
    before it returns, but none if the file has been blocked for a while already.
    """
    with _lock:
        queue = _queues.get(path) if path else None
        if not queue:
            return None
        seconds = LONGEST_WAIT
        if deadline is not None:
            seconds -= now() - queue[0].queued_at
            seconds = min(seconds, max(deadline - now(), _SHORTEST_WAIT))
        return (queue[-1].written, seconds) if seconds > 0 else None


def wait_until_written(path: Path | None, deadline: float | None = None) -> None:
    if pending := unwritten(path, deadline):
        written, seconds = pending
        concurrent.futures.wait([written], timeout=seconds)


@atexit.register
def _wait_at_exit() -> None:
    """Let each queue drain for as long as it is moving."""
    for path, queue in list(_queues.items()):
        for line in list(queue):
            if not concurrent.futures.wait([line.written], timeout=2 * LONGEST_WAIT).done:
                message = f"record_to: {path} is blocked, so {len(queue):,} lines are lost."
                warn_now_and_then(str(path), "record_to", message)
                break


def _write_queue(path: Path, origin: str) -> None:
    with _lock:
        queue = _queues[path]
    is_last = False
    while not is_last:
        line = queue[0]
        with logging_errors(origin, "record_to"):
            _append(path, line.data)
        with _lock:
            queue.popleft()
            if is_last := not queue:
                del _queues[path]
        line.written.set_result(None)


def _append(path: Path, line: bytes) -> None:
    """The file is opened each time, so that it can be rotated."""
    descriptor = _own_descriptor(path)
    if descriptor is not None or (path.exists() and not path.is_file()):
        # A stream, such as standard output or a pipe, is not ours to change in any other way.
        target = path if descriptor is None else os.dup(descriptor)
        with FileIO(target, "a") as file, _locked(file, is_shared=descriptor is not None):
            _write_all(file, line)
        return

    with FileIO(path, "a+", opener=_open_for_owner) as file, _locked(file, is_shared=False):
        status = os.fstat(file.fileno())
        if stat.S_IMODE(status.st_mode) != _OWNER_ONLY:
            path.chmod(_OWNER_ONLY)
        if status.st_size:
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":  # A writer was killed in the middle of its line.
                line = b"\n" + line
        try:
            _write_all(file, line)
        except OSError:  # The disk is full. Leave no part of the line.
            file.truncate(status.st_size)
            raise


def _own_descriptor(path: Path) -> int | None:
    """The open descriptor behind a path such as /dev/stdout or /dev/fd/3.

    Opening such a path again would give a second position in the file, so that the program's own
    output and our lines would overwrite each other.
    """
    numbered = [int(path.name)] if path.name.isdecimal() else []
    for descriptor in (1, 2, *numbered):
        with contextlib.suppress(OSError, OverflowError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _open_for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, _OWNER_ONLY)


def _write_all(file: FileIO, line: bytes) -> None:
    rest = memoryview(line)
    while rest:
        written = file.write(rest)
        if written is None:  # A full pipe that the program has made non-blocking.
            select.select([], [file], [])
        rest = rest[written:]


@contextlib.contextmanager
def _locked(file: FileIO, *, is_shared: bool) -> Iterator[None]:
    """Keep other writers out. Windows has no such locks, and relies on append mode."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    # Workers that inherited one descriptor would all hold its `flock`. `lockf` goes by process.
    lock = fcntl.lockf if is_shared else fcntl.flock
    with contextlib.suppress(OSError):  # Some streams and network disks cannot be locked.
        lock(file, fcntl.LOCK_EX)
    try:
        yield
    finally:
        # Closing would not be enough: a child forked meanwhile holds a copy of the descriptor.
        with contextlib.suppress(OSError):
            lock(file, fcntl.LOCK_UN)
