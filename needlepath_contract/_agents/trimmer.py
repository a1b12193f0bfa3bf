"""`Trimmer`: ask about each large tool result once, and replay the answer ever after."""

import asyncio
import contextvars
from collections.abc import Collection, MutableMapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from needlepath_contract import (
    AsyncClient,
    ConfigurationError,
    InvalidRequestError,
    Reason,
    Selection,
    ServerError,
)
from needlepath_contract._agents import bridge, recall
from needlepath_contract._agents.answer import UNCHANGED, Answer
from needlepath_contract._agents.bridge import AnyClient
from needlepath_contract._agents.flights import Flights
from needlepath_contract._agents.history import Path, ToolResult, find_results, replace_texts
from needlepath_contract._agents.memory import Memory
from needlepath_contract._agents.question import Question, Turn

_REQUESTS_AT_ONCE = 6


@dataclass(repr=False)
class _Plan:
    """One call of `trim`: the results that may change, and by key, what is known of them."""

    settings: str
    results: list[tuple[str, ToolResult]] = field(default_factory=list)
    answers: dict[str, Answer] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)
    """Those that had no answer when the call began."""


class _Search(NamedTuple):
    """One call of `recall`."""

    request: dict[str, Any]
    was_screened: bool
    flag_key: str
    """Under this key, memory says whether a recall has found flagged text in the same result."""


