"""Write the Python code: openapi-python-client's, from an outline, and our `keywords.py`."""

import contextlib
import io
import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import attrs
from jinja2 import ChoiceLoader, DictLoader
from openapi_python_client import Project
from openapi_python_client.config import Config, ConfigFile, MetaType
from openapi_python_client.parser.errors import GeneratorError
from openapi_python_client.parser.openapi import GeneratorData
from openapi_python_client.schema.untrusted_string import UntrustedString

from needlepath_contract._spec import walk
from needlepath_contract._spec.generate.bundle import SELECT_BODIES, outcomes_body
from needlepath_contract._spec.generate.outline import IN_MODELS, Outline, in_python
from needlepath_contract._spec.load import Json
from needlepath_contract.errors import UnusableInputError

_TEMPLATES = Path(__file__).parent / "templates"
_IN_ROUTES = IN_MODELS | {"body", "cookies", "headers", "kwargs", "params", "quote", "response"}
_SCALARS = {"null": "None", "boolean": "bool", "integer": "int", "number": "float", "string": "str"}
# The client's methods have parameters of these names already.
_SELECT_PARAMETERS = "records text task budget request_id original operating_point shadow ceiling"
_OUTCOME_PARAMETERS = "selection_id task_success context_sufficient"
# This form of TypedDict takes any string as a key, and a field's name need not be an identifier.
_KEYWORDS = '''\
"""The request fields that the client's methods take as keywords, under their wire names."""
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict
from . import models
SelectFields = TypedDict("SelectFields", {{ {} }}, total=False)\n
OutcomeFields = TypedDict("OutcomeFields", {{ {} }}, total=False)
'''


def write_bindings(document: Json, package: Path) -> list[str]:
    """Write the code for an open document, and return the places that are left untyped."""
    outline = Outline(document)
    select = _keywords(document, outline, map(walk.reference, SELECT_BODIES), _SELECT_PARAMETERS)
    outcomes = _keywords(document, outline, [outcomes_body(document)], _OUTCOME_PARAMETERS)

    settings = ConfigFile(post_hooks=[], literal_enums=True, docstrings_on_attributes=True)
    config = Config.from_sources(settings, MetaType.NONE, package.parent, "utf-8", True, package)
    project = Project(
        openapi=_parse(outline, config), config=config, custom_template_path=_TEMPLATES
    )
    assert project.env.loader is not None
    project.env.loader = ChoiceLoader([DictLoader(_edited_templates()), project.env.loader])
    named = document["components"]["schemas"].values()
    listed = [
        it for root in named for _, part in walk.descend(root, "") for it in walk.values(part)
    ]
    project.env.globals.update(
        listed_values=ascii(sorted({value for value in listed if isinstance(value, str)})),
        as_required=lambda body: attrs.evolve(body, required=True),
        has_other_tag=lambda union, member: _has_other_tag(outline, union, member),
    )
    with contextlib.redirect_stdout(io.StringIO()):
        if problems := project.build():
            raise _refusal(problems)
    (package / "keywords.py").write_text(_KEYWORDS.format(select, outcomes), "utf-8")
    return list(dict.fromkeys(outline.untyped))


def _edited_templates() -> dict[str, str]:
    templates = {}
    for name, edits in tomllib.loads((_TEMPLATES / "edits.toml").read_text("utf-8")).items():
        text = (files("openapi_python_client") / "templates" / name).read_text("utf-8")
        for stock, ours in edits.items():
            if stock not in text:
                raise UnusableInputError("openapi-python-client is not the pinned version")
            text = text.replace(stock, ours)
        templates[name] = text
    return templates


def _parse(outline: Outline, config: Config) -> GeneratorData:
    """Have the generator read the outline, and settle the names that it would get wrong."""

    def read(paths: Json, classes: Json) -> GeneratorData:
        head = {"openapi": "3.1.0", "info": {"title": "Needlepath", "version": "1"}}
        data = GeneratorData.from_dict(
            head | {"paths": paths, "components": {"schemas": classes}}, config=config
        )
        if isinstance(data, GeneratorError):
            raise _refusal([data])
        return data

    data = read({}, outline.classes)
    for model in data.models:
        for field in [*(model.required_properties or []), *(model.optional_properties or [])]:
            field.set_python_name(field.name, config, skip_snake_case=True)
            key, description = outline.fields[model.class_info.name][field.python_name]
            field.name, field.description = UntrustedString(key), UntrustedString(description)

    # For each route it copies, by recursion, every model that the route leads to. Names will do.
    stubs = {
        name: it if "enum" in it else {"type": "object"} for name, it in outline.classes.items()
    }
    data.endpoint_collections_by_tag = read(outline.paths, stubs).endpoint_collections_by_tag
    for collection in data.endpoint_collections_by_tag.values():
        for endpoint in collection.endpoints:
            for _, parameter in endpoint.iter_all_parameters():
                if (name := parameter.python_name) in _IN_ROUTES:
                    parameter.set_python_name(UntrustedString(f"{name}_"), config, True)
                    path = endpoint.path.get_untrusted_value()
                    endpoint.path = UntrustedString(path.replace(f"{{{name}}}", f"{{{name}_}}"))
    return data


def _has_other_tag(outline: Outline, union: Any, member: Any) -> str:
    """Code, ending in `or`, that is true if `data` has a tag which is not this member's."""
    name, *names = [
        it.get_base_type_string().as_unembedded_code() for it in [member, *union.inner_properties]
    ]
    tags = next((outline.tags[it][name] for it in names if name in outline.tags.get(it, {})), {})
    tests = [
        f"data.get({key!a}, {values[0]!a}) not in {values!a} or " for key, values in tags.items()
    ]
    return "not isinstance(data, dict) or " + "".join(tests) if tests else ""


def _refusal(problems: Sequence[GeneratorError]) -> UnusableInputError:
    # Some of its messages give an object's address where they mean a name.
    lines = [
        re.sub(r"<\S+ object at \w+>|\s+", " ", f"{it.header} {it.detail or ''}") for it in problems
    ]
    return UnusableInputError("\n  ".join(["openapi-python-client gave up:", *lines]))


def _keywords(document: Json, outline: Outline, bodies: Any, parameters: str) -> str:
    """The items of a dict display, with the type of each field that a caller may send."""
    taken = ["self", "timeout", "extra_body", *parameters.split()]
    types: dict[str, list[str]] = {}
    for branch in [
        it for body in bodies for it in walk.branches(document, body, split_objects=False)
    ]:
        for name, field in walk.without(branch.fields, *taken).items():
            if (
                not walk.all_notes(document, field).get("readOnly")
                and walk.rules(field) != walk.NOTHING
            ):
                types.setdefault(name, []).extend(_annotations(outline.shape(field, name), outline))
    return "".join(f"{name!a}: {' | '.join(dict.fromkeys(types[name]))}," for name in types)


def _annotations(shape: Json, outline: Outline) -> list[str]:
    """The annotation of each alternative that a shape allows."""
    if "anyOf" in shape:
        return [name for option in shape["anyOf"] for name in _annotations(option, outline)]
    if "items" in shape:
        items = _annotations(shape["items"], outline)
        # A list of one type is not a list of a union, but it is a sequence of one.
        return [f"{'list' if len(items) == 1 else 'Sequence'}[{' | '.join(items)}]"]
    if "$ref" not in shape:
        return [_SCALARS.get(shape.get("type", ""), "Any")]
    if values := outline.classes[walk.ref_name(shape)].get("enum"):
        return [f"Literal{values!a}"]
    return [f"models.{in_python(walk.ref_name(shape))}", "Mapping[str, Any]"]
