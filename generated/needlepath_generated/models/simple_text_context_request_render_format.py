from typing import Literal

SimpleTextContextRequestRenderFormat = Literal["hybrid", "plain"]

SIMPLE_TEXT_CONTEXT_REQUEST_RENDER_FORMAT_VALUES: set[SimpleTextContextRequestRenderFormat] = {
    "hybrid",
    "plain",
}


def check_simple_text_context_request_render_format(
    value: str,
) -> SimpleTextContextRequestRenderFormat:
    if value in SIMPLE_TEXT_CONTEXT_REQUEST_RENDER_FORMAT_VALUES:
        return value
    raise TypeError(
        f"Unexpected value {value!r}. Expected one of {SIMPLE_TEXT_CONTEXT_REQUEST_RENDER_FORMAT_VALUES!r}"
    )
