"""The text of a cases file as data. Its content says whether it is JSON, JSON Lines or YAML."""

import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from needlepath_contract._spec.load import MAX_VALUES, BoundedConstructor, ExpandsTooFarError
from needlepath_contract.errors import UnusableInputError

_START_OF_JSON_LINES = re.compile(r'\s*\{\s*".*\}\s*\n\s*\{')


def parse_cases(origin: str, text: str) -> list[Any]:
    """The entries of a file. Each of its documents or lines is one entry, or a list of them."""
    try:
        documents = _documents(origin, text.replace("\r", "\n"))
    except (RecursionError, ExpandsTooFarError):
        problem = f"nested too deeply, or over {MAX_VALUES:,} values with its aliases written out"
        raise UnusableInputError(f"{origin}: {problem}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise UnusableInputError(f"{origin}{_explain(error)}") from None

    entries = []
    for document in documents:
        if isinstance(document, list):
            entries += document
        elif document is not None:
            entries.append(document)
    return entries


def _documents(origin: str, text: str) -> list[Any]:
    try:
        return [_parse_json(text)]
    except json.JSONDecodeError:
        if _START_OF_JSON_LINES.match(text):
            return _json_lines(origin, text)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = BoundedConstructor
    return list(yaml.load_all(text))


def _json_lines(origin: str, text: str) -> list[Any]:
    documents = []
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            documents += [_parse_json(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise UnusableInputError(f"{origin}, line {number}: not JSON ({error.msg})") from None
    return documents


def _parse_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A second `keep` would otherwise replace the first without a word."""
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"found duplicate key {json.dumps(key[:80])}")
        mapping[key] = value
    return mapping


def _explain(error: Exception) -> str:
    """The place and the problem, but not the snippet or the value, which may be record text."""
    mark = getattr(error, "problem_mark", None)
    place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
    problem = str(getattr(error, "problem", None) or error)
    first_line, _, _ = problem.partition("\n")
    return f"{place}: not valid YAML or JSON ({first_line.partition(' with value')[0][:200]})"
