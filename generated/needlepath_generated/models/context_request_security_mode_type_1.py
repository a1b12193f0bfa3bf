from typing import Literal

ContextRequestSecurityModeType1 = Literal["audit", "enforce", "off", "quarantine"]

CONTEXT_REQUEST_SECURITY_MODE_TYPE_1_VALUES: set[ContextRequestSecurityModeType1] = {
    "audit",
    "enforce",
    "off",
    "quarantine",
}


def check_context_request_security_mode_type_1(value: str) -> ContextRequestSecurityModeType1:
    if value in CONTEXT_REQUEST_SECURITY_MODE_TYPE_1_VALUES:
        return value
    raise TypeError(
        f"Unexpected value {value!r}. Expected one of {CONTEXT_REQUEST_SECURITY_MODE_TYPE_1_VALUES!r}"
    )