class Trimmer:
    """Trims the tool results in an agent's history. It is safe across threads and event loops.

    Args:
        client: A `Client` or an `AsyncClient`. Every method works with either.
        budget: The tokens that each tool result is trimmed to.
        min_tokens: Results of this size or less are not sent. By default, `budget`.
        exempt: The names of tools whose results are never sent.
        cache: A mapping in which workers share their answers.
        on_error: After a failed call, "original" leaves the result whole, and "raise" raises.
    """

    def __init__(
        self,
        client: AnyClient,
        *,
        budget: int,
        min_tokens: int | None = None,
        exempt: Collection[str] = (),
        cache: MutableMapping[str, str] | None = None,
        on_error: Literal["original", "raise"] = "original",
    ) -> None:
        bridge.check_settings(client, budget)
        if min_tokens is not None and (type(min_tokens) is not int or min_tokens < 0):
            raise ConfigurationError("min_tokens must be a whole number, 0 or more")
        if on_error not in ("original", "raise"):
            raise ConfigurationError('on_error must be "original" or "raise"')
        if cache is not None and not hasattr(cache, "__setitem__"):
            raise ConfigurationError(f"cache must be a mapping, not {type(cache).__name__}")

        self.client = client
        self.budget = budget
        self.min_tokens = budget if min_tokens is None else min_tokens
        self.exempt = frozenset([exempt] if isinstance(exempt, str) else exempt)
        self.on_error = on_error
        if not all(isinstance(name, str) for name in self.exempt):
            raise ConfigurationError("exempt must hold the names of tools, as strings")
        self._memory = Memory(cache)
        self._flights = Flights()

    def __repr__(self) -> str:
        return f"Trimmer({self.client!r}, budget={self.budget}, on_error={self.on_error!r})"

    @property
    def recall_tool(self) -> dict[str, Any]:
        """The tool `recall_tool_result(call_id, question)`, in the OpenAI chat format."""
        return recall.describe()

    def trim(
        self, messages: Sequence[Any], *, offer_recall: bool = True, scope: str = ""
    ) -> list[Any]:
        """The messages to send to the model. Yours are not changed: keep them as the history.

        Pass `offer_recall=False` if the model does not have `recall_tool`. Calls with a different
        `scope`, such as a customer's id, share no answers.
        """
        plan = self._plan(messages, scope)
        if plan.questions and isinstance(self.client, AsyncClient):
            bridge.wait_for(self._ask_in_tasks(plan))
        elif plan.questions:
            self._ask_in_threads(plan)
        return self._apply(plan, messages, offer_recall)

    async def atrim(
        self, messages: Sequence[Any], *, offer_recall: bool = True, scope: str = ""
    ) -> list[Any]:
        """`trim`, without blocking the event loop."""
        plan = await asyncio.to_thread(self._plan, messages, scope)
        if plan.questions and isinstance(self.client, AsyncClient):
            await self._ask_in_tasks(plan)
        elif plan.questions:
            await asyncio.to_thread(self._ask_in_threads, plan)
        return self._apply(plan, messages, offer_recall)

    def recall(
        self, messages: Sequence[Any], call_id: str, question: str, *, scope: str = ""
    ) -> str:
        """The result of a call of `recall_tool`. `messages` is the history, with its originals."""
        search = self._plan_recall(messages, call_id, question, scope)
        if isinstance(search, str):
            return search
        selection = bridge.select(self.client, **search.request)
        return self._finish_recall(search, selection)

    async def arecall(
        self, messages: Sequence[Any], call_id: str, question: str, *, scope: str = ""
    ) -> str:
        """`recall`, without blocking the event loop."""
        search = await asyncio.to_thread(self._plan_recall, messages, call_id, question, scope)
        if isinstance(search, str):
            return search
        selection = await bridge.aselect(self.client, **search.request)
        return await asyncio.to_thread(self._finish_recall, search, selection)

    # Before any request

    def _settings(self, scope: str) -> str:
        """All that an answer depends on, apart from its question."""
        client = self.client
        of_client = (client._tenant_id, client.operating_point, client.shadow)
        return repr((*of_client, scope, self.budget, self.min_tokens, self.on_error))

    def _sendable_results(self, messages: Sequence[Any]) -> list[ToolResult]:
        if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
            raise InvalidRequestError(f"messages must be a list, not {type(messages).__name__}")
        # What was recalled is a selection already, and the model asked for all of it.
        exempt = self.exempt | {recall.NAME}
        results = find_results(messages)
        return [result for result in results if result.question.tool_name not in exempt]

    def _plan(self, messages: Sequence[Any], scope: str) -> _Plan:
        plan = _Plan(self._settings(scope))
        results = self._sendable_results(messages)
        for result in results:
            question = result.question
            # No text has more tokens than characters.
            if len(question.text) <= self.min_tokens:
                continue
            key = question.key(plan.settings)
            plan.results.append((key, result))
            answer = self._memory.get_local(key)
            if answer is None:
                answer = self._earlier_answer(result, plan.settings, is_alone=len(results) == 1)
            if answer is not None:
                plan.answers[key] = answer
            elif question.turn.prompt and question.has_more_tokens_than(self.min_tokens):
                plan.questions[key] = question
            else:
                # Remembered, so that it stays so, and because counting is slower than hashing.
                plan.answers[key] = self._memory.keep_local(key, UNCHANGED)
        return plan

    def _earlier_answer(
        self, result: ToolResult, settings: str, is_alone: bool = False
    ) -> Answer | None:
        """The answer that a result had before the oldest messages of its history were dropped.

        A sliding window would otherwise have it billed again, or, once no user text is left
        before it, sent to the model unscreened.
        """
        turn = self._memory.get_turn(result.identity(settings))
        if turn is None or not result.question.turn.is_remainder_of(turn):
            return None
        answer = self._memory.get_local(result.question._replace(turn=turn).key(settings))
        # With no user text and no other result, nothing says that this is the same conversation.
        could_be_anothers = is_alone and not result.question.turn.prompt
        return None if answer and could_be_anothers and not answer.screened else answer

    def _plan_recall(
        self, messages: Sequence[Any], call_id: str, question: str, scope: str
    ) -> _Search | str:
        """What to search, or else a notice for the model."""
        results = recall.named_by(call_id, self._sendable_results(messages))
        if not results:
            return recall.UNKNOWN_CALL
        if not isinstance(question, str) or not question.strip():
            return recall.NO_QUESTION

        settings = self._settings(scope)
        text = "\n\n".join(dict.fromkeys(result.question.text for result in results))
        flag_key = Question(text, Turn(), "", "").key(f"{settings} recalled")
        was_screened = self._memory.get(flag_key) is not None or any(
            self._was_screened(result, settings) for result in results
        )

        tool_name = results[0].question.tool_name
        request = self._request(Question(text, Turn().followed_by(question), tool_name, ""))
        # In shadow mode the context would be the original, flagged text and all.
        return _Search(request | {"shadow": False}, was_screened, flag_key)

    def _was_screened(self, result: ToolResult, settings: str) -> bool:
        key = result.question.key(settings)
        answer = self._memory.get(key) or self._earlier_answer(result, settings)
        return answer is not None and answer.screened

    def _request(self, question: Question) -> dict[str, Any]:
        return {
            "records": [question.record()],
            "task": question.task(),
            "budget": self.budget,
            "raising": self.on_error == "raise",
        }

    # The requests

    def _ask_in_threads(self, plan: _Plan) -> None:
        context = contextvars.copy_context()

        def ask(key: str) -> None:
            plan.answers[key] = context.copy().run(self._ask, key, plan.questions[key])

        # The usual case, one new result, needs no thread.
        if len(plan.questions) == 1:
            ask(*plan.questions)
            return
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE, "needlepath") as pool:
            list(pool.map(ask, plan.questions))

    async def _ask_in_tasks(self, plan: _Plan) -> None:
        waiting = dict(plan.questions)

        async def work() -> None:
            try:
                while waiting:
                    key = next(iter(waiting))
                    plan.answers[key] = await self._aask(key, waiting.pop(key))
            finally:
                waiting.clear()  # After an error, requests that are under way are the last.

        workers = [work() for _ in range(_REQUESTS_AT_ONCE)]
        for outcome in await asyncio.gather(*workers, return_exceptions=True):
            if outcome is not None:
                raise outcome

    def _ask(self, key: str, question: Question) -> Answer:
        with self._flights.turn(key, self._patience()):
            answer = self._memory.get(key)
            if answer is None:
                selection = bridge.select(self.client, **self._request(question))
                answer = self._remember(key, selection)
            return answer

    async def _aask(self, key: str, question: Question) -> Answer:
        async with self._flights.async_turn(key, self._patience()):
            answer = await asyncio.to_thread(self._memory.get, key)
            if answer is None:
                selection = await bridge.aselect(self.client, **self._request(question))
                answer = await asyncio.to_thread(self._remember, key, selection)
            return answer

    def _patience(self) -> float:
        """How long another caller's request can take, with a second for the cache."""
        return self.client.timeout + 1

    # After the requests

    def _checked(self, selection: Selection) -> Selection:
        """An engine that fails answers 200, but may not have screened anything."""
        if self.on_error == "raise" and selection.reason == Reason.SELECTION_ERROR:
            raise ServerError("the service's engine failed, so the text may not be screened")
        return selection

    def _finish_recall(self, search: _Search, selection: Selection) -> str:
        if selection.screened:
            self._memory.keep(search.flag_key, Answer(screened=True))
        return recall.reply(self._checked(selection), search.was_screened)

    def _remember(self, key: str, selection: Selection) -> Answer:
        return self._memory.keep(key, Answer.from_selection(self._checked(selection)))

    def _apply(self, plan: _Plan, messages: Sequence[Any], offer_recall: bool) -> list[Any]:
        texts: dict[Path, str] = {}
        for key, result in plan.results:
            blocks = plan.answers[key].blocks_for(result, offer_recall)
            if blocks:
                texts.update(zip(result.paths, blocks, strict=True))
            if key in plan.questions:
                self._expect_again(result, blocks, plan.settings)
        return replace_texts(messages, texts)

    def _expect_again(self, result: ToolResult, blocks: list[str], settings: str) -> None:
        """Know a new result when it comes back behind a sliding window, or as we trimmed it."""
        self._memory.keep_turn(result.identity(settings), result.question.turn)
        if blocks:
            trimmed = result.question._replace(text="\n\n".join(blocks))
            self._memory.keep_local(trimmed.key(settings), UNCHANGED)
