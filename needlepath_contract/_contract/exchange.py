"""One reply, with whatever is known of the request behind it."""

import json
from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import attrs

from needlepath_contract._contract.matching import is_foreign
from needlepath_contract._contract.original import (
    block_of,
    has_context,
    records_in,
    task_ids,
    text_of,
    texts_in,
)
from needlepath_contract._contract.schema import Json, Mismatch, Schema, request_schema
from needlepath_contract._contract.validation import Flaw, validate
from needlepath_contract._text import hide_key, locate, redact

SCREENED_OUTCOMES = ("sanitized_fallback", "blocked")
_LONGEST_CHANCE_LINE = 30  # A line of no more characters may be in any input.


class Stage(IntEnum):
    """Who is judging. Each stage runs the clauses of the ones before it too."""

    CLIENT = 1
    """A live call, which has little time to spend."""
    AUDIT = 2
    """Recorded traffic."""
    SUITE = 3
    """A request that the conformance suite made up."""


@attrs.frozen(slots=False, repr=False)
class Exchange:
    """What clauses look at, and what the choice of context is made from. Make one with `build`.

    `raw_reply` and `raw_request` are as they came. `reply` and `request` lack each field that
    is malformed in any part, so a clause can trust the type of whatever it finds in them.
    """

    schema: Schema
    raw_reply: Any
    reply: Json
    mismatches: Mapping[Flaw, list[Mismatch]]
    """Where the reply departs from its schema."""
    raw_request: Json | None
    request: Json

    original: str | None = None
    """The caller's own context, which stands in for what was sent if the request is not known."""
    stage: Stage = Stage.CLIENT
    status: int = 200
    headers: Mapping[str, str] = attrs.Factory(dict)
    from_server: bool = False
    """True if no other client has had the chance to edit the reply."""
    is_answer: bool = True
    """False for a refusal, or a probe of something else. Only clauses for that probe then apply."""
    probe_tags: frozenset[str] = frozenset()
    """What the suite was testing with this request."""
    earlier_policies: Mapping[str, str] = attrs.Factory(dict)
    """The `policy_version` that each operating point first gave in this run."""
    api_key: str = ""
    """Known here only so that it can be kept out of messages."""

    @classmethod
    def build(
        cls,
        schema: Schema,
        raw_reply: Any,
        raw_request: Json | None = None,
        *,
        request_is_valid: bool = False,
        **details: Any,
    ) -> Self:
        """Check a reply against its schema, and the request too unless that has been done."""
        reply, mismatches = validate(schema, raw_reply) if isinstance(raw_reply, dict) else ({}, {})
        request = raw_request or {}
        if request and not request_is_valid and not request_schema(request).accepts(request):
            fields = request_schema(request).fields
            request = {k: v for k, v in request.items() if k in fields and fields[k].accepts(v)}
        return cls(schema, raw_reply, reply, mismatches, raw_request, request, **details)

    @property
    def operating_point(self) -> str | None:
        """The label that the request pinned."""
        label: str | None = self.request.get("budget", {}).get("operating_point")
        return label

    # What follows reads the raw messages and checks their types itself. The choice of context
    # depends on it, so neither a dropped field nor an edit to the spec may weaken it.

    def raw(self, name: str) -> Any:
        """A field of the reply as it came, or None."""
        return self.raw_reply.get(name) if isinstance(self.raw_reply, dict) else None

    @cached_property
    def was_rewritten(self) -> bool:
        """Whether the reply says that screening removed text."""
        metrics = self.raw("format_metrics")
        action = metrics.get("security_action") if isinstance(metrics, dict) else None
        actions = (action, self.raw("security_action"))
        has_acted = "quarantine" in actions or "block" in actions
        return has_acted or self.raw("outcome") in SCREENED_OUTCOMES

    @property
    def is_screened(self) -> bool:
        """Whether the caller's own text was flagged. Another request's reply says nothing of it."""
        if not self.was_rewritten or self.raw_request is None:
            return self.was_rewritten
        sent, echo = self.raw_request.get("request_id"), self.raw("request_id")
        return echo in ("", None) if sent is None else bool(echo == sent)

    @cached_property
    def selected_ids(self) -> list[str] | None:
        """The ids in `selected`, or None if it is absent or malformed."""
        entries = self.raw("selected")
        if not isinstance(entries, list):
            return None
        ids = [entry.get("record_id") if isinstance(entry, dict) else None for entry in entries]
        strings = [name for name in ids if isinstance(name, str)]
        return strings if len(strings) == len(ids) else None

    @cached_property
    def records_by_id(self) -> dict[Any, Json] | None:
        """The records that were sent. None unless each had an id, as the server makes up others."""
        try:
            by_id = {record["id"]: record for record in (self.raw_request or {})["records"]}
        except KeyError, TypeError:
            return None
        return None if None in by_id or "" in by_id else by_id

    def unknown_ids(self) -> list[str] | None:
        """The selected ids that were never sent, or None if that cannot be told."""
        if self.selected_ids is None or self.records_by_id is None:
            return None
        return [name for name in self.selected_ids if name not in self.records_by_id]

    @property
    def required_ids(self) -> set[str]:
        return task_ids(self.raw_request or {}, "required_record_ids")

    def missing_required_ids(self) -> set[str] | None:
        """The required records that were not selected, or None if that cannot be told."""
        has_detail = (self.raw_request or {}).get("return_per_record") is not False
        if not (required := self.required_ids) or not has_detail or self.selected_ids is None:
            return None
        return required - set(self.selected_ids)

    @cached_property
    def has_foreign_text(self) -> bool:
        """Whether `rendered_context` is plainly not drawn from the request, if that is known."""
        text, request = self.raw("rendered_context"), self.raw_request or {}
        is_known = has_context(request)
        records = records_in(request) if is_known else [self.original]
        if not isinstance(text, str) or not (is_known or self.original is not None):
            return False
        # No headings and markers could make the records this long, so the text is not even read.
        room = accumulate((1000 + 8 * len(block_of(each) or "") for each in records), initial=2000)
        if all(size < len(text) for size in room):
            return True
        if not is_known and len(self.original or "") < len(text):
            return False  # So short an original may be a summary, and not what was sent.
        by_id = self.records_by_id or {}
        named = [by_id[name] for name in dict.fromkeys(self.selected_ids or []) if name in by_id]
        copies = self._copies(text, named or records)
        return is_foreign(text, records, request.get("task"), copies, named)

    @cached_property
    def excerpts(self) -> tuple[list[str], list[str]]:
        """The excerpts that are word for word in the records that they name, and the others."""
        by_id, found, others = self.records_by_id or {}, list[str](), list[str]()
        for entry in self.raw("selected") if self.selected_ids else []:
            if isinstance(excerpt := entry.get("excerpt"), str) and excerpt:
                is_in_its_record = excerpt in (text_of(by_id.get(entry["record_id"])) or "")
                (found if is_in_its_record else others).append(excerpt)
        return found, others

    def _copies(self, text: str, records: list[Any]) -> list[str]:
        """The reply's excerpts, or else the lines of its text, that are really in the records."""
        found, others = self.excerpts
        if found and not others:
            return found
        source = "\n".join(filter(None, map(text_of, records)))
        if not others:
            lines = (line for line in text.splitlines() if len(line) > _LONGEST_CHANCE_LINE)
            return [line for _, line in locate(lines, source)]
        located = [] if self.records_by_id else list(locate(others, source))
        if len(located) < len(others):  # The server may have collapsed their spaces.
            located += locate(others, " ".join(source.split()))
        return found + [excerpt for _, excerpt in located]

    def redact(self, text: str) -> str:
        """A string from the server, in a form that is safe to show."""
        if self.stage is Stage.SUITE:  # The records are the suite's own.
            return hide_key(text, self.api_key)[:200]
        return redact(text, self.api_key, texts_in(self.raw_request or {}))

    def quote(self, text: str) -> str:
        """`redact`, with quotation marks if the string itself is shown."""
        shown = self.redact(text)
        is_length_only = shown != text and shown.startswith("<")
        return shown if is_length_only else json.dumps(shown)
