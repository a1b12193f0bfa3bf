"""The text that comes back, as a whole and in excerpts.

The layout is up to the server, and an excerpt may skip text and change spaces. So these rules look
at words, and leave it to `matching` to say whether a text is from the input.
"""

import json
import re
from typing import Any

from needlepath_contract._contract.choice import is_blank
from needlepath_contract._contract.clauses.base import must, should
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.matching import find_foreign, words
from needlepath_contract._contract.original import has_context, records_in, text_of, texts_in
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Fact, Verdict

_JSON_KEY = re.compile(r'"([A-Za-z_]\w*)"\s*:')
_PLACE_OF_A_SKIP = re.compile(r"\n|\.\.\.|\u2026|[.!?]\s")
_LONGEST_LABEL = 23  # A record of no more characters could be in a rendering by chance.


def _excerpts(exchange: Exchange) -> dict[str, str]:
    """The excerpts that are not blank, by path."""
    texts = enumerate(entry.get("excerpt") for entry in exchange.reply.get("selected") or [])
    return {f"$.selected[{n}].excerpt": text for n, text in texts if text and not text.isspace()}


def _altered_excerpts(exchange: Exchange) -> list[tuple[list[Any], str, dict[str, str]]]:
    """Each quoted record, its text, and its excerpts that are not in it. Empty if all of them are.

    If the ids do not tell which record an excerpt is from, all the records are taken as one.
    """
    if not exchange.excerpts[1]:
        return []
    records, by_id = records_in(exchange.raw_request or {}), exchange.records_by_id or {}
    groups: dict[str | None, tuple[list[Any], str, dict[str, str]]] = {}
    for index, entry in enumerate(exchange.reply["selected"]):
        if excerpt := entry.get("excerpt"):
            name = entry.get("record_id") if len(by_id) == len(records) else None
            if name not in groups:
                sources = records if name is None else [by_id.get(name)]
                groups[name] = sources, "\n".join(filter(None, map(text_of, sources))), {}
            _, source, altered = groups[name]
            if excerpt not in source:
                altered[f"$.selected[{index}].excerpt"] = excerpt
    return [(sources, source, altered) for sources, source, altered in groups.values() if source]


def _are_all_quotations(texts: dict[str, str], records: list[Any]) -> Verdict:
    """Whether each of these texts, however short, is from the records."""
    verdicts = find_foreign(texts.values(), records) if texts else []
    paths = [path for path, is_foreign in zip(texts, verdicts, strict=True) if is_foreign]
    return not paths or Mismatch(paths[0], "text that was sent", "text that was never sent")


@must(
    "render/always",
    "A selection is rendered, whatever `render` and `return_per_record` say.",
    facts=[Fact.SELECTION],
    reply=["rendered_context"],
)
def selection_is_always_rendered(exchange: Exchange) -> Verdict:
    is_rendered = not is_blank(exchange.reply["rendered_context"])
    return is_rendered or Mismatch("$.rendered_context", "the selection", "a blank string")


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
    if exchange.has_foreign_text:
        return Mismatch("$.rendered_context", "text that was sent", "text that was never sent")
    if exchange.stage is not Stage.SUITE or exchange.was_rewritten:
        return True

    # The suite's records are whole sentences, so no selection from them is too short to judge.
    sent, rendered = "\n".join(texts_in(exchange.request)), reply["rendered_context"]
    texts = _excerpts(exchange)
    if not any(excerpt in sent and excerpt in rendered for excerpt in texts.values()):
        texts = {"$.rendered_context": rendered, **texts}
    altered = {path: text for path, text in texts.items() if text not in sent}
    return None if is_blank(sent) else _are_all_quotations(altered, records_in(exchange.request))


@should(
    "render/extractive",
    "An excerpt uses the words of its own record.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION, Fact.REQUEST],
    reply=["selected"],
)
def excerpts_are_extractive(exchange: Exchange) -> Verdict:
    groups = _altered_excerpts(exchange)
    for records, _, altered in groups:
        if (verdict := _are_all_quotations(altered, records)) is not True:
            return verdict
    return True if groups or exchange.excerpts[0] else None


@must(
    "render/plain-format",
    "An excerpt of JSON is not re-encoded unless `render_format` is `hybrid`.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION, Fact.REQUEST],
    reply=["selected"],
)
def plain_excerpts_are_not_re_encoded(exchange: Exchange) -> Verdict:
    """The names that `excerpt_format` can take are not published, so only the text is judged."""
    if (exchange.raw_request or {}).get("render_format") not in (None, "plain"):
        return None
    groups = _altered_excerpts(exchange)
    for _, source, altered in groups:
        keys = set(_JSON_KEY.findall(source)) if altered else set()
        unspaced = "".join(source.split()) if keys else ""
        for path, excerpt in altered.items():
            # Prose inside a JSON string can use a key's name too, but is in the source as it is.
            bare_keys: set[str] = set()
            for piece in _PLACE_OF_A_SKIP.split(excerpt):
                joined = "".join(piece.split())
                if joined not in unspaced and json.dumps(joined)[1:-1] not in unspaced:
                    bare_keys |= keys.intersection(re.findall(r"\w+", piece))
            if len(bare_keys) >= 2 and not _JSON_KEY.search(excerpt):
                return Mismatch(path, "the record's JSON as it was sent", "another encoding of it")
    return True if groups or exchange.excerpts[0] else None


@must(
    "render/holds-the-selection",
    "`rendered_context` holds each selected excerpt, in any layout.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    reply=["selected", "rendered_context"],
)
def rendering_holds_each_excerpt(exchange: Exchange) -> Verdict:
    rendered, excerpts = exchange.reply["rendered_context"], _excerpts(exchange)
    altered = {path: text for path, text in excerpts.items() if text not in rendered}
    if not excerpts or (altered and exchange.was_rewritten):
        return None
    # A layout may rewrap or escape an excerpt, but has to keep three quarters of its words.
    present = set(words(rendered)) if altered else set()
    for path, excerpt in altered.items():
        kept = [word in present for word in words(excerpt)]
        if sum(kept) * 4 < len(kept) * 3:
            return Mismatch("$.rendered_context", f"the text of {path}", "other text")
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
    texts = {record["text"] for record in exchange.request["records"]}
    begun = (text for text in texts if text[:_LONGEST_LABEL] in rendered)  # Quick, and mostly no.
    found = [text for text in begun if len(text.strip()) > _LONGEST_LABEL and text in rendered]
    if len(found) > selected:
        # Real records quote each other, and one may be the task or another's title.
        titles = [record.get("title") or "" for record in exchange.request["records"]]
        sent = "\0".join([*texts, *titles, exchange.request.get("task", {}).get("prompt") or ""])
        found = [text for text in found if sent.count(text) == 1]
    expected = f"at most {selected} of the records"
    return len(found) <= selected or Mismatch("$.rendered_context", expected, len(found))
