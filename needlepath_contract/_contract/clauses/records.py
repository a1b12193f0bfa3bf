"""Which records come back, and how they are counted."""

import re
from itertools import pairwise

from needlepath_contract._contract.clauses.base import must, should
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.original import task_ids, texts_in
from needlepath_contract._contract.schema import Json, Mismatch
from needlepath_contract._contract.table import Fact, Verdict

_TEXT_ID = re.compile(r"sha256:[0-9a-f]{16}")


def _autochunk(exchange: Exchange) -> bool | None:
    """Whether the engine may split long records, or None if the request did not say."""
    flag: bool | None = exchange.request["budget"].get("autochunk")
    return flag


def _selected_ids(exchange: Exchange) -> list[str]:
    return exchange.selected_ids or []


def _records_by_unique_id(exchange: Exchange) -> dict[str, Json]:
    """The records, if an id names exactly one whole record. Otherwise nothing."""
    by_id = exchange.records_by_id or {}
    if len(by_id) != len(exchange.request["records"]) or _autochunk(exchange):
        return {}
    return by_id


def _could_be_merged_or_dropped(exchange: Exchange) -> bool:
    """Whether any record is blank, muted or a repeat, so that an engine might not count it."""
    records = exchange.request["records"]
    different_texts = {text.strip() for text in texts_in(exchange.request)} - {""}
    ids = [record["id"] for record in records if record.get("id")]
    return (
        len(different_texts) < len(records)
        or len(set(ids)) < len(ids)
        or any(record.get("importance") == 0 for record in records)
        or exchange.was_rewritten
    )


@must(
    "records/selected-within-available",
    "No more records are selected than were available.",
    reply=["records_selected", "records_available"],
)
def selected_is_within_available(exchange: Exchange) -> Verdict:
    count: int = exchange.reply["records_selected"]
    available: int = exchange.reply["records_available"]
    # With autochunk, one figure may count records and the other their pieces.
    most: int = available + max(0, exchange.reply.get("records_expanded") or 0)
    return count <= most or Mismatch("$.records_selected", f"at most {most}", count)


@must(
    "records/available-within-sent",
    "Without autochunk, no more records are available than were sent.",
    reply=["records_available"],
    request=["records", "budget"],
)
def available_is_within_sent(exchange: Exchange) -> Verdict:
    if _autochunk(exchange):
        return None
    sent = len(exchange.request["records"])
    available: int = exchange.reply["records_available"]
    return available <= sent or Mismatch("$.records_available", f"at most {sent}", available)


@should(
    "records/all-considered",
    "Every record that was sent counts as available, unless some are blank, muted or repeats.",
    stage=Stage.AUDIT,
    reply=["records_available"],
    request=["records"],
)
def every_record_is_considered(exchange: Exchange) -> Verdict:
    sent = len(exchange.request["records"])
    available: int = exchange.reply["records_available"]
    if available >= sent:
        return True
    if _could_be_merged_or_dropped(exchange):
        return None
    return Mismatch("$.records_available", sent, available)


@must(
    "records/selected-count",
    "`selected` has an entry for each selected record, except that a fallback may leave it empty.",
    reply=["selected", "records_selected"],
)
def selected_has_an_entry_for_each(exchange: Exchange) -> Verdict:
    reply, request = exchange.reply, exchange.raw_request
    listed, count = len(reply["selected"]), reply["records_selected"]
    if listed == count:
        return True
    if listed and "records_expanded" in reply and len(set(_selected_ids(exchange))) == count:
        return True  # With autochunk, the count may be of records and the entries of pieces.

    detail_was_asked_for = request is not None and request.get("return_per_record") is not False
    is_selection = reply.get("outcome") == "engaged" and not reply.get("fallback_used")
    if not listed and not (detail_was_asked_for and is_selection):
        return None
    return Mismatch("$.selected", f"{count} entries", listed)


@must(
    "records/detail-off",
    "`selected` is empty when `return_per_record` is false.",
    reply=["selected"],
    request=["return_per_record"],
)
def detail_can_be_turned_off(exchange: Exchange) -> Verdict:
    if exchange.request["return_per_record"] is not False:
        return None
    listed = len(exchange.reply["selected"])
    return listed == 0 or Mismatch("$.selected", "no entries", listed)


@must(
    "records/known-ids",
    "A selection names only records that were sent.",
    request=["records"],
)
def selected_ids_were_sent(exchange: Exchange) -> Verdict:
    # This and `records/required-kept` read the ids even of a `selected` that is malformed, as the
    # choice of context does, so that a reply which a client refuses never passes them.
    unknown = exchange.unknown_ids()
    if unknown is None or not exchange.selected_ids:
        return None
    if not unknown:
        return True
    path = f"$.selected[{_selected_ids(exchange).index(unknown[0])}].record_id"
    return Mismatch(path, "an id that was sent", exchange.quote(unknown[0]))


@must(
    "records/empty-input",
    "No records give an empty selection, with `fallback_used`.",
    reply=["records_selected", "fallback_used"],
    request=["records"],
)
def empty_input_gives_an_empty_selection(exchange: Exchange) -> Verdict:
    reply = exchange.reply
    if exchange.request["records"]:
        return None
    if reply["records_selected"] or reply.get("selected"):
        return Mismatch("$.records_selected", "an empty selection", "selected records")
    return reply["fallback_used"] is True or Mismatch("$.fallback_used", "true", "false")


