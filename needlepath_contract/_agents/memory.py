"""Where answers are kept: in this process, and in the caller's cache if there is one.

This process's own copy is read first. So a prompt stays the same when the caller's cache evicts
an entry, holds junk or is down, and a long history costs no round trip to it.
"""

import json
import logging
import threading
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

from cachetools import LRUCache

from needlepath_contract._agents.answer import Answer
from needlepath_contract._agents.question import Turn

MAX_BYTES = 32 * 1024 * 1024
_ENTRY_OVERHEAD = 400  # The key, and the bookkeeping of an entry.

logger = logging.getLogger("needlepath_contract")


class Memory:
    """Answers by key. The first answer that is kept under a key is the one that stays."""

    def __init__(self, shared: MutableMapping[str, str] | None) -> None:
        self._local: LRUCache[str, bytes] = LRUCache(MAX_BYTES, getsizeof=_size)
        self._local_lock = threading.Lock()
        self._shared = shared
        self._shared_lock = threading.Lock()  # A mapping need not be safe across threads.
        self._has_warned = False

    def __deepcopy__(self, memo: dict[int, Any]) -> "Memory":
        """A copy of an agent has to see the same answers as the agent."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Memory, (self._shared,)

    def get_local(self, key: str) -> Answer | None:
        with self._local_lock:
            entry = self._local.get(key)
        return Answer.from_entry(entry)

    def get(self, key: str) -> Answer | None:
        answer = self.get_local(key) or self._get_shared(key)
        return None if answer is None else self.keep_local(key, answer)

    def keep(self, key: str, answer: Answer) -> Answer:
        """Remember `answer`, and return the one that counts, which may be another worker's."""
        return self.keep_local(key, self._keep_shared(key, answer))

    def keep_local(self, key: str, answer: Answer) -> Answer:
        with self._local_lock:
            answer = _winner(Answer.from_entry(self._local.get(key)), answer)
            entry = answer.to_entry()
            if _size(entry) <= self._local.maxsize:
                self._local[key] = entry
        return answer

    def get_turn(self, identity: str) -> Turn | None:
        """The turn for which this process had a result selected."""
        with self._local_lock:
            entry = self._local.get(identity)
        if entry is None:
            return None
        prompt, recent_prompts = json.loads(entry)
        return Turn(prompt, tuple(recent_prompts))

    def keep_turn(self, identity: str, turn: Turn) -> None:
        with self._local_lock:
            self._local[identity] = json.dumps(turn).encode()

    def _get_shared(self, key: str) -> Answer | None:
        if self._shared is None:
            return None
        entry = None
        with self._using_shared():
            entry = self._shared.get(key)
        return Answer.from_entry(entry)

    def _keep_shared(self, key: str, answer: Answer) -> Answer:
        if self._shared is None:
            return answer
        entry = answer.to_entry().decode()
        with self._using_shared():
            # diskcache has `add`, which writes only if the key is free, in one step.
            add = getattr(self._shared, "add", None) or self._shared.setdefault
            add(key, entry)

        first = self._get_shared(key)
        winner = _winner(first, answer)
        if winner != first:
            with self._using_shared():
                self._shared[key] = entry
        return winner

    @contextmanager
    def _using_shared(self) -> Iterator[None]:
        """The caller's cache may raise anything, and an agent should outlive its cache."""
        try:
            with self._shared_lock:
                yield
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                logger.warning(
                    "the trimmer's cache raised %s, so workers may not share their answers",
                    type(error).__name__,  # Its message could quote an entry.
                )


def _winner(first: Answer | None, second: Answer) -> Answer:
    """The first answer, unless that would let through text that the second knows to be flagged."""
    if first is None or (second.screened and not first.screened):
        return second
    return first


def _size(entry: bytes) -> int:
    return len(entry) + _ENTRY_OVERHEAD
