"""The request fields that the client's methods take as keywords, under their wire names."""

from typing import Literal, TypedDict

SelectFields = TypedDict(
    "SelectFields",
    {
        "render": bool,
        "render_format": Literal["hybrid", "plain"],
        "return_per_record": bool,
        "return_trace": bool | None,
        "selection_strategy": None | str,
        "support_contract": None | str,
        "security_mode": None | Literal["audit", "enforce", "off", "quarantine"],
    },
    total=False,
)

OutcomeFields = TypedDict(
    "OutcomeFields",
    {
        "evaluation_source": None | Literal["application", "automated_eval", "human"],
        "task_latency_ms": int | None,
        "baseline_task_latency_ms": int | None,
    },
    total=False,
)
