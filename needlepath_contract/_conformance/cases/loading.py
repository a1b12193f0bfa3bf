"""Read cases from a file, or from a list of mappings. All are checked before any is sent."""

import difflib
import glob
import inspect
import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from ruamel.yaml.error import YAMLError

from needlepath_contract._client.sync import Client
from needlepath_contract._conformance import files
from needlepath_contract._conformance.cases.running import Case, CaseSource
from needlepath_contract._conformance.report.model import CASE_PREFIX
from needlepath_contract._contract import request as fields
from needlepath_contract._contract.original import default_original
from needlepath_contract._contract.schema import Json, named_schema, request_schema
from needlepath_contract._contract.tokens import estimate_request_tokens
from needlepath_contract._http.target import environment
from needlepath_contract._spec.load import read_yaml
from needlepath_contract._text import hide_key, json_type
from needlepath_contract.errors import NeedlepathError, UnusableInputError
from needlepath_generated.keywords import SelectFields

_MOST_BYTES = 20_000_000
_JSON_LINES = re.compile(r"\s*\{.*\}\s*\n\{")
_OWN_KEYS = ("name", "files", "keep", "drop", "min_saving")
_REQUEST_FIELDS = {"request_id", "task", "budget", *SelectFields.__optional_keys__}
_SELECT_KEYWORDS = set(inspect.getfullargspec(Client.select).kwonlyargs)


