"""The contract, for a reply that the caller fetched some other way."""

from collections.abc import Mapping
from typing import Any

from needlepath_contract._client.hooks import FinishedCall
from needlepath_contract._client.log import log_surprises
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.request import Model, to_json_value
from needlepath_contract._contract.schema import Json, reply_schema
from needlepath_contract._contract.selection import Selection, build_selection
from needlepath_contract.errors import InvalidRequestError


def check_response(
    body: bytes | str | Mapping[str, Any],
    request: bytes | str | Mapping[str, Any] | Model | None = None,
    *,
    original: str | None = None,
) -> Selection:
    """Check a reply to a select request, and return or raise as `Client.select` does.

    Without `request`, the echo and the record ids cannot be checked. With neither `request` nor
    `original` there is nothing to fall back on, so reading the `context` of a reply that is not
    applied raises `ConfigurationError`.
    """
    if not isinstance(original, str | None):
        raise InvalidRequestError(f"original: expected string, found {type(original).__name__}")
    sent = None if request is None else _as_json_object(request)
    exchange = Exchange.build(reply_schema("select"), parse(body), sent, original=original)
    warnings = CLAUSES.enforce(exchange)
    selection = build_selection(sent or {}, exchange, original=original, warnings=warnings)
    log_surprises(
        FinishedCall(
            selection=selection,
            exchange=exchange,
            origin="check_response",
            operating_point=exchange.operating_point,
        )
    )
    return selection


def _as_json_object(request: object) -> Json:
    sent = parse(request) if isinstance(request, bytes | str) else to_json_value(request)
    if not isinstance(sent, dict):
        raise InvalidRequestError("request: expected a JSON object, a mapping or a model")
    return sent
