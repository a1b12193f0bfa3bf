"""The text that comes back. Its layout is up to the server, so these rules look only at words."""

import re
from collections.abc import Container

from needlepath_contract._contract.choice import is_blank
from needlepath_contract._contract.clauses.base import must, should
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.original import has_context, texts_in
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Fact, Verdict

_PLAIN_FORMATS = ("plain", "text", "raw", "verbatim")
_WORD = re.compile(r"\w+")


def _mostly_in(source: Container[str], words: list[str]) -> bool:
    return sum(word in source for word in words) * 4 >= len(words) * 3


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
    "A selection, or a screened text, is drawn from what was sent.",
    facts=[Fact.REQUEST],
    reply=["rendered_context"],
)
def rendering_is_not_foreign(exchange: Exchange) -> Verdict:
    reply = exchange.reply
    if is_blank(reply["rendered_context"]) or not has_context(exchange.raw_request or {}):
        return None
    stood_aside = reply.get("outcome") == "stood_down" or reply.get("fallback_used")
    if reply.get("outcome") == "blocked" or (stood_aside and not exchange.was_rewritten):
        return None  # These may render a placeholder.
    if exchange.has_foreign_text:
        return Mismatch("$.rendered_context", "text that was sent", "text that was never sent")
    return True


@must(
    "render/plain-format",
    "Excerpts are not re-encoded unless `render_format` is `hybrid`.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    reply=["selected"],
    request=["budget"],
)
def plain_excerpts_are_not_re_encoded(exchange: Exchange) -> Verdict:
    if (exchange.raw_request or {}).get("render_format") not in (None, "plain"):
        return None
    formats = [entry.get("excerpt_format") for entry in exchange.reply["selected"]]
    for index, name in enumerate(formats):
        if name and name not in _PLAIN_FORMATS:
            return Mismatch(f"$.selected[{index}].excerpt_format", '"plain"', exchange.quote(name))
    return True if any(formats) else None


@must(
    "render/holds-the-selection",
    "`rendered_context` holds each selected excerpt, in any layout.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    reply=["selected", "rendered_context"],
)
def rendering_holds_each_excerpt(exchange: Exchange) -> Verdict:
    rendered = exchange.reply["rendered_context"]
    excerpts = [entry.get("excerpt") or "" for entry in exchange.reply["selected"]]
    if not any(excerpts):
        return None
    if _appear_in_order(excerpts, rendered):
        return True

    # A layout may reorder, rewrap or escape. ASCII words survive all of that.
    present = set(_WORD.findall(rendered))
    for index, excerpt in enumerate(excerpts):
        words = [word for word in _WORD.findall(excerpt) if word.isascii()]
        if not _mostly_in(present, words):
            return Mismatch("$.rendered_context", f"the excerpt of selected[{index}]", "other text")
    return True


def _appear_in_order(excerpts: list[str], rendered: str) -> bool:
    position = 0
    for excerpt in excerpts:
        position = rendered.find(excerpt, position)
        if position < 0:
            return False
        position += len(excerpt)
    return True


@must(
    "render/only-the-selection",
    "`rendered_context` holds no more of the records than were selected.",
    probe="ordinary",
    facts=[Fact.SELECTION],
    reply=["rendered_context", "records_selected"],
    request=["records"],
)
def rendering_holds_only_the_selection(exchange: Exchange) -> Verdict:
    rendered, count = exchange.reply["rendered_context"], exchange.reply["records_selected"]
    if is_blank(rendered) or exchange.was_rewritten:
        return None
    whole_records = sum(text in rendered for text in texts_in(exchange.request))
    if whole_records > count > 0:
        return Mismatch("$.rendered_context", f"at most {count} records", whole_records)
    return True


@should(
    "render/extractive",
    "A plain excerpt uses the words of its own record.",
    probe="ordinary",
    facts=[Fact.SELECTION],
    reply=["selected"],
    request=["records"],
)
def excerpts_are_extractive(exchange: Exchange) -> Verdict:
    verdict: Verdict = None
    for index, entry in enumerate(exchange.reply["selected"]):
        record = (exchange.records_by_id or {}).get(entry["record_id"])
        words = _WORD.findall(entry.get("excerpt", ""))
        if record and words and entry.get("excerpt_format", "plain") in _PLAIN_FORMATS:
            if not _mostly_in(f"{record.get('title')} {record['text']}", words):
                return Mismatch(f"$.selected[{index}].excerpt", "words of its record", "other text")
            verdict = True
    return verdict
