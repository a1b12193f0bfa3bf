"""What the sync and async clients have in common: settings, copies, and the routes but select."""

import os
import ssl
from collections.abc import Callable
from functools import partial
from types import NoneType
from typing import Any, ClassVar, Self

import attrs

from needlepath_contract._client.breaker import Breaker
from needlepath_contract._client.delivery import Delivery
from needlepath_contract._client.recording import recording_path
from needlepath_contract._client.settings import Settings
from needlepath_contract._contract.clauses.service import wrong_selection_id
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.fields import add_schema_clauses
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.request import MAX_REQUEST_BYTES, encode, outcome_report
from needlepath_contract._contract.schema import (
    PRODUCTION_URL,
    Json,
    named_schema,
    reply_schema,
    route,
)
from needlepath_contract._contract.selection import Selection
from needlepath_contract._contract.table import ClauseTable, Fact, Verdict
from needlepath_contract._http.bindings import make_bindings
from needlepath_contract._http.deadline import now
from needlepath_contract._http.reply import MAX_RESPONSE_BYTES, Reply
from needlepath_contract._http.target import Target, environment, setting
from needlepath_contract.errors import ConfigurationError
from needlepath_generated import AuthenticatedClient
from needlepath_generated.types import UNSET, Unset

# The replies of the other routes are held to their schemas, and to one rule.
_OTHER_ROUTES = ClauseTable[Exchange]()
add_schema_clauses(_OTHER_ROUTES)


@_OTHER_ROUTES.must(
    "routes/outcomes", "An outcome report's id is echoed.", facts=[Fact.REQUEST], fatal=True
)
def selection_id_is_echoed(exchange: Exchange) -> Verdict:
    return wrong_selection_id(exchange) or True


