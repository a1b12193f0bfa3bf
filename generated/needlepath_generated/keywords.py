"""The request fields that the client's methods take as keywords, under their wire names."""

from typing import Literal, TypedDict

SelectFields = TypedDict(
    "SelectFields",
    {
        "render": bool,
        "render_format": Literal["hybrid", "plain"],
        "return_per_record": bool,
        "return_trace": bool | None,
        "selection_strategy": str | None,
        "support_contract": str | None,
        "security_mode": Literal["audit", "enforce", "off", "quarantine"] | None,
    },
    total=False,
)

OutcomeFields = TypedDict(
    "OutcomeFields",
    {
        "evaluation_source": Literal["application", "automated_eval", "human"] | None,
        "task_latency_ms": int | None,
        "baseline_task_latency_ms": int | None,
    },
    total=False,
)
