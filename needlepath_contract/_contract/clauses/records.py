"""Which records come back, and how they are counted."""

import re
from itertools import pairwise
from typing import Any

from needlepath_contract._contract.clauses.base import at_most, lacks, must, should
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.original import task_ids
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Fact, Verdict

_TEXT_ID = re.compile(r"sha256:[0-9a-f]{16}")


def _autochunk(exchange: Exchange) -> Any:
    """Whether the engine may split long records, or None if the request did not say."""
    return exchange.request["budget"].get("autochunk")


def _whole_record_ids(exchange: Exchange) -> list[str]:
    """The selected ids, if each names exactly one whole record. Otherwise none."""
    are_unique = len(exchange.records_by_id or {}) == len(exchange.request["records"])
    return exchange.selected_ids or [] if are_unique and not _autochunk(exchange) else []


def _could_be_merged_or_dropped(exchange: Exchange) -> bool:
    """Whether any record is blank, muted or a repeat, so that an engine might not count it."""
    records = exchange.request["records"]
    texts = {record["text"].strip() for record in records if record.get("importance") != 0} - {""}
    ids = {record.get("id") or index for index, record in enumerate(records)}
    return min(len(texts), len(ids)) < len(records) or exchange.was_rewritten


@must(
    "records/selected-within-available",
    "No more records are selected than were available.",
    reply=["records_selected", "records_available"],
)
def selected_is_within_available(exchange: Exchange) -> Verdict:
    reply = exchange.reply
    # With autochunk, one figure may count records and the other their pieces.
    most = reply["records_available"] + max(0, reply.get("records_expanded") or 0)
    return at_most(most, reply["records_selected"], "$.records_selected")


@must(
    "records/available-within-sent",
    "Without autochunk, no more records are available than were sent.",
    reply=["records_available"],
    request=["records", "budget"],
)
def available_is_within_sent(exchange: Exchange) -> Verdict:
    sent, available = len(exchange.request["records"]), exchange.reply["records_available"]
    return None if _autochunk(exchange) else at_most(sent, available, "$.records_available")


@should(
    "records/all-considered",
    "Every record that was sent counts as available, unless some are blank, muted or repeats.",
    stage=Stage.AUDIT,
    reply=["records_available"],
    request=["records"],
)
def every_record_is_considered(exchange: Exchange) -> Verdict:
    sent, available = len(exchange.request["records"]), int(exchange.reply["records_available"])
    if available < sent and _could_be_merged_or_dropped(exchange):
        return None
    return available >= sent or Mismatch("$.records_available", sent, available)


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
    if listed and "records_expanded" in reply and len(set(exchange.selected_ids or [])) == count:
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


@must("records/known-ids", "A selection names only records that were sent.", request=["records"])
def selected_ids_were_sent(exchange: Exchange) -> Verdict:
    # This and `records/required-kept` read the ids even of a `selected` that is malformed, as the
    # choice of context does, so that a reply which a client refuses never passes them.
    unknown = exchange.unknown_ids()
    if unknown is None or not exchange.selected_ids:
        return None
    return not unknown or _wrong_id(unknown[0], "an id that was sent", exchange)


def _wrong_id(name: str, expected: str, exchange: Exchange) -> Mismatch:
    path = f"$.selected[{(exchange.selected_ids or []).index(name)}].record_id"
    return Mismatch(path, expected, exchange.quote(name))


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
    records = exchange.records_by_id or {}
    places: dict[str, int] = {}
    scores = [entry.get("score") for entry in exchange.reply["selected"]]
    entries = zip(_whole_record_ids(exchange), scores, strict=False)
    for (first, score), (second, next_score) in pairwise(entries):
        is_a_tie = score is not None and score == next_score and second in records
        if is_a_tie and records.get(first) == records[second] | {"id": first}:
            if task_ids(exchange.request, "required_record_ids", "parent_record_ids"):
                return None  # A task that names records may put them first.
            places = places or {name: place for place, name in enumerate(records)}
            if places[first] > places[second]:
                return _wrong_id(first, "the record that was sent first", exchange)
    return True if places else None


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
    records, ids = exchange.request["records"], _whole_record_ids(exchange)
    muted = {record.get("id") for record in records if record.get("importance") == 0}
    if not muted or not ids:
        return None
    wrong = [name for name in ids if name in muted and name not in exchange.required_ids]
    return not wrong or _wrong_id(wrong[0], "no record of zero importance", exchange)


@should(
    "records/no-repeats",
    "Without autochunk, no record is selected twice.",
    stage=Stage.AUDIT,
    facts=[Fact.SELECTION],
    reply=["selected"],
    request=["records", "budget"],
)
def no_record_is_selected_twice(exchange: Exchange) -> Verdict:
    if not (ids := _whole_record_ids(exchange)):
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
    for name in exchange.selected_ids or []:
        if not _TEXT_ID.fullmatch(name):
            return _wrong_id(name, _TEXT_ID.pattern, exchange)
    return True if exchange.selected_ids else None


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
    is_unset = _autochunk(exchange) is None
    return lacks("records_expanded", exchange.raw_reply, "$") if is_unset else None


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
    is_counted = exchange.raw("records_expanded") is not None
    return is_counted or Mismatch("$.records_expanded", "a count, even if it is 0", "none")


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
