"""Is this text from the input? The client and the clauses all ask here.

The server chooses the layout. It may add headings and scores, change spaces, skip spans or turn
JSON into a table, so we compare words and not characters. Each word of a text is one of these:

    own      It is in a phrase that a record also has, or is a key or value of JSON that was sent.
             A phrase is four words in a row, or all of a shorter line or table cell.
    a label  It is in the task, in a record's id, title or other fields, or in the quarantine
             marker. A foreign reply can carry those too, so they count for neither side.
    new      Any other word, numbers and ids included.

A text of 15 words or more is foreign if its new words outnumber its own by over four to one, and
are too many for a layout: 10 or more or, if it quotes the input at all, over 50 different ones.
So "[doc-1] (score 0.93) Gate 4" can go on for any number of records, but one real sentence does
not excuse a page of other text. A text many times as long as the input is foreign too.

Every line is read, and no phrase spans two lines, so their order cannot change the verdict.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

from needlepath_contract._contract.original import block_of, records_in, text_of
from needlepath_contract._contract.schema import Json

Phrase = tuple[str, ...]

_FEWEST_WORDS = 15
_MOST_NEW_WORDS_ALONE = 9
_MOST_NEW_WORDS_BESIDE_A_QUOTATION = 50
_MOST_NEW_WORDS_PER_OWN_WORD = 4

# In a script without spaces, such as Chinese or Thai, six characters stand for four words.
_PHRASE_WORDS = 4
_PHRASE_CHARACTERS = 6

_LONGEST_VALUE = 40  # In characters. A longer JSON value is found by its phrases.
_MARKER = "[QUARANTINED: instruction-like candidate text removed]"

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WIDE_MARKS = "\u2010-\u2027\u2500-\u257f\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f\uff5c"
_WIDE_SPACES = "\x85\xa0\u1680\u2000-\u200b\u2028\u2029\u202f\u205f\u3000"
_EMOJI = "\ud800-\udfff\U0001f000-\U0001ffff"  # JSON escapes each as two surrogates.

_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WIDE_GAP = re.compile(f"[{_WIDE_MARKS}{_WIDE_SPACES}{_EMOJI}]")
# Translating bytes is many times as fast as translating or searching a string.
_GAPS = bytes(code for code in range(128) if not re.match(r"\w", chr(code)))
_GAPS_TO_SPACES = bytes.maketrans(_GAPS, b" " * len(_GAPS))
_ALL_ELSE_TO_X = bytes(ord(" " if code in _GAPS else "x") for code in range(256))
_CELL_BORDER = re.compile(f'[\t|:="<>(){{}}\\[\\]{_WIDE_MARKS}]|[,;](?! )|[. ] |\\.\\.\\.')
_ESCAPE = re.compile(r"\\{1,2}u([0-9a-fA-F]{4})|\\{1,2}[nrt]|&#?\w{1,32};")


def is_foreign_rendering(
    text: str, request: Json, named: Sequence[Any], excerpts: Iterable[tuple[str, Any]]
) -> bool:
    """Whether a `rendered_context` is plainly not drawn from the context in `request`.

    `named` are the records that the reply lists, and `excerpts` its excerpts, each with its record
    if that is known. They say where to look first, and cannot change the verdict: a text that is
    not foreign to some of the records is not foreign to all of them.
    """
    records, task = records_in(request), request.get("task")
    if _is_far_longer(text, records):
        return True
    if len(records) == 1:
        excerpts = ((excerpt, records[0]) for excerpt, _ in excerpts)
    if _is_mostly_copied(text, named or records, excerpts):
        return False
    if named and not any(find_foreign([text], named, task)):
        return False
    return any(find_foreign([text], records, task))


def is_foreign_to_original(text: str, original: str) -> bool:
    """The same, when only the caller's fallback is known. A short one may not be what was sent."""
    if len(original) < len(text):
        return _is_far_longer(text, [original])
    return is_foreign_rendering(text, {"text": original}, [], [])


def _is_far_longer(text: str, records: Sequence[Any]) -> bool:
    """Whether `text` is longer than any layout could make the records. It is then not read."""
    room = 2000
    for record in records:
        if room >= len(text):
            break
        room += 1000 + 8 * len(block_of(record) or text_of(record) or "")
    return room < len(text)


