"""The echo of `request_id`, which is what ties a reply to its request."""

import json
import re
from itertools import zip_longest

from needlepath_contract._contract.clauses.base import must
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Fact, Verdict
from needlepath_contract._text import holds_key, json_type

_ADVISED_ID = re.compile(r"[A-Za-z0-9._:-]{0,128}")


@must(
    "echo/exact",
    "`request_id` comes back code point for code point.",
    facts=[Fact.REQUEST],
    fatal=True,
)
def id_is_echoed_exactly(exchange: Exchange) -> Verdict:
    sent = (exchange.raw_request or {}).get("request_id")
    echo = exchange.reply.get("request_id")
    if sent is None:
        return None
    if echo == sent:
        return True
    if "request_id" not in exchange.reply and "request_id" in exchange.schema.required:
        return None  # Reported as a missing field. A spec that relaxes it does not relax the echo.
    if not (isinstance(sent, str) and isinstance(echo, str)):
        return Mismatch("$.request_id", f"the {json_type(sent)} that was sent", json_type(echo))

    is_secret = holds_key(sent, exchange.api_key)
    expected = "the id that was sent" if is_secret else json.dumps(sent[:200])
    pairs = enumerate(zip_longest(sent, echo), start=1)
    position = next(position for position, (ours, theirs) in pairs if ours != theirs)
    found = f"{exchange.quote(echo)}, which differs at character {position}"
    return Mismatch("$.request_id", expected, found)


@must(
    "echo/absent-id",
    "A request with no `request_id` is answered with an empty one.",
    facts=[Fact.REQUEST],
    reply=["request_id"],
    fatal=True,
)
def absent_id_is_echoed_as_empty(exchange: Exchange) -> Verdict:
    if (exchange.raw_request or {}).get("request_id") is not None:
        return None
    echo = exchange.reply["request_id"]
    return echo == "" or Mismatch("$.request_id", '""', exchange.quote(str(echo)))


@must(
    "echo/sanitized-flag",
    "`request_id_sanitized` is true only for an id outside the advised length or characters.",
    reply=["format_metrics"],
    request=["request_id"],
)
def only_an_unusual_id_is_flagged(exchange: Exchange) -> Verdict:
    if not exchange.reply["format_metrics"].get("request_id_sanitized"):
        return None
    if _ADVISED_ID.fullmatch(exchange.request["request_id"]):
        return Mismatch("$.format_metrics.request_id_sanitized", "no flag on an advised id", "true")
    return True
