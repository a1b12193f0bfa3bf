"""LiteLLM: a guardrail for the proxy's chat, `/v1/messages` and `/v1/responses` routes."""

import inspect
from collections.abc import Collection, MutableMapping
from typing import Any, Literal

from needlepath_contract import AsyncClient, Trimmer
from needlepath_contract._agents.extras import needs_extra

with needs_extra("litellm"):
    from litellm.integrations.custom_guardrail import CustomGuardrail
    from litellm.types.guardrails import GuardrailEventHooks

_CLIENT_SETTINGS = tuple(inspect.signature(AsyncClient).parameters)
_CALLER_FIELDS = ("org_id", "team_id", "user_id", "end_user_id", "api_key")


class NeedlepathGuardrail(CustomGuardrail):
    """Trims the tool results in each request before the proxy forwards it.

    It takes the keywords of `Trimmer` and of `AsyncClient`, with `api_base` as LiteLLM's name for
    `base_url`. All others are `CustomGuardrail`'s.
    """

    def __init__(
        self,
        *,
        budget: int,
        min_tokens: int | None = None,
        exempt: Collection[str] = (),
        cache: MutableMapping[str, str] | None = None,
        on_error: Literal["original", "raise"] = "original",
        api_base: str | None = None,
        **keywords: Any,
    ) -> None:
        settings: dict[str, Any] = {"base_url": api_base}
        for name in _CLIENT_SETTINGS:
            value = keywords.pop(name, None)
            if value is not None:
                settings[name] = value

        # In any other mode the proxy would start, and trim nothing.
        keywords.setdefault("supported_event_hooks", [GuardrailEventHooks.pre_call])
        super().__init__(**keywords)
        self.trimmer = Trimmer(
            AsyncClient(**settings),
            budget=budget,
            min_tokens=min_tokens,
            exempt=exempt,
            cache=cache,
            on_error=on_error,
        )

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: dict[str, Any], call_type: str
    ) -> dict[str, Any]:
        # With shared answers, one caller could tell from the latency what another had sent.
        caller = repr([getattr(user_api_key_dict, name, None) for name in _CALLER_FIELDS])
        for field in ("messages", "input"):
            if isinstance(data.get(field), list):
                # Tools run on the far side of the proxy, so it cannot answer a recall.
                trimmed = await self.trimmer.atrim(data[field], offer_recall=False, scope=caller)
                data[field] = trimmed
        return data
