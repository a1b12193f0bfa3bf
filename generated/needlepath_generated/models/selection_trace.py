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


@_attrs_define
class SelectionTrace:
    """What became of each record."""

    version: Any | Unset = UNSET
    """ The version of the trace's layout. """
    delivery: Any | Unset = UNSET
    """ How the context was delivered. """
    records: list[TraceRecord] | Unset = UNSET
    """ An entry for each record. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        version = self.version

        delivery = self.delivery

        records: list[dict[str, Any]] | Unset = UNSET
        if not isinstance(self.records, Unset):
            records = []
            for records_item_data in self.records:
                records_item = records_item_data.to_dict()
                records.append(records_item)

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update({})
        if version is not UNSET:
            field_dict["version"] = version
        if delivery is not UNSET:
            field_dict["delivery"] = delivery
        if records is not UNSET:
            field_dict["records"] = records

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        from ..models.trace_record import TraceRecord  # noqa: PLC0415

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
        return list(self.additional_properties.keys())

    def __getitem__(self, key: str) -> Any:
        return self.additional_properties[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.additional_properties[key] = value

    def __delitem__(self, key: str) -> None:
        del self.additional_properties[key]

    def __contains__(self, key: str) -> bool:
        return key in self.additional_properties
