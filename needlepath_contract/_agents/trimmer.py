"""`Trimmer`: ask about each large tool result once, and replay the answer ever after.

All of the work is blocking code, which the async methods run on a thread (see `bridge`).
"""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal

from needlepath_contract import ConfigurationError, InvalidRequestError
from needlepath_contract._agents import bridge, recall, version1
from needlepath_contract._agents.answer import withheld
from needlepath_contract._agents.history import Path, ToolResult, find_results, replace_texts
from needlepath_contract._agents.memory import Memory, is_within
from needlepath_contract._agents.question import Question, Turn
from needlepath_contract._agents.settle import Query, Settler
from needlepath_contract._agents.shared import Cache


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
        self._memory = Memory(client, cache)

    def __repr__(self) -> str:
        return f"Trimmer({self.client!r}, budget={self.budget}, on_error={self.on_error!r})"

    @property
    def recall_tool(self) -> dict[str, Any]:
        """The tool `recall_tool_result(call_id, question, offset)`, in the OpenAI chat format."""
        function = {"name": recall.NAME, "description": recall.DESCRIPTION}
        return {"type": "function", "function": function | {"parameters": recall.parameters()}}

    def trim(
        self, messages: Sequence[Any], *, offer_recall: bool = True, scope: str = ""
    ) -> list[Any]:
        """The messages to send to the model. Yours are not changed: keep them as the history.

        Pass `offer_recall=False` if the model does not have `recall_tool`. Calls with a different
        `scope`, such as a customer's id, share no answers.
        """
        return self._trim(messages, offer_recall, scope, flagged_only=False)

    async def atrim(
        self, messages: Sequence[Any], *, offer_recall: bool = True, scope: str = ""
    ) -> list[Any]:
        """`trim`, without blocking the event loop."""
        return await bridge.in_thread(self.trim, messages, offer_recall=offer_recall, scope=scope)

    def screen(
        self, messages: Sequence[Any], *, offer_recall: bool = True, scope: str = ""
    ) -> list[Any]:
        """`trim`, except that only flagged results change. Give this to a summariser."""
        return self._trim(messages, offer_recall, scope, flagged_only=True)

    async def ascreen(
        self, messages: Sequence[Any], *, offer_recall: bool = True, scope: str = ""
    ) -> list[Any]:
        """`screen`, without blocking the event loop."""
        return await bridge.in_thread(self.screen, messages, offer_recall=offer_recall, scope=scope)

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
        results = recall.named_by(call_id, filter(self._may_be_cut, _read(messages)), self.budget)
        if not results:
            return recall.UNKNOWN_CALL
        # In shadow mode a selection's context is the original, which a recall must not pass on.
        settler = Settler(self, scope, shadow=False)
        if (start := recall.read_offset(offset)) is not None:
            return self._page(settler, results[0], start)
        if not isinstance(question, str) or not question.strip():
            return recall.NO_QUESTION

        turn = Turn().followed_by(question)
        queries = [settler.query(each, Question(turn, each.question.tool_name)) for each in results]
        answers, flagged = settler.settle(queries)
        texts = [recall.text_of(answers[query], query.result) for query in queries]
        if any(not answers[query].failed for query in flagged):
            texts.append(recall.SCREENED)
        return "\n".join(dict.fromkeys(texts))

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
        return await bridge.in_thread(
            self.recall, messages, call_id, question, offset=offset, scope=scope
        )

    def _trim(
        self, messages: Sequence[Any], offer_recall: bool, scope: str, flagged_only: bool
    ) -> list[Any]:
        results, settler = _read(messages), Settler(self, scope, shadow=self.client.shadow)
        queries = [settler.query(result, result.question) for result in results]
        answers, flagged = settler.settle(list(filter(self._is_sent, queries)), queries)
        if self.client.shadow:
            return list(messages)

        sources = [query.result for query in flagged]
        handles = recall.handles(filter(self._may_be_cut, results), self.budget)
        texts: dict[Path, str] = {}
        for query in queries:
            result, answer = query.result, answers.get(query)
            if result.replacement is not None:
                texts |= {} if offer_recall else recall.without_footers(result.replacement)
                continue
            if answer is None and (query in flagged or recall.may_quote(result, sources)):
                answer = withheld(result.blocks)
            if answer is None or not answer.blocks or (flagged_only and not answer.flagged):
                continue
            if answer.version == 1:
                blocks = version1.blocks_for(answer, result, offer_recall)
            else:
                blocks = recall.with_footer(answer, handles.get(result) if offer_recall else None)
            texts.update(zip(result.paths, blocks, strict=False))
        return replace_texts(messages, texts)

    def _page(self, settler: Settler, result: ToolResult, offset: int) -> str:
        """A page is of the original, so the result is first settled as `trim` would settle it."""
        query = settler.query(result, result.question)
        answers, flagged = settler.settle([query] if self._is_sent(query) else [], [query])
        if flagged:
            return recall.NO_PAGES
        if offset >= len(result.text):
            return recall.PAST_THE_END

        page = recall.page(result.text, offset, self.budget)
        is_unscreened = query in answers and not answers[query].checked
        if is_unscreened and settler.screen_page(query, page).flagged:
            return recall.NO_PAGES
        following = offset + len(page)
        return f"{page}\n[More at offset={following}]" if following < len(result.text) else page

    def _may_be_cut(self, result: ToolResult) -> bool:
        name = result.question.tool_name
        is_exempt = any(name == each or fnmatchcase(name, each) for each in self.exempt)
        return not (is_exempt or result.keep_whole or recall.is_recall(result))

    def _is_sent(self, query: Query) -> bool:
        result, limit = query.result, self.min_tokens
        if len(result.text) <= limit or result.replacement is not None:
            return False
        return self._may_be_cut(result) and not is_within(limit, result.text, query.text_digest)


def _read(messages: Sequence[Any]) -> list[ToolResult]:
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
        raise InvalidRequestError(f"messages must be a list, not {type(messages).__name__}")
    return find_results(messages)
