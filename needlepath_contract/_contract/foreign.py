"""Whether a rendered context is plainly not drawn from what was sent.

The layout is the server's own, and may add headings, labels and scores, collapse spaces, skip spans
or turn JSON into a table. So this does not ask whether all of the text is the caller's. It asks
whether any of it clearly is, and whether the rest is more than a layout would add. In doubt, the
text is not foreign.

There are two steps. Nearly every reply passes the first, which finds the middle of the text word
for word in a record. The second looks up a fixed number of phrases, so its cost is bounded too.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from needlepath_contract._contract.original import records_in, text_of
from needlepath_contract._contract.phrases import (
    Phrase,
    Source,
    count_words,
    phrases,
    skeleton,
    terms,
    unescape,
    without_markers,
)
from needlepath_contract._contract.schema import Json

# A text with fewer words is too short to judge.
_FEWEST_WORDS = 15
# With nothing of the caller's beside them, more unknown words than this are not just labels.
_MOST_LABEL_WORDS = 9
# Beside the caller's text, more different unknown words than this are not just a preamble.
_MOST_PREAMBLE_WORDS = 50
# A phrase with a skeleton of this many bytes is unlikely to be in a record by chance.
_TELLING_LENGTH = 22

# Up to 48 characters, with none of the marks that a layout adds or escapes.
_QUOTATION = re.compile(r'(?<!\\)\b\w[^\n\t|,:="<>&\[\]()\\]{2,46}\w')
_QUOTED_CHARACTERS = 30
_QUOTATION_REACH = 1000
_MOST_QUOTATIONS = 16
_MOST_MISQUOTATIONS = 3

# What a layout makes up says nothing about whose text it is: a UUID or hash, a score or a count.
_GENERATED_ID = re.compile(r"(?<![\w-])(?=[\w-]{0,40}\d[a-zA-Z])[\w-]{8,}", re.ASCII)
_SCORE_OR_COUNT = re.compile(r"\d{1,5}( \d+)?")

_SAMPLE_WINDOWS = 4
_WINDOW_CHARACTERS = 500
_MOST_PHRASES = 48
_MOST_OTHER_LOOKUPS = 16
_MOST_HEADER_KEYS = 4
_SHORT_TEXT_CHARACTERS = 200


def is_foreign(
    rendered: str, request: Json, selected_records: Sequence[Any] = (), entries: Iterable[Any] = ()
) -> bool:
    """Judge `rendered` against the context in `request`.

    The reply's `selected` list is only a hint of where to look: `entries` is that list, and
    `selected_records` are the records that it names.
    """
    if len(rendered) < _FEWEST_WORDS:
        return False
    records = records_in(request)
    if _dwarfs(rendered, records):
        return True
    if _middle_is_quoted(rendered, selected_records or records):
        return False

    sample = without_markers(unescape(_sample(rendered)))
    if count_words(sample) < _FEWEST_WORDS:
        return False
    sample = _GENERATED_ID.sub("\n", sample)
    excerpts = [entry.get("excerpt") for entry in islice(entries, _MOST_OTHER_LOOKUPS)]
    task = request.get("task")
    if selected_records and not _is_unexplained(sample, selected_records, task, excerpts):
        return False
    return _is_unexplained(sample, records, task, excerpts)


def is_foreign_to_original(rendered: str, original: str) -> bool:
    """The same, with only the caller's fallback to go by. A short one may not be what was sent."""
    if len(original) < len(rendered):
        return _dwarfs(rendered, [original])
    return is_foreign(rendered, {"text": original})


def _dwarfs(rendered: str, records: Iterable[Any]) -> bool:
    """Whether `rendered` is far longer than any headings and quarantine markers could make it."""
    room = 2000
    for record in records:
        if room >= len(rendered):
            break
        room += 500 + 8 * len(text_of(record) or "") + len(_labels_of(record))
    return room < len(rendered)


