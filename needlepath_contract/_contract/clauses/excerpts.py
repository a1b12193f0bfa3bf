"""The excerpts in `selected`. One may skip text and change spaces, so it is rarely a substring."""

import json
import re
from collections.abc import Container, Iterator

from needlepath_contract._contract.clauses.base import must, should
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.original import texts_in
from needlepath_contract._contract.phrases import Source, terms, unescape, without_markers
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Fact, Verdict

_JSON_KEY = re.compile(r'"([A-Za-z_]\w*)"\s*:')
_WORD = re.compile(r"\w+")
_PLACE_OF_A_SKIP = re.compile(r"\n|\.\.\.|\u2026|[.!?]\s")
_FEWEST_BARE_KEYS = 2
# An excerpt that cannot be tied to its record costs a search of all that was sent.
_MOST_UNTIED_EXCERPTS = 3
_QUICK_LOOK_CHARACTERS = 40


def excerpts_of(exchange: Exchange) -> list[str]:
    """The excerpt of each entry of `selected`, which is empty if the entry has none."""
    return [entry.get("excerpt") or "" for entry in exchange.reply.get("selected") or []]


def mostly_in(source: Container[str] | Source, words: list[str]) -> bool:
    """Whether `source` has three quarters of `words`."""
    return sum(word in source for word in words) * 4 >= len(words) * 3


def _excerpts_with_sources(exchange: Exchange) -> Iterator[tuple[str, str, str]]:
    """The path and text of each excerpt, and its record. If that is not known, every record."""
    request = exchange.raw_request or {}
    by_id = exchange.records_by_id or {}
    has_unique_ids = bool(by_id) and len(by_id) == len(request["records"])
    everything = "" if has_unique_ids else "\n".join(texts_in(request))

    entries = exchange.reply["selected"]
    for index, entry in enumerate(entries if has_unique_ids else entries[:_MOST_UNTIED_EXCERPTS]):
        source = by_id.get(entry.get("record_id"), {}).get("text") if has_unique_ids else everything
        if entry.get("excerpt") and source and isinstance(source, str):
            yield f"$.selected[{index}].excerpt", entry["excerpt"], source


def _is_quoted(stretch: str, source: str) -> bool:
    """A quick look at a stretch of an excerpt, which nearly every lawful one passes."""
    return all(map(source.__contains__, stretch.splitlines()))


@must(
    "render/plain-format",
    "An excerpt of JSON is not re-encoded unless `render_format` is `hybrid`.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION, Fact.REQUEST],
    reply=["selected"],
)
def plain_excerpts_are_not_re_encoded(exchange: Exchange) -> Verdict:
    if (exchange.raw_request or {}).get("render_format") not in (None, "plain"):
        return None
    verdict: Verdict = None
    for path, excerpt, source in _excerpts_with_sources(exchange):
        if _is_re_encoded(excerpt, source):
            return Mismatch(path, "the record's JSON as it was sent", "another encoding of it")
        verdict = True
    return verdict


def _is_re_encoded(excerpt: str, source: str) -> bool:
    """Whether `excerpt` has the keys of the JSON in `source`, but no longer as JSON has them.

    The names that `excerpt_format` can take are not published, so only the text is judged.
    """
    if '"' not in source or _JSON_KEY.search(excerpt):
        return False
    if _is_quoted(excerpt[:_QUICK_LOOK_CHARACTERS], source) or '":' not in source:
        return False
    keys = set(_JSON_KEY.findall(source))
    if len(keys) < _FEWEST_BARE_KEYS:
        return False

    # Prose inside a JSON string can use a key's name too, but it is in the source as it stands.
    unspaced_source = "".join(source.split())
    bare_keys: set[str] = set()
    for piece in _PLACE_OF_A_SKIP.split(excerpt):
        unspaced = "".join(piece.split())
        if unspaced not in unspaced_source and json.dumps(unspaced)[1:-1] not in unspaced_source:
            bare_keys |= keys.intersection(_WORD.findall(piece))
    return len(bare_keys) >= _FEWEST_BARE_KEYS


@should(
    "render/extractive",
    "An excerpt uses the words of its own record.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION, Fact.REQUEST],
    reply=["selected"],
)
def excerpts_are_extractive(exchange: Exchange) -> Verdict:
    verdict: Verdict = None
    for path, excerpt, source in _excerpts_with_sources(exchange):
        start = max(0, len(excerpt) - _QUICK_LOOK_CHARACTERS) // 2
        middle = excerpt[start : start + _QUICK_LOOK_CHARACTERS]
        if not _is_quoted(middle, source) and not _uses_words_of(source, excerpt, exchange):
            return Mismatch(path, "words of its record", "other text")
        verdict = True
    return verdict


def _uses_words_of(source: str, excerpt: str, exchange: Exchange) -> bool:
    words = terms(without_markers(unescape(excerpt)))
    if mostly_in(source, words):
        return True
    # An excerpt may start with a title, and may spell a character that its record escapes.
    titles = [record.get("title") or "" for record in exchange.request.get("records", [])]
    return mostly_in(Source("\n".join([source, *titles])), words)
