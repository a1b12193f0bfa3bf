"""Check recorded traffic against the same clauses, offline."""

import base64
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from needlepath_contract._conformance.recordings import values
from needlepath_contract._conformance.tally import Tally
from needlepath_contract._contract.exchange import Exchange, Stage
from needlepath_contract._contract.parsing import parse
from needlepath_contract._contract.schema import Json, reply_schema, route
from needlepath_contract._text import count
from needlepath_contract.errors import UnusableInputError
from needlepath_contract.needle._rules import ENVELOPE, Turn
from needlepath_contract.needle._tools import Tools

# Makes an exchange of one entry, or says why the entry is skipped.
Reader = Callable[..., Exchange | str]

_MAX_PROBLEMS = 3
RESPONSE = reply_schema("select")
_REPLY_KEYS = frozenset(RESPONSE.required) - {"request_id"}
_ENVELOPE_KEYS = frozenset(ENVELOPE.fields) - {"message", "reason", "error", "results"}


def audit(names: list[str], read: Reader, tally: Tally, secret: str) -> list[str]:
    """Feed every entry of every file to `tally`. Returns what kept a file from being read whole."""
    problems: list[str] = []
    skipped: Counter[str] = Counter()
    name, line, index = "", 0, 0

    def place() -> str:
        return f"{name}, line {line}" + (f", entry {index}" if index else "")

    for name in names:
        checked, unread, passed_over = tally.exchanges, 0, Counter[str]()
        for line, value in values(name):  # noqa: B007
            if isinstance(value, UnusableInputError):
                unread += 1
                problems += [str(value)] if unread <= _MAX_PROBLEMS else []
                continue
            for index, entry in _entries(value):  # noqa: B007
                x = read(
                    entry,
                    stage=Stage.AUDIT,
                    api_key=secret,
                    earlier_policies=tally.policies_by_label,
                )
                if isinstance(x, str):
                    passed_over[x] += 1
                else:
                    tally.add(x, place)
        if unread > _MAX_PROBLEMS:
            problems.append(f"{name}: {count(unread - _MAX_PROBLEMS, 'more line')} not JSON")
        if tally.exchanges == checked and not unread:
            causes = ", ".join(f"{cause}: {n:,}" for cause, n in passed_over.items())
            problems.append(f"{name}: nothing to check ({causes or 'no entries'})")
        skipped += passed_over
    tally.notes += [f"Skipped {number:,}: {cause}." for cause, number in skipped.items()]
    return problems


def _entries(value: Any) -> Iterator[tuple[int, Any]] | list[tuple[int, Any]]:
    if type(value) is dict:
        log = value.get("log")
        if type(log) is not dict or type(log.get("entries")) is not list:
            return [(0, value)]
        return enumerate(map(_from_har, log["entries"]), 1)
    return enumerate(value, 1) if type(value) is list else [(0, value)]


class _Skip(str):
    """An entry that is known to hold nothing to check."""


def _from_har(entry: Any) -> Json | _Skip:
    try:
        request, response = entry["request"], entry["response"]
        method, path = route("select")
        if request["method"].upper() != method or not urlsplit(request["url"]).path.rstrip(
            "/"
        ).endswith(path):
            return _Skip("other routes")
        body = _har_body(response.get("content"))
        if body is None and response["status"] == 200:
            return _Skip("bodies that were not recorded")
        return {
            "request": _har_body(request.get("postData")),
            "response": body,
            "status": response["status"],
        }
    except (KeyError, TypeError, AttributeError, ValueError):
        return _Skip("malformed HAR entries")


def _har_body(content: Json | None) -> str | bytes | None:
    text: str | None = (content or {}).get("text")
    return (
        base64.b64decode(text) if text and content and content.get("encoding") == "base64" else text
    )


def read_selection(entry: Any, **details: Any) -> Exchange | str:
    if type(entry) is not dict:
        return entry if isinstance(entry, _Skip) else "values that are not objects"
    if "rendered_context" in entry or "response" not in entry:
        if _REPLY_KEYS.isdisjoint(entry):
            return "objects that are not select replies"
        return Exchange.build(RESPONSE, entry, **details)
    status = entry.get("status", entry.get("status_code"))
    reply, sent = entry["response"], entry.get("request")
    reply = parse(reply) if isinstance(reply, str | bytes) else reply
    sent = parse(sent) if isinstance(sent, str | bytes) else sent
    if type(status) is int:
        if not 200 <= status < 300:
            return "error replies"
    elif (
        type(reply) is dict
        and _REPLY_KEYS.isdisjoint(reply)
        and {"error", "message"} & reply.keys()
    ):
        return "error replies"
    sent = sent if type(sent) is dict else None
    return Exchange.build(RESPONSE, reply, sent, **details)


def read_envelope(tools: Tools | None, entry: Any, **details: Any) -> Exchange | str:
    if type(entry) is dict and _ENVELOPE_KEYS.isdisjoint(entry) and "response" in entry:
        entry = parse(entry["response"])
    if type(entry) is not dict or _ENVELOPE_KEYS.isdisjoint(entry):
        return "values that are not envelopes"
    return Turn.build(ENVELOPE, entry, tools=tools, **details)
