"""One select call, from its arguments to its `Selection`. The client does the sending."""

import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from needlepath_contract._client import log, recording
from needlepath_contract._client.breaker import Breaker
from needlepath_contract._client.delivery import Delivery
from needlepath_contract._client.settings import Settings
from needlepath_contract._contract import request as requests
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.original import default_original
from needlepath_contract._contract.parsing import Unparsed, parse, parse_leniently
from needlepath_contract._contract.schema import reply_schema, request_schema
from needlepath_contract._contract.selection import Selection, build_selection, tokens_billed
from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import Reply
from needlepath_contract._text import holds_key
from needlepath_contract.errors import InvalidRequestError, NeedlepathError, Violation
from needlepath_generated.keywords import SelectFields
from needlepath_generated.types import Unset

Records = Iterable[requests.Record | Mapping[str, Any] | str]

# The service ignores an `operating_point` outside the budget, without a word.
_NOT_IN_EXTRA_BODY = ("records", "text", "request_id", "operating_point")
_RECORDED_FACTS = ("shadow", "reason", "truncated", "error", "status", "attempts", "latency_ms")


class SelectCall:
    """A client runs this as follows, and the hooks hear of the call however the block ends.

    with call:
        return call.read(send(call.prepare()))
    """

    def __init__(
        self, method: str, settings: Settings, breaker: Breaker | None, arguments: Mapping[str, Any]
    ) -> None:
        """`arguments` are those of `select` or `try_select`, by name, and not yet checked."""
        requests.check_keywords(method, arguments["fields"], SelectFields.__optional_keys__)
        self._started = now()
        self._settings = settings
        self._breaker = breaker
        self._arguments = dict(arguments)
        self._origin = settings.target.name
        self._operating_point = settings.operating_point

        # The caller's context goes in first, so that it is there to fall back on after any error.
        self._unsent_keys: set[str] = set()
        records, text = arguments["records"], arguments["text"]
        self._body = requests.context_fields(records, text, self._unsent_keys)

        # Each of these stays None if the call does not get that far.
        self._span: log.CallSpan | None = None
        self._delivery: Delivery | None = None
        self._exchange: Exchange | None = None
        self._selection: Selection | None = None
        self.recorded_to: Path | None = None
        self._can_fall_back = False  # Until `original` and `ceiling` are known to be valid.

    @property
    def deadline(self) -> float:
        return self._started + self._settings.timeout

    def __enter__(self) -> None:
        if log.is_tracing():
            with log.logging_errors(self._origin, "tracing"):
                self._span = log.CallSpan()

    def prepare(self) -> Delivery:
        """Check the arguments, and make the request."""
        arguments = self._arguments
        _check_original(arguments["original"])
        _check_ceiling(arguments["ceiling"])
        self._can_fall_back = True
        # The task is next, since a fallback that is over the ceiling needs its required records.
        self._body["task"] = requests.task_field(arguments["task"])
        settings = self._settings = self._settings.for_call(
            arguments["timeout"], arguments["shadow"], arguments["operating_point"]
        )
        self._complete_body()
        sent = requests.with_record_ids(self._body)
        data = requests.encode(sent, request_schema(sent), settings.max_request_bytes)
        if self._unsent_keys:
            log.log_unsent_keys(self._origin, self._unsent_keys, sent, settings.target.key)
        self._operating_point = sent["budget"]["operating_point"]
        self._delivery = Delivery(settings, self._breaker, "select", self._started, sent, data)
        return self._delivery

    def read(self, reply: Reply) -> Selection:
        """Choose the context for a successful reply, or raise `ContractError`."""
        self._exchange = self._exchange_for(reply, parse(reply.body))
        return self._choose(warnings=CLAUSES.enforce(self._exchange))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, NeedlepathError):
            self._choose(warnings=[], error=error)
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
        if self._selection is None or not self._can_fall_back:
            raise error
        may_be_unreadable = self._delivery is None and self._arguments["original"] is None
        if may_be_unreadable and default_original(self._body) is None:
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

        request_id = arguments["request_id"]
        if isinstance(request_id, Unset):
            body["request_id"] = os.urandom(16).hex()
        elif isinstance(request_id, str) and holds_key(request_id, self._settings.target.key):
            raise InvalidRequestError("request_id holds the API key, and the service logs it")
        elif request_id is not None:
            body["request_id"] = requests.to_json_value(request_id)

        body["budget"] = requests.budget_field(arguments["budget"], self._settings.operating_point)
        body.update(requests.to_json_value(arguments["fields"]))
        requests.add_extra_body(body, arguments["extra_body"], reserved=_NOT_IN_EXTRA_BODY)

    @property
    def _replies(self) -> list[Reply | None]:
        return self._delivery.replies if self._delivery else []

    @property
    def _last_reply(self) -> Reply | None:
        return self._replies[-1] if self._replies else None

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

    def _screened_exchange(self, replies: list[Reply | None]) -> Exchange | None:
        """The last of these replies to say that our text was flagged.

        Even an error status, or a body that is not quite JSON, may say so.
        """
        for reply in filter(None, reversed(replies)):
            parsed = parse(reply.body)
            parsed = parse_leniently(reply.body) if isinstance(parsed, Unparsed) else parsed
            exchange = self._exchange_for(reply, parsed)
            if exchange.is_screened:
                return exchange
        return None

    def _choose(self, warnings: list[Violation], error: NeedlepathError | None = None) -> Selection:
        """Make the `Selection`. Once one attempt is screened, no later one can undo that."""
        reply, arguments = self._last_reply, self._arguments
        if reply and self._exchange is None:
            self._exchange = self._exchange_for(reply, parse(reply.body))
        exchange = self._exchange
        if exchange is None or not exchange.is_screened:
            others = self._replies if error else self._replies[:-1]
            exchange = self._screened_exchange(others) or exchange

        headers = reply.headers if reply else {}
        self._selection = build_selection(
            self._body,
            exchange,
            original=arguments["original"] if isinstance(arguments["original"], str) else None,
            sent=self._delivery.body if self._delivery else None,
            shadow=bool(self._settings.shadow),
            ceiling=arguments["ceiling"] if self._can_fall_back else None,
            error=error,
            selection_id=requests.selection_id_in(headers, self._settings.target.key),
            warnings=warnings,
            tokens_billed=tokens_billed(self._exchange) if self._exchange else None,
            attempts=len(self._replies),
            status=reply.status if reply else None,
            latency_ms=round((now() - self._started) * 1000, 3),
        )
        log.log_surprises(self._origin, self._selection, exchange)
        return self._selection

    def _record(self, selection: Selection, path: Path) -> None:
        metadata = selection.metadata()
        response = self._exchange.raw_reply if self._exchange else None
        if self._last_reply and not isinstance(response, dict):
            response = self._last_reply.body.decode("utf-8", "replace")
        facts = {name: metadata[name] for name in _RECORDED_FACTS}
        facts |= {"operating_point": self._operating_point, "response": response}
        request = self._delivery.request.content if self._delivery else b"null"
        recording.record(path, facts, request, self._settings.target.key, self._origin)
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


def _check_ceiling(ceiling: Any) -> None:
    is_whole = isinstance(ceiling, numbers.Integral) and not isinstance(ceiling, bool)
    if ceiling is not None and not (is_whole and ceiling >= 1):
        raise InvalidRequestError("ceiling must be a whole number of tokens, 1 or more")
