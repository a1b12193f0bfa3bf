"""Read recorded runs, and make a run the same in every message format.

The formats divide one conversation differently: Anthropic puts several tool results in a message,
and Responses makes several items of one reply. So a run is measured in *parts*. A part is a tool
result, a text from the user or the system, or all that the model wrote in one turn.
"""

import gzip
import io
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from needlepath_contract._agents import history
from needlepath_contract._agents.question import json_text, read_json, values_in
from needlepath_contract._conformance.files import open_input
from needlepath_contract._contract.tokens import estimate_tokens
from needlepath_contract._replay.values import Index, Value, find_values
from needlepath_contract.errors import UnusableInputError

MAX_LINE_CHARACTERS = 32_000_000
_TOKENS_AROUND_A_PART = 4
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def part_size(*texts: str) -> int:
    return _TOKENS_AROUND_A_PART + sum(map(estimate_tokens, texts))


class Run:
    """One run, up to the model's last turn. What follows that was never in a prompt."""

    def __init__(self, where: str, line: dict[str, Any]) -> None:
        self.where = where
        self.kind = str(line.get("kind") or "")
        # Anthropic and Responses keep the system prompt beside the messages.
        system = {"role": "system", "content": line.get("system") or line.get("instructions")}
        self.messages = [system, *line["messages"]]
        while self.messages and not history.is_from_model(self.messages[-1]):
            self.messages.pop()

        self.sizes: list[int] = []
        """The tokens of each part. A part's position is its index here."""
        self.results: dict[int, str] = {}
        """The text of each tool result, by its position."""
        self.turns: dict[int, list[Value]] = {}
        """The values that the model used in each turn, by the turn's position."""
        self._split_into_parts()

    def _split_into_parts(self) -> None:
        results_in = defaultdict(list)
        for result in history.find_results(self.messages):
            results_in[result.paths[0][0]].append(result.text)

        results, said = Index(), Index()
        by_author = groupby(enumerate(self.messages), lambda pair: history.is_from_model(pair[1]))
        for is_model, group in by_author:
            if is_model:
                self._add_turn([message for _, message in group], results, said)
                continue
            for index, message in group:
                for text in results_in[index]:
                    self.results[len(self.sizes)] = text
                    results.add(len(self.sizes), text)
                    self.sizes.append(part_size(text))
                if text := history.said(message):
                    said.add(len(self.sizes), text.lower())
                    self.sizes.append(part_size(text))

    def _add_turn(self, messages: list[Any], results: Index, said: Index) -> None:
        text = "\n".join(filter(None, map(history.said, messages)))
        calls = [call for message in messages for call in history.find_calls(message)]
        parsed = [read_json(call.arguments or "{}") for call in calls]
        arguments = list(values_in(parsed))
        # Beside a tool call, the model's text is thinking aloud, so only the call is judged.
        values = find_values(arguments or [text], bool(arguments), results, said)
        self.turns[len(self.sizes)] = values
        said.add(len(self.sizes), " ".join([text, *arguments]).lower())
        # Some formats keep the model's own spacing of the JSON and some do not, so it is redone.
        as_json = map(json_text, parsed)
        self.sizes.append(part_size(text, *(call.name for call in calls), *as_json))


def find_files(names: Iterable[str]) -> list[str]:
    """The files named, with each folder replaced by the JSON Lines files in it."""
    files = []
    for name in names:
        found = [*Path(name).glob("*.jsonl"), *Path(name).glob("*.jsonl.gz")]
        files += sorted(map(str, found)) or [name]
    return list(dict.fromkeys(files))


def read_runs(files: Iterable[str]) -> Iterator[Run]:
    """Each run in which the model took a turn, one at a time."""
    has_results = False
    for run in chain.from_iterable(map(read_file, files)):
        has_results |= bool(run.results)
        if run.turns:
            yield run
    if not has_results:
        raise UnusableInputError("no runs with a tool result that the model went on to read")


def read_file(name: str) -> Iterator[Run]:
    """The run on each line. An error names the line, and never quotes it."""
    number = 1
    try:
        with open_input(name) as file:
            stream: Any = io.BufferedReader(file)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = gzip.GzipFile(fileobj=stream)
            # A byte that is not text is kept until its line is parsed, so that we name that line.
            text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), "surrogateescape")
            while line := text.readline(MAX_LINE_CHARACTERS + 1):
                if not line.isspace() or len(line) > MAX_LINE_CHARACTERS:
                    yield Run(f"{name}:{number}", _parse_line(line))
                number += 1
    except IsADirectoryError:
        raise UnusableInputError(f"{name}: no runs: it has no .jsonl or .jsonl.gz file") from None
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise UnusableInputError(f"{name}:{number}: the gzip data is damaged") from None
    except UnicodeError:
        raise UnusableInputError(f"{name}:{number}: not UTF-8 or UTF-16 text") from None
    except (UnusableInputError, RecursionError) as error:
        raise UnusableInputError(f"{name}:{number}: {error}") from None


def _parse_line(line: str) -> dict[str, Any]:
    if len(line) > MAX_LINE_CHARACTERS:
        raise UnusableInputError(f"over {MAX_LINE_CHARACTERS:,} characters long")
    match read_json(line.encode()):  # `encode` raises if the line had a byte that is not text.
        case {"messages": [*messages]} as fields if all(type(each) is dict for each in messages):
            # The trimmer would pass over such a message, and the figures would be wrong.
            if any(message.get("role") not in (None, *_ROLES) for message in messages):
                raise UnusableInputError(f"the role of a message is none of {', '.join(_ROLES)}")
            return dict(fields)
        case bytes():
            raise UnusableInputError("not JSON, or nested too deeply: save each run on one line")
    raise UnusableInputError('expected an object with a "messages" list of objects')
