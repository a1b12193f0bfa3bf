"""The body of `report_outcome`, and the id of the selection that it is about."""

import re
from collections.abc import Mapping
from typing import Any

from needlepath_contract._contract.redaction import holds_key
from needlepath_contract._contract.request import add_extra_body, check_keywords, to_json_value
from needlepath_contract._contract.schema import Json
from needlepath_contract.errors import InvalidRequestError
from needlepath_generated.keywords import OutcomeFields

_SELECTION_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_VERDICTS = ("task_success", "context_sufficient")
_KEYWORDS = OutcomeFields.__optional_keys__ | frozenset(_VERDICTS)


def selection_id_in(headers: Mapping[str, str], api_key: str) -> str | None:
    """The service's name for a selection, if it gave one that is fit to log and to send back."""
    name = headers.get("x-needlepath-selection-id", "").strip()
    return name if _SELECTION_ID.fullmatch(name) and not holds_key(name, api_key) else None


def outcome_report(
    selection_id: Any, fields: Mapping[str, Any], extra_body: Any, api_key: str
) -> Json:
    check_keywords("report_outcome", fields, _KEYWORDS)
    given = {name: value for name, value in fields.items() if value is not None}
    if given.keys().isdisjoint(_VERDICTS):
        raise InvalidRequestError("give task_success, context_sufficient or both")
    if isinstance(selection_id, str) and holds_key(selection_id, api_key):
        raise InvalidRequestError("selection_id holds the API key")
    body: Json = to_json_value({"selection_id": selection_id, **given})
    add_extra_body(body, extra_body, reserved=_VERDICTS)
    return body
