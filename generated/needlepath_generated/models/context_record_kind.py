from typing import Literal

ContextRecordKind = Literal[
    "artifact",
    "error",
    "external_data",
    "llm_response",
    "tool_call",
    "tool_result",
    "tool_schema",
    "user_input",
]

CONTEXT_RECORD_KIND_VALUES: set[ContextRecordKind] = {
    "artifact",
    "error",
    "external_data",
    "llm_response",
    "tool_call",
    "tool_result",
    "tool_schema",
    "user_input",
}


def check_context_record_kind(value: str) -> ContextRecordKind:
    if value in CONTEXT_RECORD_KIND_VALUES:
        return value
    raise TypeError(f"Unexpected value {value!r}. Expected one of {CONTEXT_RECORD_KIND_VALUES!r}")
