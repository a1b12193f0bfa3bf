"""Configuration and every call, with no I/O."""

import os
import ssl
import time
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import httpx

from needlepath_contract._client.retry import RETRIED, Flow, attempts, status_error
from needlepath_contract._contract import alarms
from needlepath_contract._contract import request as build
from needlepath_contract._contract.check import RESPONSE, original_of, selection_id_of, settle
from needlepath_contract._contract.choice import Reason
from needlepath_contract._contract.encoding import MAX_REQUEST_BYTES, encode
from needlepath_contract._contract.exchange import Exchange, parse
from needlepath_contract._contract.request import Budget, Record, Task
from needlepath_contract._contract.schema import PRODUCTION_URL, Json, route, shape
from needlepath_contract._contract.selection import Selection
from needlepath_contract._contract.table import Table, add_shape_clauses
from needlepath_contract._http.reply import MAX_RESPONSE_BYTES, Reply
from needlepath_contract._http.target import Target, setting
from needlepath_contract.errors import (
    ConfigurationError,
    ContractError,
    InvalidRequestError,
    NeedlepathError,
    Violation,
)
from needlepath_generated.models import HealthResponse, OperatingPointsResponse, OutcomeResponse
from needlepath_generated.types import UNSET, Unset

P = ParamSpec("P")
HttpClient = TypeVar("HttpClient", httpx.Client, httpx.AsyncClient)
Transport = TypeVar("Transport", httpx.BaseTransport, httpx.AsyncBaseTransport)

_MAX_TIMEOUT = 86_400
_SHAPE_ONLY = Table()
add_shape_clauses(_SHAPE_ONLY)


