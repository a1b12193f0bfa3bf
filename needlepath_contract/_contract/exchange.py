"""One reply, with whatever is known of the request behind it."""

import json
from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import attrs

from needlepath_contract._contract.matching import is_foreign_rendering, is_foreign_to_original
from needlepath_contract._contract.original import has_context, task_ids, texts_in
from needlepath_contract._contract.parsing import string_field
from needlepath_contract._contract.schema import Json, Mismatch, Schema, request_schema
from needlepath_contract._contract.validation import Flaw, validate
from needlepath_contract._text import hide_key, redact

SCREENED_OUTCOMES = ("sanitized_fallback", "blocked")
_SCREENING_ACTIONS = ("quarantine", "block")
_EMPTY: Mapping[str, str] = MappingProxyType({})


class Stage(IntEnum):
    """Who is judging. Each stage runs the clauses of the ones before it too."""

    CLIENT = 1
    """A live call, which has little time to spend."""
    AUDIT = 2
    """Recorded traffic."""
    SUITE = 3
    """A request that the conformance suite made up."""


@attrs.frozen(kw_only=True, repr=False)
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
    headers: Mapping[str, str] = _EMPTY
    from_server: bool = False
    """True if no other client has had the chance to edit the reply."""
    is_answer: bool = True
    """False for a refusal, or a probe of something else. Only clauses for that probe then apply."""
    probe_tags: frozenset[str] = frozenset()
    """What the suite was testing with this request."""
    earlier_policies: Mapping[str, str] = _EMPTY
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
        is_an_object = isinstance(raw_reply, dict)
        reply, mismatches = validate(schema, raw_reply) if is_an_object else ({}, {})
        request = raw_request or {}
        return cls(
            schema=schema,
            raw_reply=raw_reply,
            reply=reply,
            mismatches=mismatches,
            raw_request=raw_request,
            request=request if request_is_valid else _valid_fields(request),
            **details,
        )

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

    @property
    def was_rewritten(self) -> bool:
        """Whether the reply says that screening removed text."""
        metrics = self.raw("format_metrics")
        action = metrics.get("security_action") if isinstance(metrics, dict) else None
        return (
            self.raw("outcome") in SCREENED_OUTCOMES
            or action in _SCREENING_ACTIONS
            or self.raw("security_action") in _SCREENING_ACTIONS
        )

    @property
    def is_screened(self) -> bool:
        """Whether the caller's own text was flagged. Another request's reply says nothing of it."""
        if not self.was_rewritten:
            return False
        if self.raw_request is None:
            return True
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
        except (KeyError, TypeError):
            return None
        return None if None in by_id or "" in by_id else by_id

    def unknown_ids(self) -> list[str] | None:
        """The selected ids that were never sent, or None if that cannot be told."""
        if self.selected_ids is None or self.records_by_id is None:
            return None
        return [name for name in self.selected_ids if name not in self.records_by_id]

    def missing_required_ids(self) -> set[str] | None:
        """The required records that were not selected, or None if that cannot be told."""
        request = self.raw_request or {}
        required = task_ids(request, "required_record_ids")
        if not required or self.selected_ids is None or request.get("return_per_record") is False:
            return None
        return required - set(self.selected_ids)

    @cached_property
    def has_foreign_text(self) -> bool:
        """Whether `rendered_context` is plainly not drawn from the request, if that is known."""
        rendered, request = self.raw("rendered_context"), self.raw_request or {}
        if not isinstance(rendered, str):
            return False
        if not has_context(request):
            return self.original is not None and is_foreign_to_original(rendered, self.original)
        by_id, ids = self.records_by_id or {}, self.selected_ids or []
        entries = self.raw("selected") if ids else []
        excerpts = (
            (string_field(entry, "excerpt") or "", by_id.get(entry["record_id"]))
            for entry in entries
        )
        named = [by_id[name] for name in dict.fromkeys(ids) if name in by_id]
        return is_foreign_rendering(rendered, request, named, excerpts)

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


def _valid_fields(request: Json) -> Json:
    schema = request_schema(request)
    if not request or schema.accepts(request):
        return request
    return {
        name: value
        for name, value in request.items()
        if name in schema.fields and schema.fields[name].accepts(value)
    }
