# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

if TYPE_CHECKING:
    from ..models.format_metrics import FormatMetrics
    from ..models.gate import Gate
    from ..models.safety import Safety
    from ..models.selected_record import SelectedRecord
    from ..models.selection_trace import SelectionTrace
    from ..models.usage import Usage


T = TypeVar("T", bound="ContextResponse")


@_attrs_define
class ContextResponse:
    """The answer to a select request. It can hold keys that are not listed here."""

    request_id: str
    """ The id that was sent, or an empty string if none was. """
    rendered_context: str
    """ The selection as one text. After a stand-down it can be a placeholder. """
    tokens_before: int
    """ Size of the input by the engine's count. Not the bill. """
    tokens_after: int
    """ Size of the selection by the engine's count. """
    tokens_saved: int
    """ tokens_before less tokens_after. """
    records_available: int
    """ How many records the engine had to choose from. """
    records_selected: int
    """ How many it chose. Go by this, and not by the length of selected. """
    fallback_used: bool
    """ True when the engine left the input as it was. """
    outcome: str
    """ What the engine did. New values arrive without a new API version. """
    engine_latency_ms: float
    """ Time spent inside the engine. """
    policy_version: None | str | Unset = UNSET
    """ The policy that ran. """
    selected: list[SelectedRecord] | Unset = UNSET
    """ What was taken from each chosen record. """
    records_expanded: int | Unset = UNSET
    """ Candidates beyond the records sent. Only in replies to autochunk requests. """
    selection_error: None | str | Unset = UNSET
    """ The exception that the engine hit. It can quote record text. """
    budget_tokens: int | Unset = UNSET
    """ The budget that this selection was made for. """
    attempted_budget_tokens: list[int] | Unset = UNSET
    """ The rungs of the ladder that were tried. """
    reduction_ratio: float | Unset = UNSET
    """ The share of tokens_before that was saved. """
    safety: None | Safety | Unset = UNSET
    """ Null means that nothing was judged, which is not an approval. """
    gate: Gate | None | Unset = UNSET
    """ A second opinion on whether to select, which has no effect. """
    format_metrics: FormatMetrics | Unset = UNSET
    """ Diagnostics, which may hold other keys. """
    usage: Usage | Unset = UNSET
    """ What the call is billed for. """
    task_kind: None | str | Unset = UNSET
    """ What kind of task the engine took this to be. """
    selection_trace: None | SelectionTrace | Unset = UNSET
    """ What became of each record, if return_trace asked for it. """
    selection_strategy_used: None | str | Unset = UNSET
    """ The way of selecting that ran. """
    support_contract_used: None | str | Unset = UNSET
    """ The kind of evidence that was looked for. """
    adapter_attempt_count: int | None | Unset = UNSET
    """ How many attempts the service made. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        from ..models.gate import Gate  # noqa: PLC0415
        from ..models.safety import Safety  # noqa: PLC0415
        from ..models.selection_trace import SelectionTrace  # noqa: PLC0415

        request_id = self.request_id

        rendered_context = self.rendered_context

        tokens_before = self.tokens_before

        tokens_after = self.tokens_after

        tokens_saved = self.tokens_saved

        records_available = self.records_available

        records_selected = self.records_selected

        fallback_used = self.fallback_used

        outcome = self.outcome

        engine_latency_ms = self.engine_latency_ms

        policy_version = self.policy_version

        selected: list[dict[str, Any]] | Unset = UNSET
        if not isinstance(self.selected, Unset):
            selected = []
            for selected_item_data in self.selected:
                selected_item = selected_item_data.to_dict()
                selected.append(selected_item)

        records_expanded = self.records_expanded

        selection_error = self.selection_error

        budget_tokens = self.budget_tokens

        attempted_budget_tokens = self.attempted_budget_tokens

        reduction_ratio = self.reduction_ratio

        safety: dict[str, Any] | None | Unset
        if isinstance(self.safety, Unset):
            safety = UNSET
        elif isinstance(self.safety, Safety):
            safety = self.safety.to_dict()
        else:
            safety = self.safety

        gate: dict[str, Any] | None | Unset
        if isinstance(self.gate, Unset):
            gate = UNSET
        elif isinstance(self.gate, Gate):
            gate = self.gate.to_dict()
        else:
            gate = self.gate

        format_metrics: dict[str, Any] | Unset = UNSET
        if not isinstance(self.format_metrics, Unset):
            format_metrics = self.format_metrics.to_dict()

        usage: dict[str, Any] | Unset = UNSET
        if not isinstance(self.usage, Unset):
            usage = self.usage.to_dict()

        task_kind = self.task_kind

        selection_trace: dict[str, Any] | None | Unset
        if isinstance(self.selection_trace, Unset):
            selection_trace = UNSET
        elif isinstance(self.selection_trace, SelectionTrace):
            selection_trace = self.selection_trace.to_dict()
        else:
            selection_trace = self.selection_trace

        selection_strategy_used = self.selection_strategy_used

        support_contract_used = self.support_contract_used

        adapter_attempt_count = self.adapter_attempt_count

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "request_id": request_id,
                "rendered_context": rendered_context,
                "tokens_before": tokens_before,
                "tokens_after": tokens_after,
                "tokens_saved": tokens_saved,
                "records_available": records_available,
                "records_selected": records_selected,
                "fallback_used": fallback_used,
                "outcome": outcome,
                "engine_latency_ms": engine_latency_ms,
            }
        )
        if policy_version is not UNSET:
            field_dict["policy_version"] = policy_version
        if selected is not UNSET:
            field_dict["selected"] = selected
        if records_expanded is not UNSET:
            field_dict["records_expanded"] = records_expanded
        if selection_error is not UNSET:
            field_dict["selection_error"] = selection_error
        if budget_tokens is not UNSET:
            field_dict["budget_tokens"] = budget_tokens
        if attempted_budget_tokens is not UNSET:
            field_dict["attempted_budget_tokens"] = attempted_budget_tokens
        if reduction_ratio is not UNSET:
            field_dict["reduction_ratio"] = reduction_ratio
        if safety is not UNSET:
            field_dict["safety"] = safety
        if gate is not UNSET:
            field_dict["gate"] = gate
        if format_metrics is not UNSET:
            field_dict["format_metrics"] = format_metrics
        if usage is not UNSET:
            field_dict["usage"] = usage
        if task_kind is not UNSET:
            field_dict["task_kind"] = task_kind
        if selection_trace is not UNSET:
            field_dict["selection_trace"] = selection_trace
        if selection_strategy_used is not UNSET:
            field_dict["selection_strategy_used"] = selection_strategy_used
        if support_contract_used is not UNSET:
            field_dict["support_contract_used"] = support_contract_used
        if adapter_attempt_count is not UNSET:
            field_dict["adapter_attempt_count"] = adapter_attempt_count

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        from ..models.format_metrics import FormatMetrics  # noqa: PLC0415
        from ..models.gate import Gate  # noqa: PLC0415
        from ..models.safety import Safety  # noqa: PLC0415
        from ..models.selected_record import SelectedRecord  # noqa: PLC0415
        from ..models.selection_trace import SelectionTrace  # noqa: PLC0415
        from ..models.usage import Usage  # noqa: PLC0415

        d = dict(src_dict)
        request_id = d.pop("request_id")

        rendered_context = d.pop("rendered_context")

        tokens_before = d.pop("tokens_before")

        tokens_after = d.pop("tokens_after")

        tokens_saved = d.pop("tokens_saved")

        records_available = d.pop("records_available")

        records_selected = d.pop("records_selected")

        fallback_used = d.pop("fallback_used")

        outcome = d.pop("outcome")

        engine_latency_ms = d.pop("engine_latency_ms")

        policy_version = d.pop("policy_version", UNSET)

        _selected = d.pop("selected", UNSET)
        selected: list[SelectedRecord] | Unset = UNSET
        if _selected is not UNSET:
            selected = []
            for selected_item_data in _selected:
                selected_item = SelectedRecord.from_dict(selected_item_data)

                selected.append(selected_item)

        records_expanded = d.pop("records_expanded", UNSET)

        selection_error = d.pop("selection_error", UNSET)

        budget_tokens = d.pop("budget_tokens", UNSET)

        attempted_budget_tokens = d.pop("attempted_budget_tokens", UNSET)

        reduction_ratio = d.pop("reduction_ratio", UNSET)

        def _parse_safety(data: object) -> None | Safety | Unset:
            if data is None:
                return data
            if isinstance(data, Unset):
                return data
            try:
                if not isinstance(data, dict):
                    raise TypeError()
                safety_type_0 = Safety.from_dict(data)

                return safety_type_0
            except TypeError, ValueError, AttributeError, KeyError:
                pass
            return cast(None | Safety | Unset, data)

        safety = _parse_safety(d.pop("safety", UNSET))

        def _parse_gate(data: object) -> Gate | None | Unset:
            if data is None:
                return data
            if isinstance(data, Unset):
                return data
            try:
                if not isinstance(data, dict):
                    raise TypeError()
                gate_type_0 = Gate.from_dict(data)

                return gate_type_0
            except TypeError, ValueError, AttributeError, KeyError:
                pass
            return cast(Gate | None | Unset, data)

        gate = _parse_gate(d.pop("gate", UNSET))

        _format_metrics = d.pop("format_metrics", UNSET)
        format_metrics: FormatMetrics | Unset
        if isinstance(_format_metrics, Unset):
            format_metrics = UNSET
        else:
            format_metrics = FormatMetrics.from_dict(_format_metrics)

        _usage = d.pop("usage", UNSET)
        usage: Usage | Unset
        if isinstance(_usage, Unset):
            usage = UNSET
        else:
            usage = Usage.from_dict(_usage)

        task_kind = d.pop("task_kind", UNSET)

        def _parse_selection_trace(data: object) -> None | SelectionTrace | Unset:
            if data is None:
                return data
            if isinstance(data, Unset):
                return data
            try:
                if not isinstance(data, dict):
                    raise TypeError()
                selection_trace_type_0 = SelectionTrace.from_dict(data)

                return selection_trace_type_0
            except TypeError, ValueError, AttributeError, KeyError:
                pass
            return cast(None | SelectionTrace | Unset, data)

        selection_trace = _parse_selection_trace(d.pop("selection_trace", UNSET))

        selection_strategy_used = d.pop("selection_strategy_used", UNSET)

        support_contract_used = d.pop("support_contract_used", UNSET)

        adapter_attempt_count = d.pop("adapter_attempt_count", UNSET)

        _ = cls(
            request_id=request_id,
            rendered_context=rendered_context,
            tokens_before=tokens_before,
            tokens_after=tokens_after,
            tokens_saved=tokens_saved,
            records_available=records_available,
            records_selected=records_selected,
            fallback_used=fallback_used,
            outcome=outcome,
            engine_latency_ms=engine_latency_ms,
            policy_version=policy_version,
            selected=selected,
            records_expanded=records_expanded,
            selection_error=selection_error,
            budget_tokens=budget_tokens,
            attempted_budget_tokens=attempted_budget_tokens,
            reduction_ratio=reduction_ratio,
            safety=safety,
            gate=gate,
            format_metrics=format_metrics,
            usage=usage,
            task_kind=task_kind,
            selection_trace=selection_trace,
            selection_strategy_used=selection_strategy_used,
            support_contract_used=support_contract_used,
            adapter_attempt_count=adapter_attempt_count,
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
