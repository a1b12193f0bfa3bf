"""Run openapi-python-client on an outline, with our templates. A warning is an error.

A file in `templates/` takes the place of the generator's template of the same name, and can reach
that one under `stock/`.
"""

import contextlib
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
from jinja2 import ChoiceLoader, PackageLoader, PrefixLoader
from openapi_python_client import Project
from openapi_python_client.config import Config, ConfigFile, MetaType
from openapi_python_client.parser.errors import GeneratorError
from openapi_python_client.parser.openapi import Endpoint, GeneratorData
from openapi_python_client.schema.untrusted_string import UntrustedString

from needlepath_contract._spec import names
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.outline import Outline
from needlepath_contract.errors import UnusableInputError

_TEMPLATES = Path(__file__).parent / "templates"
# Some of the generator's messages give an object's address where they mean a name.
_ADDRESS = re.compile(r"<\S+ object at \w+>")


def write_bindings(outline: Outline, target: Path) -> None:
    settings = ConfigFile(post_hooks=[], literal_enums=True, package_name_override=target.name)
    config = Config.from_sources(settings, MetaType.NONE, target.parent, "utf-8", True, target)
    project = Project(
        openapi=_read(outline, config), config=config, custom_template_path=_TEMPLATES
    )

    stock = PrefixLoader({"stock": PackageLoader("openapi_python_client")})
    assert project.env.loader is not None
    project.env.loader = ChoiceLoader([project.env.loader, stock])
    project.env.filters.update(
        literal=ascii,
        as_required=lambda item: attrs.evolve(item, required=True),
        in_parsing_order=lambda members: _in_parsing_order(members, outline),
    )
    project.env.tests.update(holding_models=_holds_models)
    project.env.globals.update(wire_names=outline.wire_names, listed_values=outline.listed_values)

    with contextlib.redirect_stdout(io.StringIO()):
        problems = project.build()
    if problems:
        raise _refusal(problems)


def _read(outline: Outline, config: Config) -> GeneratorData:
    """Have the generator read the models and the routes.

    It reads them apart, because for each route it copies every model that the route leads to, by
    recursion. A route needs only their names.
    """
    data = _parse(outline.title, {}, outline.classes, config)
    for model in data.models:
        for field in [*(model.required_properties or []), *(model.optional_properties or [])]:
            field.set_python_name(field.name, config, skip_snake_case=True)

    stubs = {}
    for name, schema in outline.classes.items():
        is_model = schema["type"] == "object"
        stubs[name] = {"type": "object", "properties": {}} if is_model else schema
    routes = _parse(outline.title, outline.paths, stubs, config)
    data.endpoint_collections_by_tag = routes.endpoint_collections_by_tag
    for collection in routes.endpoint_collections_by_tag.values():
        for endpoint in collection.endpoints:
            _rename_parameters(endpoint, config)
    return data


def _parse(title: str, paths: Json, classes: Json, config: Config) -> GeneratorData:
    document = {
        "openapi": "3.1.0",
        "info": {"title": title, "version": "1"},
        "paths": paths,
        "components": {"schemas": classes},
    }
    data = GeneratorData.from_dict(document, config=config)
    if isinstance(data, GeneratorError):
        raise _refusal([data])
    return data


def _rename_parameters(endpoint: Endpoint, config: Config) -> None:
    """Keep the parameters of a route apart from the variables in its functions."""
    for _, parameter in endpoint.iter_all_parameters():
        name = parameter.python_name
        if name in names.IN_ROUTES:
            parameter.set_python_name(UntrustedString(f"{name}_"), config, skip_snake_case=True)
            path = endpoint.path.get_untrusted_value()
            endpoint.path = UntrustedString(path.replace(f"{{{name}}}", f"{{{name}_}}"))


def _holds_models(field: Any) -> bool:
    """Whether a field needs converting on its way to JSON."""
    return bool(field.get_lazy_imports(prefix=""))


@attrs.frozen
class _Member:
    """One member of a union, as the template tries it."""

    property: Any
    tags: list[tuple[str, list[Any]]]
    is_for_unknown_tags: bool


def _in_parsing_order(properties: list[Any], outline: Outline) -> list[_Member]:
    """The members that a tag names come first, and those for unknown tags last."""
    class_names = [item.get_base_type_string().as_unembedded_code() for item in properties]
    unions = [outline.tags[name] for name in class_names if name in outline.tags]
    members = []
    for item, name in zip(properties, class_names, strict=True):
        tags = [union[name] for union in unions if name in union]
        members.append(_Member(item, tags, name in outline.tags))
    return sorted(members, key=lambda member: (not member.tags, member.is_for_unknown_tags))


def _refusal(problems: Sequence[GeneratorError]) -> UnusableInputError:
    lines = ["openapi-python-client gave up:"]
    for problem in problems:
        text = _ADDRESS.sub("...", f"{problem.header} {problem.detail or ''}")
        lines.append("  " + " ".join(text.split()))
    return UnusableInputError("\n".join(lines))
