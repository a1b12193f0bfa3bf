"""One select call, from its arguments to its `Selection`. The client does the sending."""

import os
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Any

import attrs

from needlepath_contract._client import log, recording, tracing
from needlepath_contract._client.breaker import Breaker
from needlepath_contract._client.delivery import Delivery
from needlepath_contract._client.hooks import FinishedCall
from needlepath_contract._client.settings import Settings
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.encoding import encode
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.original import default_original
from needlepath_contract._contract.outcome_report import selection_id_in
from needlepath_contract._contract.parsing import Unparsed, parse, parse_leniently
from needlepath_contract._contract.redaction import holds_key
from needlepath_contract._contract.request import (
    Record,
    add_extra_body,
    budget_field,
    check_keywords,
    context_fields,
    task_field,
    to_json_value,
)
from needlepath_contract._contract.schema import reply_schema, request_schema
from needlepath_contract._contract.selection import Selection, Transit, build_selection
from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import Reply
from needlepath_contract.errors import InvalidRequestError, NeedlepathError, Violation
from needlepath_generated.keywords import SelectFields
from needlepath_generated.types import Unset

Records = Iterable[Record | Mapping[str, Any] | str]

# The service ignores an `operating_point` outside the budget, without a word.
_NOT_IN_EXTRA_BODY = ("records", "text", "request_id", "operating_point")


@attrs.frozen(repr=False)
class SelectArguments:
    """What a caller passed to `select` or `try_select`, not yet checked."""

    records: Any
    text: Any
    task: Any
    budget: Any
    request_id: Any
    original: Any
    timeout: Any
    operating_point: Any
    shadow: Any
    extra_body: Any
    fields: Mapping[str, Any]


