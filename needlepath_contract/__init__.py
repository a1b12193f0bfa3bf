"""An independent client and contract layer for the Needlepath API."""

from importlib import import_module
from typing import TYPE_CHECKING

from needlepath_contract.errors import (
    AuthenticationError,
    BadRequestError,
    ConfigurationError,
    ContractError,
    InvalidRequestError,
    NeedlepathError,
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
from needlepath_contract.version import __version__

# These load on first use, so that the generator can run while generated/ is missing or broken.
_LAZY = {
    "AsyncClient": "client.awaiting",
    "Client": "client.blocking",
    "Budget": "contract.request",
    "Record": "contract.request",
    "Task": "contract.request",
    "Outcome": "contract.outcome",
    "Reason": "contract.choice",
    "Selection": "contract.selection",
    "check_response": "contract.check",
}

if TYPE_CHECKING:
    from needlepath_contract.client.awaiting import AsyncClient
    from needlepath_contract.client.blocking import Client
    from needlepath_contract.contract.check import check_response
    from needlepath_contract.contract.choice import Reason
    from needlepath_contract.contract.outcome import Outcome
    from needlepath_contract.contract.request import Budget, Record, Task
    from needlepath_contract.contract.selection import Selection
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__all__ = [
    "AsyncClient",
    "AuthenticationError",
    "BadRequestError",
    "Budget",
    "Client",
    "ConfigurationError",
    "ContractError",
    "InvalidRequestError",
    "NeedlepathError",
    "Outcome",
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
    "Violation",
    "__version__",
    "check_response",
]
