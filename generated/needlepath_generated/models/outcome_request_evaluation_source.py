from typing import Literal

OutcomeRequestEvaluationSource = Literal["application", "automated_eval", "human"]

OUTCOME_REQUEST_EVALUATION_SOURCE_VALUES: set[OutcomeRequestEvaluationSource] = {
    "application",
    "automated_eval",
    "human",
}


def check_outcome_request_evaluation_source(value: str) -> OutcomeRequestEvaluationSource:
    if value in OUTCOME_REQUEST_EVALUATION_SOURCE_VALUES:
        return value
    raise TypeError(
        f"Unexpected value {value!r}. Expected one of {OUTCOME_REQUEST_EVALUATION_SOURCE_VALUES!r}"
    )
