"""The request fields that the client's methods take as keywords, under their wire names."""

from typing import Literal, TypedDict

SelectFields = TypedDict(
    "SelectFields",
    {
        "render": bool,
        "render_format": Literal["plain", "hybrid"],
        "return_per_record": bool,
        "return_trace": bool | None,
        "selection_strategy": str | None,
        "support_contract": str | None,
        "security_mode": Literal["off", "audit", "quarantine", "enforce"] | None,
    },
    total=False,
)

OutcomeFields = TypedDict(
    "OutcomeFields",
    {
        "evaluation_source": Literal["application", "human", "automated_eval"] | None,
        "task_latency_ms": int | None,
        "baseline_task_latency_ms": int | None,
    },
    total=False,
)
