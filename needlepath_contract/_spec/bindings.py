"""Run openapi-python-client on an open spec. A warning is an error."""

import contextlib
import io
from pathlib import Path
from unittest import mock

import openapi_python_client as generator
from openapi_python_client import strings
from openapi_python_client.config import Config, ConfigFile, MetaType
from openapi_python_client.parser.openapi import GeneratorData
from openapi_python_client.schema.untrusted_string import UntrustedString

from needlepath_contract._spec import templates
from needlepath_contract._spec.keywords import keywords_module
from needlepath_contract._spec.load import Json
from needlepath_contract._spec.outline import TAKEN, Outline
from needlepath_contract.errors import UnusableInputError


def write_bindings(document: Json, routes: Json, target: Path, scratch: Path) -> None:
    settings = ConfigFile(post_hooks=[], literal_enums=True, package_name_override=target.name)
    config = Config.from_sources(settings, MetaType.NONE, scratch, "utf-8", True, target)
    with (
        mock.patch.object(strings, "RESERVED_WORDS", strings.RESERVED_WORDS | TAKEN),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        outline = Outline(document)
        keywords = keywords_module(document, routes, outline)
        # Without this, the parser's messages give an object's address in place of a name.
        with mock.patch.object(UntrustedString, "__str__", UntrustedString.get_untrusted_value):
            data = GeneratorData.from_dict(outline.document, config=config)
        if isinstance(data, GeneratorData):
            patched = templates.write(scratch / "templates")
            project = generator.Project(openapi=data, config=config, custom_template_path=patched)
            project.env.filters["in_double_quote_literal"] = lambda text: (
                strings.in_double_quote_literal(outline.wire_names.get(text) or text)
            )
            problems = project.build()
        else:
            problems = [data]
    if problems:
        lines = (" ".join(f"{p.header} {p.detail or ''}".split()) for p in problems)
        raise UnusableInputError("openapi-python-client gave up:\n  " + "\n  ".join(lines))
    (target / "keywords.py").write_text(keywords, "utf-8")
