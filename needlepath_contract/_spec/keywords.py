"""The keywords that `select` and `report_outcome` take, written out as two TypedDicts."""

from typing import Any

from needlepath_contract._spec import names, walk
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.outline import Outline

# The client's methods have parameters of these names already.
_COMMON_PARAMETERS = {"self", "timeout", "extra_body"}
_SELECT_PARAMETERS = _COMMON_PARAMETERS | {
    "records",
    "text",
    "task",
    "budget",
    "request_id",
    "original",
    "operating_point",
    "shadow",
}
_OUTCOME_PARAMETERS = _COMMON_PARAMETERS | {"selection_id", "task_success", "context_sufficient"}

_PYTHON_TYPES = {
    "null": "None",
    "boolean": "bool",
    "integer": "int",
    "number": "float",
    "string": "str",
}

# This form of TypedDict takes any string as a key, and a field's name need not be an identifier.
_MODULE = '''\
"""The request fields that the client's methods take as keywords, under their wire names."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from . import models

SelectFields = TypedDict("SelectFields", {select}, total=False)

OutcomeFields = TypedDict("OutcomeFields", {outcomes}, total=False)
'''


def keywords_module(document: Json, routes: Json, outline: Outline) -> str:
    """The source code of `keywords.py`."""
    select_bodies = [walk.reference("ContextRequest"), walk.reference("SimpleTextContextRequest")]
    outcome_bodies = [routes["outcomes"]["body"]] if "outcomes" in routes else []
    return _MODULE.format(
        select=_annotations(document, select_bodies, _SELECT_PARAMETERS, outline),
        outcomes=_annotations(document, outcome_bodies, _OUTCOME_PARAMETERS, outline),
    )


def _annotations(document: Json, bodies: list[Any], taken: set[str], outline: Outline) -> str:
    """A dict display that gives the type of each field that a caller may send in `bodies`."""
    types: dict[str, list[str]] = {}
    for body in bodies:
        for name, schema in _fields(document, body).items():
            if name in taken or schema is False or walk.is_marked(document, schema, "readOnly"):
                continue
            types.setdefault(name, []).extend(_python_types(outline.shape(schema, name), outline))
    entries = [f"{name!r}: {_union(options)}," for name, options in types.items()]
    return "{" + "".join(entries) + "}"


def _fields(document: Json, body: Any) -> Json:
    """The properties of an object, or of any object in a union."""
    body = walk.deref(document, body)
    if not isinstance(body, dict):
        return {}
    fields: Json = {}
    for schema in [*body.get("anyOf", []), body]:
        schema = walk.deref(document, schema)
        if isinstance(schema, dict):
            fields.update(schema.get("properties", {}))
    return fields


def _python_types(shape: Json, outline: Outline) -> list[str]:
    """The annotation of each alternative that an outline's shape allows."""
    if "anyOf" in shape:
        return [name for option in shape["anyOf"] for name in _python_types(option, outline)]
    if "items" in shape:
        items = _python_types(shape["items"], outline)
        # A list of one type is not a list of a union, but it is a sequence of one.
        container = "list" if len(items) == 1 else "Sequence"
        return [f"{container}[{_union(items)}]"]
    name = walk.ref_name(shape)
    if not name:
        return [_PYTHON_TYPES.get(shape.get("type", ""), "Any")]
    values = outline.classes[name].get("enum")
    if values:
        return [f"Literal{values!r}"]
    return [f"models.{names.in_python(name)}", "Mapping[str, Any]"]


def _union(options: list[str]) -> str:
    none_last = sorted(dict.fromkeys(options), key=lambda option: option == "None")
    return " | ".join(none_last)
