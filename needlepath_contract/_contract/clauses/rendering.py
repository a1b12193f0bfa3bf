"""The text that comes back. Its layout is up to the server, so these rules look only at words."""

import re

from needlepath_contract._contract.choice import is_blank
from needlepath_contract._contract.clauses.base import must
from needlepath_contract._contract.clauses.excerpts import excerpts_of, mostly_in
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.original import default_original, has_context, texts_in
from needlepath_contract._contract.phrases import Source, phrases, terms, unescape, without_markers
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Fact, Verdict

_WORD = re.compile(r"\w+")
# The foreign-text test passes over a text of under fifteen words, which no longer text can be.
_LONGEST_SHORT_TEXT = 300
# Fewer words than this could all be labels.
_FEWEST_MADE_UP_WORDS = 6
# A shorter record could be in a rendering by chance, or as a label.
_SHORTEST_TELLING_RECORD = 24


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
def rendering_is_not_foreign(exchange: Exchange) -> Verdict:
    reply = exchange.reply
    if is_blank(reply["rendered_context"]) or not has_context(exchange.raw_request or {}):
        return None
    stood_aside = reply.get("outcome") == "stood_down" or reply.get("fallback_used")
    owes_the_input = exchange.was_rewritten or reply.get("selection_error")
    if reply.get("outcome") == "blocked" or (stood_aside and not owes_the_input):
        return None  # These may render a placeholder.

    if exchange.has_foreign_text:
        return _never_sent("$.rendered_context")
    if exchange.stage is Stage.CLIENT or exchange.was_rewritten:
        return True
    if exchange.stage is Stage.SUITE:
        return _draws_on_the_probe(exchange)
    return _shares_a_word(exchange)


def _never_sent(path: str) -> Mismatch:
    return Mismatch(path, "text that was sent", "text that was never sent")


def _draws_on_the_probe(exchange: Exchange) -> Verdict:
    """The suite knows its own records, so it can judge a selection or excerpt of any length."""
    sent = "\n".join(texts_in(exchange.request))
    if is_blank(sent):
        return None  # With nothing to draw on, a placeholder is as good as any text.
    source = Source(sent)
    # A table made from JSON may keep no two words together.
    words_of_json = set(terms(sent)) if '":' in sent else set()
    texts = {"$.rendered_context": exchange.reply["rendered_context"]}
    for index, excerpt in enumerate(excerpts_of(exchange)):
        if not is_blank(excerpt):
            texts[f"$.selected[{index}].excerpt"] = excerpt

    for path, text in texts.items():
        plain = without_markers(unescape(text))
        if not _has_a_phrase_from(source, plain) and not mostly_in(words_of_json, terms(plain)):
            return _never_sent(path)
    return True


def _has_a_phrase_from(source: Source, text: str) -> bool:
    """Whether `text` has four words in a row from `source`, or a shorter line or cell of it."""
    words = terms(text)
    runs = [" ".join(words[start : start + 4]) for start in range(len(words) - 3)]
    cells = [phrase.text for phrase in phrases(text) if len(phrase.text) >= 3]
    return any(run in source for run in runs + cells)


def _shares_a_word(exchange: Exchange) -> Verdict:
    """A recorded selection that is too short for the foreign-text test gets this cruder one."""
    rendered = exchange.reply["rendered_context"]
    if len(rendered) > _LONGEST_SHORT_TEXT:
        return True
    original = default_original(exchange.raw_request or {})
    if original is None or is_blank(original) or rendered[-_SHORTEST_TELLING_RECORD:] in original:
        return True

    words = terms(unescape(rendered))
    if len(words) < _FEWEST_MADE_UP_WORDS:
        return True
    source = Source(original)
    telling = [word for word in words if len(word) > 3] or words
    if any(word in source for word in telling) or _has_a_whole_record(exchange):
        return True
    return _never_sent("$.rendered_context")


def _has_a_whole_record(exchange: Exchange) -> bool:
    rendered = exchange.reply["rendered_context"]
    texts = texts_in(exchange.raw_request or {})
    return any(text.strip() in rendered for text in texts if not is_blank(text))


@must(
    "render/holds-the-selection",
    "`rendered_context` holds each selected excerpt, in any layout.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    reply=["selected", "rendered_context"],
)
def rendering_holds_each_excerpt(exchange: Exchange) -> Verdict:
    rendered = exchange.reply["rendered_context"]
    excerpts = excerpts_of(exchange)
    if not any(excerpts):
        return None
    if _appear_in_order(excerpts, rendered):
        return True
    if exchange.was_rewritten:
        return None

    # A layout may reorder, rewrap or escape. ASCII words survive all of that.
    present = set(_WORD.findall(f"{rendered} {unescape(rendered)}"))
    for index, excerpt in enumerate(excerpts):
        words = [word for word in _WORD.findall(excerpt) if word.isascii()]
        if not mostly_in(present, words):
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
    begun = [text for text in texts if text[:_SHORTEST_TELLING_RECORD] in rendered]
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
        if len(text.strip()) >= _SHORTEST_TELLING_RECORD and text in rest and sent.count(text) == 1:
            rest = rest.replace(text, "\0")
            separate += 1
    return separate
