# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

if TYPE_CHECKING:
    from ..models.safety_evidence_terms import SafetyEvidenceTerms


T = TypeVar("T", bound="Safety")


@_attrs_define
class Safety:
    """A verdict on whether the selection covers the task."""

    selection_safe: bool | Unset = UNSET
    """ Whether the selection covers the task. """
    fallback_required: bool | Unset = UNSET
    """ Whether the whole context should be used instead. """
    fallback_reason: None | str | Unset = UNSET
    """ Why it should. """
    coverage_score: float | None | Unset = UNSET
    """ How much of the needed evidence was selected. """
    evidence_shape: None | str | Unset = UNSET
    """ The kind of evidence that the task was taken to need. """
    evidence_terms: None | SafetyEvidenceTerms | Unset = UNSET
    """ The terms behind the verdict, in named groups. They can quote record text. """
    repair_reasons: list[str] | Unset = UNSET
    """ Why the engine amended its first selection. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        from ..models.safety_evidence_terms import SafetyEvidenceTerms  # noqa: PLC0415

        selection_safe = self.selection_safe

        fallback_required = self.fallback_required

        fallback_reason = self.fallback_reason

        coverage_score = self.coverage_score

        evidence_shape = self.evidence_shape

        evidence_terms: dict[str, Any] | None | Unset
        if isinstance(self.evidence_terms, Unset):
            evidence_terms = UNSET
        elif isinstance(self.evidence_terms, SafetyEvidenceTerms):
            evidence_terms = self.evidence_terms.to_dict()
        else:
            evidence_terms = self.evidence_terms

        repair_reasons = self.repair_reasons

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update({})
        if selection_safe is not UNSET:
            field_dict["selection_safe"] = selection_safe
        if fallback_required is not UNSET:
            field_dict["fallback_required"] = fallback_required
        if fallback_reason is not UNSET:
            field_dict["fallback_reason"] = fallback_reason
        if coverage_score is not UNSET:
            field_dict["coverage_score"] = coverage_score
        if evidence_shape is not UNSET:
            field_dict["evidence_shape"] = evidence_shape
        if evidence_terms is not UNSET:
            field_dict["evidence_terms"] = evidence_terms
        if repair_reasons is not UNSET:
            field_dict["repair_reasons"] = repair_reasons

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        from ..models.safety_evidence_terms import SafetyEvidenceTerms  # noqa: PLC0415

        d = dict(src_dict)
        selection_safe = d.pop("selection_safe", UNSET)

        fallback_required = d.pop("fallback_required", UNSET)

        fallback_reason = d.pop("fallback_reason", UNSET)

        coverage_score = d.pop("coverage_score", UNSET)

        evidence_shape = d.pop("evidence_shape", UNSET)

        def _parse_evidence_terms(data: object) -> None | SafetyEvidenceTerms | Unset:
            if data is None:
                return data
            if isinstance(data, Unset):
                return data
            try:
                if not isinstance(data, dict):
                    raise TypeError()
                evidence_terms_type_0 = SafetyEvidenceTerms.from_dict(data)

                return evidence_terms_type_0
            except TypeError, ValueError, AttributeError, KeyError:
                pass
            return cast(None | SafetyEvidenceTerms | Unset, data)

        evidence_terms = _parse_evidence_terms(d.pop("evidence_terms", UNSET))

        repair_reasons = d.pop("repair_reasons", UNSET)

        _ = cls(
            selection_safe=selection_safe,
            fallback_required=fallback_required,
            fallback_reason=fallback_reason,
            coverage_score=coverage_score,
            evidence_shape=evidence_shape,
            evidence_terms=evidence_terms,
            repair_reasons=repair_reasons,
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
