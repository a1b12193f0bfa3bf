"""One select call, from its arguments to its `Selection`. The client does the sending."""

import numbers
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from needlepath_contract._client import log, recording
from needlepath_contract._client.delivery import Delivery
from needlepath_contract._client.settings import Settings
from needlepath_contract._contract import request as requests
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.original import default_original
from needlepath_contract._contract.parsing import parse, parse_leniently
from needlepath_contract._contract.schema import Json, reply_schema, request_schema
from needlepath_contract._contract.selection import Selection, build_selection, tokens_billed
from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import Reply
from needlepath_contract._text import holds_key
from needlepath_contract.errors import InvalidRequestError, NeedlepathError, Violation
from needlepath_generated.keywords import SelectFields
from needlepath_generated.types import Unset

type Records = Iterable[requests.Record | Mapping[str, Any] | str]

# The service ignores an `operating_point` outside the budget, without a word.
_NOT_IN_EXTRA_BODY = ("records", "text", "request_id", "operating_point")
_RECORDED_FACTS = ("shadow", "reason", "truncated", "error", "status", "attempts", "latency_ms")


class Options(NamedTuple):
    """The arguments of `select` that most calls leave out, not yet checked."""

    request_id: Any
    timeout: Any
    operating_point: Any
    shadow: Any
    extra_body: Any
    fields: Mapping[str, Any]


