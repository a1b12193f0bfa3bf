"""An independent client and contract layer for the Needlepath API."""

from importlib import import_module
from typing import TYPE_CHECKING

from needlepath_contract._version import __version__
from needlepath_contract.errors import (
    AuthenticationError,
    BadRequestError,
    CircuitOpenError,
    ConfigurationError,
    ContractError,
    InvalidRequestError,
    NeedlepathError,
    ProxyError,
    QuotaError,
    RateLimitError,
    RequestTimeoutError,
    RequestTooLargeError,
    ResponseTooLargeError,
    ServerError,
    StatusError,
    TransportError,
    Violation,
)

# These load on first use, so that the generator can run while generated/ is missing or broken.
_LAZY = {
    "AsyncClient": "._client.async_",
    "Client": "._client.sync",
    "AdaptiveBudget": "needlepath_generated.models",
    "Budget": "._contract.request",
    "Record": "._contract.request",
    "Task": "._contract.request",
    "Outcome": "._contract.outcome",
    "Reason": "._contract.choice",
    "Selection": "._contract.selection",
    "Excerpt": "._contract.excerpts",
    "check_response": "._client.call",
    "estimate_tokens": "._contract.tokens",
    "Trimmer": "._agents.trimmer",
}

if TYPE_CHECKING:
    from needlepath_contract._agents.trimmer import Trimmer
    from needlepath_contract._client.async_ import AsyncClient
    from needlepath_contract._client.call import check_response
    from needlepath_contract._client.sync import Client
    from needlepath_contract._contract.choice import Reason
    from needlepath_contract._contract.excerpts import Excerpt
    from needlepath_contract._contract.outcome import Outcome
    from needlepath_contract._contract.request import Budget, Record, Task
    from needlepath_contract._contract.selection import Selection
    from needlepath_contract._contract.tokens import estimate_tokens
    from needlepath_generated.models import AdaptiveBudget
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_LAZY[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__all__ = [
    "AdaptiveBudget",
    "AsyncClient",
    "AuthenticationError",
    "BadRequestError",
    "Budget",
    "CircuitOpenError",
    "Client",
    "ConfigurationError",
    "ContractError",
    "Excerpt",
    "InvalidRequestError",
    "NeedlepathError",
    "Outcome",
    "ProxyError",
    "QuotaError",
    "RateLimitError",
    "Reason",
    "Record",
    "RequestTimeoutError",
    "RequestTooLargeError",
    "ResponseTooLargeError",
    "Selection",
    "ServerError",
    "StatusError",
    "Task",
    "TransportError",
    "Trimmer",
    "Violation",
    "__version__",
    "check_response",
    "estimate_tokens",
]
