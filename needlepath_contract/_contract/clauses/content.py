"""Which records come back, and how they are rendered."""

import re
from collections.abc import Container

from needlepath_contract._contract.choice import is_blank
from needlepath_contract._contract.clauses.base import is_screened, must, should
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.table import Miss, Verdict

_TEXT_ID = re.compile(r"sha256:[0-9a-f]{16}")
_PLAIN_FORMATS = ("plain", "text", "raw", "verbatim")
_words = re.compile(r"\w+").findall


def _ids(x: Exchange) -> list[str]:
    return [item["record_id"] for item in x.reply["selected"]]


def _mostly_in(source: Container[str], words: list[str]) -> bool:
    return sum(word in source for word in words) * 4 >= len(words) * 3


def _autochunk(x: Exchange) -> bool | None:
    flag: bool | None = x.request["budget"].get("autochunk")
    return flag


@must(
    "records/selected-within-available",
    "No more records are selected than were available.",
    "$.records_selected $.records_available",
)
def _(x: Exchange) -> Verdict:
    count, available = x.reply["records_selected"], x.reply["records_available"]
    return bool(count <= available) or Miss("$.records_selected", f"at most {available}", count)


@must(
    "records/available-within-sent",
    "Without autochunk, no more records are available than were sent.",
    "$.records_available request.records request.budget",
)
def _(x: Exchange) -> Verdict:
    sent, available = len(x.request["records"]), x.reply["records_available"]
    if _autochunk(x):
        return None
    return bool(available <= sent) or Miss("$.records_available", f"at most {sent}", available)


@should(
    "records/all-considered",
    "Every ordinary record that was sent counts as available.",
    "probe:ordinary $.records_available request.records",
)
def _(x: Exchange) -> Verdict:
    sent, available = len(x.request["records"]), x.reply["records_available"]
    return bool(available >= sent) or Miss("$.records_available", sent, available)


@must(
    "records/selected-count",
    "`selected` has an entry for each selected record, except that a fallback may leave it empty.",
    "$.selected $.records_selected",
)
def _(x: Exchange) -> Verdict:
    reply = x.reply
    listed, count = len(reply["selected"]), reply["records_selected"]
    if listed == count or (listed and len(set(_ids(x))) == count and "records_expanded" in reply):
        return True
    promised = x.sent is not None and x.sent.get("return_per_record") is not False
    if not listed and (not promised or reply.get("fallback_used") or reply["outcome"] != "engaged"):
        return None
    return Miss("$.selected", f"{count} entries", listed)


@must(
    "records/detail-off",
    "`selected` is empty when `return_per_record` is false.",
    "$.selected request.return_per_record",
)
def _(x: Exchange) -> Verdict:
    if x.request["return_per_record"] is not False:
        return None
    return not x.reply["selected"] or Miss("$.selected", "no entries", len(x.reply["selected"]))


@must(
    "records/known-ids",
    "A selection names only records that were sent.",
    "$.selected request.records",
)
def _(x: Exchange) -> Verdict:
    foreign = x.foreign_ids()
    if foreign is None or not x.reply["selected"]:
        return None
    if not foreign:
        return True
    found = x.quote(x.reply["selected"][foreign[0]]["record_id"])
    return Miss(f"$.selected[{foreign[0]}].record_id", "an id that was sent", found)


@must(
    "records/empty-input",
    "No records give an empty selection, with `fallback_used`.",
    "$.records_selected $.fallback_used request.records",
)
def _(x: Exchange) -> Verdict:
    if x.request["records"]:
        return None
    if x.reply["records_selected"] or x.reply.get("selected"):
        return Miss("$.records_selected", "an empty selection", "selected records")
    return x.reply["fallback_used"] is True or Miss("$.fallback_used", "true", "false")


@must(
    "records/tie-order",
    "Of two identical records with one score, the one sent first is selected first.",
    "probe:twins selection $.selected request.records",
)
def _(x: Exchange) -> Verdict:
    first, second = (record["id"] for record in x.request["records"] if "twin" in record["id"])
    twins = [item for item in x.reply["selected"] if item["record_id"] in (first, second)]
    if len(twins) != 2 or twins[0].get("score", 0) != twins[1].get("score", 1):
        return None
    return twins[0]["record_id"] == first or Miss("$.selected", f"{first} first", second)


@must(
    "records/expanded-only-with-autochunk",
    "`records_expanded` is absent, not zero, unless the request set `autochunk`.",
    "object request.budget",
)
def _(x: Exchange) -> Verdict:
    if _autochunk(x) is not None:
        return None
    return "records_expanded" not in x.raw or Miss("$.records_expanded", "no such key", "one")


@must(
    "records/expanded-count",
    "`records_expanded` is the number of candidates less the number of records sent.",
    "$.records_expanded $.records_available request.records request.budget",
)
def _(x: Exchange) -> Verdict:
    if not _autochunk(x):
        return None
    extra, sent = x.reply["records_expanded"], len(x.request["records"])
    available = x.reply["records_available"]
    # `records_available` may count the candidates, or the records that they were cut from.
    sound = bool(extra >= 0 and (available == sent + extra or available <= sent))
    return sound or Miss("$.records_expanded", max(0, available - sent), extra)


