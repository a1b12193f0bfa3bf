# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..models.context_request_render_format import (
    ContextRequestRenderFormat,
    check_context_request_render_format,
)
from ..models.context_request_security_mode import (
    ContextRequestSecurityMode,
    check_context_request_security_mode,
)
from ..types import UNSET, Unset, describe

if TYPE_CHECKING:
    from ..models.budget_spec import BudgetSpec
    from ..models.context_record import ContextRecord
    from ..models.task_spec import TaskSpec


T = TypeVar("T", bound="ContextRequest")


@_attrs_define
class ContextRequest:
    """A request made of separate records."""

    records: list[ContextRecord]
    """ May be empty. Of two records that score the same, the earlier wins. """
    task: TaskSpec
    """ What the context is for. """
    budget: BudgetSpec
    """ How much context may come back. """
    request_id: str | Unset = UNSET
    """ Comes back unchanged, and is logged by the service. Up to 128 of A-Z a-z 0-9 . _ : - are advised, but any
    string is taken. """
    render: bool | Unset = UNSET
    """ Makes no difference to the reply. """
    render_format: ContextRequestRenderFormat | Unset = UNSET
    """ With hybrid, a structured excerpt may come back in a denser encoding. """
    return_per_record: bool | Unset = UNSET
    """ With false the reply's selected list is empty. """
    return_trace: bool | None | Unset = UNSET
    """ Asks for selection_trace. """
    selection_strategy: None | str | Unset = UNSET
    """ Names a way of selecting, in place of the service's own choice. """
    support_contract: None | str | Unset = UNSET
    """ What kind of evidence a selection has to hold. """
    security_mode: ContextRequestSecurityMode | None | Unset = UNSET
    """ What screening does about instructions planted in the text. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        records = []
        for records_item_data in self.records:
            records_item = records_item_data.to_dict()
            records.append(records_item)

        task = self.task.to_dict()

        budget = self.budget.to_dict()

        request_id = self.request_id

        render = self.render

        render_format = self.render_format

        return_per_record = self.return_per_record

        return_trace = self.return_trace

        selection_strategy = self.selection_strategy

        support_contract = self.support_contract

        security_mode = self.security_mode

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "records": records,
                "task": task,
                "budget": budget,
            }
        )
        if request_id is not UNSET:
            field_dict["request_id"] = request_id
        if render is not UNSET:
            field_dict["render"] = render
        if render_format is not UNSET:
            field_dict["render_format"] = render_format
        if return_per_record is not UNSET:
            field_dict["return_per_record"] = return_per_record
        if return_trace is not UNSET:
            field_dict["return_trace"] = return_trace
        if selection_strategy is not UNSET:
            field_dict["selection_strategy"] = selection_strategy
        if support_contract is not UNSET:
            field_dict["support_contract"] = support_contract
        if security_mode is not UNSET:
            field_dict["security_mode"] = security_mode

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        from ..models.budget_spec import BudgetSpec  # noqa: PLC0415
        from ..models.context_record import ContextRecord  # noqa: PLC0415
        from ..models.task_spec import TaskSpec  # noqa: PLC0415

        d = dict(src_dict)
        records = []
        _records = d.pop("records")
        for records_item_data in _records:
            records_item = ContextRecord.from_dict(records_item_data)

            records.append(records_item)

        task = TaskSpec.from_dict(d.pop("task"))

        budget = BudgetSpec.from_dict(d.pop("budget"))

        request_id = d.pop("request_id", UNSET)

        render = d.pop("render", UNSET)

        _render_format = d.pop("render_format", UNSET)
        render_format: ContextRequestRenderFormat | Unset
        if isinstance(_render_format, Unset):
            render_format = UNSET
        else:
            render_format = check_context_request_render_format(_render_format)

        return_per_record = d.pop("return_per_record", UNSET)

        return_trace = d.pop("return_trace", UNSET)

        selection_strategy = d.pop("selection_strategy", UNSET)

        support_contract = d.pop("support_contract", UNSET)

        def _parse_security_mode(data: object) -> ContextRequestSecurityMode | None | Unset:
            if data is None:
                return data
            if isinstance(data, Unset):
                return data
            try:
                if not isinstance(data, str):
                    raise TypeError()
                security_mode_type_0 = check_context_request_security_mode(data)

                return security_mode_type_0
            except TypeError, ValueError, AttributeError, KeyError:
                pass
            return cast(ContextRequestSecurityMode | None | Unset, data)

        security_mode = _parse_security_mode(d.pop("security_mode", UNSET))

        _ = cls(
            records=records,
            task=task,
            budget=budget,
            request_id=request_id,
            render=render,
            render_format=render_format,
            return_per_record=return_per_record,
            return_trace=return_trace,
            selection_strategy=selection_strategy,
            support_contract=support_contract,
            security_mode=security_mode,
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
