from typing import Literal

OutcomeRequestEvaluationSourceType1 = Literal["application", "automated_eval", "human"]

OUTCOME_REQUEST_EVALUATION_SOURCE_TYPE_1_VALUES: set[OutcomeRequestEvaluationSourceType1] = {
    "application",
    "automated_eval",
    "human",
}


def check_outcome_request_evaluation_source_type_1(
    value: str,
) -> OutcomeRequestEvaluationSourceType1:
    if value in OUTCOME_REQUEST_EVALUATION_SOURCE_TYPE_1_VALUES:
        return value
    raise TypeError(
        f"Unexpected value {value!r}. Expected one of {OUTCOME_REQUEST_EVALUATION_SOURCE_TYPE_1_VALUES!r}"
    )