def load_cases(source: CaseSource, budget: int | None = None) -> list[Case]:
    """The `files` of a case are found from the cases file's folder, or else the current one.

    `budget` is for cases that have none.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        origin, folder = str(path), path.parent
        entries = _parse(origin, files.read_text(path, _MOST_BYTES))
    else:
        origin, folder = "cases", Path()
        entries = [source] if isinstance(source, Mapping) else list(source)
    if not entries:
        raise UnusableInputError(f"{origin}: there are no cases")

    read_files = cache(partial(_read_files, folder))
    cases: dict[str, Case] = {}
    for number, entry in enumerate(entries, start=1):
        try:
            case = _read_case(entry, read_files, budget)
            if case.id in cases:
                raise UnusableInputError("an earlier case has the same name")
        except NeedlepathError as error:
            name = f" ({entry['name']})" if isinstance(entry, Mapping) and "name" in entry else ""
            raise UnusableInputError(f"{origin}: case {number}{name}: {error}") from None
        cases[case.id] = case
    return list(cases.values())


def _read_case(entry: Any, read_files: Callable[..., list[Json]], budget: int | None) -> Case:
    if not isinstance(entry, Mapping):
        raise UnusableInputError(f"expected a mapping with a name, found {json_type(entry)}")
    _check_keys(entry, {*_OWN_KEYS, *_SELECT_KEYWORDS, *_REQUEST_FIELDS})
    entry = {"budget": budget, **entry}
    for key in ("name", "task", "budget"):
        if entry.get(key) is None:
            raise UnusableInputError(f"{key} is missing")
    if entry.get("shadow"):
        raise UnusableInputError("shadow would have it judged on the original: remove it")

    keep, drop = _strings("keep", entry.get("keep")), _strings("drop", entry.get("drop"))
    min_saving = entry.get("min_saving")
    if not keep and not drop and min_saving is None:
        raise UnusableInputError("it could never fail: give it keep, drop or min_saving")
    if min_saving is not None and not (type(min_saving) in (int, float) and 0 <= min_saving <= 1):
        raise UnusableInputError("min_saving: expected a number from 0 to 1, such as 0.5 for half")

    request = _request(entry, read_files)
    inputs = [default_original(request) or "", str(entry.get("original") or "")]
    for text in drop:
        if not any(text in each for each in inputs):
            shown = hide_key(text, environment("api_key"))
            raise UnusableInputError(f'drop: "{shown}" is not in its input, so it could never fail')
    others = _SELECT_KEYWORDS - {*request, "operating_point", "records", "text"}
    return Case(
        id=CASE_PREFIX + _string("name", entry["name"]).strip(),
        request=request,
        keywords={key: entry[key] for key in others if key in entry},
        keep=keep,
        drop=drop,
        min_saving=min_saving,
        tokens=estimate_request_tokens(request),
    )


def _request(entry: Mapping[str, Any], read_files: Callable[..., list[Json]]) -> Json:
    """The request that `select` will make. Raises as it would, if that cannot be sent."""
    paths, records = _strings("files", entry.get("files")), entry.get("records")
    if bool(paths) + (records is not None) + (entry.get("text") is not None) != 1:
        raise UnusableInputError("give exactly one of records, text and files")

    given = [key for key in sorted(_REQUEST_FIELDS) if entry.get(key) is not None]
    request = {key: fields.to_json_value(entry[key]) for key in given}
    request |= fields.context_fields(read_files(*paths) if paths else records, entry.get("text"))
    request["task"] = fields.task_field(entry["task"])
    request["budget"] = fields.budget_field(entry["budget"], entry.get("operating_point") or "")

    # The service ignores a misspelt key in these, so the case would test something else.
    for key, schema_name in (("task", "TaskSpec"), ("budget", "BudgetSpec")):
        if isinstance(request[key], dict):
            _check_keys(request[key], named_schema("request", schema_name).fields, f" in {key}")
    fields.encode(request, request_schema(request), fields.MAX_REQUEST_BYTES)
    return request


def _check_keys(mapping: Mapping[Any, Any], allowed: Collection[str], place: str = "") -> None:
    for key in mapping:
        if key not in allowed:
            alike = difflib.get_close_matches(str(key), allowed, n=1)
            advice = f"; did you mean {alike[0]}?" if alike else ""
            raise UnusableInputError(f"unknown key {json.dumps(str(key)[:80])}{place}{advice}")


def _string(key: str, value: Any) -> str:
    # YAML reads 418.50 as 418.5 and 007 as 7, so a number cannot be turned back into its text.
    if not isinstance(value, str):
        found = json_type(value)
        raise UnusableInputError(f"{key}: expected a string, found {found}; put it in quotes")
    if not value.strip():
        raise UnusableInputError(f"{key}: expected some text, found a blank string")
    return value


def _strings(key: str, value: Any) -> list[str]:
    """A list of strings, or one by itself."""
    if value is None:
        return []
    items = value if isinstance(value, list | tuple) else [value]
    texts = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]
    return [_string(key, text) for text in texts]


def _read_files(folder: Path, *patterns: str) -> list[Json]:
    """One record for each file that the paths or globs name."""
    sizes: dict[str, int] = {}
    for pattern in patterns:
        # Unlike Path.glob, this takes absolute patterns and leaves out hidden files, as shells do.
        found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        found = [pattern] if (folder / pattern).is_file() else sorted(found)
        found = [name for name in found if (folder / name).is_file()]
        if not found:
            raise UnusableInputError(f"files: {pattern} matches no file in {folder}")
        sizes |= {name: (folder / name).stat().st_size for name in found}
    if sum(sizes.values()) > files.MOST_RECORD_BYTES:
        raise UnusableInputError(f"files: over the limit of {fields.MAX_REQUEST_BYTES:,} bytes")
    return [files.read_record(folder / name, Path(name).as_posix()) for name in sizes]


def _parse(origin: str, text: str) -> list[Any]:
    """The entries of JSON, JSON Lines or YAML. Each document is one entry, or a list of them."""
    try:
        documents = _documents(text.replace("\r", "\n"))
    except RecursionError:
        raise UnusableInputError(f"{origin}: nested too deeply") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise UnusableInputError(f"{origin}{_explain(error)}") from None
    lists = [each if isinstance(each, list) else [each] for each in documents if each is not None]
    return [entry for entries in lists for entry in entries]


def _documents(text: str) -> list[Any]:
    """JSON is tried first, since the YAML parser is far slower and does not read JSON Lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    try:
        return [document for _, document in files.json_values(text, decoder)]
    except json.JSONDecodeError:
        if _JSON_LINES.match(text):
            raise
    return read_yaml(text)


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
    line = mark.line + 1 if mark else getattr(error, "lineno", None)
    problem = str(getattr(error, "problem", None) or error).partition("\n")[0]
    place = f", line {line}" if line else ""
    return f"{place}: not JSON or YAML ({problem.partition(' with value')[0][:200]})"