class BaseClient[HttpClient, Transport]:
    _sender_class: ClassVar[Any]
    _httpx_classes: ClassVar[tuple[type, type]]

    def __init__(
        self,
        api_key: str | None = None,
        base_url: str | None = None,
        operating_point: str | None = None,
        *,
        timeout: float = 10.0,
        max_retries: int = 2,
        shadow: bool = False,
        circuit_breaker: bool = True,
        on_call: Callable[[Selection], object] | None = None,
        record_to: str | os.PathLike[str] | None = None,
        max_request_bytes: int = MAX_REQUEST_BYTES,
        max_response_bytes: int = MAX_RESPONSE_BYTES,
        ssl_context: ssl.SSLContext | None = None,
        http_client: HttpClient | None = None,
        transport: Transport | None = None,
    ) -> None:
        """Check the settings. Nothing is sent until the first call.

        Args:
            api_key: Defaults to NEEDLEPATH_API_KEY.
            base_url: Defaults to NEEDLEPATH_BASE_URL, or else to production.
            operating_point: The policy label to pin. Defaults to NEEDLEPATH_OPERATING_POINT.
            timeout: One deadline for a whole call, retries included, in seconds.
            max_retries: Attempts after the first.
            shadow: Make and judge each call, but keep the original context.
            circuit_breaker: Fail at once while the service is down or has asked for a pause.
            on_call: Called with the `Selection` of each select call, failed ones included.
            record_to: A JSON Lines file to add each select exchange to. It holds record text.
            max_request_bytes: The largest request to send, as the gateway counts it.
            max_response_bytes: The largest reply to read, after decompression.
            ssl_context: Who is trusted. Defaults to SSL_CERT_FILE, or else to certifi.
            http_client: Your own httpx client, which is yours to close.
            transport: Your own httpx transport, which is yours to close.
        """
        key = setting(api_key, "api_key")
        target = Target(setting(base_url, "base_url", PRODUCTION_URL), key)
        if circuit_breaker not in (True, False):
            raise ConfigurationError("circuit_breaker must be True or False")
        self._settings = Settings(
            target=target,
            operating_point=setting(operating_point, "operating_point"),
            timeout=timeout,
            max_retries=max_retries,
            shadow=shadow,
            breaker=Breaker(target.name) if circuit_breaker else None,
            max_request_bytes=max_request_bytes,
            max_response_bytes=max_response_bytes,
            on_call=on_call,
            record_to=None if record_to is None else recording_path(record_to),
        )

        own = {"ssl_context": ssl_context, "http_client": http_client, "transport": transport}
        self._own_parts = [name for name, part in own.items() if part is not None]
        if len(self._own_parts) > 1:
            raise ConfigurationError("pass only one of ssl_context, http_client and transport")
        if not isinstance(http_client or transport, (*self._httpx_classes, NoneType)):
            names = " or an httpx.".join(each.__name__ for each in self._httpx_classes)
            raise ConfigurationError(f"{type(self).__name__} takes an httpx.{names}")
        self._owns_connections = True
        self._sender = self._sender_class(
            target,
            max_response_bytes=max_response_bytes,
            ssl_context=ssl_context,
            own=http_client or transport,
        )

    @property
    def base_url(self) -> str:
        return self._settings.target.name

    @property
    def operating_point(self) -> str:
        return self._settings.operating_point

    @property
    def timeout(self) -> float:
        return self._settings.timeout

    @property
    def max_retries(self) -> int:
        return self._settings.max_retries

    @property
    def shadow(self) -> bool:
        return self._settings.shadow

    @property
    def _tenant_id(self) -> str:
        return self._settings.tenant_id

    @property
    def bindings(self) -> AuthenticatedClient:
        """The generated client, on this client's URL, key, connections and deadline.

        It reaches any route in the spec, with no contract checks and no retries.
        """
        return make_bindings(self._settings.target, self._sender, self.timeout)

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}(base_url={self.base_url!r}, operating_point={self.operating_point!r})"

    def with_options(
        self,
        *,
        api_key: str | Unset = UNSET,
        operating_point: str | None = None,
        shadow: bool | None = None,
        timeout: float | None = None,
        max_retries: int | None = None,
    ) -> Self:
        """A client with other settings, on the same connections, hooks and circuit breaker.

        It is cheap enough to make for each tenant or request. Closing it does nothing, since the
        connections are this client's.
        """
        if api_key is None:
            raise ConfigurationError(
                "with_options(api_key=None) would send a tenant's text under another key: pass"
                " the tenant's key, or leave api_key out to keep this client's"
            )
        key = None if isinstance(api_key, Unset) else setting(api_key, "api_key")
        label = None if operating_point is None else setting(operating_point, "operating_point")
        client = self.__copy__()
        client._settings = self._settings.changed(
            target=Target(self.base_url, key) if key else None,
            operating_point=label,
            shadow=shadow,
            timeout=timeout,
            max_retries=max_retries,
        )
        client._owns_connections = False
        return client

    def __copy__(self) -> Self:
        client = object.__new__(type(self))
        vars(client).update(vars(self))
        return client

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The settings never change, and connections cannot be copied, so a copy shares both."""
        return self.__copy__()

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        """A pickle holds the settings. The key is read from the environment where it is loaded."""
        settings = self._settings
        if settings.target.key != environment("api_key"):
            raise ConfigurationError(
                "a pickle never holds the API key, which is read from NEEDLEPATH_API_KEY where it"
                " is loaded. This client's key is not that variable's, so it cannot be pickled"
            )
        if self._own_parts:
            raise ConfigurationError(f"a client's own {self._own_parts[0]} cannot be pickled")
        options = attrs.asdict(settings, recurse=False)
        del options["target"], options["tenant_id"]
        options["circuit_breaker"] = options.pop("breaker") is not None
        return partial(type(self), base_url=self.base_url, **options), ()

    def _prepare_get(self, role: str, timeout: float | None) -> Delivery:
        return Delivery(self._settings.for_call(timeout), role, now(), body={})

    def _prepare_report(
        self, selection: Any, fields: Json, extra_body: Any, timeout: float | None
    ) -> Delivery:
        settings, started = self._settings.for_call(timeout), now()
        selection_id = selection.selection_id if isinstance(selection, Selection) else selection
        body = outcome_report(selection_id, fields, extra_body, settings.target.key)
        route("outcomes")  # If the spec lacks the route, and so the body's schema, this says so.
        data = encode(body, named_schema("request", "outcomes.body"), settings.max_request_bytes)
        return Delivery(settings, "outcomes", started, body, data)

    def _checked_fields(self, delivery: Delivery, reply: Reply) -> Json:
        """The fields of a reply that its model can hold. A broken contract raises."""
        schema, api_key = reply_schema(delivery.role), self._settings.target.key
        exchange = Exchange.build(
            schema, parse(reply.body), delivery.body, request_is_valid=True, api_key=api_key
        )
        _OTHER_ROUTES.enforce(exchange)
        return exchange.reply
