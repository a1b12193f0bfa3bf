# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..models.budget_spec_mode import BudgetSpecMode, check_budget_spec_mode
from ..types import UNSET, Unset, describe

if TYPE_CHECKING:
    from ..models.adaptive_budget import AdaptiveBudget


T = TypeVar("T", bound="BudgetSpec")


@_attrs_define
class BudgetSpec:
    """How much context may come back, and under which policy."""

    max_context_tokens: int
    """ The most tokens that the selection may take. """
    operating_point: None | str | Unset = UNSET
    """ An opaque label whose policy never changes. It counts only here, in the budget. """
    capacity_cap_tokens: int | None | Unset = UNSET
    """ The room that the whole context would have to fit in. """
    max_records: int | None | Unset = UNSET
    """ The most records that the selection may hold. """
    max_excerpt_tokens_per_record: int | None | Unset = UNSET
    """ The most tokens to take from one record. """
    mode: BudgetSpecMode | Unset = UNSET
    """ Whether to try one budget or a ladder of them. The default is fixed. """
    adaptive: AdaptiveBudget | None | Unset = UNSET
    """ The ladder for the adaptive mode. """
    require_evidence_coverage: bool | None | Unset = UNSET
    """ Asks for a selection that covers the evidence that the task needs. """
    autochunk: bool | None | Unset = UNSET
    """ Splits long records into pieces, which keep the record's id. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        from ..models.adaptive_budget import AdaptiveBudget  # noqa: PLC0415

        max_context_tokens = self.max_context_tokens

        operating_point = self.operating_point

        capacity_cap_tokens = self.capacity_cap_tokens

        max_records = self.max_records

        max_excerpt_tokens_per_record = self.max_excerpt_tokens_per_record

        mode = self.mode

        adaptive: dict[str, Any] | None | Unset
        if isinstance(self.adaptive, Unset):
            adaptive = UNSET
        elif isinstance(self.adaptive, AdaptiveBudget):
            adaptive = self.adaptive.to_dict()
        else:
            adaptive = self.adaptive

        require_evidence_coverage = self.require_evidence_coverage

        autochunk = self.autochunk

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "max_context_tokens": max_context_tokens,
            }
        )
        if operating_point is not UNSET:
            field_dict["operating_point"] = operating_point
        if capacity_cap_tokens is not UNSET:
            field_dict["capacity_cap_tokens"] = capacity_cap_tokens
        if max_records is not UNSET:
            field_dict["max_records"] = max_records
        if max_excerpt_tokens_per_record is not UNSET:
            field_dict["max_excerpt_tokens_per_record"] = max_excerpt_tokens_per_record
        if mode is not UNSET:
            field_dict["mode"] = mode
        if adaptive is not UNSET:
            field_dict["adaptive"] = adaptive
        if require_evidence_coverage is not UNSET:
            field_dict["require_evidence_coverage"] = require_evidence_coverage
        if autochunk is not UNSET:
            field_dict["autochunk"] = autochunk

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        from ..models.adaptive_budget import AdaptiveBudget  # noqa: PLC0415

        d = dict(src_dict)
        max_context_tokens = d.pop("max_context_tokens")

        operating_point = d.pop("operating_point", UNSET)

        capacity_cap_tokens = d.pop("capacity_cap_tokens", UNSET)

        max_records = d.pop("max_records", UNSET)

        max_excerpt_tokens_per_record = d.pop("max_excerpt_tokens_per_record", UNSET)

        _mode = d.pop("mode", UNSET)
        mode: BudgetSpecMode | Unset
        if isinstance(_mode, Unset):
            mode = UNSET
        else:
            mode = check_budget_spec_mode(_mode)

        def _parse_adaptive(data: object) -> AdaptiveBudget | None | Unset:
            if data is None:
                return data
            if isinstance(data, Unset):
                return data
            try:
                if not isinstance(data, dict):
                    raise TypeError()
                adaptive_type_0 = AdaptiveBudget.from_dict(data)

                return adaptive_type_0
            except TypeError, ValueError, AttributeError, KeyError:
                pass
            return cast(AdaptiveBudget | None | Unset, data)

        adaptive = _parse_adaptive(d.pop("adaptive", UNSET))

        require_evidence_coverage = d.pop("require_evidence_coverage", UNSET)

        autochunk = d.pop("autochunk", UNSET)

        _ = cls(
            max_context_tokens=max_context_tokens,
            operating_point=operating_point,
            capacity_cap_tokens=capacity_cap_tokens,
            max_records=max_records,
            max_excerpt_tokens_per_record=max_excerpt_tokens_per_record,
            mode=mode,
            adaptive=adaptive,
            require_evidence_coverage=require_evidence_coverage,
            autochunk=autochunk,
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
