# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

T = TypeVar("T", bound="TaskSpec")


@_attrs_define
class TaskSpec:
    """What the context is for."""

    prompt: str
    """ The question or instruction that the context has to serve. """
    tool_name: None | str | Unset = UNSET
    """ The tool that the task is about to use. """
    required_record_ids: list[str] | Unset = UNSET
    """ Records that a selection has to keep. """
    parent_record_ids: list[str] | Unset = UNSET
    """ Records that this task follows from. """
    keywords: list[str] | Unset = UNSET
    """ Terms that matter to the task. """
    tags: list[str] | Unset = UNSET
    """ Your own labels for the task. """
    step_id: None | str | Unset = UNSET
    """ The step of a run that this task is. """
    recent_prompts: list[str] | Unset = UNSET
    """ Earlier prompts of the conversation. They count towards the bill. """
    output_mode: None | str | Unset = UNSET
    """ The kind of answer that the model will be asked for. """
    output_token_budget: int | None | Unset = UNSET
    """ How many tokens that answer may take. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        prompt = self.prompt

        tool_name = self.tool_name

        required_record_ids = self.required_record_ids

        parent_record_ids = self.parent_record_ids

        keywords = self.keywords

        tags = self.tags

        step_id = self.step_id

        recent_prompts = self.recent_prompts

        output_mode = self.output_mode

        output_token_budget = self.output_token_budget

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "prompt": prompt,
            }
        )
        if tool_name is not UNSET:
            field_dict["tool_name"] = tool_name
        if required_record_ids is not UNSET:
            field_dict["required_record_ids"] = required_record_ids
        if parent_record_ids is not UNSET:
            field_dict["parent_record_ids"] = parent_record_ids
        if keywords is not UNSET:
            field_dict["keywords"] = keywords
        if tags is not UNSET:
            field_dict["tags"] = tags
        if step_id is not UNSET:
            field_dict["step_id"] = step_id
        if recent_prompts is not UNSET:
            field_dict["recent_prompts"] = recent_prompts
        if output_mode is not UNSET:
            field_dict["output_mode"] = output_mode
        if output_token_budget is not UNSET:
            field_dict["output_token_budget"] = output_token_budget

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        d = dict(src_dict)
        prompt = d.pop("prompt")

        tool_name = d.pop("tool_name", UNSET)

        required_record_ids = d.pop("required_record_ids", UNSET)

        parent_record_ids = d.pop("parent_record_ids", UNSET)

        keywords = d.pop("keywords", UNSET)

        tags = d.pop("tags", UNSET)

        step_id = d.pop("step_id", UNSET)

        recent_prompts = d.pop("recent_prompts", UNSET)

        output_mode = d.pop("output_mode", UNSET)

        output_token_budget = d.pop("output_token_budget", UNSET)

        _ = cls(
            prompt=prompt,
            tool_name=tool_name,
            required_record_ids=required_record_ids,
            parent_record_ids=parent_record_ids,
            keywords=keywords,
            tags=tags,
            step_id=step_id,
            recent_prompts=recent_prompts,
            output_mode=output_mode,
            output_token_budget=output_token_budget,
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
