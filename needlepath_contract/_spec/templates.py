"""The generator's own templates, edited so that the bindings leak nothing and always time out."""

from importlib.resources import files
from pathlib import Path

from needlepath_contract.errors import UnusableInputError

_UNSET = """class Unset:
    def __reduce__(self) -> str:
        return "UNSET"

    def __repr__(self) -> str:
        return "UNSET"

"""

_DESCRIBE = '''UNSET: Unset = Unset()

_LABELS = ("id", "kind", "label", "mode", "operating_point")


def describe(model: Any) -> str:
    """A repr for models. It gives text by length alone, since text may be a caller's records."""
    parts = []
    for name in fields_dict(type(model)):
        value = getattr(model, name)
        if value is UNSET or (name == "additional_properties" and not value):
            continue
        if value is None or isinstance(value, (int, float)) or has(type(value)):
            parts.append(f"{name}={value!r}")
        elif isinstance(value, str) and name in _LABELS:
            parts.append(f"{name}={value[:64]!r}")
        else:
            size = f" of {len(value)}" if isinstance(value, Sized) else ""
            parts.append(f"{name}=<{type(value).__name__}{size}>")
    return f"{type(model).__name__}({', '.join(parts)})"

'''

_PARSE_ERRORS_LENIENTLY = """    try:
        parsed = _parse_response(client=client, response=response)
    except (ValueError, KeyError, TypeError):
        if response.is_success:
            raise
        parsed = None  # A gateway's error page is not the documented body.
    return Response(
        status_code=response.status_code,"""

_CONVERTS = "property.get_type_string() != property.get_type_string(json=True)"
_ENCODES = f"{_CONVERTS} and 'literal_enum' not in property.template"
_COPY_EXTRAS = "if self.additional_properties:\n    field_dict.update(self.additional_properties)"
_REQUIRED = """\
    {% for property in model.required_properties + model.optional_properties %}
    {% if property.required %}
    "{{ property.name | in_double_quote_literal }}": {{ property.python_name }},
    {% endif %}
    {% endfor %}
"""
_SET_REQUIRED = """\
{% for property in model.required_properties %}
field_dict["{{ property.name | in_double_quote_literal }}"] = {{ property.python_name }}
{% endfor %}
"""

_EDITS = {
    "types.py.jinja": [
        ("from attrs import define", "from attrs import define, field, fields_dict, has"),
        (
            "from http import HTTPStatus",
            "from collections.abc import Sized\nfrom typing import Any",
        ),
        ("class Unset:\n", _UNSET),
        ("UNSET: Unset = Unset()\n", _DESCRIBE),
        ("status_code: HTTPStatus", "status_code: int"),
        ("content: bytes", "content: bytes = field(repr=False)"),
        (
            "headers: MutableMapping[str, str]",
            "headers: MutableMapping[str, str] = field(repr=False)",
        ),
    ],
    "model.py.jinja": [
        ("from __future__", '# mypy: disable-error-code="redundant-cast"\nfrom __future__'),
        ("import UNSET, Unset", "import UNSET, Unset, describe"),
        ("@_attrs_define\n", "@_attrs_define(repr=False)\n"),
        ("    def to_dict(", "    __repr__ = describe\n\n    def to_dict("),
        ("{% set module_name = model.class_info.module_name %}", "{% set module_name = '_' %}"),
        # A value that is JSON already needs no conversion. Skipping it makes models much faster.
        ("if prop_template.transform -%}", f"if prop_template.transform and {_ENCODES} -%}}"),
        ("field_dict.update(self.additional_properties)", _COPY_EXTRAS),
        ("field_dict.update({\n" + _REQUIRED + "})\n", _SET_REQUIRED),
        ("{% if prop_template.construct %}", f"{{% if prop_template.construct and {_CONVERTS} %}}"),
    ],
    "client.py.jinja": [
        ('type="str", default="",', 'type="str", default="field(repr=False)",'),
        ("field(factory=dict, kw_only=True,", "field(factory=dict, repr=False, kw_only=True,"),
        ("field(default=None, kw_only=True,", "field(default=httpx.Timeout(10.0), kw_only=True,"),
    ],
    "errors.py.jinja": [(r"\n\nResponse content:\n{content.decode(errors='ignore')}", "")],
    "endpoint_module.py.jinja": [
        (
            "    return Response(\n        status_code=HTTPStatus(response.status_code),",
            _PARSE_ERRORS_LENIENTLY,
        ),
        ("parsed=_parse_response(client=client, response=response)", "parsed=parsed"),
    ],
}


def write(folder: Path) -> Path:
    folder.mkdir()
    for name, edits in _EDITS.items():
        text = (files("openapi_python_client") / "templates" / name).read_text("utf-8")
        for old, new in edits:
            if old not in text:
                raise UnusableInputError(
                    f"the template {name} has changed: install the pinned openapi-python-client"
                )
            text = text.replace(old, new)
        (folder / name).write_text(text, "utf-8")
    return folder
