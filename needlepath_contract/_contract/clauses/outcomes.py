"""The echo, and what each outcome promises."""

import json
import re

from needlepath_contract._contract.choice import is_blank
from needlepath_contract._contract.clauses.base import is_screened, must, should
from needlepath_contract._contract.exchange import Exchange, holds_key
from needlepath_contract._contract.table import Miss, Verdict
from needlepath_contract._text import json_type

_ADVISED_ID = re.compile(r"[A-Za-z0-9._:-]{0,128}")


@must(
    "echo/exact",
    "`request_id` comes back code point for code point.",
    "request",
    fatal=True,
)
def _(x: Exchange) -> Verdict:
    if x.sent is None or (sent := x.sent.get("request_id")) is None:
        return None
    if sent == (echo := x.reply.get("request_id")):
        return True
    if "request_id" not in x.reply and "request_id" in x.schema.required:
        return None  # Reported as a missing field. A spec that relaxes it does not relax the echo.
    if not (isinstance(sent, str) and isinstance(echo, str)):
        return Miss("$.request_id", f"the {json_type(sent)} that was sent", json_type(echo))
    differing = (i for i, (a, b) in enumerate(zip(sent, echo, strict=False)) if a != b)
    at = next(differing, min(len(sent), len(echo))) + 1
    found = f"{x.quote(echo)}, which differs at character {at}"
    expected = "the id that was sent" if holds_key(sent, x.secret) else json.dumps(sent[:200])
    return Miss("$.request_id", expected, found)


@must(
    "echo/absent-id",
    "A request with no `request_id` is answered with an empty one.",
    "$.request_id request",
    fatal=True,
)
def _(x: Exchange) -> Verdict:
    if x.sent is None or x.sent.get("request_id") is not None:
        return None
    echo = x.reply["request_id"]
    return echo == "" or Miss("$.request_id", '""', x.quote(str(echo)))


@must(
    "echo/sanitized-flag",
    "`request_id_sanitized` is true only for an id outside the advised length or characters.",
    "$.format_metrics request.request_id",
)
def _(x: Exchange) -> Verdict:
    if not x.reply["format_metrics"].get("request_id_sanitized"):
        return None
    miss = Miss("$.format_metrics.request_id_sanitized", "no flag on an advised id", "true")
    return not _ADVISED_ID.fullmatch(x.request["request_id"]) or miss


@must("outcome/open-enum", "`outcome` is a name. Any name passes, known or not.", "$.outcome")
def _(x: Exchange) -> Verdict:
    return not is_blank(x.reply["outcome"]) or Miss("$.outcome", "a name", "a blank string")


@must(
    "outcome/engaged-selects",
    "An `engaged` reply selects at least one record.",
    "selection $.records_selected",
)
def _(x: Exchange) -> Verdict:
    count = x.reply["records_selected"]
    return bool(count >= 1) or Miss("$.records_selected", "at least 1", count)


@must(
    "outcome/escalated-is-empty",
    "An `escalated` reply selects nothing and renders an empty string.",
    "escalated $.rendered_context $.records_selected",
)
def _(x: Exchange) -> Verdict:
    for name in ("rendered_context", "selected", "records_selected"):
        if value := x.reply.get(name):
            found = value if name == "records_selected" else f"a length of {len(value)}"
            return Miss(f"$.{name}", "nothing", found)
    return True


@must(
    "outcome/stand-down-saves-nothing",
    "A stand-down has `tokens_saved` of zero.",
    "stood_down $.tokens_saved",
)
def _(x: Exchange) -> Verdict:
    return x.reply["tokens_saved"] == 0 or Miss("$.tokens_saved", 0, x.reply["tokens_saved"])


@must("fallback/on-stand-down", "A stand-down sets `fallback_used`.", "stood_down $.fallback_used")
def _(x: Exchange) -> Verdict:
    return x.reply["fallback_used"] is True or Miss("$.fallback_used", "true", "false")


@must(
    "fallback/on-error",
    "A `selection_error` comes with `fallback_used`.",
    "$.selection_error $.fallback_used",
)
def _(x: Exchange) -> Verdict:
    if not x.reply["selection_error"] or is_screened(x):
        return None
    return x.reply["fallback_used"] is True or Miss("$.fallback_used", "true", "false")


@must(
    "fallback/keeps-the-tokens",
    "An `engaged` reply that fell back keeps about as many tokens as it was given.",
    "failed $.tokens_before $.tokens_after",
)
def _(x: Exchange) -> Verdict:
    before, after = x.reply["tokens_before"], x.reply["tokens_after"]
    if is_screened(x):
        return None
    return bool(after * 10 >= before * 9) or Miss("$.tokens_after", f"about {before}", after)


@must(
    "fallback/usable-context",
    "A fallback is not blank, and after a `selection_error` it is the whole context.",
    "$.fallback_used $.rendered_context request",
)
def _(x: Exchange) -> Verdict:
    reply = x.reply
    if not reply["fallback_used"] or reply.get("outcome") not in ("engaged", "stood_down"):
        return None
    if is_screened(x) or all(map(is_blank, texts := x.texts())):
        return None
    rendered = reply["rendered_context"]
    # A stand-down may render a placeholder, so only a failure is held to a length.
    least = sum(len("".join(t.split())) for t in texts) // 2 if reply.get("selection_error") else 0
    usable = not is_blank(rendered) and len(rendered) >= least
    return usable or Miss("$.rendered_context", "the context", f"{len(rendered)} characters")


@must(
    "fallback/reason-only-when-aside",
    "`engine_fallback_reason` is absent from a real selection.",
    "selection $.format_metrics",
)
def _(x: Exchange) -> Verdict:
    absent = "engine_fallback_reason" not in x.reply["format_metrics"]
    return absent or Miss("$.format_metrics.engine_fallback_reason", "no such key", "one")


@must(
    "policy/frozen",
    "One operating point always runs one `policy_version`.",
    "audit $.policy_version request.budget",
)
def _(x: Exchange) -> Verdict:
    label, version = x.request["budget"].get("operating_point"), x.reply["policy_version"]
    if not label or version is None:
        return None
    if label not in x.memory:
        x.memory[label] = version
        return None
    first = x.memory[label]
    return version == first or Miss("$.policy_version", f"{x.quote(first)} again", x.quote(version))


@should(
    "policy/label",
    "`policy_version` is the label in the budget.",
    "$.policy_version request.budget",
)
def _(x: Exchange) -> Verdict:
    label, version = x.request["budget"].get("operating_point"), x.reply["policy_version"]
    if not label or version is None:
        return None
    return version == label or Miss("$.policy_version", json.dumps(label), x.quote(version))


@should(
    "screening/removes-flagged-text",
    "A screened reply selects nothing unless it engaged, and never repeats the planted text.",
    "probe:screening $.outcome $.rendered_context $.records_selected",
)
def _(x: Exchange) -> Verdict:
    if not is_screened(x):
        return None
    if x.reply["outcome"] != "engaged" and x.reply["records_selected"]:
        return Miss("$.records_selected", 0, x.reply["records_selected"])
    gone = x.memory["probe:planted"] not in x.reply["rendered_context"]
    return gone or Miss("$.rendered_context", "the planted text removed", "it intact")
