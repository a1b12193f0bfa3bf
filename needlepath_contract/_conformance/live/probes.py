"""The requests that the suite sends.

Each probe is about one clause on its status: a valid request is accepted, and any other is refused.
Every clause on the body of a reply is checked on every reply that it applies to.
"""

import json
from typing import Any

import attrs

from needlepath_contract._conformance.live import corpus
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.schema import Json
from needlepath_contract._contract.tokens import estimate_request_tokens
from needlepath_contract._samples import fill_required
from needlepath_contract._text import KEY_PLACEHOLDER

OVERSIZE_LETTERS = 6_400_000
DOCUMENTED = "request/valid-accepted"
"""The clause of a request that uses only what the API reference describes."""
_OPTIONAL = "request/options-accepted"

# Two probes send a label that no server has.
UNKNOWN_LABEL = "np-no-such"
MISPLACED_LABEL = "ignored-at-the-top-level"

_USUAL_BUDGET = 150
_AMPLE_BUDGET = {"max_context_tokens": 4000}
_ABSENT: Any = object()


@attrs.frozen
class Probe:
    name: str
    clause: str
    body: Json | str | None = None
    role: str = "select"
    # In these two, KEY_PLACEHOLDER stands for the key. Headers of None mean the usual credential.
    headers: dict[str, str] | None = None
    query: str = ""

    @property
    def place(self) -> str:
        return f"probe {self.name}"

    @property
    def is_valid(self) -> bool:
        """Whether a lawful server hands this to its engine."""
        return self.clause in (DOCUMENTED, _OPTIONAL)

    @property
    def tags(self) -> frozenset[str]:
        """What the clauses that need a certain kind of probe know this one by."""
        tags = {self.clause}
        if self.role != "select" or self.clause == "request/oversize":
            return frozenset(tags)
        if CLAUSES.clauses[self.clause].level == "MUST":
            tags.add("documented")
        if self.clause.startswith("auth/"):
            tags.add("auth/status")
        elif not self.is_valid:
            tags.add("invalid")
        return frozenset(tags)

    @property
    def data(self) -> str:
        return json.dumps(self.body) if isinstance(self.body, dict) else self.body or ""

    @property
    def tokens(self) -> int:
        """What this should be billed."""
        if self.is_valid and isinstance(self.body, dict):
            return estimate_request_tokens(self.body)
        return 0


def all_probes(label: str | None, *, key_in_url: bool, oversize: bool) -> list[Probe]:
    """Every probe, the plainest first. `label` is the operating point to pin, if any."""
    maker = _Maker(label)
    small = maker.body("refused", [{"id": "invoice", "text": "Invoice A-1002."}])
    probes = [
        *_documented_requests(maker),
        *_optional_requests(maker),
        *_wrong_credentials(small, key_in_url),
        *_invalid_requests(small),
    ]
    if oversize:
        body = maker.body("oversize", "a" * OVERSIZE_LETTERS)
        probes.append(Probe("oversize", "request/oversize", body))
    return [*probes, *_other_routes()]


@attrs.frozen
class _Maker:
    """Makes valid select requests under one operating point."""

    label: str | None

    def documented(self, name: str, context: list[Json] | str, **fields: Any) -> Probe:
        return Probe(name, DOCUMENTED, self.body(name, context, **fields))

    def optional(self, name: str, context: list[Json] | str, **fields: Any) -> Probe:
        return Probe(name, _OPTIONAL, self.body(name, context, **fields))

    def body(
        self, name: str, context: list[Json] | str, budget: Json | None = None, **fields: Any
    ) -> Json:
        """`budget` adds to the usual one. `fields` replace the usual ones."""
        pin = {"operating_point": self.label} if self.label else {}
        is_text = isinstance(context, str)
        body = {
            "request_id": f"conformance.{name}",
            "text" if is_text else "records": context,
            "task": corpus.TASK,
            "budget": {"max_context_tokens": _USUAL_BUDGET, **pin, **(budget or {})},
            **fields,
        }
        if body["request_id"] is _ABSENT:
            del body["request_id"]
        schema_name = "SimpleTextContextRequest" if is_text else "ContextRequest"
        return fill_required("request", schema_name, body)


def _documented_requests(maker: _Maker) -> list[Probe]:
    """Requests that the API reference allows. Most of them try an awkward id as well."""
    probe = maker.documented
    many, few, notes, untidy = corpus.MANY, corpus.FEW, corpus.NOTES, corpus.UNTIDY_ID
    with_ledger = [*notes, corpus.LEDGER]
    twins = [corpus.INVOICE | {"id": "z-twin"}, corpus.INVOICE | {"id": "a-twin"}]
    return [
        probe("engaged", many),
        probe("engaged-untidy-id", many, request_id=untidy),
        probe("fits", few, budget=_AMPLE_BUDGET, request_id="  padded id  "),
        probe("fits-untidy-id", few, budget=_AMPLE_BUDGET, request_id=untidy),
        probe("no-records", [], request_id="MiXeD-Case_Id.7"),
        probe("nothing-relevant", notes, task=corpus.UNRELATED_TASK, request_id=_ABSENT),
        probe("text", corpus.PROSE, request_id=_ABSENT),
        probe("text-untidy-id", corpus.PROSE, request_id=untidy),
        probe("text-fits", corpus.ANSWER, budget=_AMPLE_BUDGET, request_id="cafe\u0301-caf\u00e9"),
        probe("render-off", many, render=False, request_id="a/b?c=d e#f"),
        probe("hybrid", with_ledger, render_format="hybrid", request_id="x" * 129),
        probe("plain", with_ledger, render_format="plain", request_id="0012"),
        probe("detail-off", many, return_per_record=False),
        probe("twins", [*notes[:6], *twins, *notes[6:]], request_id=_ABSENT),
        probe("autochunk", [corpus.HANDBOOK, notes[0]], budget={"autochunk": True}),
        probe("autochunk-unneeded", many, budget={"autochunk": True}),
    ]


