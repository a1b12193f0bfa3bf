# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..models.context_record_kind import ContextRecordKind, check_context_record_kind
from ..types import UNSET, Unset, describe

T = TypeVar("T", bound="ContextRecord")


@_attrs_define
class ContextRecord:
    """One piece of context, to be kept, cut down or dropped."""

    text: str
    """ The content of the record. """
    kind: ContextRecordKind | Unset = UNSET
    """ What sort of content this is. The default is external_data. """
    id: None | str | Unset = UNSET
    """ Comes back as record_id. """
    source: None | str | Unset = UNSET
    """ Where the record came from, such as a path or a URL. """
    source_kind: None | str | Unset = UNSET
    """ Who or what produced the record. """
    title: None | str | Unset = UNSET
    """ A heading for the record. It counts towards the bill. """
    step_id: None | str | Unset = UNSET
    """ The step of a run that produced the record. """
    importance: float | Unset = UNSET
    """ Leave it out to be neutral. Zero stands the record down, and null is refused. """
    keywords: list[str] | Unset = UNSET
    """ Terms that describe the record. """
    tags: list[str] | Unset = UNSET
    """ Your own labels for the record. """
    attributes: Any | Unset = UNSET
    """ Any other facts about the record, as a JSON object. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        text = self.text

        kind = self.kind

        id = self.id

        source = self.source

        source_kind = self.source_kind

        title = self.title

        step_id = self.step_id

        importance = self.importance

        keywords = self.keywords

        tags = self.tags

        attributes = self.attributes

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "text": text,
            }
        )
        if kind is not UNSET:
            field_dict["kind"] = kind
        if id is not UNSET:
            field_dict["id"] = id
        if source is not UNSET:
            field_dict["source"] = source
        if source_kind is not UNSET:
            field_dict["source_kind"] = source_kind
        if title is not UNSET:
            field_dict["title"] = title
        if step_id is not UNSET:
            field_dict["step_id"] = step_id
        if importance is not UNSET:
            field_dict["importance"] = importance
        if keywords is not UNSET:
            field_dict["keywords"] = keywords
        if tags is not UNSET:
            field_dict["tags"] = tags
        if attributes is not UNSET:
            field_dict["attributes"] = attributes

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
        return list(self.additional_properties.keys())

    def __getitem__(self, key: str) -> Any:
        return self.additional_properties[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.additional_properties[key] = value

    def __delitem__(self, key: str) -> None:
        del self.additional_properties[key]

    def __contains__(self, key: str) -> bool:
        return key in self.additional_properties
