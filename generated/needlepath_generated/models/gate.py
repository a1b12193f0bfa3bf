# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

T = TypeVar("T", bound="Gate")


@_attrs_define
class Gate:
    """A second opinion that has no effect, and can differ from the outcome."""

    engaged: bool | Unset = UNSET
    """ Whether the gate would have made a selection. """
    reason: str | Unset = UNSET
    """ Why it would or would not. """
    signals: Any | Unset = UNSET
    """ The measurements behind its opinion. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        engaged = self.engaged

        reason = self.reason

        signals = self.signals

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update({})
        if engaged is not UNSET:
            field_dict["engaged"] = engaged
        if reason is not UNSET:
            field_dict["reason"] = reason
        if signals is not UNSET:
            field_dict["signals"] = signals

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        d = dict(src_dict)
        engaged = d.pop("engaged", UNSET)

        reason = d.pop("reason", UNSET)

        signals = d.pop("signals", UNSET)

        _ = cls(
            engaged=engaged,
            reason=reason,
            signals=signals,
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
