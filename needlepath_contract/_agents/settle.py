"""Find an answer to each question: from memory, or else from the service.

One rule keeps flagged text from the model: an answer is given out only if it knows of its text's
flag, and otherwise the question is asked again. So losing an answer, to a sliding window, a restart
or an eviction, costs a request and never brings an original back.
"""

from collections.abc import Callable, Sequence
from concurrent import futures
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from needlepath_contract import Record, Selection, ServerError
from needlepath_contract._agents import answer as answers
from needlepath_contract._agents import bridge, version1
from needlepath_contract._agents.answer import Answer
from needlepath_contract._agents.history import ToolResult
from needlepath_contract._agents.question import Question, digest, sendable
from needlepath_contract._threads import start_thread

if TYPE_CHECKING:
    from needlepath_contract._agents.trimmer import Trimmer

_REQUESTS_AT_ONCE = 6
_SMALLEST_BUDGET = 100  # The service may refuse a tiny one. A cut keeps to its own in any case.


class Query(NamedTuple):
    """A question about one result, and the keys under which its answer may be."""

    result: ToolResult
    question: Question
    text_digest: str
    """What a flag belongs to."""
    key: str
    """For the service's answer, which anyone who asks the same may have."""
    call_key: str
    """For the answer of this tool call alone. What stands in for a failure is kept only here."""


class Settler:
    """Serves one call of `trim` or `recall`."""

    def __init__(self, trimmer: Trimmer, scope: str, *, shadow: bool) -> None:
        self._trimmer = trimmer
        self._memory = trimmer._memory
        self._shadow = shadow
        # Version 1 entries are keyed by this very text.
        tenant = (trimmer.client._tenant_id, trimmer.client.operating_point, shadow, scope)
        self._settings_text = repr((*tenant, trimmer.budget, trimmer.min_tokens, trimmer.on_error))

    def query(self, result: ToolResult, question: Question) -> Query:
        text_digest = digest(result.text)
        sizes = str([self._trimmer.ceiling, *map(len, result.blocks)])
        key = f"needlepath:2:{digest(self._settings_text, sizes, text_digest, *question.parts())}"
        return Query(result, question, text_digest, key, f"{key}:{digest(result.call_id)[:16]}")

    def settle(
        self, to_answer: Sequence[Query], others: Sequence[Query] = ()
    ) -> tuple[dict[Query, Answer], set[Query]]:
        """An answer to each query of `to_answer`, and all the queries whose text is flagged."""
        queries = [*to_answer, *others]
        for query in queries:
            if query.result.replacement is not None:
                self._memory.flag(query.text_digest)

        settled: dict[Query, Answer] = {}
        while True:
            # This comes after each round of requests too, since any of them may have found a flag.
            self._memory.exchange_flags({query.text_digest for query in queries})
            flagged = {query for query in queries if self._memory.is_flagged(query.text_digest)}
            unsettled = []
            for query in to_answer:
                known = settled.get(query) or self._memory.get_local(query.call_key)
                if known and self._is_current(known, query):
                    settled[query] = known
                else:
                    unsettled.append(query)
            if not unsettled:
                return settled, flagged
            settled |= self._answer_side_by_side(unsettled)

    def screen_page(self, query: Query, page: str) -> Answer:
        """Screen one page of a result that the service has not seen whole."""
        return self._ask(query, partial(answers.screen, [page], self._trimmer.ceiling))

    def _is_current(self, answer: Answer, query: Query) -> bool:
        is_flagged = self._memory.is_flagged(query.text_digest)
        return answer.flagged or not is_flagged or self._shadow

    def _answer_side_by_side(self, queries: list[Query]) -> dict[Query, Answer]:
        found: dict[Query, Answer] = {}
        waiting = iter(queries)

        def work() -> None:
            try:
                for query in waiting:
                    found[query] = self._answer(query)
            finally:
                list(waiting)  # After an error, this leaves the other threads nothing to start.

        if len(queries) == 1:  # The usual case, one new result, needs no other thread.
            work()
        else:
            workers = [start_thread(work) for _ in queries[:_REQUESTS_AT_ONCE]]
            for worker in futures.wait(workers).done:
                worker.result()
        return found

    def _answer(self, query: Query) -> Answer:
        memory = self._memory
        with memory.asking(query.key, patience=self._trimmer.client.timeout + 1):
            answer = self._look_up(query)
            if answer is None:
                answer = self._ask_about_result(query)
                if answer.failed and query.question is not query.result.question:
                    return answer  # A recall that failed is tried again if the model asks again.
                answer = memory.keep(query.call_key if answer.failed else query.key, answer)
            return memory.keep_local(query.call_key, answer)

    def _look_up(self, query: Query) -> Answer | None:
        """The answer that this tool call had before, or else one to the same question."""
        memory, result = self._memory, query.result
        old_keys = version1.keys(self._settings_text, result)
        entries = memory.shared.get([query.call_key, query.key, *old_keys])
        old = version1.read_answer(entries.get(old_keys[0]), result)
        known = [
            memory.get_local(query.call_key),
            Answer.from_entry(entries.get(query.call_key)),
            old if query.question is result.question else None,
            Answer.from_entry(entries.get(query.key)),
            memory.get_local(query.key),
        ]
        has_old_flag = any(version1.is_flag(entries.get(key)) for key in old_keys)
        if has_old_flag or any(answer and answer.flagged for answer in known):
            memory.flag(query.text_digest)
        return next((each for each in known if each and self._is_current(each, query)), None)

    def _ask_about_result(self, query: Query) -> Answer:
        trimmer, blocks = self._trimmer, query.result.blocks
        answer = self._ask(query, partial(answers.ask, blocks, trimmer.budget, trimmer.ceiling))
        if self._shadow:
            return answer._replace(blocks=())
        # The text was flagged before, and this reply, if there was one, may hold it as it is.
        return answer if self._is_current(answer, query) else answers.withheld(blocks, failed=True)

    def _ask(self, query: Query, ask: Callable[[answers.Select], Answer]) -> Answer:
        """Let `ask` make its requests. A flag is noted at once, whatever happens next."""
        selections: list[Selection] = []

        def select(texts: list[str], budget: int) -> Selection:
            records = [
                Record(id=f"piece-{number}", text=sendable(text), kind="tool_result")
                for number, text in enumerate(texts)
            ]
            task, budget = query.question.task(), max(budget, _SMALLEST_BUDGET)
            request = {"records": records, "task": task, "budget": budget, "shadow": self._shadow}
            selection = bridge.select(self._trimmer.client, **request)
            if selection.screened:
                self._memory.flag(query.text_digest)
            selections.append(selection)
            return selection

        answer = ask(select)
        if answer.failed and self._trimmer.on_error == "raise":
            # An engine that fails still answers 200, so the client has no error for it.
            last = selections[-1]
            raise last.error or ServerError(f"the reply could not be used ({last.reason})")
        return answer