class Calls(Generic[HttpClient, Transport]):
    def __init__(
        self,
        api_key: str | None = None,
        base_url: str | None = None,
        operating_point: str | None = None,
        *,
        timeout: float = 10.0,
        max_retries: int = 2,
        shadow: bool = False,
        max_request_bytes: int = MAX_REQUEST_BYTES,
        max_response_bytes: int = MAX_RESPONSE_BYTES,
        ssl_context: ssl.SSLContext | None = None,
        http_client: HttpClient | None = None,
        transport: Transport | None = None,
    ) -> None:
        """The first three default to NEEDLEPATH_API_KEY, _BASE_URL and _OPERATING_POINT.

        `timeout` is one deadline for a whole call, retries included. In `shadow` mode, calls are
        made and judged, but the context stays the original. An `http_client` or `transport` that
        you pass is yours to close.
        """
        key = setting(api_key, "api_key")
        self._target = Target(setting(base_url, "base_url", PRODUCTION_URL), key)
        self._ssl_context = ssl_context
        self.operating_point = setting(operating_point, "operating_point")
        if self.operating_point == key:
            raise ConfigurationError("operating_point is the API key: pass a label instead")
        self.timeout = _checked_timeout(timeout, ConfigurationError)
        for name, value, least in (
            ("max_retries", max_retries, 0),
            ("max_request_bytes", max_request_bytes, 1),
            ("max_response_bytes", max_response_bytes, 1),
        ):
            if type(value) is not int or value < least:
                raise ConfigurationError(f"{name} must be a whole number, {least} or more")
        if shadow not in (True, False):
            raise ConfigurationError("shadow must be True or False")
        if sum(given is not None for given in (ssl_context, http_client, transport)) > 1:
            raise ConfigurationError("pass only one of ssl_context, http_client and transport")
        self.max_retries, self.shadow = max_retries, shadow
        self._max_request_bytes = max_request_bytes
        self._connect(max_response_bytes, http_client or transport)

    def _connect(self, limit: int, own: HttpClient | Transport | None) -> None:
        raise NotImplementedError

    @property
    def base_url(self) -> str:
        return self._target.name

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}(base_url={self.base_url!r}, operating_point={self.operating_point!r})"

    def _deadline(self, timeout: float | None, started: float | None = None) -> float:
        given = self.timeout if timeout is None else _checked_timeout(timeout, InvalidRequestError)
        return (started or time.monotonic()) + given

    def _send(self, role: str, sent: Json | None, data: bytes, deadline: float) -> Flow[Reply]:
        # A select that got 500 would get it again, and be billed again.
        statuses = RETRIED | {500} if role == "outcomes" else RETRIED
        request = self._target.request(*route(role), data)
        result = yield from attempts(request, deadline, self.max_retries, statuses)
        if not isinstance(result, Reply):
            raise result
        if not 200 <= result.status < 300:
            raise status_error(result, self._target.key, sent)
        return result

    def _select(
        self,
        /,
        *,
        records: Iterable[Record | Mapping[str, Any]] | None = None,
        text: str | None = None,
        task: str | Task | Mapping[str, Any],
        budget: int | Budget | Mapping[str, Any],
        request_id: str | Unset | None = UNSET,
        original: str | None = None,
        timeout: float | None = None,
        operating_point: str | None = None,
        **fields: Any,
    ) -> Flow[Selection]:
        """Trim `records` or `text` to what `task` needs, in `budget` tokens.

        `request_id` is generated when left out, and not sent when None. `original` is what you
        would send without Needlepath: by default `text`, or the records joined by blank lines.
        Any other keyword is a field of the request, whether or not the spec knows it.
        """
        body: Json = {}
        key = self._target.key
        started = time.monotonic()
        try:
            build.add_context(body, records, text)
            deadline = self._deadline(timeout, started)
            if original is not None and not isinstance(original, str):
                raise InvalidRequestError(
                    f"original: expected string, found {type(original).__name__}"
                )
            if isinstance(request_id, Unset):
                body["request_id"] = os.urandom(16).hex()
            elif isinstance(request_id, str) and key in request_id:
                raise InvalidRequestError("request_id holds the API key, and the service logs it")
            elif request_id is not None:
                body["request_id"] = build.plain(request_id)
            schema = build.add_settings(
                body, task, budget, operating_point or self.operating_point, fields
            )
            data = encode(body, schema, self._max_request_bytes)
            reply = yield from self._send("select", body, data, deadline)
            del data
            x = Exchange(RESPONSE, parse(reply.body), body, body, ("http",), key)
            selection_id = selection_id_of(reply.headers, key)
            return settle(x, original, self._target.name, self.shadow, selection_id)
        except NeedlepathError as error:
            sent_id = body.get("request_id")
            return Selection(
                context=original_of(body, original),
                reason=Reason.CALL_FAILED,
                error=error.with_traceback(None),  # Its frames would keep the request alive.
                request_id=sent_id if isinstance(sent_id, str) else "",
                shadow=self.shadow,
            )

    def _report_outcome(
        self,
        /,
        selection_id: str | Selection | None,
        *,
        task_success: bool | None = None,
        context_sufficient: bool | None = None,
        timeout: float | None = None,
        **fields: Any,
    ) -> Flow[OutcomeResponse]:
        """Tell the service how the task went. Other keywords are fields of the report."""
        deadline = self._deadline(timeout)
        route("outcomes")  # Says so if the spec lacks the route, and with it the body's shape.
        if task_success is None and context_sufficient is None:
            raise InvalidRequestError("give task_success, context_sufficient or both")
        name = selection_id.selection_id if isinstance(selection_id, Selection) else selection_id
        given = {"task_success": task_success, "context_sufficient": context_sufficient, **fields}
        body = build.plain(
            {"selection_id": name} | {k: v for k, v in given.items() if v is not None}
        )
        data = encode(body, shape("request", "outcomes.body"), self._max_request_bytes)
        x = self._checked(
            "OutcomeResponse", (yield from self._send("outcomes", None, data, deadline))
        )
        if (echo := x.reply.get("selection_id", name)) != name:
            found = x.quote(str(echo))
            raise ContractError(
                [Violation("routes/outcomes", "$.selection_id", "the id sent", found)]
            )
        return OutcomeResponse.from_dict(x.reply)

    def _health(self, *, timeout: float | None = None) -> Flow[HealthResponse]:
        """Ask whether the service is up."""
        reply = yield from self._send("health", None, b"", self._deadline(timeout))
        return HealthResponse.from_dict(self._checked("HealthResponse", reply).reply)

    def _operating_points(self, *, timeout: float | None = None) -> Flow[OperatingPointsResponse]:
        """List the labels that can be pinned."""
        reply = yield from self._send("operating_points", None, b"", self._deadline(timeout))
        x = self._checked("OperatingPointsResponse", reply)
        return OperatingPointsResponse.from_dict(x.reply)

    def _checked(self, model: str, reply: Reply) -> Exchange:
        x = Exchange(shape("reply", model), parse(reply.body), secret=self._target.key)
        _SHAPE_ONLY.enforce(x)
        return x


Select = Callable[Concatenate[Calls[Any, Any], P], Flow[Selection]]


def _ending(call: Select[P], on_error: Callable[[str, NeedlepathError], None]) -> Select[P]:
    @wraps(call)
    def flow(self: Calls[Any, Any], /, *args: P.args, **kwargs: P.kwargs) -> Flow[Selection]:
        selection = yield from call(self, *args, **kwargs)
        if selection.error is not None:
            on_error(self.base_url, selection.error)
        return selection

    return flow


def _raise(origin: str, error: NeedlepathError) -> None:
    raise error


def _log(origin: str, error: NeedlepathError) -> None:
    kind = type(error).__name__
    alarms.alarm(origin, kind, f"a call failed, so the original context is used. {kind}: {error}")


def _checked_timeout(timeout: float, error: type[NeedlepathError]) -> float:
    if (
        type(timeout) is bool
        or not isinstance(timeout, int | float)
        or not 0 < timeout <= _MAX_TIMEOUT
    ):
        raise error(f"timeout must be a number of seconds above 0 and at most {_MAX_TIMEOUT:,}")
    return timeout


select = _ending(Calls._select, _raise)
try_select = _ending(Calls._select, _log)
report_outcome = Calls._report_outcome
health = Calls._health
operating_points = Calls._operating_points
