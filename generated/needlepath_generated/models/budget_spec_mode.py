from typing import Literal

BudgetSpecMode = Literal["adaptive", "fixed"]

BUDGET_SPEC_MODE_VALUES: set[BudgetSpecMode] = {
    "adaptive",
    "fixed",
}


def check_budget_spec_mode(value: str) -> BudgetSpecMode:
    if value in BUDGET_SPEC_MODE_VALUES:
        return value
    raise TypeError(f"Unexpected value {value!r}. Expected one of {BUDGET_SPEC_MODE_VALUES!r}")
