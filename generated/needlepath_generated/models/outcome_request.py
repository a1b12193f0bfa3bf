# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..models.outcome_request_evaluation_source import (
    OutcomeRequestEvaluationSource,
    check_outcome_request_evaluation_source,
)
from ..types import UNSET, Unset, describe

T = TypeVar("T", bound="OutcomeRequest")


@_attrs_define
class OutcomeRequest:
    """Needs task_success, context_sufficient or both."""

    selection_id: str
    """ From the x-needlepath-selection-id header of the selection's reply. """
    task_success: bool | None | Unset = UNSET
    """ Whether the task succeeded. """
    context_sufficient: bool | None | Unset = UNSET
    """ Whether the selection held all that the task needed. """
    evaluation_source: None | OutcomeRequestEvaluationSource | Unset = UNSET
    """ Who or what judged that. """
    task_latency_ms: int | None | Unset = UNSET
    """ How long the task took with the selection. """
    baseline_task_latency_ms: int | None | Unset = UNSET
    """ How long it takes with the whole context. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        selection_id = self.selection_id

        task_success = self.task_success

        context_sufficient = self.context_sufficient

        evaluation_source = self.evaluation_source

        task_latency_ms = self.task_latency_ms

        baseline_task_latency_ms = self.baseline_task_latency_ms

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "selection_id": selection_id,
            }
        )
        if task_success is not UNSET:
            field_dict["task_success"] = task_success
        if context_sufficient is not UNSET:
            field_dict["context_sufficient"] = context_sufficient
        if evaluation_source is not UNSET:
            field_dict["evaluation_source"] = evaluation_source
        if task_latency_ms is not UNSET:
            field_dict["task_latency_ms"] = task_latency_ms
        if baseline_task_latency_ms is not UNSET:
            field_dict["baseline_task_latency_ms"] = baseline_task_latency_ms

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        d = dict(src_dict)
        selection_id = d.pop("selection_id")

        task_success = d.pop("task_success", UNSET)

        context_sufficient = d.pop("context_sufficient", UNSET)

        def _parse_evaluation_source(data: object) -> None | OutcomeRequestEvaluationSource | Unset:
            if data is None:
                return data
            if isinstance(data, Unset):
                return data
            try:
                if not isinstance(data, str):
                    raise TypeError()
                evaluation_source_type_0 = check_outcome_request_evaluation_source(data)

                return evaluation_source_type_0
            except TypeError, ValueError, AttributeError, KeyError:
                pass
            return cast(None | OutcomeRequestEvaluationSource | Unset, data)

        evaluation_source = _parse_evaluation_source(d.pop("evaluation_source", UNSET))

        task_latency_ms = d.pop("task_latency_ms", UNSET)

        baseline_task_latency_ms = d.pop("baseline_task_latency_ms", UNSET)

        _ = cls(
            selection_id=selection_id,
            task_success=task_success,
            context_sufficient=context_sufficient,
            evaluation_source=evaluation_source,
            task_latency_ms=task_latency_ms,
            baseline_task_latency_ms=baseline_task_latency_ms,
        )

        _.additional_properties = d
        return _

    @property
    def additional_keys(self) -> list[str]:
        return list(self.additional_properties.keys())

    def __getitem__(self, key: str) -> Any:
        return self.additional_properties[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.additional_properties[key] = value

    def __delitem__(self, key: str) -> None:
        del self.additional_properties[key]

    def __contains__(self, key: str) -> bool:
        return key in self.additional_properties
