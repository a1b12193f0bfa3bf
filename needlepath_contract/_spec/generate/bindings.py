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
    select_body = {"anyOf": [walk.reference(name) for name in SELECT_BODIES]}
    select = _keywords(document, outline, select_body, _SELECT_PARAMETERS)
    outcomes = _keywords(document, outline, outcomes_body(document), _OUTCOME_PARAMETERS)

    settings = ConfigFile(post_hooks=[], literal_enums=True, docstrings_on_attributes=True)
    config = Config.from_sources(settings, MetaType.NONE, package.parent, "utf-8", True, package)
    project = Project(openapi=_parse(outline, config), config=config)
    assert project.env.loader is not None
    project.env.loader = ChoiceLoader([DictLoader(_templates()), project.env.loader])
    listed = [value for _, it, _ in walk.all_schemas(document) for value in walk.values(it)]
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


def _templates() -> dict[str, str]:
    """The generator's templates with our edits, and the two pieces that those include."""
    templates = {path.name: path.read_text("utf-8") for path in _TEMPLATES.glob("*.jinja")}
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
        document: Json = {"openapi": "3.1.0", "info": {"title": "Needlepath", "version": "1"}}
        document |= {"paths": paths, "components": {"schemas": classes}}
        data = GeneratorData.from_dict(document, config=config)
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
    models = [name for name, shape in outline.classes.items() if shape["type"] == "object"]
    stubs = outline.classes | {name: {"type": "object"} for name in models}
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
    tags: Json = {}
    for sibling in union.inner_properties:  # One of them is the union's class for unknown tags.
        tags |= outline.tags.get(_class_of(sibling), {}).get(_class_of(member), {})
    tests = [f"data.get({key!a}, {tags[key][0]!a}) not in {tags[key]!a} or " for key in tags]
    return "not isinstance(data, dict) or " + "".join(tests) if tests else ""


def _class_of(member: Any) -> str:
    return str(member.get_base_type_string().as_unembedded_code())


def _refusal(problems: Sequence[GeneratorError]) -> UnusableInputError:
    lines = [" ".join(f"{problem.header} {problem.detail or ''}".split()) for problem in problems]
    message = "\n  ".join(["openapi-python-client gave up:", *lines])
    # Some of its messages give an object's address where they mean a name.
    return UnusableInputError(re.sub(r"<\S+ object at \w+>", "...", message))


def _keywords(document: Json, outline: Outline, body: Json, parameters: str) -> str:
    """The items of a dict display, with the type of each field that a caller may send."""
    taken = ["self", "timeout", "extra_body", *parameters.split()]
    types: dict[str, list[str]] = {}
    for branch in walk.branches(document, body, split_rules=False):
        for name, field in walk.without(branch.fields, *taken).items():
            is_read_only = walk.all_notes(document, field).get("readOnly")
            if not is_read_only and walk.rules(field) != walk.NOTHING:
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
