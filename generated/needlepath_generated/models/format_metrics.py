# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

T = TypeVar("T", bound="FormatMetrics")


@_attrs_define
class FormatMetrics:
    """Diagnostics."""

    engine_fallback_reason: str | Unset = UNSET
    """ Why the engine stood aside. """
    request_id_sanitized: bool | Unset = UNSET
    """ The service shortened its own copy of an unusual request_id. """
    security_action: str | Unset = UNSET
    """ What screening did to the text. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        engine_fallback_reason = self.engine_fallback_reason

        request_id_sanitized = self.request_id_sanitized

        security_action = self.security_action

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update({})
        if engine_fallback_reason is not UNSET:
            field_dict["engine_fallback_reason"] = engine_fallback_reason
        if request_id_sanitized is not UNSET:
            field_dict["request_id_sanitized"] = request_id_sanitized
        if security_action is not UNSET:
            field_dict["security_action"] = security_action

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        d = dict(src_dict)
        engine_fallback_reason = d.pop("engine_fallback_reason", UNSET)

        request_id_sanitized = d.pop("request_id_sanitized", UNSET)

        security_action = d.pop("security_action", UNSET)

        _ = cls(
            engine_fallback_reason=engine_fallback_reason,
            request_id_sanitized=request_id_sanitized,
            security_action=security_action,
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
