# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

T = TypeVar("T", bound="HealthResponse")


@_attrs_define
class HealthResponse:
    status: str
    """ The state of the service. """
    service: str | Unset = UNSET
    """ The name of what answered. """
    endpoint: str | Unset = UNSET
    """ The path of the select route. """
    default_operating_point: None | str | Unset = UNSET
    """ The label that runs when a budget pins none. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        status = self.status

        service = self.service

        endpoint = self.endpoint

        default_operating_point = self.default_operating_point

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "status": status,
            }
        )
        if service is not UNSET:
            field_dict["service"] = service
        if endpoint is not UNSET:
            field_dict["endpoint"] = endpoint
        if default_operating_point is not UNSET:
            field_dict["default_operating_point"] = default_operating_point

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        d = dict(src_dict)
        status = d.pop("status")

        service = d.pop("service", UNSET)

        endpoint = d.pop("endpoint", UNSET)

        default_operating_point = d.pop("default_operating_point", UNSET)

        _ = cls(
            status=status,
            service=service,
            endpoint=endpoint,
            default_operating_point=default_operating_point,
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