class SelectCall:
    """A client runs this as follows, and its hooks hear of the call however the block ends.

    with call:
        return call.read(send(call.prepare()))
    """

    def __init__(
        self, method: str, settings: Settings, breaker: Breaker | None, arguments: SelectArguments
    ) -> None:
        check_keywords(method, arguments.fields, SelectFields.__optional_keys__)
        self._started = now()
        self._settings = settings
        self._breaker = breaker
        self._arguments = arguments
        self._origin = settings.target.name
        self._shadow = settings.shadow
        self._operating_point = settings.operating_point
        # The caller's context goes in first, so that it is there to fall back on after any error.
        self._body = context_fields(arguments.records, arguments.text)

        # Each of these stays None if the call does not get that far.
        self._span: tracing.CallSpan | None = None
        self._delivery: Delivery | None = None
        self._exchange: Exchange | None = None
        self._selection: Selection | None = None

    def __enter__(self) -> None:
        if tracing.is_in_use():
            with log.logging_errors(self._origin, "tracing"):
                self._span = tracing.CallSpan()

    def prepare(self) -> Delivery:
        """Check the arguments, and make the request."""
        arguments, settings = self._arguments, self._settings
        self._shadow = settings.shadow_for_call(arguments.shadow)
        deadline = self._started + settings.timeout_for_call(arguments.timeout)
        self._complete_body()
        data = encode(self._body, request_schema(self._body), settings.max_request_bytes)
        self._operating_point = self._body["budget"]["operating_point"]
        self._delivery = Delivery(settings, self._breaker, "select", deadline, self._body, data)
        return self._delivery

    def read(self, reply: Reply) -> Selection:
        """Choose the context for a successful reply, or raise `ContractError`."""
        self._exchange = self._exchange_for(reply, parse(reply.body))
        self._selection = self._build_selection(warnings=CLAUSES.enforce(self._exchange))
        return self._selection

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, NeedlepathError):
            self._exchange = self._exchange_after_failure()
            self._selection = self._build_selection(error=error)
        if self._span:
            with log.logging_errors(self._origin, "tracing"):
                self._span.end(self._selection, error)
        if self._selection:
            self._run_hooks(self._selection)

    def fall_back(self, error: NeedlepathError) -> Selection:
        """What `try_select` gives after `error`. It raises if that would be part of a context."""
        assert self._selection is not None
        if not isinstance(self._arguments.original, str | None):
            raise error
        is_invalid = isinstance(error, InvalidRequestError)
        if is_invalid and self._arguments.original is None and default_original(self._body) is None:
            raise InvalidRequestError(
                f"{error}. There is no whole original to fall back on: pass each record as a"
                " string, a Record or a mapping with a text, or pass original="
            ) from None
        error.__traceback__ = None  # Its frames would keep the request alive.
        log.log_fallback(self._origin, self._selection)
        return self._selection

    def _complete_body(self) -> None:
        arguments, body = self._arguments, self._body
        if ("records" in body) == ("text" in body):
            given = "both" if "text" in body else "neither"
            raise InvalidRequestError(f"give exactly one of records and text, not {given}")
        if not isinstance(arguments.original, str | None):
            found = type(arguments.original).__name__
            raise InvalidRequestError(f"original: expected string, found {found}")

        request_id = arguments.request_id
        if isinstance(request_id, Unset):
            body["request_id"] = os.urandom(16).hex()
        elif isinstance(request_id, str) and holds_key(request_id, self._settings.target.key):
            raise InvalidRequestError("request_id holds the API key, and the service logs it")
        elif request_id is not None:
            body["request_id"] = to_json_value(request_id)

        operating_point = self._settings.operating_point_for_call(arguments.operating_point)
        body["task"] = task_field(arguments.task)
        body["budget"] = budget_field(arguments.budget, operating_point)
        body.update(to_json_value(arguments.fields))
        add_extra_body(body, arguments.extra_body, reserved=_NOT_IN_EXTRA_BODY)

    @property
    def _last_reply(self) -> Reply | None:
        return self._delivery.last_reply if self._delivery else None

    def _exchange_after_failure(self) -> Exchange | None:
        """Even a refusal, or a body that is not quite JSON, may say that our text was flagged."""
        reply = self._last_reply
        if reply is None:
            return None
        exchange = self._exchange or self._exchange_for(reply, parse(reply.body))
        if isinstance(exchange.raw_reply, Unparsed):
            lenient = self._exchange_for(reply, parse_leniently(reply.body))
            return lenient if lenient.is_screened else exchange
        return exchange

    def _exchange_for(self, reply: Reply, body: Any) -> Exchange:
        return Exchange.build(
            reply_schema("select"),
            body,
            self._body,
            request_is_valid=True,
            status=reply.status,
            headers=reply.headers,
            from_server=True,
            api_key=self._settings.target.key,
        )

    def _build_selection(
        self, warnings: list[Violation] | None = None, error: NeedlepathError | None = None
    ) -> Selection:
        reply, original = self._last_reply, self._arguments.original
        transit = Transit(
            attempts=self._delivery.attempts if self._delivery else 0,
            status=reply.status if reply else None,
            latency_ms=round((now() - self._started) * 1000, 3),
            selection_id=selection_id_in(reply.headers if reply else {}, self._settings.target.key),
        )
        return build_selection(
            self._body,
            self._exchange,
            original=original if isinstance(original, str) else None,
            shadow=self._shadow,
            warnings=warnings,
            error=error,
            transit=transit,
        )

    def _run_hooks(self, selection: Selection) -> None:
        settings = self._settings
        call = FinishedCall(
            selection=selection,
            exchange=self._exchange,
            origin=self._origin,
            operating_point=self._operating_point,
            api_key=settings.target.key,
            request_bytes=self._delivery.request.content if self._delivery else None,
            reply=self._last_reply,
        )
        log.log_surprises(call)
        if settings.record_to:
            with log.logging_errors(self._origin, "record_to"):
                recording.record(settings.record_to, call)
        if settings.on_call is not None:
            with log.logging_errors(self._origin, "on_call"):
                settings.on_call(selection)