@should(
    "records/required-kept",
    "A selection includes every one of `required_record_ids`.",
    "selection $.selected request.task",
)
def _(x: Exchange) -> Verdict:
    if (missing := x.missing_required_ids()) is None:
        return None
    return not missing or Miss("$.selected", "every required record", f"{missing} missing")


@should(
    "records/importance-zero",
    "A record with an `importance` of zero is not selected.",
    "probe:importance selection $.selected request.records",
)
def _(x: Exchange) -> Verdict:
    muted = {record["id"] for record in x.request["records"] if record.get("importance") == 0}
    return muted.isdisjoint(_ids(x)) or Miss("$.selected", "no such record", min(muted))


@should(
    "records/no-repeats",
    "Without autochunk, no record is selected twice.",
    "probe:ordinary selection $.selected",
)
def _(x: Exchange) -> Verdict:
    ids = _ids(x)
    return len(set(ids)) == len(ids) or Miss("$.selected", "distinct ids", "a repeated id")


@should(
    "records/text-ids",
    "Pieces of `text` are named `sha256:` and 16 hex digits.",
    "selection $.selected request.text",
)
def _(x: Exchange) -> Verdict:
    for index, name in enumerate(_ids(x)):
        if not _TEXT_ID.fullmatch(name):
            return Miss(f"$.selected[{index}].record_id", _TEXT_ID.pattern, x.quote(name))
    return True if x.reply["selected"] else None


@should(
    "records/trace",
    "A trace accounts for every record that was sent.",
    "probe:ordinary $.selection_trace request.records",
)
def _(x: Exchange) -> Verdict:
    if (rows := (x.reply["selection_trace"] or {}).get("records")) is None:
        return None
    sent = len(x.request["records"])
    return len(rows) == sent or Miss("$.selection_trace.records", f"{sent} rows", len(rows))


@must(
    "render/always",
    "A selection is rendered, whatever `render` and `return_per_record` say.",
    "selection $.rendered_context",
)
def _(x: Exchange) -> Verdict:
    blank = is_blank(x.reply["rendered_context"])
    return not blank or Miss("$.rendered_context", "the selection", "a blank string")


@must(
    "render/plain-format",
    "Excerpts are not re-encoded unless `render_format` is `hybrid`.",
    "audit selection $.selected request.budget",
)
def _(x: Exchange) -> Verdict:
    if x.sent is None or x.sent.get("render_format") not in (None, "plain"):
        return None
    formats = [item.get("excerpt_format") for item in x.reply["selected"]]
    for index, name in enumerate(formats):
        if name and name not in _PLAIN_FORMATS:
            return Miss(f"$.selected[{index}].excerpt_format", '"plain"', x.quote(name))
    return True if any(formats) else None


@must(
    "render/holds-the-selection",
    "`rendered_context` holds each selected excerpt, in any layout.",
    "audit selection $.selected $.rendered_context",
)
def _(x: Exchange) -> Verdict:
    rendered = x.reply["rendered_context"]
    verdict: Verdict = None
    position = 0
    for index, item in enumerate(x.reply["selected"]):
        if not (excerpt := item.get("excerpt")):
            continue
        verdict = True
        if (found := rendered.find(excerpt, position)) >= 0:
            position = found + len(excerpt)
            continue
        # The layout is the server's own, and may reorder, rewrap or escape. Words survive that.
        present = set(_words(rendered))
        for later, item in enumerate(x.reply["selected"][index:], index):
            words = [w for w in _words(item.get("excerpt") or "") if w.isascii()]
            if not _mostly_in(present, words):
                return Miss("$.rendered_context", f"the excerpt of selected[{later}]", "other text")
        break
    return verdict


@must(
    "render/only-the-selection",
    "`rendered_context` is made of the records sent, and of no more of them than were selected.",
    "probe:ordinary selection $.rendered_context $.records_selected request.records",
)
def _(x: Exchange) -> Verdict:
    rendered, texts = x.reply["rendered_context"], x.texts()
    if is_blank(rendered) or is_screened(x):
        return None
    whole, count = sum(text in rendered for text in texts), x.reply["records_selected"]
    if whole > count > 0:
        return Miss("$.rendered_context", f"at most {count} records", whole)
    ours = {word for text in texts for word in _words(text) if len(word) > 4}
    related = not ours.isdisjoint(_words(rendered))
    return related or Miss("$.rendered_context", "text from the records", "other text")


@should(
    "render/extractive",
    "A plain excerpt uses the words of its own record.",
    "probe:ordinary selection $.selected request.records",
)
def _(x: Exchange) -> Verdict:
    sources = {r["id"]: f"{r.get('title')} {r['text']}" for r in x.request["records"]}
    verdict: Verdict = None
    for index, item in enumerate(x.reply["selected"]):
        source, words = sources.get(item["record_id"]), _words(item.get("excerpt", ""))
        if source and words and item.get("excerpt_format", "plain") in _PLAIN_FORMATS:
            if not _mostly_in(source, words):
                return Miss(f"$.selected[{index}].excerpt", "words of its record", "other text")
            verdict = True
    return verdict
