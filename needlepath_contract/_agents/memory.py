"""What a trimmer knows: the answers to its questions, and which texts have been flagged.

An *answer* belongs to one question. This process's own copy is read first, so a prompt stays the
same when the shared cache evicts an entry, holds junk or is down.

A *flag* belongs to a text, whoever fetches it and whatever they ask. It holds no text, this process
never forgets it, and the shared cache is asked for flags on every call, since any worker can learn
of one at any time.
"""

import os
import sys
import threading
from collections.abc import Collection, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from cachetools import LRUCache, cached

from needlepath_contract._agents.answer import Answer
from needlepath_contract._agents.bridge import AnyClient
from needlepath_contract._agents.shared import Cache, SharedCache
from needlepath_contract._agents.split import fits

MAX_BYTES = 30 * 1024 * 1024
_MAX_SIZES = 5000  # These take the rest of 32 MB.
_ENTRY_OVERHEAD = 700  # The key, the `Answer` and the bookkeeping of an entry.

# In Redis, a flag outlives any answer that was given before it.
_DAY = 24 * 60 * 60
_ANSWER_SECONDS = 7 * _DAY
_FLAG_SECONDS = 90 * _DAY
_FLAG_PREFIX = "needlepath:flag:"
_FLAG = "1"


class _Flags(set[str]):
    """The digests of the texts that one service has flagged. Every trimmer of it shares these."""


_flags_by_url: WeakValueDictionary[str, _Flags] = WeakValueDictionary()
# What keeps them alive. A remote service's last for good. A local port is soon another server's,
# as in the next test, so its flags last only as long as a client of it does.
_flags_of_remote_services: dict[str, _Flags] = {}
_flags_of_clients: WeakKeyDictionary[AnyClient, _Flags] = WeakKeyDictionary()

# This is held only briefly. A fork waits for it, so that no child gets a half-changed cache.
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cached(LRUCache(_MAX_SIZES), key=lambda tokens, text, digest: (tokens, digest), lock=_lock)
def is_within(tokens: int, text: str, digest: str) -> bool:
    """Whether `text` has at most this many tokens. Counting is too slow to do on every call."""
    return fits(text, tokens)


class Memory:
    """Answers by their keys, and flags by the digests of their texts."""

    def __init__(self, client: AnyClient, cache: Cache | None) -> None:
        self._arguments = (client, cache)
        self._answers: LRUCache[str, Answer] = LRUCache(MAX_BYTES, getsizeof=_bytes_of)
        self._flags = _flags_for(client)
        self._unshared_flags: set[str] = set()
        self._has_cache = cache is not None
        self.shared = SharedCache(cache)
        self._being_asked: dict[tuple[int, str], futures.Future[None]] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Memory:
        """A copy of an agent has to see the same answers as the agent."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Memory, self._arguments

    # Flags

    def is_flagged(self, digest: str) -> bool:
        return digest in self._flags

    def flag(self, digest: str) -> None:
        if digest not in self._flags:
            self._flags.add(digest)
            if self._has_cache:
                self._unshared_flags.add(digest)
                self._share_flags()

    def exchange_flags(self, digests: Collection[str]) -> None:
        """Learn which of these the shared cache has flagged, and tell it of those that it lacks."""
        for key, entry in self.shared.get([_FLAG_PREFIX + each for each in digests]).items():
            digest = key.removeprefix(_FLAG_PREFIX)
            if entry in (_FLAG, _FLAG.encode()):
                self._flags.add(digest)
            elif digest in self._flags:
                self._unshared_flags.add(digest)
        self._share_flags()

    def _share_flags(self) -> None:
        """A flag that cannot be written now is tried again on the next call."""
        for digest in self._unshared_flags.copy():
            if not self.shared.put(_FLAG_PREFIX + digest, _FLAG, _FLAG_SECONDS, replace=True):
                return
            self._unshared_flags.discard(digest)

    # Answers

    def get_local(self, key: str) -> Answer | None:
        with _lock:
            return self._answers.get(key)

    def keep_local(self, key: str, answer: Answer) -> Answer:
        with _lock:
            answer = _winner(self._answers.get(key), answer)
            if _bytes_of(answer) <= self._answers.maxsize:
                self._answers[key] = answer
        return answer

    def keep(self, key: str, answer: Answer) -> Answer:
        """Remember `answer`, and return the one that counts, which may be another worker's."""
        entry = self.shared.put(key, answer.to_entry(), _ANSWER_SECONDS, replace=False)
        first = Answer.from_entry(entry)
        answer = _winner(first, answer)
        if answer != first:
            self.shared.put(key, answer.to_entry(), _ANSWER_SECONDS, replace=True)
        return self.keep_local(key, answer)

    @contextmanager
    def asking(self, key: str, patience: float) -> Iterator[None]:
        """Wait for any other thread that is asking the same question, so that it is billed once.

        The wait ends after `patience` seconds, since the other may need an event loop that has
        stopped. A forked child does not wait for its parent's threads.
        """
        place, mine = (os.getpid(), key), futures.Future[None]()
        try:
            while (other := self._being_asked.setdefault(place, mine)) is not mine:
                if futures.wait([other], patience).not_done:
                    break
            yield
        finally:
            if self._being_asked.get(place) is mine:
                del self._being_asked[place]
            mine.set_result(None)


def _flags_for(client: AnyClient) -> _Flags:
    url = client.base_url
    with _lock:
        flags = _flags_of_clients[client] = _flags_by_url.setdefault(url, _Flags())
    if url.startswith("https:"):
        _flags_of_remote_services[url] = flags
    return flags


def _winner(first: Answer | None, second: Answer) -> Answer:
    """The first answer stays, unless it shows a text that the second knows to be flagged."""
    return second if first is None or (second.flagged and not first.flagged) else first


def _bytes_of(answer: Answer) -> int:
    return _ENTRY_OVERHEAD + sum(sys.getsizeof(block) + 8 for block in answer.blocks)
