# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

if TYPE_CHECKING:
    from ..models.trace_record import TraceRecord


T = TypeVar("T", bound="SelectionTrace")


@_attrs_define(repr=False)
class SelectionTrace:
    """What became of each record.

    Attributes:
        version (Any | Unset):
        delivery (Any | Unset):
        records (list[TraceRecord] | Unset): An entry for each record.
    """

    version: Any | Unset = UNSET
    delivery: Any | Unset = UNSET
    records: list[TraceRecord] | Unset = UNSET
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    def __repr__(self) -> str:
        return describe(self)

    def to_dict(self) -> dict[str, Any]:

        field_dict: dict[str, Any] = {}
        if self.additional_properties:
            field_dict.update(self.additional_properties)
        if self.version is not UNSET:
            field_dict["version"] = self.version
        if self.delivery is not UNSET:
            field_dict["delivery"] = self.delivery

        records: list[dict[str, Any]] | Unset = UNSET
        if not isinstance(self.records, Unset):
            records = []
            for records_item_data in self.records:
                records_item = records_item_data.to_dict()
                records.append(records_item)

        if records is not UNSET:
            field_dict["records"] = records
        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        from ..models.trace_record import TraceRecord

        d = dict(src_dict)
        version = d.pop("version", UNSET)
        delivery = d.pop("delivery", UNSET)

        _records = d.pop("records", UNSET)
        records: list[TraceRecord] | Unset = UNSET
        if _records is not UNSET:
            records = []
            for records_item_data in _records:
                records_item = TraceRecord.from_dict(records_item_data)

                records.append(records_item)

        _ = cls(
            version=version,
            delivery=delivery,
            records=records,
        )
        _.additional_properties = d
        return _

    @property
    def additional_keys(self) -> list[str]:
        return list(self.additional_properties)

    def __getitem__(self, key: str) -> Any:
        return self.additional_properties[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.additional_properties[key] = value

    def __delitem__(self, key: str) -> None:
        del self.additional_properties[key]

    def __contains__(self, key: str) -> bool:
        return key in self.additional_properties