class SelectCall:
    """A client runs this as follows, and the hooks hear of the call however the block ends.

    with call:
        return call.read(send(call.prepare()))
    """

    def __init__(
        self,
        settings: Settings,
        records: Any,
        text: Any,
        task: Any,
        budget: Any,
        ceiling: int | None,
        original: str | None,
        options: Options,
    ) -> None:
        """Take in all that a fallback needs. What raises here raises from `try_select` too."""
        requests.check_keywords(options.fields, SelectFields.__optional_keys__)
        _check_original(original)
        is_whole = isinstance(ceiling, numbers.Integral) and not isinstance(ceiling, bool)
        if ceiling is not None and not (is_whole and ceiling > 0):
            raise InvalidRequestError("ceiling must be a whole number of tokens, 1 or more")
        self._started = now()
        self._settings, self._origin = settings, settings.target.name
        self._ceiling, self._original, self._options = ceiling, original, options
        self._budget = budget
        self._unsent_keys: set[str] = set()
        self._body = requests.context_fields(records, text, self._unsent_keys)
        self._body["task"] = requests.task_field(task)

        # Each of these stays None if the call does not get that far.
        self._span: log.CallSpan | None = None
        self._delivery: Delivery | None = None
        self._selection: Selection | None = None
        self.recorded_to: Path | None = None

    @property
    def deadline(self) -> float:
        return self._started + self._settings.timeout

    def __enter__(self) -> None:
        # A program that has a provider has imported this already. No other pays for the import.
        if "opentelemetry.trace" in sys.modules:
            with log.logging_errors(self._origin, "tracing"):
                self._span = log.CallSpan()

    def prepare(self) -> Delivery:
        """Check the arguments, and make the request."""
        body, options = self._body, self._options
        settings = self._settings.for_call(options.timeout, options.shadow, options.operating_point)
        self._settings = settings
        if ("records" in body) == ("text" in body):
            given = "both" if "text" in body else "neither"
            raise InvalidRequestError(f"give exactly one of records and text, not {given}")

        if isinstance(options.request_id, Unset):
            body["request_id"] = os.urandom(16).hex()
        elif holds_key(str(options.request_id), settings.target.key):
            raise InvalidRequestError("request_id holds the API key, and the service logs it")
        elif options.request_id is not None:
            body["request_id"] = requests.to_json_value(options.request_id)
        body["budget"] = requests.budget_field(self._budget, settings.operating_point)
        if fields := requests.to_json_value(options.fields):
            body |= requests.without_refused_nulls(fields, "ContextRequest")
        requests.add_extra_body(body, options.extra_body, reserved=_NOT_IN_EXTRA_BODY)

        sent = requests.with_record_ids(body)
        data = requests.encode(sent, request_schema(sent), settings.max_request_bytes)
        if self._unsent_keys:
            log.log_unsent_keys(self._origin, self._unsent_keys, sent, settings.target.key)
        self._delivery = Delivery(settings, "select", self._started, sent, data)
        return self._delivery

    def read(self, reply: Reply) -> Selection:
        """Choose the context for a successful reply, or raise `ContractError`."""
        exchange = self._exchange_for(reply, parse(reply.body))
        warnings = CLAUSES.enforce(exchange)
        return self._choose([*self._salvage(self._replies[:-1]), exchange], warnings)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, NeedlepathError):
            self._choose(self._salvage(self._replies), warnings=[], error=error)
        if self._span:
            with log.logging_errors(self._origin, "tracing"):
                self._span.end(self._selection, error)
        if self._selection and self._settings.record_to:
            with log.logging_errors(self._origin, "record_to"):
                self._record(self._selection, self._settings.record_to)
        if self._selection and self._settings.on_call is not None:
            with log.logging_errors(self._origin, "on_call"):
                self._settings.on_call(self._selection)

    def fall_back(self, error: NeedlepathError) -> Selection:
        """What `try_select` gives after `error`. It raises if there is no right context to give."""
        assert self._selection is not None, "leaving the `with` block makes one"
        if not self._delivery and self._original is None and default_original(self._body) is None:
            raise InvalidRequestError(
                f"{error}. There is no whole original to fall back on: pass each record as a"
                " string, a Record or a mapping with a text, or pass original="
            ) from None
        error.__traceback__ = None  # Its frames would keep the request alive.
        log.log_fallback(self._origin, self._selection)
        return self._selection

    @property
    def _replies(self) -> list[Reply | None]:
        return self._delivery.replies if self._delivery else []

    def _exchange_for(self, reply: Reply, parsed: Any) -> Exchange:
        # The reply is held to the caller's own request, without the ids that we gave to records.
        # So a mock, which cannot know those, may name such records as it likes.
        return Exchange.build(
            reply_schema("select"),
            parsed,
            self._body,
            request_is_valid=True,
            status=reply.status,
            headers=reply.headers,
            from_server=True,
            api_key=self._settings.target.key,
        )

    def _salvage(self, replies: list[Reply | None]) -> list[Exchange]:
        """Read failed attempts. Even one that is not quite JSON may flag our text."""
        return [self._exchange_for(each, parse_leniently(each.body)) for each in replies if each]

    def _choose(
        self,
        exchanges: list[Exchange],
        warnings: list[Violation],
        error: NeedlepathError | None = None,
    ) -> Selection:
        """Make the `Selection`. Once one attempt is screened, no later one can undo that."""
        last = exchanges[-1] if exchanges else None
        exchange = next((each for each in reversed(exchanges) if each.is_screened), last)
        reply, key = self._replies[-1] if self._replies else None, self._settings.target.key
        self._selection = build_selection(
            self._body,
            exchange,
            original=self._original,
            sent=self._delivery.body if self._delivery else None,
            shadow=bool(self._settings.shadow),
            ceiling=self._ceiling,
            error=error,
            selection_id=requests.selection_id_in(reply.headers if reply else {}, key),
            warnings=warnings,
            tokens_billed=tokens_billed(last) if last else None,
            attempts=len(self._replies),
            status=reply.status if reply else None,
            latency_ms=round((now() - self._started) * 1000, 3),
        )
        log.log_surprises(self._origin, self._selection, exchange)
        return self._selection

    def _record(self, selection: Selection, path: Path) -> None:
        metadata, delivery = selection.metadata(), self._delivery
        facts: Json = {name: metadata[name] for name in _RECORDED_FACTS}
        facts |= {"operating_point": self._settings.operating_point, "response": None}
        if delivery:
            facts["operating_point"] = self._body["budget"]["operating_point"]
            facts["ids_added"] = requests.lacking_ids(self._body)
        if self._replies and (reply := self._replies[-1]):
            parsed = parse(reply.body)
            is_an_object = isinstance(parsed, dict)
            facts["response"] = parsed if is_an_object else reply.body.decode("utf-8", "replace")
        request = delivery.request.content if delivery else b"null"
        recording.record(path, facts, request, self._settings.target.key)
        self.recorded_to = path


def check_response(
    body: bytes | str | Mapping[str, Any],
    request: bytes | str | Mapping[str, Any] | requests.Model | None = None,
    *,
    original: str | None = None,
) -> Selection:
    """Check a reply to a select request, and return or raise as `Client.select` does.

    Without `request`, the echo and the record ids cannot be checked. With neither `request` nor
    `original` there is nothing to fall back on, so reading the `context` of a reply that is not
    applied raises `ConfigurationError`.
    """
    _check_original(original)
    sent = parse(request) if isinstance(request, bytes | str) else requests.to_json_value(request)
    if request is not None and not isinstance(sent, dict):
        raise InvalidRequestError("request: expected a JSON object, a mapping or a model")
    exchange = Exchange.build(reply_schema("select"), parse(body), sent, original=original)
    warnings = CLAUSES.enforce(exchange)
    selection = build_selection(
        sent or {},
        exchange,
        original=original,
        warnings=warnings,
        tokens_billed=tokens_billed(exchange),
    )
    log.log_surprises("check_response", selection, exchange)
    return selection


def _check_original(original: object) -> None:
    if not isinstance(original, str | None):
        raise InvalidRequestError(f"original: expected string, found {type(original).__name__}")