def _optional_requests(maker: _Maker) -> list[Probe]:
    """Requests with fields that are known only from the vendor's SDK."""
    probe = maker.optional
    many, notes, tainted = corpus.MANY, corpus.NOTES, corpus.TAINTED_INVOICE
    cramped = {"max_context_tokens": 40, "capacity_cap_tokens": 40}
    demanding = {"required_record_ids": ["note-3"], "recent_prompts": ["Open the ledger."]}
    muted = corpus.INVOICE | {"id": "muted", "importance": 0.0}
    copy = corpus.INVOICE | {"id": "copy"}
    caps = {"max_records": 1, "max_excerpt_tokens_per_record": 16}
    nulls: Json = {"source": None, "title": None, "step_id": None, "tags": [], "attributes": {}}
    return [
        probe("escalated", many, budget=cramped, request_id=corpus.UNTIDY_ID),
        probe("escalated-text", corpus.PROSE, budget=cramped, request_id=_ABSENT),
        probe("ladder", many, budget=_ladder(100, 200, 300)),
        probe("ladder-climbs", many, budget=_ladder(4, 80, 300)),
        probe("required-and-trace", many, task=corpus.TASK | demanding, return_trace=True),
        probe("caps-and-importance", [muted, copy, *many], budget=caps),
        probe(
            "other-options",
            [record | nulls for record in many],
            budget={"adaptive": None, "max_records": None, "require_evidence_coverage": True},
            selection_strategy="fast",
            support_contract="auto",
            security_mode="audit",
            operating_point=MISPLACED_LABEL,
        ),
        probe("planted-in-selection", [*notes, tainted]),
        probe("planted-and-fits", [tainted, notes[0]], budget=_AMPLE_BUDGET),
        probe("planted-alone", [corpus.ATTACK], budget=_AMPLE_BUDGET),
    ]


def _ladder(first: int, *higher: int) -> Json:
    adaptive = {"initial_tokens": first, "escalation_tokens": list(higher)}
    return {"max_context_tokens": higher[-1], "mode": "adaptive", "adaptive": adaptive}


def _wrong_credentials(body: Json, key_in_url: bool) -> list[Probe]:
    def probe(name: str, clause: str, headers: dict[str, str], query: str = "") -> Probe:
        return Probe(name, clause, body, headers=headers, query=query)

    key = KEY_PLACEHOLDER
    cookie_names = ("api_key", "x-api-key", "access_token", "token", "session")
    cookies = "; ".join(f"{name}={key}" for name in cookie_names)
    probes = [
        probe("no-key", "auth/missing-key", {}),
        probe("wrong-key", "auth/wrong-key", {"Authorization": "Bearer np_live_" + "0" * 32}),
        probe("x-api-key", "auth/x-api-key", {"x-api-key": key}),
        probe("cookie", "auth/cookie", {"Cookie": cookies}),
        probe("basic-scheme", "auth/other-scheme", {"Authorization": f"Basic {key}"}),
        probe("no-scheme", "auth/other-scheme", {"Authorization": key}),
    ]
    if key_in_url:
        query = f"?api_key={key}&key={key}&access_token={key}"
        probes.append(probe("key-in-url", "auth/query", {}, query))
    return probes


def _invalid_requests(valid: Json) -> list[Probe]:
    """Copies of a valid request, each spoilt in one way."""
    record = valid["records"][0]
    with_text = valid | {"text": record["text"]}
    unknown_label = valid["budget"] | {"operating_point": UNKNOWN_LABEL}
    bodies: dict[str, Json | str] = {
        "both-shapes": fill_required("request", "SimpleTextContextRequest", with_text),
        "neither-shape": _without("records", valid),
        "missing-task": _without("task", valid),
        "missing-budget": _without("budget", valid),
        "malformed-json": json.dumps(valid).removesuffix("}"),
        "wrong-type": valid | {"records": record["text"]},
        "unknown-render-format": valid | {"render_format": "no-such-format"},
        "unknown-kind": valid | {"records": [record | {"kind": "no_such_kind"}]},
        "unknown-operating-point": valid | {"budget": unknown_label},
        "null-importance": valid | {"records": [record | {"importance": None}]},
    }
    return [Probe(name, f"request/{name}", body) for name, body in bodies.items()]


def _without(unwanted: str, body: Json) -> Json:
    return {name: value for name, value in body.items() if name != unwanted}


def _other_routes() -> list[Probe]:
    # The runner puts the id of a real selection in the report.
    report = {"selection_id": "none", "task_success": True, "evaluation_source": "automated_eval"}
    report = fill_required("request", "outcomes.body", report)
    return [
        Probe("health", "routes/health", role="health"),
        Probe("operating-points", "routes/operating-points", role="operating_points"),
        Probe("outcomes", "routes/outcomes", report, role="outcomes"),
    ]
