"""A client's settings, each checked before anything is sent."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import attrs

from needlepath_contract._client.breaker import Breaker
from needlepath_contract._contract.selection import Selection
from needlepath_contract._http.target import Target
from needlepath_contract._text import holds_key
from needlepath_contract.errors import ConfigurationError, InvalidRequestError

_LONGEST_TIMEOUT = 86_400
_LEAST = {"max_retries": 0, "max_request_bytes": 1, "max_response_bytes": 1}


@attrs.frozen(kw_only=True, repr=False)
class Settings:
    target: Target
    operating_point: str
    timeout: float
    max_retries: int
    shadow: bool
    breaker: Breaker | None
    max_request_bytes: int
    max_response_bytes: int
    on_call: Callable[[Selection], object] | None
    record_to: Path | None
    tenant_id: str = attrs.field(init=False)
    """Stands for the URL and the key. Stored cache keys hold it, so it must never change."""

    @tenant_id.default
    def _hash_url_and_key(self) -> str:
        return hashlib.sha256(f"{self.target.name} {self.target.key}".encode()).hexdigest()

    def __attrs_post_init__(self) -> None:
        label = self.operating_point
        if not isinstance(label, str) or holds_key(label, self.target.key):
            raise ConfigurationError("operating_point must be a label, and not an API key")
        is_number = isinstance(self.timeout, int | float) and not isinstance(self.timeout, bool)
        if not is_number or not 0 < self.timeout <= _LONGEST_TIMEOUT:
            limits = f"above 0 and at most {_LONGEST_TIMEOUT:,}"
            raise ConfigurationError(f"timeout must be a number of seconds {limits}")
        if self.shadow not in (True, False):
            raise ConfigurationError("shadow must be True or False")
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if type(value) is not int or value < least:
                raise ConfigurationError(f"{name} must be a whole number, {least} or more")
        if self.on_call is not None and not callable(self.on_call):
            raise ConfigurationError("on_call must be a function that takes a Selection")
        if inspect.iscoroutinefunction(self.on_call):
            raise ConfigurationError("on_call is not awaited, so it cannot be an async function")

    def changed(self, **given: Any) -> Self:
        """These settings, with each of `given` that is not None."""
        changes = {name: value for name, value in given.items() if value is not None}
        return attrs.evolve(self, **changes)

    def for_call(self, timeout: Any, shadow: Any = None, operating_point: Any = None) -> Self:
        """One call may override these three. A bad value is then the fault of that call alone."""
        if timeout is None and shadow is None and operating_point is None:
            return self
        label = None if operating_point == "" else operating_point
        try:
            return self.changed(timeout=timeout, shadow=shadow, operating_point=label)
        except ConfigurationError as error:
            raise InvalidRequestError(str(error)) from None
