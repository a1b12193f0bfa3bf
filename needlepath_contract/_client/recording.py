"""The file behind `record_to`: one line of JSON for each select call, which `check` reads.

Writing can block for any length of time, on a lock or a full pipe. So a thread does it, and a call
waits only briefly for its line. A line that is late stays queued, and is written when it can be.
"""

import atexit
import concurrent.futures
import contextlib
import datetime
import json
import math
import os
import select
import stat
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from io import FileIO
from pathlib import Path

from needlepath_contract._client.log import logging_errors, warn
from needlepath_contract._contract.schema import Json
from needlepath_contract._http.deadline import now
from needlepath_contract._text import hide_key
from needlepath_contract._threads import start_thread
from needlepath_contract.errors import ConfigurationError

RECORDING_VERSION = 1

_LONGEST_WAIT = 1.0
_SHORTEST_WAIT = 0.1
_MOST_QUEUED_BYTES = 64 * 1024 * 1024
_OWNER_ONLY = 0o600


class Writer:
    """Adds lines to one file, in order. Those that come during a write make up the next batch."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._batch: list[bytes] = []
        self._batch_bytes = 0
        self._blocked_from = math.inf  # When the write in progress will have taken too long.
        self.written: Future[None] = Future()
        """Done when every line so far has been written."""
        self.written.set_result(None)

    def add(self, line: bytes) -> None:
        with self._lock:
            if self._batch_bytes <= _MOST_QUEUED_BYTES:
                if not self._batch:
                    self.written = start_thread(partial(self._write_batch, after=self.written))
                self._batch.append(line)
                self._batch_bytes += len(line)
                return
        self.warn("a line was dropped")

    def _write_batch(self, after: Future[None]) -> None:
        after.result()
        with self._lock:
            lines, self._batch, self._batch_bytes = self._batch, [], 0
        self._blocked_from = now() + _LONGEST_WAIT
        with logging_errors(str(self._path), "record_to"), _opened(self._path) as file:
            for line in lines:
                _write_whole(file, line)
                self._blocked_from = now() + _LONGEST_WAIT
        self._blocked_from = math.inf

    def seconds_to_wait(self, deadline: float | None) -> float:
        """How long to wait for `written`.

        A call gives its `deadline`. It gets a moment even past that, so that a timeout is recorded
        before it returns, but none if the file has been blocked for a while already.
        """
        if deadline is None:
            return _LONGEST_WAIT
        end = min(max(deadline, now() + _SHORTEST_WAIT), self._blocked_from)
        return min(end - now(), _LONGEST_WAIT)

    def wait_while_moving(self) -> None:
        while concurrent.futures.wait([self.written], _LONGEST_WAIT).not_done:
            if now() > self._blocked_from:
                self.warn("its last lines are lost")
                return

    def warn(self, loss: str) -> None:
        warn(str(self._path), loss, f"record_to: {self._path} is blocked, so {loss}.")


_writers: dict[Path | None, Writer] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_writers.clear)  # The parent writes its own lines.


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


def record(path: Path, facts: Json, request: bytes, api_key: str) -> None:
    """Queue the line of one call."""
    time = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
    start = json.dumps({"version": RECORDING_VERSION, "time": time, **facts}).removesuffix("}")
    # The request is JSON on one line already, and can be megabytes, so it is not encoded again.
    line = f'{start}, "request": {request.decode()}}}\n'
    writer = _writers.get(path) or _writers.setdefault(path, Writer(path))
    writer.add(hide_key(line, json.dumps(api_key)[1:-1]).encode())


def wait(path: Path | None, deadline: float | None = None) -> None:
    """Give the lines that are queued for `path` a moment to be written."""
    if writer := _writers.get(path):
        concurrent.futures.wait([writer.written], writer.seconds_to_wait(deadline))


async def wait_async(path: Path | None, deadline: float | None = None) -> None:
    import asyncio  # It is slow to load for a sync program.

    if (writer := _writers.get(path)) and (seconds := writer.seconds_to_wait(deadline)) > 0:
        await asyncio.wait([asyncio.wrap_future(writer.written)], timeout=seconds)


@atexit.register
def _wait_at_exit() -> None:
    for writer in list(_writers.values()):
        writer.wait_while_moving()


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[FileIO]:
    """The file, locked and ready for a new line. It is opened each time, so it can be rotated."""
    descriptor = _own_descriptor(path)
    if descriptor is not None or (path.exists() and not path.is_file()):
        # A stream, such as standard output or a pipe, is not ours to change in any other way.
        target = path if descriptor is None else os.dup(descriptor)
        with FileIO(target, "a") as file, _locked(file, is_shared=descriptor is not None):
            yield file
        return

    opener = partial(os.open, mode=_OWNER_ONLY)
    with FileIO(path, "a+", opener=opener) as file, _locked(file, is_shared=False):
        status = os.fstat(file.fileno())
        if stat.S_IMODE(status.st_mode) != _OWNER_ONLY:
            path.chmod(_OWNER_ONLY)
        file.seek(max(status.st_size - 1, 0))
        if file.read(1) not in (b"", b"\n"):  # A writer was killed in the middle of its line.
            file.write(b"\n")
        try:
            yield file
        except OSError:  # The disk is full. Leave no part of a line.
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


def _write_whole(file: FileIO, line: bytes) -> None:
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
