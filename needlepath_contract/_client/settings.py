"""A client's settings, each checked before anything is sent."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from needlepath_contract._contract.redaction import holds_key
from needlepath_contract._contract.selection import Selection
from needlepath_contract._http.target import Target
from needlepath_contract.errors import ConfigurationError, InvalidRequestError, NeedlepathError

_LONGEST_TIMEOUT = 86_400
_LEAST = {"max_retries": 0, "max_request_bytes": 1, "max_response_bytes": 1}


@attrs.frozen(kw_only=True, repr=False)
class Settings:
    target: Target
    operating_point: str
    timeout: float
    max_retries: int
    shadow: bool
    circuit_breaker: bool
    max_request_bytes: int
    max_response_bytes: int
    on_call: Callable[[Selection], object] | None
    record_to: Path | None
    tenant_id: str = attrs.field(init=False)
    """Stands for the URL and the key, wherever tenants have to be kept apart."""

    @tenant_id.default
    def _hash_url_and_key(self) -> str:
        return hashlib.sha256(f"{self.target.name} {self.target.key}".encode()).hexdigest()

    def __attrs_post_init__(self) -> None:
        _check_operating_point(self.operating_point, self.target.key, ConfigurationError)
        _check_timeout(self.timeout, ConfigurationError)
        _check_flag("shadow", self.shadow, ConfigurationError)
        _check_flag("circuit_breaker", self.circuit_breaker, ConfigurationError)
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if type(value) is not int or value < least:
                raise ConfigurationError(f"{name} must be a whole number, {least} or more")
        if self.on_call is not None and not callable(self.on_call):
            raise ConfigurationError("on_call must be a function that takes a Selection")
        if inspect.iscoroutinefunction(self.on_call):
            raise ConfigurationError("on_call is not awaited, so it cannot be an async function")

    # One call may override these three. A bad value is then the fault of that call alone.

    def timeout_for_call(self, given: float | None) -> float:
        if given is None:
            return self.timeout
        _check_timeout(given, InvalidRequestError)
        return given

    def shadow_for_call(self, given: bool | None) -> bool:
        if given is None:
            return self.shadow
        _check_flag("shadow", given, InvalidRequestError)
        return bool(given)

    def operating_point_for_call(self, given: str | None) -> str:
        if given is None or given == "":
            return self.operating_point
        _check_operating_point(given, self.target.key, InvalidRequestError)
        return given


def _check_timeout(value: Any, error: type[NeedlepathError]) -> None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or not 0 < value <= _LONGEST_TIMEOUT:
        raise error(f"timeout must be a number of seconds above 0 and at most {_LONGEST_TIMEOUT:,}")


def _check_flag(name: str, value: Any, error: type[NeedlepathError]) -> None:
    if value not in (True, False):
        raise error(f"{name} must be True or False")


def _check_operating_point(value: Any, api_key: str, error: type[NeedlepathError]) -> None:
    if not isinstance(value, str):
        raise error(f"operating_point must be a string, not {type(value).__name__}")
    if holds_key(value, api_key):
        raise error("operating_point is an API key: pass a label instead")
