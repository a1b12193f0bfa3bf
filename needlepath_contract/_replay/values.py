"""Find the values that an agent took from its tool results.

A value is an id, path, URL, number, name, short argument or line of text that the model put in a
tool call or told the user, and that until then had appeared only in tool results. If trimming had
cut it, the model could not have written what it did.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

_LONG_LINE = 25
_SHORTEST_ARGUMENT = 5
_CONTEXT_CHARACTERS = 80
_CONTEXT_SHARE = 0.8

_WORD = re.compile(r"[^\W_]+")
_INSIDE_A_WORD = re.compile(r"(?<=[A-Za-z0-9])[A-Za-z0-9]")
# Chinese has no spaces between words, so a letter outside ASCII is a search term by itself.
_SEARCH_TERM = re.compile(r"[A-Za-z0-9]+|\w")
_NAME = re.compile(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+)+\b|[\u4e00-\u9fff]{4,}")
_URL_OR_TOKEN = re.compile(r"https?://[^\s\"'<>)\]*]*[\w/]|\w[\w./@:-]*\w", re.ASCII)
# Three digits, or eight characters in the shape of snake_case, a path, camelCase or a.b.
_IDENTIFIER = re.compile(r"(\D*\d){3}|(?=.{8}).*([_/@]|[a-z][A-Z]|\w\.\w)")
# A model can write round numbers, years and the stock phrases of Python without reading them.
_GUESSABLE = re.compile(r"\d+00|(19|20)\d\d|__\w+__|.*\bimport .*|(self\.)?assert\w*|\w+Error|\W*")


class Text:
    """A text to look for values in. Any run of white space counts as one space."""

    def __init__(self, text: str) -> None:
        self.flat = " ".join(text.split())

    @cached_property
    def words(self) -> set[str]:
        return set(_WORD.findall(self.flat))

    def find(self, value: str) -> int | None:
        """Where `value` first stands by itself: 1234 is in "#1234", but not in "A12345"."""
        start = -1
        while (start := self.flat.find(value, start + 1)) >= 0:
            if not any(_INSIDE_A_WORD.match(self.flat, at) for at in (start, start + len(value))):
                return start
        return None

    def words_around(self, value: str) -> set[str]:
        start = self.find(value) or 0
        end = start + len(value) + _CONTEXT_CHARACTERS
        return self.words & set(_WORD.findall(self.flat[max(start - _CONTEXT_CHARACTERS, 0) : end]))


class Value(NamedTuple):
    text: str
    sources: list[int]
    """The positions, in its run, of the results that hold it."""
    context: set[str]
    """The words around it in the latest of those."""

    def has_context_in(self, result: Text) -> bool:
        """A bare list of ids keeps a value, but not what it means. This tells the two apart."""
        return len(self.context & result.words) >= _CONTEXT_SHARE * len(self.context)


class Index:
    """Texts by their search terms, so that a long run is not read again for each value."""

    def __init__(self) -> None:
        self.texts: dict[int, Text] = {}
        self._positions: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, position: int, text: str) -> None:
        self.texts[position] = Text(text)
        for term in set(_SEARCH_TERM.findall(text)):
            self._positions[term].append(position)

    def holding(self, value: str) -> Iterator[int]:
        """The positions of the texts that hold `value`, in order."""
        lists = (self._positions.get(term, []) for term in _SEARCH_TERM.findall(value))
        fewest = min(lists, key=len, default=[])
        return (position for position in fewest if self.texts[position].find(value) is not None)


def find_values(
    written: Iterable[str], are_arguments: bool, results: Index, said: Index
) -> list[Value]:
    """The values in what the model wrote in one turn. `said` is all else so far, in lower case."""
    values = []
    for text in dict.fromkeys(c for piece in written for c in _candidates(piece, are_arguments)):
        if _GUESSABLE.fullmatch(text) or next(said.holding(text.lower()), None) is not None:
            continue
        if sources := list(results.holding(text)):
            values.append(Value(text, sources, results.texts[sources[-1]].words_around(text)))
    # An id inside a line that was copied whole is not counted a second time.
    found = Index()
    for number, value in enumerate(values):
        found.add(number, value.text)
    return [value for value in values if len(list(found.holding(value.text))) == 1]


def _candidates(text: str, is_argument: bool) -> Iterator[str]:
    shortest = _SHORTEST_ARGUMENT if is_argument and "\n" not in text else _LONG_LINE
    for line in (Text(line).flat for line in text.splitlines()):
        if len(line) >= shortest:
            yield line
        yield from _NAME.findall(line)
        yield from filter(_IDENTIFIER.match, _URL_OR_TOKEN.findall(line))
