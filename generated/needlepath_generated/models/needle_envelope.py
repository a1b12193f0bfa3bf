# mypy: disable-error-code="redundant-cast"
from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from attrs import define as _attrs_define
from attrs import field as _attrs_field

from ..types import UNSET, Unset, describe

if TYPE_CHECKING:
    from ..models.needle_call import NeedleCall
    from ..models.needle_validation import NeedleValidation


T = TypeVar("T", bound="NeedleEnvelope")


@_attrs_define
class NeedleEnvelope:
    """One turn of the model."""

    type_: str
    """ What kind of turn this is. """
    success: bool
    """ False means a failed turn, whatever the type says. """
    function_calls: list[NeedleCall]
    """ Can be empty even when the type is call. """
    error: None | str | Unset = UNSET
    """ What went wrong, in words. """
    error_code: int | None | str | Unset = UNSET
    """ What went wrong, as a code. """
    reasoning: None | str | Unset = UNSET
    """ The model's account of its choice. """
    confidence: float | None | Unset = UNSET
    """ Usually null for tuned weights. """
    prefill_tps: float | None | Unset = UNSET
    """ Prompt tokens read per second. """
    decode_tps: float | None | Unset = UNSET
    """ Tokens written per second. """
    peak_ram_mb: float | None | Unset = UNSET
    """ The most memory that the turn used. """
    reason: None | str | Unset = UNSET
    """ Why the turn ended as it did. """
    message: None | str | Unset = UNSET
    """ Text that came with the turn. """
    validation: NeedleValidation | None | Unset = UNSET
    """ The engine's doubts about its calls. """
    suppressed_calls: list[NeedleCall] | None | Unset = UNSET
    """ Calls that version 3 made and then held back. """
    results: Any | Unset = UNSET
    """ What the tools returned during run(). Not always JSON. """
    additional_properties: dict[str, Any] = _attrs_field(init=False, factory=dict)

    __repr__ = describe

    def to_dict(self) -> dict[str, Any]:
        from ..models.needle_validation import NeedleValidation  # noqa: PLC0415

        type_ = self.type_

        success = self.success

        function_calls = []
        for function_calls_item_data in self.function_calls:
            function_calls_item = function_calls_item_data.to_dict()
            function_calls.append(function_calls_item)

        error = self.error

        error_code = self.error_code

        reasoning = self.reasoning

        confidence = self.confidence

        prefill_tps = self.prefill_tps

        decode_tps = self.decode_tps

        peak_ram_mb = self.peak_ram_mb

        reason = self.reason

        message = self.message

        validation: dict[str, Any] | None | Unset
        if isinstance(self.validation, Unset):
            validation = UNSET
        elif isinstance(self.validation, NeedleValidation):
            validation = self.validation.to_dict()
        else:
            validation = self.validation

        suppressed_calls: list[dict[str, Any]] | None | Unset
        if isinstance(self.suppressed_calls, Unset):
            suppressed_calls = UNSET
        elif isinstance(self.suppressed_calls, list):
            suppressed_calls = []
            for suppressed_calls_type_0_item_data in self.suppressed_calls:
                suppressed_calls_type_0_item = suppressed_calls_type_0_item_data.to_dict()
                suppressed_calls.append(suppressed_calls_type_0_item)

        else:
            suppressed_calls = self.suppressed_calls

        results = self.results

        field_dict: dict[str, Any] = {}
        field_dict.update(self.additional_properties)
        field_dict.update(
            {
                "type": type_,
                "success": success,
                "function_calls": function_calls,
            }
        )
        if error is not UNSET:
            field_dict["error"] = error
        if error_code is not UNSET:
            field_dict["error_code"] = error_code
        if reasoning is not UNSET:
            field_dict["reasoning"] = reasoning
        if confidence is not UNSET:
            field_dict["confidence"] = confidence
        if prefill_tps is not UNSET:
            field_dict["prefill_tps"] = prefill_tps
        if decode_tps is not UNSET:
            field_dict["decode_tps"] = decode_tps
        if peak_ram_mb is not UNSET:
            field_dict["peak_ram_mb"] = peak_ram_mb
        if reason is not UNSET:
            field_dict["reason"] = reason
        if message is not UNSET:
            field_dict["message"] = message
        if validation is not UNSET:
            field_dict["validation"] = validation
        if suppressed_calls is not UNSET:
            field_dict["suppressed_calls"] = suppressed_calls
        if results is not UNSET:
            field_dict["results"] = results

        return field_dict

    @classmethod
    def from_dict(cls: type[T], src_dict: Mapping[str, Any]) -> T:
        from ..models.needle_call import NeedleCall  # noqa: PLC0415
        from ..models.needle_validation import NeedleValidation  # noqa: PLC0415

        d = dict(src_dict)
        type_ = d.pop("type")

        success = d.pop("success")

        function_calls = []
        _function_calls = d.pop("function_calls")
        for function_calls_item_data in _function_calls:
            function_calls_item = NeedleCall.from_dict(function_calls_item_data)

            function_calls.append(function_calls_item)

        error = d.pop("error", UNSET)

        error_code = d.pop("error_code", UNSET)

        reasoning = d.pop("reasoning", UNSET)

        confidence = d.pop("confidence", UNSET)

        prefill_tps = d.pop("prefill_tps", UNSET)

        decode_tps = d.pop("decode_tps", UNSET)

        peak_ram_mb = d.pop("peak_ram_mb", UNSET)

        reason = d.pop("reason", UNSET)

        message = d.pop("message", UNSET)

        def _parse_validation(data: object) -> NeedleValidation | None | Unset:
            if data is None:
                return data
            if isinstance(data, Unset):
                return data
            try:
                if not isinstance(data, dict):
                    raise TypeError()
                validation_type_0 = NeedleValidation.from_dict(data)

                return validation_type_0
            except TypeError, ValueError, AttributeError, KeyError:
                pass
            return cast(NeedleValidation | None | Unset, data)

        validation = _parse_validation(d.pop("validation", UNSET))

        def _parse_suppressed_calls(data: object) -> list[NeedleCall] | None | Unset:
            if data is None:
                return data
            if isinstance(data, Unset):
                return data
            try:
                if not isinstance(data, list):
                    raise TypeError()
                suppressed_calls_type_0 = []
                _suppressed_calls_type_0 = data
                for suppressed_calls_type_0_item_data in _suppressed_calls_type_0:
                    suppressed_calls_type_0_item = NeedleCall.from_dict(
                        suppressed_calls_type_0_item_data
                    )

                    suppressed_calls_type_0.append(suppressed_calls_type_0_item)

                return suppressed_calls_type_0
            except TypeError, ValueError, AttributeError, KeyError:
                pass
            return cast(list[NeedleCall] | None | Unset, data)

        suppressed_calls = _parse_suppressed_calls(d.pop("suppressed_calls", UNSET))

        results = d.pop("results", UNSET)

        _ = cls(
            type_=type_,
            success=success,
            function_calls=function_calls,
            error=error,
            error_code=error_code,
            reasoning=reasoning,
            confidence=confidence,
            prefill_tps=prefill_tps,
            decode_tps=decode_tps,
            peak_ram_mb=peak_ram_mb,
            reason=reason,
            message=message,
            validation=validation,
            suppressed_calls=suppressed_calls,
            results=results,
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
