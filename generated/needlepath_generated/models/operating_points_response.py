# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import describe

if TYPE_CHECKING:
    from ..models.operating_point import OperatingPoint


T = TypeVar("T", bound="OperatingPointsResponse")


@_attrs_define
class OperatingPointsResponse:
    operating_points: list[OperatingPoint]
    """ The labels that the service lists. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        operating_points = []
        for operating_points_item_data in self.operating_points:
            operating_points_item = operating_points_item_data.to_dict()
            operating_points.append(operating_points_item)

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "operating_points": operating_points,
            }
        )

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        from ..models.operating_point import OperatingPoint  # noqa: PLC0415

        d = dict(src_dict)
        operating_points = []
        _operating_points = d.pop("operating_points")
        for operating_points_item_data in _operating_points:
            operating_points_item = OperatingPoint.from_dict(operating_points_item_data)

            operating_points.append(operating_points_item)

        _ = cls(
            operating_points=operating_points,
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
