"""What a hook is told about a select call."""

import attrs

from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.selection import Selection
from needlepath_contract._http.reply import Reply


@attrs.frozen(kw_only=True, repr=False)
class FinishedCall:
    selection: Selection
    exchange: Exchange | None
    """None if no reply came."""
    origin: str
    """The service's URL, or the name of the function that was handed a reply."""
    operating_point: str | None
    api_key: str = ""
    request_bytes: bytes | None = None
    """None if the arguments did not make a request."""
    reply: Reply | None = None
