"""The caller's cache, which workers share: a mapping, or Redis.

An agent should outlive its cache. So the cache is used from other threads, whatever it raises is
only logged, and once it has kept a caller waiting, others stop waiting for it until it answers.
"""

import logging
import os
import threading
from collections.abc import Callable, MutableMapping, Sequence
from concurrent import futures
from typing import Any, Protocol

from needlepath_contract import ConfigurationError
from needlepath_contract._threads import start_thread

_PATIENCE = 1.0
"""The seconds without any answer after which a cache counts as stalled."""
_PATIENCE_WHEN_STALLED = 0.05
_REDIS_TIMEOUTS: dict[str, Any] = {"socket_timeout": 5, "socket_connect_timeout": 5}

logger = logging.getLogger("needlepath_contract")


class RedisClient(Protocol):
    """redis-py's client, which is told from a mapping by this method."""

    def mget(self, keys: Any) -> Any: ...


type Cache = MutableMapping[str, str] | RedisClient | str


class SharedCache:
    """A cache that fails or stalls acts as one that has nothing. So does None."""

    def __init__(self, cache: Cache | None) -> None:
        self._store: Any = _connect(cache) if isinstance(cache, str) else cache
        self._is_redis = hasattr(type(self._store), "mget")
        if not (cache is None or self._is_redis or hasattr(cache, "__setitem__")):
            found = type(cache).__name__
            raise ConfigurationError(f"cache must be a mapping or Redis, not {found}")
        if self._is_redis and hasattr(self._store, "__aenter__"):
            raise ConfigurationError("cache must be a sync client, or a redis:// URL")
        self._has_warned = False
        self._answers_so_far = 0
        self._process = os.getpid()
        self._mapping_lock = threading.Lock()
        self._stalled: futures.Future[Any] | None = None

    def get(self, keys: Sequence[str]) -> dict[str, object]:
        """The entry under each key, which is None if it is missing."""
        return (self._run(lambda: self._get(keys)) or {}) if keys else {}

    def put(self, key: str, entry: str, seconds: int, *, replace: bool) -> object:
        """Write `entry`, and return the one that is under `key` afterwards."""

        def write_and_read() -> object:
            store = self._store
            if self._is_redis:
                store.set(key, entry, ex=seconds, nx=not replace)
            elif replace:
                self._use_mapping(store.__setitem__, key, entry)
            else:  # diskcache has `add`, which writes only if the key is free, in one step.
                self._use_mapping(getattr(store, "add", None) or store.setdefault, key, entry)
            return self._get([key])[key]

        return self._run(write_and_read)

    def _get(self, keys: Sequence[str]) -> dict[str, object]:
        if self._is_redis:
            return dict(zip(keys, self._store.mget(keys), strict=True))
        return {key: self._use_mapping(self._store.get, key) for key in keys}

    def _use_mapping(self, method: Callable[..., object], *arguments: str) -> object:
        with self._mapping_lock:  # A mapping need not be safe across threads.
            result = method(*arguments)
            self._answers_so_far += 1
        return result

    def _run[Result](self, operation: Callable[[], Result]) -> Result | None:
        if self._process != os.getpid():
            # A forked child has none of the threads that held the lock or were stalled.
            self._process, self._mapping_lock, self._stalled = os.getpid(), threading.Lock(), None
        stalled = self._stalled
        if self._store is None or (stalled and not stalled.done()):
            return None
        # The operation that stalled has ended. Unless it ended well, the cache gets a brief trial.
        patience = _PATIENCE_WHEN_STALLED if stalled and stalled.exception() else _PATIENCE

        answers_before, future = self._answers_so_far, start_thread(operation)
        while futures.wait([future], patience).not_done:
            # A mapping that is working through many keys, for this caller or others, is alive.
            if self._answers_so_far == answers_before:
                self._stalled = future
                self._warn("did not answer")
                return None
            answers_before = self._answers_so_far
        if error := future.exception():
            self._warn(f"raised {type(error).__name__}")  # Its message could quote an entry.
            return None
        self._stalled = None
        return future.result()

    def _warn(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = "the trimmer's cache %s, so workers may not share their answers and flags"
            logger.warning(message, problem)


def _connect(url: str) -> Any:
    # The URL can hold a password, so no error quotes it.
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise ConfigurationError("cache is a string, but not a redis:// URL")
    try:
        import redis
    except ImportError:
        advice = "pip install 'needlepath-contract[redis]'"
        raise ConfigurationError(f"a cache in Redis needs: {advice}") from None
    try:
        return redis.Redis.from_url(url, **_REDIS_TIMEOUTS)
    except ValueError:
        raise ConfigurationError("cache is not a valid redis:// URL") from None