def find_foreign(
    texts: Sequence[str], records: Sequence[Any], task: Any = None, *, any_length: bool = False
) -> list[bool]:
    """The rule's verdict on each text, from one pass over the records.

    With `any_length`, even a short text has to quote them. That is for an excerpt, which has no
    layout, and for the replies to the suite's own probes.
    """
    lines_by_text = [[_read_line(line) for line in text.splitlines()] for text in texts]
    wanted = {phrase for line in chain(*lines_by_text) for _, phrase in line.phrases}
    sent = _search(records, task, wanted)
    return [_is_foreign(lines, sent, any_length) for lines in lines_by_text]


class _Line(NamedTuple):
    words: list[str]
    phrases: list[tuple[int, Phrase]]
    """Each with the index of its first word."""


def _read_line(line: str) -> _Line:
    line = _unescape(line)
    length = _PHRASE_CHARACTERS if _UNSPACED_RUN.search(line) else _PHRASE_WORDS
    found: list[str] = []
    short_cells = []
    for cell in map(_split, _CELL_BORDER.split(line)):
        if 0 < len(cell) < length:
            short_cells.append((len(found), tuple(cell)))
        found += cell
    runs = _runs(found, min(length, len(found)))
    return _Line(found, [*enumerate(runs), *short_cells])


class _Sent(NamedTuple):
    """What the request has to say about the words of a text."""

    phrases: set[Phrase]
    """Those of the text's phrases that a record has."""
    value_words: set[str]
    """The words of short JSON keys and values, and of tiny records."""
    label_words: set[str]
    one_word_lines: set[str]


def _search(records: Sequence[Any], task: Any, wanted: set[Phrase]) -> _Sent:
    lengths = set(map(len, wanted))
    sent = _Sent(set(), set(), set(), set())
    labels = [_MARKER, task]
    for record in records:
        text = _unescape(text_of(record) or "")
        record_words = _split(text)
        for length in lengths:
            sent.phrases.update(wanted.intersection(_runs(record_words, length)))
        lines = (line.strip(" \t.,") for line in text.casefold().splitlines())
        sent.one_word_lines.update(line for line in lines if (line,) in wanted)
        # A table made from JSON may keep no two words together, and have only spaces for borders.
        # The same goes for a row of tiny records.
        if '":' in text or '",' in text or len(text) <= _LONGEST_VALUE:
            values = {value for value in text.split('"') if len(value) <= _LONGEST_VALUE}
            sent.value_words.update(_split(" ".join(values)))
        if isinstance(record, dict):
            labels.append(record | {"text": None})
    sent.label_words.update(words(" ".join(_strings_in(labels))))
    return sent


