from typing import Literal

SimpleTextContextRequestSecurityMode = Literal["audit", "enforce", "off", "quarantine"]

SIMPLE_TEXT_CONTEXT_REQUEST_SECURITY_MODE_VALUES: set[SimpleTextContextRequestSecurityMode] = {
    "audit",
    "enforce",
    "off",
    "quarantine",
}


def check_simple_text_context_request_security_mode(
    value: str,
) -> SimpleTextContextRequestSecurityMode:
    if value in SIMPLE_TEXT_CONTEXT_REQUEST_SECURITY_MODE_VALUES:
        return value
    raise TypeError(
        f"Unexpected value {value!r}. Expected one of {SIMPLE_TEXT_CONTEXT_REQUEST_SECURITY_MODE_VALUES!r}"
    )