@must(
    "records/tie-order",
    "Of two identical records with one score, the one sent first is selected first.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    reply=["selected"],
    request=["records", "budget"],
)
def ties_keep_their_order(exchange: Exchange) -> Verdict:
    twins = _selected_twins(exchange)
    if not twins:
        return None
    places = {name: place for place, name in enumerate(exchange.records_by_id or {})}
    for first, second in twins:
        if places[first] > places[second]:
            expected = f"records[{places[second]}] before records[{places[first]}]"
            return Mismatch("$.selected", expected, "the reverse")
    return True


def _selected_twins(exchange: Exchange) -> list[tuple[str, str]]:
    """The neighbours in `selected` that have one score, and that differ in nothing but their id."""
    twins = []
    for earlier, later in pairwise(exchange.reply["selected"]):
        if earlier.get("score") is None or earlier["score"] != later.get("score"):
            continue
        records = _records_by_unique_id(exchange)
        first, second = earlier.get("record_id"), later.get("record_id")
        are_known = first in records and second in records
        if are_known and records[first] == records[second] | {"id": first}:
            twins.append((first, second))
    # A task that names records may put them first.
    return [] if task_ids(exchange.request, "required_record_ids", "parent_record_ids") else twins


@should(
    "records/required-kept",
    "A selection includes every one of `required_record_ids`.",
    facts=[Fact.SELECTION],
    request=["task"],
)
def required_records_are_kept(exchange: Exchange) -> Verdict:
    missing = exchange.missing_required_ids()
    if missing is None:
        return None
    return not missing or Mismatch("$.selected", "every required record", f"{len(missing)} missing")


@should(
    "records/importance-zero",
    "A record with an `importance` of zero is not selected, unless it is required.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    reply=["selected"],
    request=["records", "budget"],
)
def zero_importance_is_not_selected(exchange: Exchange) -> Verdict:
    records = exchange.request["records"]
    muted = {record.get("id") for record in records if record.get("importance") == 0}
    if not muted or not exchange.reply["selected"] or not _records_by_unique_id(exchange):
        return None
    for index, name in enumerate(_selected_ids(exchange)):
        if name in muted and name not in task_ids(exchange.request, "required_record_ids"):
            return Mismatch(f"$.selected[{index}]", "no record of zero importance", "one")
    return True


@should(
    "records/no-repeats",
    "Without autochunk, no record is selected twice.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    reply=["selected"],
    request=["records", "budget"],
)
def no_record_is_selected_twice(exchange: Exchange) -> Verdict:
    ids = _selected_ids(exchange)
    if not ids or not _records_by_unique_id(exchange):
        return None
    return len(set(ids)) == len(ids) or Mismatch("$.selected", "distinct ids", "a repeated id")


@should(
    "records/text-ids",
    "Pieces of `text` are named `sha256:` and 16 hex digits.",
    facts=[Fact.SELECTION],
    reply=["selected"],
    request=["text"],
)
def pieces_of_text_are_named_by_hash(exchange: Exchange) -> Verdict:
    ids = _selected_ids(exchange)
    for index, name in enumerate(ids):
        if not _TEXT_ID.fullmatch(name):
            path = f"$.selected[{index}].record_id"
            return Mismatch(path, _TEXT_ID.pattern, exchange.quote(name))
    return True if ids else None


@should(
    "records/trace",
    "Without autochunk, a trace has a row for each record that was sent.",
    stage=Stage.AUDIT,
    reply=["selection_trace"],
    request=["records", "budget"],
)
def trace_accounts_for_every_record(exchange: Exchange) -> Verdict:
    rows = exchange.reply["selection_trace"].get("records")
    if rows is None or _autochunk(exchange):
        return None
    sent = len(exchange.request["records"])
    if len(rows) < sent and _could_be_merged_or_dropped(exchange):
        return None
    return len(rows) == sent or Mismatch("$.selection_trace.records", f"{sent} rows", len(rows))


@must(
    "records/expanded-only-with-autochunk",
    "`records_expanded` is absent, not zero, unless the request set `autochunk`.",
    facts=[Fact.OBJECT],
    request=["budget"],
)
def expansion_needs_autochunk(exchange: Exchange) -> Verdict:
    if _autochunk(exchange) is not None:
        return None
    if "records_expanded" in exchange.raw_reply:
        return Mismatch("$.records_expanded", "no such key", "one")
    return True


@should(
    "records/autochunk-honoured",
    "A selection for a request that set `autochunk` has `records_expanded`.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    request=["records", "budget"],
)
def autochunk_is_not_ignored(exchange: Exchange) -> Verdict:
    if not _autochunk(exchange):
        return None
    if exchange.raw("records_expanded") is None:
        return Mismatch("$.records_expanded", "a count, even if it is 0", "none")
    return True


@must(
    "records/expanded-count",
    "`records_expanded` is the number of candidates less the number of records sent.",
    reply=["records_expanded", "records_available"],
    request=["records", "budget"],
)
def expansion_is_counted(exchange: Exchange) -> Verdict:
    if not _autochunk(exchange):
        return None
    sent = len(exchange.request["records"])
    extra, available = exchange.reply["records_expanded"], exchange.reply["records_available"]
    # `records_available` may count the candidates that were considered, or the records behind them.
    if available == sent + extra or (extra >= 0 and available <= sent):
        return True
    return Mismatch("$.records_expanded", max(0, available - sent), extra)
