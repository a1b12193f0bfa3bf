# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

T = TypeVar("T", bound="TraceRecord")


@_attrs_define
class TraceRecord:
    input_index: int | Unset = UNSET
    """ The position of the record in the request. """
    record_id: None | str | Unset = UNSET
    """ The id of the record. """
    disposition: str | Unset = UNSET
    """ What the engine did with the record. """
    reason: None | str | Unset = UNSET
    """ Why it did so. """
    source_tokens: int | None | Unset = UNSET
    """ The size of the record as it was sent. """
    delivered_tokens: int | None | Unset = UNSET
    """ The size of what came back from it. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        input_index = self.input_index

        record_id = self.record_id

        disposition = self.disposition

        reason = self.reason

        source_tokens = self.source_tokens

        delivered_tokens = self.delivered_tokens

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update({})
        if input_index is not UNSET:
            field_dict["input_index"] = input_index
        if record_id is not UNSET:
            field_dict["record_id"] = record_id
        if disposition is not UNSET:
            field_dict["disposition"] = disposition
        if reason is not UNSET:
            field_dict["reason"] = reason
        if source_tokens is not UNSET:
            field_dict["source_tokens"] = source_tokens
        if delivered_tokens is not UNSET:
            field_dict["delivered_tokens"] = delivered_tokens

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        d = dict(src_dict)
        input_index = d.pop("input_index", UNSET)

        record_id = d.pop("record_id", UNSET)

        disposition = d.pop("disposition", UNSET)

        reason = d.pop("reason", UNSET)

        source_tokens = d.pop("source_tokens", UNSET)

        delivered_tokens = d.pop("delivered_tokens", UNSET)

        _ = cls(
            input_index=input_index,
            record_id=record_id,
            disposition=disposition,
            reason=reason,
            source_tokens=source_tokens,
            delivered_tokens=delivered_tokens,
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
