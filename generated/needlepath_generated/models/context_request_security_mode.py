from typing import Literal

ContextRequestSecurityMode = Literal["audit", "enforce", "off", "quarantine"]

CONTEXT_REQUEST_SECURITY_MODE_VALUES: set[ContextRequestSecurityMode] = {
    "audit",
    "enforce",
    "off",
    "quarantine",
}


def check_context_request_security_mode(value: str) -> ContextRequestSecurityMode:
    if value in CONTEXT_REQUEST_SECURITY_MODE_VALUES:
        return value
    raise TypeError(
        f"Unexpected value {value!r}. Expected one of {CONTEXT_REQUEST_SECURITY_MODE_VALUES!r}"
    )
