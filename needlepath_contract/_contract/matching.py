"""Is this text from the input? The client and the clauses all ask here.

A text is foreign if its new words outnumber the caller's, and there are over 50 different ones, or
15 with no quotation among them. Ids, titles and the task count for neither side.

The server chooses the layout, so we compare phrases: four words in a row, or all of a shorter cell
(a line, sentence, table cell or JSON value). A quotation is a phrase that a record has, and counts
as four words at least, to make up for an id and a score beside it. The words of a record's short
cells are the caller's in any order, as in a table, and a whole row of them is a quotation too.
"""

import html
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from needlepath_contract._contract.original import text_of
from needlepath_contract._text import locate

type Phrase = tuple[str, ...]

_PHRASE_LENGTH = 4
_FEWEST_NEW_WORDS = 15
_MOST_LAYOUT_WORDS = 50

_MARKER = "[QUARANTINED: instruction-like candidate text removed]"
_ESCAPE = re.compile(r'\\{1,4}(u[0-9a-fA-F]{4}|[nrt"])|&#?\w{1,32};')  # Of JSON and HTML.
_WIDE_MARKS = "\u2012-\u2015\u2026\u2500-\u257f\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f\uff5c"
_CELL_BORDER = re.compile(rf'[\n\r\t|:="<>(){{}}\[\]{_WIDE_MARKS}]|[,;](?!\s)|\.[.\s]')
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")  # A Chinese character is a word.
_ASCII_GAPS = {code: code if _WORD.match(chr(code)) else " " for code in range(128)}


def is_foreign(
    text: str, records: list[Any], task: Any, copies: list[str], named: list[Any]
) -> bool:
    """The verdict on a reply. It stops once so much is the caller's that the rest cannot matter.

    `copies` are pieces of the records that `text` may hold word for word. They are counted first,
    then the phrases of the records that the reply has `named`, and only then those of them all.
    """
    text, between, quotations, end = _unescape(text), [], [], 0
    for start, copy in sorted(locate(map(_unescape, copies), text)):
        if start >= end:
            between.append(text[end:start])
            quotations.append(copy)
            end = start + len(copy)
    rest, own = "\n".join([*between, text[end:]]), 0
    most_new = len(set(others := _split(rest)))
    for quoted in filter(None, map(_split, quotations)):
        own += max(len(quoted), _PHRASE_LENGTH)
        if most_new <= max(own, _MOST_LAYOUT_WORDS):
            return False
    return len(others) >= _FEWEST_NEW_WORDS and all(
        find_foreign([rest], each, task, own, _FEWEST_NEW_WORDS)[0] for each in (named, records)
    )


def find_foreign(
    texts: Iterable[str], records: list[Any], task: Any = None, copied: int = 0, fewest: int = 1
) -> list[bool]:
    """The verdict on each text, with `copied` words taken out. `fewest` stands in for the 15."""
    tables = [[_cells(line) for line in _unescape(text).splitlines()] for text in texts]
    rows = [[list(chain(*row)) for row in table] for table in tables]
    wanted = {phrase for run in chain(*chain(*tables), *rows) for phrase in _phrases(run)}
    quotations, values = _search((text_of(record) or "" for record in records), wanted)
    fields = [record | {"text": None} for record in records if isinstance(record, dict)]
    labels = set.union(*_search([_MARKER, json.dumps([task, fields], default=str)], wanted))

    def is_quotation(row: list[str]) -> bool:
        is_all_values = len(row) > 1 and values.issuperset(_phrases(row))
        return is_all_values or not quotations.isdisjoint(_phrases(row))

    verdicts = []
    for table, lines in zip(tables, rows, strict=True):
        own, new, has_quotation = copied, [], copied > 0 or any(map(is_quotation, lines))
        for cell in chain(*table):
            quoted = _covered(cell, quotations)
            found = quoted | _covered(cell, values)
            known = found | _covered(cell, labels)
            new += [word for place, word in enumerate(cell) if place not in known]
            own += max(len(found), _PHRASE_LENGTH if quoted else 0)
            has_quotation |= bool(quoted)
        different = len(set(new))
        is_too_much = different > _MOST_LAYOUT_WORDS or (len(new) >= fewest and not has_quotation)
        verdicts.append(different > own and is_too_much)
    return verdicts


def _search(sources: Iterable[str], wanted: set[Phrase]) -> tuple[set[Phrase], set[Phrase]]:
    """The `wanted` phrases that quote a source, and those made of the words of its short cells."""
    quotations: set[Phrase] = set()
    values: set[str] = set()
    for source in sources:
        cells = _cells(_unescape(source))
        values.update(*(cell for cell in cells if len(cell) < _PHRASE_LENGTH))
        in_order = list(chain(*cells))
        # One word is in most inputs somewhere, so it quotes only a source that has no other.
        for length in range(2, _PHRASE_LENGTH + 1):
            quotations |= wanted.intersection(_phrases(in_order, length))
    return quotations, set(filter(values.issuperset, wanted))


def _covered(cell: list[str], found: set[Phrase]) -> set[int]:
    """The places of the words of `cell` that lie in one of these phrases."""
    matches = ((start, phrase) for start, phrase in enumerate(_phrases(cell)) if phrase in found)
    return {start + offset for start, phrase in matches for offset in range(len(phrase))}


def _phrases(cell: list[str], length: int = _PHRASE_LENGTH) -> Iterator[Phrase]:
    """Every `length` words in a row, or all of the words if there are fewer."""
    starts = range(min(length, len(cell)))
    return zip(*(islice(cell, start, None) for start in starts), strict=False)


def _cells(text: str) -> list[list[str]]:
    return list(filter(None, map(_split, _CELL_BORDER.split(text))))


def words(text: str) -> list[str]:
    """The words of `text` in lower case, whatever its spacing, punctuation and escaping."""
    return _split(_unescape(text))


def _split(text: str) -> list[str]:
    text = text.casefold().replace("-", "")  # So that a UUID is one word.
    return text.translate(_ASCII_GAPS).split() if text.isascii() else _WORD.findall(text)


def _unescape(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return str(json.loads(f'"\\{escape[1]}"')) if escape[1] else html.unescape(escape[0])

    return _ESCAPE.sub(character, text) if "\\" in text or "&" in text else text
