from typing import Literal

SimpleTextContextRequestSecurityModeType1 = Literal["audit", "enforce", "off", "quarantine"]

SIMPLE_TEXT_CONTEXT_REQUEST_SECURITY_MODE_TYPE_1_VALUES: set[
    SimpleTextContextRequestSecurityModeType1
] = {
    "audit",
    "enforce",
    "off",
    "quarantine",
}


def check_simple_text_context_request_security_mode_type_1(
    value: str,
) -> SimpleTextContextRequestSecurityModeType1:
    if value in SIMPLE_TEXT_CONTEXT_REQUEST_SECURITY_MODE_TYPE_1_VALUES:
        return value
    raise TypeError(
        f"Unexpected value {value!r}. Expected one of {SIMPLE_TEXT_CONTEXT_REQUEST_SECURITY_MODE_TYPE_1_VALUES!r}"
    )
