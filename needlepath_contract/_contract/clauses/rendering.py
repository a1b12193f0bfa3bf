"""The text that comes back, as a whole and in excerpts.

The layout is up to the server, and an excerpt may skip text and change spaces. So these rules look
at words, and leave it to `matching` to say whether a text is from the input.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from needlepath_contract._contract.choice import is_blank
from needlepath_contract._contract.clauses.base import must, should
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.matching import find_foreign, words
from needlepath_contract._contract.original import has_context, records_in, text_of, texts_in
from needlepath_contract._contract.schema import Json, Mismatch
from needlepath_contract._contract.table import Fact, Verdict

_JSON_KEY = re.compile(r'"([A-Za-z_]\w*)"\s*:')
_PLACE_OF_A_SKIP = re.compile(r"\n|\.\.\.|\u2026|[.!?]\s")
# A shorter record could be in a rendering by chance, or as a label.
_SHORTEST_DISTINCTIVE_RECORD = 24


def _excerpts(entries: Iterable[tuple[int, Json]]) -> dict[str, str]:
    """The excerpts of these numbered entries of `selected`, by path, but for the blank ones."""
    texts = {f"$.selected[{index}].excerpt": entry.get("excerpt") for index, entry in entries}
    return {path: text for path, text in texts.items() if text and not is_blank(text)}


def _excerpts_by_source(exchange: Exchange) -> Iterator[tuple[list[Any], str, dict[str, str]]]:
    """Each record with its text and its excerpts. If ids do not tell, all the records at once."""
    records, by_id = records_in(exchange.raw_request or {}), exchange.records_by_id or {}
    has_unique_ids = len(by_id) == len(records)
    groups = defaultdict(list)
    for index, entry in enumerate(exchange.reply["selected"]):
        groups[entry.get("record_id") if has_unique_ids else None].append((index, entry))
    for name, entries in groups.items():
        sources = [by_id.get(name)] if has_unique_ids else records
        text, excerpts = "\n".join(filter(None, map(text_of, sources))), _excerpts(entries)
        if text and excerpts:
            yield sources, text, excerpts


def _first_foreign(texts: dict[str, str], records: list[Any]) -> str | None:
    """The path of the first of these texts that, however short, is not from the records."""
    verdicts = find_foreign(list(texts.values()), records, any_length=True) if texts else []
    return next(
        (path for path, is_foreign in zip(texts, verdicts, strict=True) if is_foreign), None
    )


@must(
    "render/always",
    "A selection is rendered, whatever `render` and `return_per_record` say.",
    facts=[Fact.SELECTION],
    reply=["rendered_context"],
)
def selection_is_always_rendered(exchange: Exchange) -> Verdict:
    if is_blank(exchange.reply["rendered_context"]):
        return Mismatch("$.rendered_context", "the selection", "a blank string")
    return True


@must(
    "render/from-the-input",
    "A selection, a screened text, or the fallback after a `selection_error` is drawn from what was"
    " sent. A short addition passes for a heading.",
    facts=[Fact.REQUEST],
    reply=["rendered_context"],
)
def rendering_is_from_the_input(exchange: Exchange) -> Verdict:
    reply = exchange.reply
    if is_blank(reply["rendered_context"]) or not has_context(exchange.raw_request or {}):
        return None
    stood_aside = reply.get("outcome") == "stood_down" or reply.get("fallback_used")
    owes_the_input = exchange.was_rewritten or reply.get("selection_error")
    if reply.get("outcome") == "blocked" or (stood_aside and not owes_the_input):
        return None  # These may render a placeholder.

    path = "$.rendered_context" if exchange.has_foreign_text else None
    if not path and exchange.stage is Stage.SUITE and not exchange.was_rewritten:
        # The suite's records are whole sentences, so no selection from them is too short to judge.
        if all(map(is_blank, texts_in(exchange.request))):
            return None
        texts = {"$.rendered_context": reply["rendered_context"]}
        texts |= _excerpts(enumerate(reply.get("selected") or []))
        path = _first_foreign(texts, records_in(exchange.request))
    return Mismatch(path, "text that was sent", "text that was never sent") if path else True


@should(
    "render/extractive",
    "An excerpt uses the words of its own record.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION, Fact.REQUEST],
    reply=["selected"],
)
def excerpts_are_extractive(exchange: Exchange) -> Verdict:
    verdict: Verdict = None
    for records, source, excerpts in _excerpts_by_source(exchange):
        altered = {path: text for path, text in excerpts.items() if text not in source}
        if path := _first_foreign(altered, records):
            return Mismatch(path, "words of its record", "other text")
        verdict = True
    return verdict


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
    for _, source, excerpts in _excerpts_by_source(exchange):
        if '":' in source and (path := _first_re_encoded(excerpts, source)):
            return Mismatch(path, "the record's JSON as it was sent", "another encoding of it")
        verdict = True
    return verdict


def _first_re_encoded(excerpts: dict[str, str], source: str) -> str | None:
    """The path of an excerpt that has two keys of the JSON in `source`, but not as JSON has them.

    The names that `excerpt_format` can take are not published, so only the text is judged.
    """
    suspects = {
        path: text
        for path, text in excerpts.items()
        if not _JSON_KEY.search(text) and text not in source
    }
    if not suspects:
        return None
    keys, unspaced_source = set(_JSON_KEY.findall(source)), "".join(source.split())
    for path, excerpt in suspects.items():
        bare_keys: set[str] = set()
        for piece in _PLACE_OF_A_SKIP.split(excerpt):
            # Prose inside a JSON string can use a key's name too, but is in the source as it is.
            unspaced = "".join(piece.split())
            spellings = (unspaced, json.dumps(unspaced)[1:-1])
            if not any(spelling in unspaced_source for spelling in spellings):
                bare_keys |= keys.intersection(re.findall(r"\w+", piece))
        if len(bare_keys) >= 2:
            return path
    return None


@must(
    "render/holds-the-selection",
    "`rendered_context` holds each selected excerpt, in any layout.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    reply=["selected", "rendered_context"],
)
def rendering_holds_each_excerpt(exchange: Exchange) -> Verdict:
    rendered = exchange.reply["rendered_context"]
    excerpts = _excerpts(enumerate(exchange.reply["selected"]))
    if not excerpts:
        return None
    altered = {path: text for path, text in excerpts.items() if text not in rendered}
    if not altered:
        return True
    if exchange.was_rewritten:
        return None

    # A layout may rewrap or escape an excerpt, but has to keep three quarters of its words.
    present = set(words(rendered))
    for path, excerpt in altered.items():
        kept = [word in present for word in words(excerpt)]
        if sum(kept) * 4 < len(kept) * 3:
            entry = path.removeprefix("$.").removesuffix(".excerpt")
            return Mismatch("$.rendered_context", f"the excerpt of {entry}", "other text")
    return True


@must(
    "render/only-the-selection",
    "`rendered_context` holds no more whole records than were selected.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    reply=["rendered_context", "records_selected"],
    request=["records"],
)
def rendering_holds_only_the_selection(exchange: Exchange) -> Verdict:
    rendered, selected = exchange.reply["rendered_context"], exchange.reply["records_selected"]
    if is_blank(rendered) or selected < 1 or exchange.was_rewritten:
        return None
    # Looking for how each record starts is much quicker, and nearly always settles it.
    texts = [record["text"] for record in exchange.request["records"]]
    begun = [text for text in texts if text[:_SHORTEST_DISTINCTIVE_RECORD] in rendered]
    if len(begun) <= selected:
        return True
    whole_records = _count_separate_records({text for text in begun if text in rendered}, exchange)
    if whole_records <= selected:
        return True
    return Mismatch("$.rendered_context", f"at most {selected} of the records", whole_records)


def _count_separate_records(found: set[str], exchange: Exchange) -> int:
    """How many of these texts the rendering holds in their own right.

    Real records repeat, quote and overlap each other, and one may be the task or another's title.
    """
    if len(found) <= exchange.reply["records_selected"]:
        return len(found)
    rest = exchange.reply["rendered_context"]
    titles = [record.get("title") or "" for record in exchange.request["records"]]
    prompt = exchange.request.get("task", {}).get("prompt") or ""
    sent = "\0".join([*set(texts_in(exchange.request)), *titles, prompt])

    separate = 0
    for text in sorted(found, key=lambda text: (-len(text), text)):
        if (
            len(text.strip()) >= _SHORTEST_DISTINCTIVE_RECORD
            and text in rest
            and sent.count(text) == 1
        ):
            rest = rest.replace(text, "\0")
            separate += 1
    return separate
