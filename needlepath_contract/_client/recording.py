"""The hook behind `record_to`: one line of JSON for each select call, which `check` reads."""

import datetime
import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from needlepath_contract._client.hooks import FinishedCall
from needlepath_contract._contract.redaction import hide_key
from needlepath_contract.errors import ConfigurationError

RECORDING_VERSION = 1

_OWNER_ONLY = 0o600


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
        raise ConfigurationError(
            f"record_to: cannot make {path.parent}: {error.strerror}"
        ) from None
    return path


def record(path: Path, call: FinishedCall) -> None:
    _append(path, _line(call).encode())


def _line(call: FinishedCall) -> str:
    selection = call.selection
    facts = {
        "version": RECORDING_VERSION,
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
        "operating_point": call.operating_point,
        "shadow": selection.shadow,
        "reason": selection.reason,
        "error": type(selection.error).__name__ if selection.error else None,
        "status": selection.status,
        "attempts": selection.attempts,
        "latency_ms": selection.latency_ms,
        "response": _response(call),
    }
    # The request is JSON on one line already, and can be megabytes, so it is not encoded again.
    request = (call.request_bytes or b"null").decode()
    line = f'{json.dumps(facts).removesuffix("}")}, "request": {request}}}\n'
    key_in_json = json.dumps(call.api_key)[1:-1]
    return hide_key(line, key_in_json)


def _response(call: FinishedCall) -> object:
    """The reply's JSON object. Any other body is kept as a string."""
    if call.reply is None or call.exchange is None:
        return None
    if isinstance(call.exchange.raw_reply, dict):
        return call.exchange.raw_reply
    return call.reply.body.decode("utf-8", "replace")


def _append(path: Path, line: bytes) -> None:
    """Add a whole line or nothing. The file is opened each time, so that it can be rotated."""
    with open(path, "a+b", buffering=0, opener=_open_for_owner) as file, _locked(file.fileno()):
        status = os.fstat(file.fileno())
        is_regular = stat.S_ISREG(status.st_mode)
        if is_regular and stat.S_IMODE(status.st_mode) != _OWNER_ONLY:
            path.chmod(_OWNER_ONLY)
        if status.st_size:
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":  # A writer was killed in the middle of its line.
                line = b"\n" + line

        rest = memoryview(line)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        finally:
            if rest and is_regular:  # The disk is full.
                file.truncate(status.st_size)


def _open_for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, _OWNER_ONLY)


@contextmanager
def _locked(descriptor: int) -> Iterator[None]:
    """Keep other threads and processes out. Windows has no `flock`, and relies on append mode."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        # Closing would not be enough: a child forked meanwhile holds a copy of the descriptor.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