def _strings_in(value: Any) -> Iterator[str]:
    """The keys and strings of a JSON value, at any depth."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list):
            pending += item


def _is_foreign(lines: list[_Line], sent: _Sent, any_length: bool) -> bool:
    """The rule itself, as the top of this file states it."""
    in_phrases: list[str] = []
    others: list[str] = []
    for line in lines:
        matched: set[int] = set()
        for start, phrase in line.phrases:
            if phrase in sent.phrases and not _could_be_chance(phrase, line, sent):
                matched.update(range(start, start + len(phrase)))
        for index, word in enumerate(line.words):
            (in_phrases if index in matched else others).append(word)

    def count(found: Iterable[str]) -> float:
        return _count(" ".join(found))

    if count(in_phrases + others) < _FEWEST_WORDS and not any_length:
        return False
    own = count(in_phrases) + count(sent.value_words.intersection(others))
    new = [word for word in others if word not in sent.value_words and word not in sent.label_words]
    if in_phrases:
        excess, allowance = count(set(new)), _MOST_NEW_WORDS_BESIDE_A_QUOTATION
    else:
        excess, allowance = count(new), 0 if any_length else _MOST_NEW_WORDS_ALONE
    return excess > max(allowance, own * _MOST_NEW_WORDS_PER_OWN_WORD)


def _could_be_chance(phrase: Phrase, line: _Line, sent: _Sent) -> bool:
    """A cell of one word, such as "name" or the 1 of "[1]", is in most inputs somewhere.

    So it counts only if it is a whole line, here or in a record, or is a figure such as 418.
    """
    if len(phrase) > 1 or len(line.words) == 1 or phrase[0] in sent.one_word_lines:
        return False
    return len(phrase[0]) < 3 or not any(map(str.isdigit, phrase[0]))


# Words.


def words(text: str) -> list[str]:
    """The words of `text` in lower case, whatever its spacing, punctuation and escaping."""
    return _split(_unescape(text))


def _split(text: str) -> list[str]:
    """Each character of an unspaced script is taken as a word."""
    if not text.isascii():
        text = _UNSPACED_RUN.sub(lambda run: f" {' '.join(run[0])} ", _WIDE_GAP.sub(" ", text))
    return text.casefold().encode().translate(_GAPS_TO_SPACES).decode().split()


def _unescape(text: str) -> str:
    """Undo the escapes of JSON and HTML. An escaped line break becomes a tab, which ends a cell."""

    def character(escape: re.Match[str]) -> str:
        if escape[1]:
            return chr(int(escape[1], 16))
        return html.unescape(escape[0]) if escape[0].startswith("&") else "\t"

    return _ESCAPE.sub(character, text) if "\\" in text or "&" in text else text


def _count(text: str) -> float:
    """The number of words in an unescaped text, in which an unspaced character is less than one."""
    unspaced = 0
    if not text.isascii():
        unspaced = sum(map(len, _UNSPACED_RUN.findall(text)))
        text = _UNSPACED_RUN.sub(" ", _WIDE_GAP.sub(" ", text))
    spaced = f" {text}".encode().translate(_ALL_ELSE_TO_X).count(b" x")
    return spaced + unspaced * _PHRASE_WORDS / _PHRASE_CHARACTERS


def _runs(found: list[str], length: int) -> Iterator[Phrase]:
    """Every `length` words in a row."""
    return zip(*(islice(found, start, None) for start in range(length)), strict=False)


# The shortcut. The rule takes a millisecond for each 10 KB of records, which is too slow for every
# call. Nearly every reply copies its records, and that can be seen far sooner.

_MOST_SEARCHES = 100
_SHORTEST_LINE = 30
# At each end of a copied piece, a cut through a word or an escape can spoil two words. If it has
# several lines, what is left of the first and of the last can also be too short for a phrase.
_SPOILED_WORDS = 2 * 2
_STRANDED_WORDS = 2 * (_PHRASE_CHARACTERS - 1)


def _is_mostly_copied(
    text: str, records: Sequence[Any], excerpts: Iterable[tuple[str, Any]]
) -> bool:
    """Whether so many words are sure to be the text's own that the rest cannot make it foreign."""
    total = _count(_unescape(text))
    if total < _FEWEST_WORDS:
        return True
    source = "\n".join(filter(None, map(text_of, records)))
    for pieces in (_copied_excerpts(text, source, excerpts), _copied_lines(text, source)):
        own = 0.0
        for piece in pieces:
            has_lines = len(piece.splitlines()) > 1
            sure = _count(_unescape(piece)) - _SPOILED_WORDS - _STRANDED_WORDS * has_lines
            own += sure if sure >= _PHRASE_CHARACTERS else 0
            if total - own <= own * _MOST_NEW_WORDS_PER_OWN_WORD:
                return True
    return False


def _copied_excerpts(text: str, source: str, excerpts: Iterable[tuple[str, Any]]) -> Iterator[str]:
    """The excerpts that are in `text`, one after another, and in the input, spacing aside."""
    respaced = cache(lambda whole: " ".join(whole.split()))
    position = 0
    for excerpt, record in islice(excerpts, _MOST_SEARCHES):
        start, whole = text.find(excerpt, position), text_of(record)
        if start >= 0 and (excerpt in (whole or source) or excerpt in respaced(whole or "")):
            position = start + len(excerpt)
            yield excerpt


def _copied_lines(text: str, source: str) -> Iterator[str]:
    """The lines of `text` that are in `source`. Each search goes on from the last, if it can."""
    position = fresh_searches = 0
    for line in text.splitlines():
        if len(line) < _SHORTEST_LINE:
            continue
        start = source.find(line, position)
        if start < 0:
            fresh_searches += 1
            if fresh_searches > _MOST_SEARCHES:
                return
            start = source.find(line, 0, position + len(line))
        if start >= 0:
            position = start + len(line)
            yield line
