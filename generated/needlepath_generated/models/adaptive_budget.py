# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

T = TypeVar("T", bound="AdaptiveBudget")


@_attrs_define
class AdaptiveBudget:
    """A ladder of budgets, climbed until a selection covers the task."""

    initial_tokens: int
    """ The first budget to try. """
    escalation_tokens: list[int] | Unset = UNSET
    """ The larger budgets to try next, in order. """
    allow_full_context_fallback: bool | Unset = UNSET
    """ Whether the whole context may come back when no budget is enough. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        initial_tokens = self.initial_tokens

        escalation_tokens = self.escalation_tokens

        allow_full_context_fallback = self.allow_full_context_fallback

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "initial_tokens": initial_tokens,
            }
        )
        if escalation_tokens is not UNSET:
            field_dict["escalation_tokens"] = escalation_tokens
        if allow_full_context_fallback is not UNSET:
            field_dict["allow_full_context_fallback"] = allow_full_context_fallback

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        d = dict(src_dict)
        initial_tokens = d.pop("initial_tokens")

        escalation_tokens = d.pop("escalation_tokens", UNSET)

        allow_full_context_fallback = d.pop("allow_full_context_fallback", UNSET)

        _ = cls(
            initial_tokens=initial_tokens,
            escalation_tokens=escalation_tokens,
            allow_full_context_fallback=allow_full_context_fallback,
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
