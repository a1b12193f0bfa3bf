"""`Trimmer`: ask about each large tool result once, and replay the answer ever after.

The rule that keeps flagged text from the model is in `_settle`: an answer is given out only if it
knows of its text's flag, and otherwise the question is asked again. So no loss of an answer, to a
sliding window, a restart or an eviction, can bring an original back.

All of this is blocking code. The async methods run it on a thread (see `bridge`).
"""

import threading
from collections.abc import Callable, Collection, Sequence
from concurrent import futures
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

from needlepath_contract import (
    ConfigurationError,
    InvalidRequestError,
    NeedlepathError,
    Record,
    Selection,
    ServerError,
)
from needlepath_contract._agents import answer as answers
from needlepath_contract._agents import bridge, recall, version1
from needlepath_contract._agents.answer import Answer
from needlepath_contract._agents.cut import EMPTIED, size
from needlepath_contract._agents.history import (
    BETWEEN_BLOCKS,
    Path,
    ToolResult,
    find_results,
    replace_texts,
)
from needlepath_contract._agents.memory import Memory
from needlepath_contract._agents.question import Question, Turn, digest
from needlepath_contract._agents.shared import Cache
from needlepath_contract._agents.split import fits

Result = TypeVar("Result")

_REQUESTS_AT_ONCE = 6


class Trimmer:
    """Trims the tool results in an agent's history. It is safe across threads and event loops.

    Args:
        client: A `Client` or an `AsyncClient`. Every method works with either.
        budget: The most tokens that a cut result takes. One that fits changes only if flagged.
        min_tokens: Results of this size or less are not sent. By default, `budget`.
        exempt: The names of tools whose results are never sent, or glob patterns.
        ceiling: The most tokens that a result takes when the service fails or declines.
        cache: Where workers share answers and flags: a mapping, a Redis client or a redis:// URL.
        on_error: After a failed call, "original" goes on with the result, and "raise" raises.
    """

    def __init__(
        self,
        client: bridge.AnyClient,
        *,
        budget: int = 2000,
        min_tokens: int | None = None,
        exempt: Collection[str] = (),
        ceiling: int = 25_000,
        cache: Cache | None = None,
        on_error: Literal["original", "raise"] = "original",
    ) -> None:
        bridge.check_settings(client, budget)
        if min_tokens is not None and (type(min_tokens) is not int or min_tokens < 0):
            raise ConfigurationError("min_tokens must be a whole number, 0 or more")
        if type(ceiling) is not int or ceiling < 1:
            raise ConfigurationError("ceiling must be a whole number of tokens, 1 or more")
        if on_error not in ("original", "raise"):
            raise ConfigurationError('on_error must be "original" or "raise"')

        self.client = client
        self.budget = budget
        self.min_tokens = budget if min_tokens is None else min_tokens
        self.exempt = frozenset([exempt] if isinstance(exempt, str) else exempt)
        self.ceiling = ceiling
        self.on_error = on_error
        if not all(isinstance(name, str) for name in self.exempt):
            raise ConfigurationError("exempt must hold the names of tools, as strings")
        self._memory = Memory(client.base_url, cache)

    def __repr__(self) -> str:
        return f"Trimmer({self.client!r}, budget={self.budget}, on_error={self.on_error!r})"

    @property
    def recall_tool(self) -> dict[str, Any]:
        """The tool `recall_tool_result(call_id, question, offset)`, in the OpenAI chat format."""
        return recall.describe()

    def trim(
        self, messages: Sequence[Any], *, offer_recall: bool = True, scope: str = ""
    ) -> list[Any]:
        """The messages to send to the model. Yours are not changed: keep them as the history.

        Pass `offer_recall=False` if the model does not have `recall_tool`. Calls with a different
        `scope`, such as a customer's id, share no answers.
        """
        return _Run(self, scope).trim(messages, offer_recall)

    async def atrim(
        self, messages: Sequence[Any], *, offer_recall: bool = True, scope: str = ""
    ) -> list[Any]:
        """`trim`, without blocking the event loop."""
        run = _Run(self, scope)
        return await run.in_thread(lambda: run.trim(messages, offer_recall))

    def screen(
        self, messages: Sequence[Any], *, offer_recall: bool = True, scope: str = ""
    ) -> list[Any]:
        """`trim`, except that only flagged results change. Give this to a summariser."""
        return _Run(self, scope).trim(messages, offer_recall, flagged_only=True)

    async def ascreen(
        self, messages: Sequence[Any], *, offer_recall: bool = True, scope: str = ""
    ) -> list[Any]:
        """`screen`, without blocking the event loop."""
        run = _Run(self, scope)
        return await run.in_thread(lambda: run.trim(messages, offer_recall, flagged_only=True))

    def recall(
        self,
        messages: Sequence[Any],
        call_id: str,
        question: str = "",
        *,
        offset: int | None = None,
        scope: str = "",
    ) -> str:
        """The result of a call of `recall_tool`. `messages` is the history, with its originals.

        With `offset`, this is the next page of the result from that character, word for word.
        Otherwise it is the result, cut anew for `question`.
        """
        return _Run(self, scope, is_recall=True).recall(messages, call_id, question, offset)

    async def arecall(
        self,
        messages: Sequence[Any],
        call_id: str,
        question: str = "",
        *,
        offset: int | None = None,
        scope: str = "",
    ) -> str:
        """`recall`, without blocking the event loop."""
        run = _Run(self, scope, is_recall=True)
        return await run.in_thread(lambda: run.recall(messages, call_id, question, offset))


