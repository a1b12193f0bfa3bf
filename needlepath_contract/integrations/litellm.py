"""LiteLLM: a guardrail for the proxy's chat, `/v1/messages` and `/v1/responses` routes."""

import inspect
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from needlepath_contract import AsyncClient, Selection, Trimmer
from needlepath_contract._agents import adapter
from needlepath_contract._agents.answer import FAILED
from needlepath_contract._agents.question import json_text

with adapter.needs_extra("litellm"):
    from litellm.integrations.custom_guardrail import CustomGuardrail
    from litellm.types.guardrails import GuardrailEventHooks
    from litellm.types.utils import GuardrailStatus

_CALLER_FIELDS = ("org_id", "team_id", "user_id", "end_user_id", "api_key")

# The calls to the service for the request that is being trimmed. All requests share one client.
_selections: ContextVar[list[Selection]] = ContextVar("needlepath_selections")


class NeedlepathGuardrail(CustomGuardrail):
    """Trims the tool results in each request before the proxy forwards it.

    It takes the keywords of `Trimmer` and of `AsyncClient`, with `api_base` as LiteLLM's name for
    `base_url`. All others are `CustomGuardrail`'s.
    """

    def __init__(self, *, api_base: str | None = None, **keywords: Any) -> None:
        of_client = _take_keywords(AsyncClient, keywords)
        of_client.setdefault("base_url", api_base)
        of_client["on_call"] = partial(_note_selection, of_client.get("on_call"))
        of_trimmer = _take_keywords(Trimmer, keywords)
        # In any other mode the proxy would start, and trim nothing.
        keywords.setdefault("supported_event_hooks", [GuardrailEventHooks.pre_call])
        super().__init__(**keywords)
        self.trimmer = Trimmer(AsyncClient(**of_client), **of_trimmer)

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: dict[str, Any], call_type: str
    ) -> dict[str, Any]:
        # With shared answers, one caller could tell from the latency what another had sent.
        caller = repr([getattr(user_api_key_dict, name, None) for name in _CALLER_FIELDS])
        for field in ("messages", "input"):
            items = data.get(field)
            # The `input` of an embedding request holds texts or tokens, and no messages.
            if isinstance(items, list) and not all(isinstance(i, str | int | list) for i in items):
                await self._trim(data, field, caller)
        return data

    async def _trim(self, data: dict[str, Any], field: str, scope: str) -> None:
        # Tools run on the far side of the proxy, so only the caller can offer the recall tool.
        tools = data.get("tools")
        recall = isinstance(tools, list) and adapter.has_recall_tool(tools)
        messages, started = data[field], time.time()
        with _selections.set([]):
            try:
                data[field] = await self.trimmer.atrim(messages, offer_recall=recall, scope=scope)
            finally:
                self._log(data, messages, data[field], started)

    def _log(self, data: Any, messages: list[Any], trimmed: list[Any], started: float) -> None:
        """Add counts and names to the log of the request."""
        selections, ended = _selections.get(), time.time()
        changed = adapter.changes(messages, trimmed)
        report = {
            "messages_changed": len(changed),
            "characters_before": sum(len(json_text(messages[at])) for at in changed),
            "characters_after": sum(len(json_text(after)) for after in changed.values()),
            "results_flagged": sum(selection.screened for selection in selections),
            "calls": [selection.metadata() for selection in selections],
        }
        # Not "guardrail_intervened", which LiteLLM counts as a blocked request.
        status: GuardrailStatus = "guardrail_flagged" if report["results_flagged"] else "success"
        if any(selection.reason in FAILED for selection in selections):
            status = "guardrail_failed_to_respond"
        self.add_standard_logging_guardrail_information_to_request_data(
            report,
            data,
            status,
            start_time=started,
            end_time=ended,
            duration=ended - started,
            guardrail_provider="needlepath",
            event_type=GuardrailEventHooks.pre_call,
        )


def _take_keywords(function: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the keywords that `function` takes. LiteLLM passes None for unset ones."""
    taken = {name: keywords.pop(name, None) for name in inspect.signature(function).parameters}
    return {name: value for name, value in taken.items() if value is not None}


def _note_selection(on_call: Callable[[Selection], object] | None, selection: Selection) -> None:
    _selections.get([]).append(selection)
    if on_call is not None:
        on_call(selection)
