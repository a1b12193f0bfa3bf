"""The async client."""

import asyncio
from collections.abc import Mapping
from typing import Any, Self, Unpack

import httpx

from needlepath_contract._client import recording
from needlepath_contract._client.base import BaseClient
from needlepath_contract._client.call import Options, Records, SelectCall
from needlepath_contract._client.delivery import Delivery
from needlepath_contract._contract.request import Budget, Task
from needlepath_contract._contract.schema import Json
from needlepath_contract._contract.selection import Selection
from needlepath_contract._http.async_ import AsyncSender
from needlepath_contract._http.reply import Reply
from needlepath_contract.errors import NeedlepathError
from needlepath_generated.keywords import OutcomeFields, SelectFields
from needlepath_generated.models import HealthResponse, OperatingPointsResponse, OutcomeResponse
from needlepath_generated.types import UNSET, Unset


class AsyncClient(BaseClient[httpx.AsyncClient, httpx.AsyncBaseTransport]):
    """A Needlepath client for asyncio. Make one and share it: it serves any number of loops."""

    _sender: AsyncSender
    _sender_class = AsyncSender
    _httpx_classes = httpx.AsyncClient, httpx.AsyncBaseTransport

    async def select(
        self,
        *,
        records: Records | None = None,
        text: str | None = None,
        task: str | Task | Mapping[str, Any],
        budget: int | Budget | Mapping[str, Any],
        ceiling: int | None = None,
        request_id: str | Unset | None = UNSET,
        original: str | None = None,
        timeout: float | None = None,
        operating_point: str | None = None,
        shadow: bool | None = None,
        extra_body: Mapping[str, Any] | None = None,
        **fields: Unpack[SelectFields],
    ) -> Selection:
        """Trim `records` or `text` to what `task` needs, in `budget` tokens.

        Args:
            records: `Record`s, mappings or strings. Give either these or `text`.
            text: One text, which the service splits.
            task: What the context is for.
            budget: The most tokens that the service may select.
            ceiling: The most estimated tokens that `context` may have, even after a failure.
            request_id: Generated when left out, and not sent when None.
            original: What you would send without Needlepath. Defaults to `text`, or to the records
                under their titles.
            timeout, operating_point, shadow: Override the client's, for this call.
            extra_body: Fields of the request that the spec lacks.
            **fields: Other fields of the request, such as `return_trace`.

        Raises:
            NeedlepathError: The call failed, or the reply breaks the contract.
        """
        options = Options(request_id, timeout, operating_point, shadow, extra_body, fields)
        call = SelectCall(self._settings, records, text, task, budget, ceiling, original, options)
        return await self._select(call)

    async def try_select(
        self,
        *,
        records: Records | None = None,
        text: str | None = None,
        task: str | Task | Mapping[str, Any],
        budget: int | Budget | Mapping[str, Any],
        ceiling: int | None = None,
        request_id: str | Unset | None = UNSET,
        original: str | None = None,
        timeout: float | None = None,
        operating_point: str | None = None,
        shadow: bool | None = None,
        extra_body: Mapping[str, Any] | None = None,
        **fields: Unpack[SelectFields],
    ) -> Selection:
        """`select`, except that a failure is put in `Selection.error` and still has a context.

        That context is the original, unless the reply said that the original was flagged.

        Raises:
            InvalidRequestError: The whole original cannot be rebuilt from `records` or `text`,
                and no `original` was given, or `original` or `ceiling` is itself invalid.
        """
        options = Options(request_id, timeout, operating_point, shadow, extra_body, fields)
        call = SelectCall(self._settings, records, text, task, budget, ceiling, original, options)
        try:
            return await self._select(call)
        except NeedlepathError as error:
            return call.fall_back(error)

    async def report_outcome(
        self,
        selection_id: str | Selection | None,
        *,
        task_success: bool | None = None,
        context_sufficient: bool | None = None,
        timeout: float | None = None,
        extra_body: Mapping[str, Any] | None = None,
        **fields: Unpack[OutcomeFields],
    ) -> OutcomeResponse:
        """Tell the service how the task went. Give `task_success`, `context_sufficient` or both."""
        verdicts = {"task_success": task_success, "context_sufficient": context_sufficient}
        delivery = self._prepare_report(selection_id, {**verdicts, **fields}, extra_body, timeout)
        return OutcomeResponse.from_dict(await self._fetch(delivery))

    async def health(self, *, timeout: float | None = None) -> HealthResponse:
        """Ask whether the service is up."""
        return HealthResponse.from_dict(await self._fetch(self._prepare_get("health", timeout)))

    async def operating_points(self, *, timeout: float | None = None) -> OperatingPointsResponse:
        """List the labels that can be pinned."""
        delivery = self._prepare_get("operating_points", timeout)
        return OperatingPointsResponse.from_dict(await self._fetch(delivery))

    async def aclose(self) -> None:
        """Close this event loop's connections. Calls in flight are left to finish."""
        if self._owns_connections:
            await recording.wait_async(self._settings.record_to)
            await self._sender.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _select(self, call: SelectCall) -> Selection:
        try:
            with call:
                return call.read(await self._send(call.prepare()))
        finally:
            if call.recorded_to:
                await recording.wait_async(call.recorded_to, call.deadline)

    async def _fetch(self, delivery: Delivery) -> Json:
        return self._checked_fields(delivery, await self._send(delivery))

    async def _send(self, delivery: Delivery) -> Reply:
        with delivery:
            while True:
                delivery.start_attempt()
                try:
                    reply = await self._sender.send(delivery.request, delivery.deadline)
                    return delivery.accept(reply)
                except NeedlepathError as error:
                    pause = delivery.pause_after(error)
                    if pause is None:
                        raise
                await asyncio.sleep(pause)
