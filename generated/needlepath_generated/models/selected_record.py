# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

T = TypeVar("T", bound="SelectedRecord")


@_attrs_define
class SelectedRecord:
    """One record, or piece of a record, in a selection."""

    record_id: str
    """ The id of the record that this comes from. """
    kind: str | Unset = UNSET
    """ The kind of that record. """
    title: None | str | Unset = UNSET
    """ The title of that record. """
    source: None | str | Unset = UNSET
    """ The source of that record. """
    score: float | Unset = UNSET
    """ How well the record serves the task. Higher is better. """
    reason: str | Unset = UNSET
    """ Why it was chosen. """
    excerpt: str | Unset = UNSET
    """ Taken from the record, perhaps with gaps and other spacing. """
    excerpt_format: str | Unset = UNSET
    """ The encoding of the excerpt, which render_format can change. """
    selected_tokens: int | Unset = UNSET
    """ The size of the excerpt. """
    chunk_index: int | None | Unset = UNSET
    """ Which piece of the record, counting from 1. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        record_id = self.record_id

        kind = self.kind

        title = self.title

        source = self.source

        score = self.score

        reason = self.reason

        excerpt = self.excerpt

        excerpt_format = self.excerpt_format

        selected_tokens = self.selected_tokens

        chunk_index = self.chunk_index

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "record_id": record_id,
            }
        )
        if kind is not UNSET:
            field_dict["kind"] = kind
        if title is not UNSET:
            field_dict["title"] = title
        if source is not UNSET:
            field_dict["source"] = source
        if score is not UNSET:
            field_dict["score"] = score
        if reason is not UNSET:
            field_dict["reason"] = reason
        if excerpt is not UNSET:
            field_dict["excerpt"] = excerpt
        if excerpt_format is not UNSET:
            field_dict["excerpt_format"] = excerpt_format
        if selected_tokens is not UNSET:
            field_dict["selected_tokens"] = selected_tokens
        if chunk_index is not UNSET:
            field_dict["chunk_index"] = chunk_index

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        d = dict(src_dict)
        record_id = d.pop("record_id")

        kind = d.pop("kind", UNSET)

        title = d.pop("title", UNSET)

        source = d.pop("source", UNSET)

        score = d.pop("score", UNSET)

        reason = d.pop("reason", UNSET)

        excerpt = d.pop("excerpt", UNSET)

        excerpt_format = d.pop("excerpt_format", UNSET)

        selected_tokens = d.pop("selected_tokens", UNSET)

        chunk_index = d.pop("chunk_index", UNSET)

        _ = cls(
            record_id=record_id,
            kind=kind,
            title=title,
            source=source,
            score=score,
            reason=reason,
            excerpt=excerpt,
            excerpt_format=excerpt_format,
            selected_tokens=selected_tokens,
            chunk_index=chunk_index,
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
