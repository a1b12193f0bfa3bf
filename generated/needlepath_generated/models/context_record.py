# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..models.context_record_kind import ContextRecordKind, check_context_record_kind
from ..types import UNSET, Unset, describe

T = TypeVar("T", bound="ContextRecord")


@_attrs_define(repr=False)
class ContextRecord:
    """One piece of context, to be kept, cut down or dropped.

    Attributes:
        text (str): The content of the record.
        kind (ContextRecordKind | Unset): What sort of content this is. The default is
            external_data.
        id (None | str | Unset): Comes back as record_id.
        source (None | str | Unset): Where the record came from, such as a path or a URL.
        source_kind (None | str | Unset): Who or what produced the record.
        title (None | str | Unset): A heading for the record. It counts towards the bill.
        step_id (None | str | Unset): The step of a run that produced the record.
        importance (float | Unset): Leave it out to be neutral. Zero stands the record down, and
            null is refused.
        keywords (list[str] | Unset): Terms that describe the record.
        tags (list[str] | Unset): Your own labels for the record.
        attributes (Any | Unset):
    """

    text: str
    kind: ContextRecordKind | Unset = UNSET
    id: None | str | Unset = UNSET
    source: None | str | Unset = UNSET
    source_kind: None | str | Unset = UNSET
    title: None | str | Unset = UNSET
    step_id: None | str | Unset = UNSET
    importance: float | Unset = UNSET
    keywords: list[str] | Unset = UNSET
    tags: list[str] | Unset = UNSET
    attributes: Any | Unset = UNSET
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    def __repr__(self) -> str:
        return describe(self)

    def to_dict(self) -> dict[str, Any]:

        field_dict: dict[str, Any] = {}
        if self.additional_properties:
            field_dict.update(self.additional_properties)
        field_dict["text"] = self.text
        if self.kind is not UNSET:
            field_dict["kind"] = self.kind
        if self.id is not UNSET:
            field_dict["id"] = self.id
        if self.source is not UNSET:
            field_dict["source"] = self.source
        if self.source_kind is not UNSET:
            field_dict["source_kind"] = self.source_kind
        if self.title is not UNSET:
            field_dict["title"] = self.title
        if self.step_id is not UNSET:
            field_dict["step_id"] = self.step_id
        if self.importance is not UNSET:
            field_dict["importance"] = self.importance
        if self.keywords is not UNSET:
            field_dict["keywords"] = self.keywords
        if self.tags is not UNSET:
            field_dict["tags"] = self.tags
        if self.attributes is not UNSET:
            field_dict["attributes"] = self.attributes
        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:

        d = dict(src_dict)
        text = d.pop("text")

        _kind = d.pop("kind", UNSET)
        kind: ContextRecordKind | Unset
        if isinstance(_kind, Unset):
            kind = UNSET
        else:
            kind = check_context_record_kind(_kind)

        id = d.pop("id", UNSET)
        source = d.pop("source", UNSET)
        source_kind = d.pop("source_kind", UNSET)
        title = d.pop("title", UNSET)
        step_id = d.pop("step_id", UNSET)
        importance = d.pop("importance", UNSET)
        keywords = d.pop("keywords", UNSET)
        tags = d.pop("tags", UNSET)
        attributes = d.pop("attributes", UNSET)

        _ = cls(
            text=text,
            kind=kind,
            id=id,
            source=source,
            source_kind=source_kind,
            title=title,
            step_id=step_id,
            importance=importance,
            keywords=keywords,
            tags=tags,
            attributes=attributes,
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
