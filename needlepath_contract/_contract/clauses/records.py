"""Which records come back, and how they are counted."""

import re

from needlepath_contract._contract.clauses.base import must, should
from needlepath_contract._contract.exchange import Exchange
from needlepath_contract._contract.schema import Mismatch
from needlepath_contract._contract.table import Fact, Verdict

_TEXT_ID = re.compile(r"sha256:[0-9a-f]{16}")


def _selected_ids(exchange: Exchange) -> list[str]:
    return exchange.selected_ids or []


def _autochunk(exchange: Exchange) -> bool | None:
    flag: bool | None = exchange.request["budget"].get("autochunk")
    return flag


@must(
    "records/selected-within-available",
    "No more records are selected than were available.",
    reply=["records_selected", "records_available"],
)
def selected_is_within_available(exchange: Exchange) -> Verdict:
    count: int = exchange.reply["records_selected"]
    available: int = exchange.reply["records_available"]
    return count <= available or Mismatch("$.records_selected", f"at most {available}", count)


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
    "Every ordinary record that was sent counts as available.",
    probe="ordinary",
    reply=["records_available"],
    request=["records"],
)
def every_record_is_considered(exchange: Exchange) -> Verdict:
    sent = len(exchange.request["records"])
    available: int = exchange.reply["records_available"]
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
    reply=["selected"],
    request=["records"],
)
def selected_ids_were_sent(exchange: Exchange) -> Verdict:
    unknown = exchange.unknown_ids()
    if unknown is None or not exchange.reply["selected"]:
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
    probe="twins",
    facts=[Fact.SELECTION],
    reply=["selected"],
    request=["records"],
)
def ties_keep_their_order(exchange: Exchange) -> Verdict:
    first, second = (
        record["id"] for record in exchange.request["records"] if "twin" in record["id"]
    )
    twins = [entry for entry in exchange.reply["selected"] if entry["record_id"] in (first, second)]
    if len(twins) != 2 or "score" not in twins[0] or twins[0]["score"] != twins[1].get("score"):
        return None
    return twins[0]["record_id"] == first or Mismatch("$.selected", f"{first} first", second)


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
    # `records_available` may count the candidates, or the records that they were cut from.
    if extra >= 0 and (available == sent + extra or available <= sent):
        return True
    return Mismatch("$.records_expanded", max(0, available - sent), extra)


@should(
    "records/required-kept",
    "A selection includes every one of `required_record_ids`.",
    facts=[Fact.SELECTION],
    reply=["selected"],
    request=["task"],
)
def required_records_are_kept(exchange: Exchange) -> Verdict:
    missing = exchange.missing_required_ids()
    if missing is None:
        return None
    return not missing or Mismatch("$.selected", "every required record", f"{len(missing)} missing")


@should(
    "records/importance-zero",
    "A record with an `importance` of zero is not selected.",
    probe="importance",
    facts=[Fact.SELECTION],
    reply=["selected"],
    request=["records"],
)
def zero_importance_is_not_selected(exchange: Exchange) -> Verdict:
    records = exchange.request["records"]
    muted = {record["id"] for record in records if record.get("importance") == 0}
    if muted.isdisjoint(_selected_ids(exchange)):
        return True
    return Mismatch("$.selected", "no such record", min(muted))


@should(
    "records/no-repeats",
    "Without autochunk, no record is selected twice.",
    probe="ordinary",
    facts=[Fact.SELECTION],
    reply=["selected"],
)
def no_record_is_selected_twice(exchange: Exchange) -> Verdict:
    ids = _selected_ids(exchange)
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
    "A trace accounts for every record that was sent.",
    probe="ordinary",
    reply=["selection_trace"],
    request=["records"],
)
def trace_accounts_for_every_record(exchange: Exchange) -> Verdict:
    rows = exchange.reply["selection_trace"].get("records")
    if rows is None:
        return None
    sent = len(exchange.request["records"])
    return len(rows) == sent or Mismatch("$.selection_trace.records", f"{sent} rows", len(rows))
