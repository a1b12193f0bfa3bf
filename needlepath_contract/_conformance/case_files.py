"""Read cases from a file, or from a list of mappings. All are checked before any is sent."""

import difflib
import glob
import inspect
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from needlepath_contract._client.sync import Client
from needlepath_contract._conformance.case_syntax import parse_cases
from needlepath_contract._conformance.cases import Case, CaseSource
from needlepath_contract._conformance.files import read_record, read_text
from needlepath_contract._contract.encoding import MAX_REQUEST_BYTES, encode
from needlepath_contract._contract.request import (
    budget_field,
    context_fields,
    task_field,
    to_json_value,
)
from needlepath_contract._contract.schema import Json, named_schema, request_schema
from needlepath_contract._contract.tokens import estimate_request_tokens
from needlepath_contract._text import json_type
from needlepath_contract.errors import NeedlepathError, UnusableInputError
from needlepath_generated.keywords import SelectFields

MOST_BYTES = 20_000_000

_OWN_KEYS = ("name", "files", "keep", "drop", "min_saving")
_REQUEST_FIELDS = SelectFields.__optional_keys__
_SELECT_KEYWORDS = {
    name
    for name, parameter in inspect.signature(Client.select).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
}


def load_cases(source: CaseSource) -> list[Case]:
    """The `files` of a case are found from the cases file's folder, or else the current one."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        origin, folder = str(path), path.parent
        entries = parse_cases(origin, read_text(path, MOST_BYTES))
    else:
        origin, folder = "cases", Path()
        entries = [source] if isinstance(source, Mapping) else list(source)
    if not entries:
        raise UnusableInputError(f"{origin}: there are no cases")

    fixtures = _Fixtures(folder)
    cases: dict[str, Case] = {}
    for number, entry in enumerate(entries, start=1):
        try:
            case = _read_case(entry, fixtures)
            if case.name in cases:
                raise UnusableInputError("an earlier case has the same name")
        except NeedlepathError as error:
            raise UnusableInputError(f"{origin}: {_which(number, entry)}: {error}") from None
        cases[case.name] = case
    return list(cases.values())


def _which(number: int, entry: Any) -> str:
    name = entry.get("name") if isinstance(entry, Mapping) else None
    return f"case {number} ({name})" if name and isinstance(name, str) else f"case {number}"


def _read_case(entry: Any, fixtures: "_Fixtures") -> Case:
    if not isinstance(entry, Mapping):
        raise UnusableInputError(f"expected a mapping with a name, found {json_type(entry)}")
    _check_keys(entry, {*_OWN_KEYS, *_SELECT_KEYWORDS, *_REQUEST_FIELDS})
    for key in ("name", "task", "budget"):
        if entry.get(key) is None:
            raise UnusableInputError(f"{key} is missing")
    name = _string("name", entry["name"]).strip()

    keep, drop = _strings("keep", entry.get("keep")), _strings("drop", entry.get("drop"))
    min_saving = _share(entry.get("min_saving"))
    if not keep and not drop and min_saving is None:
        raise UnusableInputError("it could never fail: give it keep, drop or min_saving")

    arguments = _arguments(entry, fixtures)
    return Case(
        name=name,
        arguments=arguments,
        keep=keep,
        drop=drop,
        min_saving=min_saving,
        tokens=estimate_request_tokens(_valid_request(arguments)),
    )


def _arguments(entry: Mapping[str, Any], fixtures: "_Fixtures") -> Json:
    """The keywords of `select`, with the context, task and budget as the request has them."""
    if entry.get("shadow"):
        raise UnusableInputError("shadow would have it judged on the original: remove it")
    given = [key for key in ("records", "text", "files") if entry.get(key) is not None]
    if len(given) != 1:
        raise UnusableInputError("give exactly one of records, text and files")

    arguments = {key: value for key, value in entry.items() if key not in _OWN_KEYS}
    if given == ["files"]:
        arguments["records"] = fixtures.records(_strings("files", entry["files"]))
    arguments |= context_fields(arguments.get("records"), arguments.get("text"))
    arguments["task"] = task_field(entry["task"])
    arguments["budget"] = budget_field(entry["budget"], operating_point="")

    # The service ignores a misspelt key in these, so the case would test something else.
    for key, schema_name in (("task", "TaskSpec"), ("budget", "BudgetSpec")):
        if isinstance(arguments[key], dict):
            _check_keys(arguments[key], named_schema("request", schema_name).fields, f" in {key}")
    return arguments


def _valid_request(arguments: Json) -> Json:
    """The request that `select` will make. Raises as it would, if that cannot be sent."""
    sent = ("records", "text", "task", "budget", "request_id", *_REQUEST_FIELDS)
    given = {key: arguments[key] for key in sent if arguments.get(key) is not None}
    request: Json = to_json_value(given)
    encode(request, request_schema(request), MAX_REQUEST_BYTES)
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


def _share(value: Any) -> float | None:
    if value is not None and (type(value) not in (int, float) or not 0 <= value <= 1):
        raise UnusableInputError("min_saving: expected a number from 0 to 1, such as 0.5 for half")
    return None if value is None else float(value)


class _Fixtures:
    """The files that cases name. Each is read once, however many cases use it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._records: dict[str, Json] = {}

    def records(self, patterns: list[str]) -> list[Json]:
        if not patterns:
            raise UnusableInputError("files: the list is empty")
        names = [name for pattern in patterns for name in self._names(pattern)]
        records = []
        characters = 0
        for name in dict.fromkeys(names):
            if name not in self._records:
                self._records[name] = read_record(self._folder / name, Path(name).as_posix())
            records.append(self._records[name])
            characters += len(records[-1]["text"])
            if characters > MAX_REQUEST_BYTES:
                raise UnusableInputError(f"files: over the limit of {MAX_REQUEST_BYTES:,} bytes")
        return records

    def _names(self, pattern: str) -> list[str]:
        if (self._folder / pattern).is_file():
            return [pattern]
        # Unlike Path.glob, this takes absolute patterns and leaves out hidden files, as shells do.
        found = glob.glob(pattern, root_dir=self._folder, recursive=True)  # noqa: PTH207
        names = sorted(name for name in found if (self._folder / name).is_file())
        if not names:
            raise UnusableInputError(f"files: {pattern} matches no file in {self._folder}")
        return names