def trim_without_service(messages: Sequence[Any], budget: int) -> list[Any]:
    """Cuts like a trimmer's, with the start and the end in place of the service's choice."""
    texts: dict[Path, str] = {}
    results = find_results(messages)
    for result, handle in recall.handles(results, budget).items():
        answer = answers.cut_without_service(result.blocks, budget)
        if answer.blocks and not result.keep_whole and not recall.is_recall(result):
            texts.update(zip(result.paths, _with_footer(answer, handle), strict=True))
    return replace_texts(messages, texts)


class _Query(NamedTuple):
    """A question about one result, and the keys under which its answer may be."""

    result: ToolResult
    question: Question
    digest: str
    """Of the text alone, which is what a flag belongs to."""
    key: str
    """For the service's answer, which anyone who asks the same may have."""

    @property
    def own_key(self) -> str:
        """For what stood in for a failed call, which only the same tool call gets again."""
        return f"{self.key}:{digest(self.result.call_id)[:16]}"


class _Run:
    """One call of `trim`, `screen` or `recall`."""

    def __init__(self, trimmer: Trimmer, scope: str, is_recall: bool = False) -> None:
        self._trimmer = trimmer
        self._memory = trimmer._memory
        self._stopped = threading.Event()
        client = trimmer.client
        # In shadow mode a selection's context is the original, flagged text and all.
        self._shadow = client.shadow and not is_recall
        # Version 1 entries are keyed by this very text.
        of_trimmer = (scope, trimmer.budget, trimmer.min_tokens, trimmer.on_error)
        self._settings = repr(
            (client._tenant_id, client.operating_point, self._shadow, *of_trimmer)
        )

    async def in_thread(self, work: Callable[[], Result]) -> Result:
        """If the caller is cancelled, requests under way still finish, and so are not wasted."""
        try:
            return await bridge.in_thread(work)
        finally:
            self._stopped.set()

    # Trimming

    def trim(
        self, messages: Sequence[Any], offer_recall: bool, flagged_only: bool = False
    ) -> list[Any]:
        queries = [self._query(result, result.question) for result in self._read(messages)]
        settled, flags = self._settle([query for query in queries if self._is_sent(query)], queries)
        if self._shadow:
            return list(messages)

        results = [query.result for query in queries]
        flagged = [query.result for query in queries if query.digest in flags]
        handles = recall.handles(filter(self._is_recallable, results), self._trimmer.budget)
        texts: dict[Path, str] = {}
        for query in queries:
            result, answer = query.result, settled.get(query)
            if result.replacement is not None:
                texts |= {} if offer_recall else _without_footers(result.replacement)
                continue
            if answer is None and (query.digest in flags or _recalls_from(result, flagged)):
                answer = answers.withheld(result.blocks)
            if answer is None or not answer.blocks or (flagged_only and not answer.flagged):
                continue
            if answer.version == 1:
                blocks = version1.blocks_for(answer, result, offer_recall)
            else:
                blocks = _with_footer(answer, handles.get(result) if offer_recall else None)
            texts.update(zip(result.paths, blocks, strict=False))
        return replace_texts(messages, texts)

    def _read(self, messages: Sequence[Any]) -> list[ToolResult]:
        if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
            raise InvalidRequestError(f"messages must be a list, not {type(messages).__name__}")
        return find_results(messages)

    def _is_recallable(self, result: ToolResult) -> bool:
        name = result.question.tool_name
        is_exempt = any(name == each or fnmatchcase(name, each) for each in self._trimmer.exempt)
        return not (is_exempt or result.keep_whole or recall.is_recall(result))

    def _is_sent(self, query: _Query) -> bool:
        result, limit = query.result, self._trimmer.min_tokens
        if result.replacement is not None or not self._is_recallable(result):
            return False
        # Counting tokens is slow beside hashing, so the verdict is remembered as an answer.
        small_key = f"small:{limit}:{query.digest}"
        if len(result.text) <= limit or self._memory.get_local(small_key):
            return False
        if self._memory.get_local(query.key) or not fits(result.text, limit):
            return True
        self._memory.keep_local(small_key, Answer())
        return False

    # Recalling

    def recall(
        self, messages: Sequence[Any], call_id: object, question: object, offset: object
    ) -> str:
        recallable = list(filter(self._is_recallable, self._read(messages)))
        results = recall.named_by(call_id, recallable, self._trimmer.budget)
        if not results:
            return recall.UNKNOWN_CALL
        if (start := recall.read_offset(offset)) is not None:
            return self._page(results[0], start)
        if not isinstance(question, str) or not question.strip():
            return recall.NO_QUESTION

        turn = Turn().followed_by(question)
        queries = [self._query(each, Question(turn, each.question.tool_name)) for each in results]
        settled, _ = self._settle(queries, queries, keep_failures=False)
        texts = [_recalled(query.result, settled[query]) for query in queries]
        if any(answer.flagged for answer in settled.values()):
            texts.append(recall.SCREENED)
        return "\n".join(dict.fromkeys(texts))

    def _page(self, result: ToolResult, offset: int) -> str:
        """A page is of the original, so the result is settled first, as `trim` would settle it."""
        query = self._query(result, result.question)
        is_sent = self._is_sent(query)
        settled, flags = self._settle([query] if is_sent else [], [query])
        if flags:
            return recall.NO_PAGES
        if offset >= len(result.text):
            return recall.PAST_THE_END

        shown = recall.page(result.text, offset, self._trimmer.budget)
        if is_sent and not settled[query].checked:
            screened = self._ask(query, partial(answers.screen, [shown], self._trimmer.ceiling))
            if screened.flagged:
                return recall.NO_PAGES
        return recall.with_next_offset(shown, result.text, offset)

    # Finding the answers

    def _query(self, result: ToolResult, question: Question) -> _Query:
        text = digest(result.text)
        shape = str([self._trimmer.ceiling, *map(len, result.blocks)])
        key = f"needlepath:2:{digest(self._settings, shape, text, *question.parts())}"
        if result.replacement is not None:
            self._memory.flag_locally(text)
        return _Query(result, question, text, key)

    def _settle(
        self, queries: list[_Query], watched: list[_Query], keep_failures: bool = True
    ) -> tuple[dict[_Query, Answer], set[str]]:
        """An answer to each query that heeds every flag, and the flags of the `watched` texts.

        Flags are read again after any request, since this one or another may have found one.
        """
        digests = {query.digest for query in watched}
        settled: dict[_Query, Answer] = {}
        while True:
            flags = self._memory.flagged_among(digests)
            unsettled = []
            for query in queries:
                is_flagged = query.digest in flags
                known = settled.get(query)
                if known is None or not self._heeds(known, is_flagged):
                    known = self._look_up_locally(query, is_flagged)
                if known is None:
                    unsettled.append(query)
                else:
                    settled[query] = known
            if not unsettled:
                return settled, flags
            settled |= self._side_by_side(unsettled, flags, keep_failures)

    def _heeds(self, answer: Answer, is_flagged: bool) -> bool:
        return answer.flagged or not is_flagged or self._shadow

    def _look_up_locally(self, query: _Query, is_flagged: bool) -> Answer | None:
        for key in (query.own_key, query.key):
            answer = self._memory.get_local(key)
            if answer and self._heeds(answer, is_flagged):
                return answer
        return None

    def _look_up_shared(self, query: _Query, is_flagged: bool) -> Answer | None:
        result, keys = query.result, [query.own_key, query.key]
        old_key = version1.answer_key(self._settings, result)
        old_flag_key = version1.flag_key(self._settings, result)
        entries = self._memory.read_shared([*keys, old_key, old_flag_key])
        found = [(key, Answer.from_entry(entries.get(key))) for key in keys]
        old = version1.read_answer(entries.get(old_key), result)
        if query.question is result.question:
            found.append((query.key, old))

        known = [answer for _, answer in found] + [old]
        if entries.get(old_flag_key) or any(answer and answer.flagged for answer in known):
            self._memory.flag(query.digest)
            is_flagged = True
        for key, answer in found:
            if answer and self._heeds(answer, is_flagged):
                return self._memory.keep_local(key, answer)
        return None

    def _side_by_side(
        self, queries: list[_Query], flags: set[str], keep_failures: bool
    ) -> dict[_Query, Answer]:
        waiting, found = queries[::-1], {}

        def work() -> None:
            while waiting:
                if self._stopped.is_set():
                    raise futures.CancelledError
                try:
                    query = waiting.pop()
                except IndexError:  # Another thread took the last one.
                    return
                try:
                    found[query] = self._answer(query, keep_failures)
                except BaseException:
                    waiting.clear()  # The requests that are under way are the last.
                    raise

        # The usual case, one new result, needs no other thread.
        others = [bridge.start(work) for _ in queries[1:_REQUESTS_AT_ONCE]]
        try:
            work()
        except Exception:
            futures.wait(others)
            raise
        for other in others:
            other.result()
        return found

    def _answer(self, query: _Query, keep_failures: bool) -> Answer:
        trimmer, memory = self._trimmer, self._memory
        with memory.asking(query.key, patience=trimmer.client.timeout + 1):
            is_flagged = memory.is_flagged_locally(query.digest)
            known = self._look_up_locally(query, is_flagged) or self._look_up_shared(
                query, is_flagged
            )
            if known:
                return known

            blocks = query.result.blocks
            answer = self._ask(query, partial(answers.ask, blocks, trimmer.budget, trimmer.ceiling))
            if self._shadow:
                answer = answer._replace(blocks=())
            if not self._heeds(answer, memory.is_flagged_locally(query.digest)):
                answer = answers.withheld(blocks, failed=True)
            if answer.failed and not keep_failures:
                return answer
            return memory.keep(query.own_key if answer.failed else query.key, answer)

    def _ask(self, query: _Query, ask: Callable[[answers.Select], Answer]) -> Answer:
        """Let `ask` make its requests. Any flag is noted at once, whatever happens next."""
        trimmer = self._trimmer
        errors: list[NeedlepathError | None] = []

        def select(records: list[Record], budget: int) -> Selection:
            request = {"records": records, "task": query.question.task(), "budget": budget}
            selection = bridge.select(trimmer.client, **request, shadow=self._shadow)
            if selection.screened:
                self._memory.flag(query.digest)
            errors.append(selection.error)
            return selection

        answer = ask(select)
        if answer.failed and trimmer.on_error == "raise":
            # An engine that fails still answers 200, so the client has no error for it.
            raise errors[-1] or ServerError("the service's engine failed, so nothing was screened")
        return answer


def _with_footer(answer: Answer, handle: str | None) -> list[str]:
    """The blocks of an answer. After a cut, the last one with text names the recall tool."""
    blocks = list(answer.blocks)
    footer = "" if handle is None else recall.footer(handle, flagged=answer.flagged)
    if footer and size(footer) <= answer.footer_room:
        last = max((index for index, block in enumerate(blocks) if block != EMPTIED), default=0)
        blocks[last] = blocks[last].removesuffix("\n") + footer
    return blocks


def _without_footers(texts: dict[Path, str]) -> dict[Path, str]:
    shorter = {path: recall.without_footer(text) for path, text in texts.items()}
    return {path: text for path, text in shorter.items() if text != texts[path]}


def _recalls_from(result: ToolResult, flagged: list[ToolResult]) -> bool:
    return bool(flagged) and recall.is_recall(result) and recall.could_quote(result, flagged)


def _recalled(result: ToolResult, answer: Answer) -> str:
    if answer.failed:
        return recall.FLAGGED if answer.flagged else recall.UNAVAILABLE
    return BETWEEN_BLOCKS.join(answer.blocks or result.blocks)
