from typing import Literal

ContextRequestRenderFormat = Literal["hybrid", "plain"]

CONTEXT_REQUEST_RENDER_FORMAT_VALUES: set[ContextRequestRenderFormat] = {
    "hybrid",
    "plain",
}


def check_context_request_render_format(value: str) -> ContextRequestRenderFormat:
    if value in CONTEXT_REQUEST_RENDER_FORMAT_VALUES:
        return value
    raise TypeError(
        f"Unexpected value {value!r}. Expected one of {CONTEXT_REQUEST_RENDER_FORMAT_VALUES!r}"
    )
