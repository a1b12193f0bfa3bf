"""Look for the same words in two texts, whatever spacing, punctuation and escaping each has."""

import html
import json
import re
import string
from typing import NamedTuple

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_CJK_MARKS = "\u3001\u3002\u300c\u300d\u3010\u3011\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f\uff5c"
_ASCII_GAPS = string.whitespace + string.punctuation

# Scripts without spaces, such as Chinese and Thai, are taken a character at a time.
_TERM = re.compile(f"[{_UNSPACED}]|[^\\s{re.escape(_ASCII_GAPS)}{_CJK_MARKS}{_UNSPACED}]+")
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_WORDS_PER_UNSPACED_CHARACTER = 0.65
_CELL_BORDER = re.compile(f'[\n\r\t|,;:="<>(){{}}\\[\\]\u2026\u2502{_CJK_MARKS}]|\\.\\s|\\.\\.\\.')
_WIDE_GAPS = [character.encode() for character in "\u00a0\u2009\u202f" + "\u3000" + _CJK_MARKS]
_JSON_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[nrt])+")
_ENTITY = re.compile(r"&#?\w{1,32};")
_QUARANTINE_MARKER = re.compile(r"\[QUARANTINED[^\]]{0,200}\]")

_PHRASE_WORDS = 5


class Phrase(NamedTuple):
    """A few words that stand together."""

    text: str
    words: float


def skeleton(text: str) -> bytes:
    """`text` in lower case with no spaces or punctuation, which is all that a layout leaves alone.

    It is bytes because `bytes.translate` gets through megabytes in milliseconds.
    """
    data = text.encode("utf-8", "surrogatepass").translate(None, _ASCII_GAPS.encode()).lower()
    if not data.isascii():
        for gap in _WIDE_GAPS:
            data = data.replace(gap, b"")
    return data


def unescape(text: str) -> str:
    """Undo the escaping of a JSON, XML or HTML layout."""
    text = _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def without_markers(text: str) -> str:
    return _QUARANTINE_MARKER.sub("\n", text)


def terms(text: str) -> list[str]:
    return _TERM.findall(text)


def count_words(text: str) -> float:
    """The number of words in `text`, estimated for scripts that do not mark them."""
    unspaced = 0 if text.isascii() else len(_UNSPACED_CHARACTER.findall(text))
    return len(terms(text)) - unspaced + unspaced * _WORDS_PER_UNSPACED_CHARACTER


def phrases(text: str) -> list[Phrase]:
    """The different phrases of `text`. None crosses a line, a table cell or a label's border."""
    found = []
    for cell in dict.fromkeys(_CELL_BORDER.split(text)):
        cell_terms = terms(cell)
        if not cell_terms:
            continue
        words_per_term = count_words(cell) / len(cell_terms)
        size = round(_PHRASE_WORDS / words_per_term)
        for start in range(0, len(cell_terms), size):
            # The last phrase overlaps the one before it, so that it is as telling as the others.
            end = min(start + size, len(cell_terms))
            phrase = " ".join(cell_terms[max(0, end - size) : end])
            found.append(Phrase(phrase, (end - start) * words_per_term))
    return list(dict.fromkeys(found))


class Source:
    """A text that phrases are looked for in."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._skeleton = skeleton(text)
        self._has_escapes = "\\" in text
        self.has_json = '":' in text or '",' in text

    def __contains__(self, phrase: str) -> bool:
        if skeleton(phrase) in self._skeleton:
            return True
        # A record that is JSON often spells each non-ASCII character as \uXXXX.
        if self._has_escapes and not phrase.isascii():
            return skeleton(json.dumps(phrase)) in self._skeleton
        return False

    def has_json_key(self, name: str) -> bool:
        return any(f'"{spelling}":' in self._text for spelling in _spellings(name))

    def count_quotes_around(self, word: str) -> int:
        """2 if `word` is a whole JSON string here, 1 if it starts or ends one, and otherwise 0."""
        for spelling in _spellings(word):
            if f'"{spelling}"' in self._text:
                return 2
            if f'"{spelling} ' in self._text or f' {spelling}"' in self._text:
                return 1
        return 0


def _spellings(word: str) -> list[str]:
    """A word as it is, and as JSON may escape it."""
    return list(dict.fromkeys([word, json.dumps(word)[1:-1]]))