def _middle_is_quoted(rendered: str, records: Sequence[Any]) -> bool:
    """Whether a stretch of text at the middle of `rendered` is in the records, word for word.

    The middle, because a block of other text that outweighs the selection has to cover it.
    """
    start = max(0, len(rendered) // 2 - _QUOTED_CHARACTERS)
    matches = _QUOTATION.finditer(rendered, start, start + _QUOTATION_REACH)
    quoted = misquotations = 0
    last_source = ""
    for match in islice(matches, _MOST_QUOTATIONS):
        quotation = match[0]
        source = last_source if quotation in last_source else _text_holding(quotation, records)
        if source:
            last_source = source
            quoted += len(quotation)
        else:
            quoted = 0
            misquotations += len(quotation) >= _QUOTED_CHARACTERS  # A short one may be a label.
        if quoted >= _QUOTED_CHARACTERS or misquotations == _MOST_MISQUOTATIONS:
            break
    return quoted >= _QUOTED_CHARACTERS


def _text_holding(quotation: str, records: Sequence[Any]) -> str | None:
    for text in map(text_of, records):
        if text and quotation in text:
            return text
    return None


def _sample(rendered: str) -> str:
    """All of a short text, or evenly spaced windows on a long one."""
    if len(rendered) <= _SAMPLE_WINDOWS * _WINDOW_CHARACTERS:
        return rendered
    step = (len(rendered) - _WINDOW_CHARACTERS) // (_SAMPLE_WINDOWS - 1)
    starts = (window * step for window in range(_SAMPLE_WINDOWS))
    return "\n".join(rendered[start : start + _WINDOW_CHARACTERS] for start in starts)


def _is_unexplained(sample: str, records: Sequence[Any], task: Any, excerpts: list[Any]) -> bool:
    """Sort the phrases of `sample` into the caller's and unknown ones, and weigh the two."""
    texts = [text for text in map(text_of, records) if text]
    source = Source("\n".join(texts))
    labels = Source("\n".join([_strings_in(task), *map(_labels_of, records)]))
    sample_phrases = phrases(sample)
    drawn: list[Phrase] = []
    unknown: list[Phrase] = []
    for phrase in _spread_of(sample_phrases):
        if phrase.text in source:
            drawn.append(phrase)
        elif phrase.text not in labels:  # A title or an id proves nothing either way.
            unknown.append(phrase)

    drawn_words = sum(phrase.words for phrase in drawn)
    unknown_words = sum(phrase.words for phrase in unknown)
    if unknown_words <= max(_MOST_LABEL_WORDS, drawn_words) or _is_a_table_of(source, sample):
        return False
    if count_words(" ".join(_different_terms(unknown))) > _MOST_PREAMBLE_WORDS:
        return True

    # What is unknown could be a preamble, if the caller's own text is clearly beside it.
    real_excerpts = [text for text in excerpts if isinstance(text, str) and text in source]
    is_related = (
        drawn_words * 2 >= unknown_words
        or any(len(skeleton(phrase.text)) >= _TELLING_LENGTH for phrase in drawn)
        or _has_a_line_from(source, sample)
        or _has_a_whole_text([*real_excerpts, *texts], sample_phrases)
    )
    return not is_related


def _spread_of(found: list[Phrase]) -> list[Phrase]:
    """The phrases to look up."""
    telling = [phrase for phrase in found if not _SCORE_OR_COUNT.fullmatch(phrase.text)]
    step = len(telling) // _MOST_PHRASES + 1
    return telling[::step]


def _different_terms(found: list[Phrase]) -> list[str]:
    every_term = (term for phrase in found for term in terms(phrase.text))
    return list(filter(_has_a_letter, dict.fromkeys(every_term)))


def _is_a_table_of(source: Source, sample: str) -> bool:
    """Whether `sample` is the source's JSON, as a table that has only spaces between its cells."""
    if not source.has_json:
        return False
    for line in islice(sample.splitlines(), _MOST_OTHER_LOOKUPS):
        header = line.split()[:_MOST_HEADER_KEYS]
        if len(header) > 1 and all(map(source.has_json_key, header)):
            return True
    words = list(filter(_has_a_letter, dict.fromkeys(sample.split())))[:_MOST_OTHER_LOOKUPS]
    # A cell of one word has a quotation mark on both sides of it. Most words of prose have none.
    return sum(map(source.count_quotes_around, words)) > len(words)


def _has_a_line_from(source: Source, sample: str) -> bool:
    """Whether a whole line is the caller's, even if it is as short as "Gate 4"."""
    lines = filter(_is_more_than_a_greeting, sample.splitlines())
    return any(line in source for line in islice(lines, _MOST_OTHER_LOOKUPS))


def _is_more_than_a_greeting(line: str) -> bool:
    fewest_terms = 2 if any(map(str.isdigit, line)) else 3
    return _has_a_letter(line) and len(terms(line)) >= fewest_terms


def _has_a_whole_text(texts: list[str], sample_phrases: list[Phrase]) -> bool:
    """Whether the sample sets apart all of a text that may be too short for a telling phrase."""
    present = {phrase.text for phrase in sample_phrases}
    short_texts = (text for text in texts if len(text) <= _SHORT_TEXT_CHARACTERS)
    for text in islice(short_texts, _MOST_PHRASES):
        wanted = {phrase.text for phrase in phrases(text)}
        if wanted and wanted <= present:
            return True
    return False


def _has_a_letter(text: str) -> bool:
    return any(map(str.isalpha, text))


def _labels_of(record: Any) -> str:
    """What a layout may print beside a record's text: its id, title, source and so on."""
    if not isinstance(record, dict):
        return ""
    return _strings_in({name: value for name, value in record.items() if name != "text"})


def _strings_in(value: Any) -> str:
    """The keys and strings inside a JSON value, one to a line."""
    strings, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            strings.append(item)
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list):
            pending += item
    return "\n".join(strings)
