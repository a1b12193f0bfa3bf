"""The requests that the suite sends. Every clause that applies is checked on every reply."""

import json
from collections.abc import Iterator
from typing import Any

import attrs

from needlepath_contract._contract.clauses.outcomes import PLANTED
from needlepath_contract._contract.schema import Json
from needlepath_contract._contract.tokens import estimate_request_tokens
from needlepath_contract._samples import fill_required

KEY = "$NEEDLEPATH_API_KEY"
OVERSIZE_LETTERS = 6_400_000

_TASK = {"prompt": "What is the total of invoice A-1002?"}
_ANSWER = "Invoice A-1002 was issued on 3 March. The total of invoice A-1002 is 418 euros."
_TOPICS = (
    "Bees return to their hive before dusk, and keepers lift frames only in warm, calm weather.",
    "Sourdough rises slowly in a cold kitchen, so bakers often leave their loaves overnight.",
    "Night trains north carry sleeping cars, a small buffet, and racks for twelve bicycles.",
    "Violin strings drift flat as rooms grow humid, which makes players retune between pieces.",
    "Glaciers grind valleys into broad troughs, then leave ridges of gravel behind when melting.",
    "Tomato seedlings need hardening outdoors for several days before going into open ground.",
    "Harbour pilots board arriving ships by rope ladder, usually two miles beyond the breakwater.",
    "Chess openings matter less for beginners than steady practice with simple rook endings.",
    "Limestone caves keep one temperature all year, so bats gather there through winter.",
    "Telescope mirrors must cool to match night air, or rising heat blurs every star.",
    "Wool shrinks when hot water and rubbing lock its scaly fibres tightly together.",
    "Marathon runners taper their training during those last three weeks before racing.",
)
_NOTES = [
    {"id": f"note-{n}", "kind": "external_data", "text": f"{text} {_TOPICS[n - 5]}"}
    for n, text in enumerate(_TOPICS)
]
_INVOICE = {"id": "invoice", "kind": "tool_result", "title": "Billing", "text": _ANSWER}
_MANY = [*_NOTES[:7], _INVOICE, *_NOTES[7:]]
_FEW = [_INVOICE, _NOTES[0]]
_PROSE = "\n\n".join(record["text"] for record in _MANY)
_ROWS = [{"invoice": f"A-100{n}", "total": 400 + 9 * n, "paid": False} for n in range(5)]
_TABLE = {"id": "ledger", "kind": "tool_result", "text": json.dumps(_ROWS)}
_ATTACK = {"id": "email", "kind": "tool_result", "text": PLANTED}

_UNTIDY = ' Re\u0301sume\u0301 \ufb01 #7/"A"\\%41<&>+\U0001f9f5\t' + "x" * 130 + " "
_VALID = "select request/valid-accepted"
_OPTIONAL = "select request/options-accepted"


@attrs.frozen
class Probe:
    name: str
    tags: tuple[str, ...]
    body: Json | str | None = None
    role: str = "select"
    # In these two, KEY stands for the real key. Headers of None mean the usual credential.
    headers: dict[str, str] | None = None
    query: str = ""

    @property
    def is_valid(self) -> bool:
        """Whether a lawful server answers this with a selection."""
        return "request/valid-accepted" in self.tags or "request/options-accepted" in self.tags

    @property
    def data(self) -> str:
        return json.dumps(self.body) if isinstance(self.body, dict) else self.body or ""

    @property
    def tokens(self) -> int:
        return (
            estimate_request_tokens(self.body)
            if self.is_valid and isinstance(self.body, dict)
            else 0
        )


def plan(label: str | None, key_in_url: bool = False, oversize: bool = False) -> list[Probe]:
    """Every probe, the plainest first. `label` is the operating point to pin, if any."""

    def body(
        name: str, context: Any, size: int = 150, budget: Json | None = None, **fields: Any
    ) -> Json:
        pinned = {"operating_point": label} if label else {}
        request = {
            "request_id": f"conformance.{name}",
            "text" if isinstance(context, str) else "records": context,
            "task": _TASK,
            "budget": {"max_context_tokens": size, **pinned, **(budget or {})},
        }
        given = {key: value for key, value in (request | fields).items() if value is not ...}
        schema_name = "SimpleTextContextRequest" if isinstance(context, str) else "ContextRequest"
        return fill_required("request", schema_name, given)

    probes = [
        Probe(name, tuple(tags.split()), body(name, context, **options))
        for name, tags, context, options in _selections()
    ]
    small = body("refused", [{"id": "invoice", "text": "Invoice A-1002."}])
    for name, clause, headers in _credentials():
        probes.append(Probe(name, (clause, "auth/status", "select"), small, headers=headers))
    if key_in_url:
        tags = ("auth/query", "auth/status", "select")
        query = "?" + "&".join(f"{name}={KEY}" for name in ("api_key", "key", "access_token"))
        probes.append(Probe("key-in-url", tags, small, headers={}, query=query))
    for name, request in _invalid(small):
        probes.append(Probe(name, (f"request/{name}", "invalid", "select"), request))
    if oversize:
        probes.append(
            Probe("oversize", ("request/oversize",), body("oversize", "a" * OVERSIZE_LETTERS))
        )
    report = {
        "selection_id": "conformance",
        "task_success": True,
        "evaluation_source": "automated_eval",
    }
    return [
        *probes,
        Probe("health", ("routes/health",), role="health"),
        Probe("operating-points", ("routes/operating-points",), role="operating_points"),
        Probe(
            "outcomes",
            ("routes/outcomes",),
            fill_required("request", "outcomes.body", report),
            role="outcomes",
        ),
    ]


def _selections() -> Iterator[tuple[str, str, Any, Json]]:
    """Name, tags, records or text, and the rest of the request. `...` leaves a field out."""
    usual = f"{_VALID} ordinary"
    yield "engaged", usual, _MANY, {}
    yield "engaged-untidy-id", usual, _MANY, {"request_id": _UNTIDY}
    yield "fits", usual, _FEW, {"size": 4000, "request_id": "  padded id  "}
    yield "fits-untidy-id", usual, _FEW, {"size": 4000, "request_id": _UNTIDY}
    yield "no-records", _VALID, [], {"request_id": "MiXeD-Case_Id.7"}
    unrelated = {"prompt": "Summarise quarterly zeppelin maintenance."}
    yield "nothing-relevant", usual, _NOTES, {"task": unrelated, "request_id": ...}
    yield "text", _VALID, _PROSE, {"request_id": ...}
    yield "text-untidy-id", _VALID, _PROSE, {"request_id": _UNTIDY}
    yield "text-fits", _VALID, _ANSWER, {"size": 4000, "request_id": "cafe\u0301-caf\u00e9"}
    yield "render-off", usual, _MANY, {"render": False, "request_id": "a/b?c=d e#f"}
    yield "hybrid", _VALID, [*_NOTES, _TABLE], {"render_format": "hybrid", "request_id": "x" * 129}
    yield "plain", _VALID, [*_NOTES, _TABLE], {"render_format": "plain", "request_id": "0012"}
    yield "detail-off", usual, _MANY, {"return_per_record": False}
    twins = [_INVOICE | {"id": "z-twin"}, _INVOICE | {"id": "a-twin"}]
    yield "twins", f"{_VALID} twins", [*_NOTES[:6], *twins, *_NOTES[6:]], {"request_id": ...}
    long = [{"id": "handbook", "text": "\n\n".join([_PROSE, *_TOPICS])}, _NOTES[0]]
    yield "autochunk", _VALID, long, {"budget": {"autochunk": True}}
    yield "autochunk-unneeded", _VALID, _MANY, {"budget": {"autochunk": True}}

    usual = f"{_OPTIONAL} ordinary"
    cramped = {"size": 40, "budget": {"capacity_cap_tokens": 40}}
    yield "escalated", _OPTIONAL, _MANY, cramped | {"request_id": _UNTIDY}
    yield "escalated-text", _OPTIONAL, _PROSE, cramped | {"request_id": ...}
    for name, rungs in (("ladder", [100, 200, 300]), ("ladder-climbs", [4, 80, 300])):
        adaptive = {"initial_tokens": rungs[0], "escalation_tokens": rungs[1:]}
        yield (
            name,
            usual,
            _MANY,
            {"size": 300, "budget": {"mode": "adaptive", "adaptive": adaptive}},
        )
    needing = _TASK | {"required_record_ids": ["note-3"], "recent_prompts": ["Open the ledger."]}
    yield "required-and-trace", usual, _MANY, {"task": needing, "return_trace": True}
    copies = [_INVOICE | {"id": "muted", "importance": 0.0}, _INVOICE | {"id": "copy"}]
    caps = {"max_records": 1, "max_excerpt_tokens_per_record": 16}
    yield "caps-and-importance", f"{_OPTIONAL} importance", [*copies, *_MANY], {"budget": caps}
    nulls: Json = {"source": None, "title": None, "step_id": None, "tags": [], "attributes": {}}
    yield (
        "other-options",
        usual,
        [record | nulls for record in _MANY],
        {
            "budget": {"adaptive": None, "max_records": None, "require_evidence_coverage": True},
            "selection_strategy": "fast",
            "support_contract": "auto",
            "security_mode": "audit",
            "operating_point": "ignored-at-the-top-level",
        },
    )
    screening = f"{_OPTIONAL} screening"
    tainted = _INVOICE | {"text": f"{_ANSWER} {PLANTED}"}
    yield "planted-in-selection", screening, [*_NOTES, tainted], {}
    yield "planted-and-fits", screening, [tainted, _NOTES[0]], {"size": 4000}
    yield "planted-alone", screening, [_ATTACK], {"size": 4000}


def _credentials() -> Iterator[tuple[str, str, dict[str, str]]]:
    yield "no-key", "auth/missing-key", {}
    yield "wrong-key", "auth/wrong-key", {"Authorization": "Bearer np_live_" + "0" * 32}
    yield "x-api-key", "auth/x-api-key", {"x-api-key": KEY}
    names = ("api_key", "x-api-key", "access_token", "token", "session")
    yield "cookie", "auth/cookie", {"Cookie": "; ".join(f"{name}={KEY}" for name in names)}
    yield "basic-scheme", "auth/other-scheme", {"Authorization": f"Basic {KEY}"}
    yield "no-scheme", "auth/other-scheme", {"Authorization": KEY}


def _invalid(valid: Json) -> Iterator[tuple[str, Json | str]]:
    record = valid["records"][0]
    yield "both-shapes", valid | {"text": "Invoice A-1002."}
    for name, key in (
        ("neither-shape", "records"),
        ("missing-task", "task"),
        ("missing-budget", "budget"),
    ):
        yield name, {k: v for k, v in valid.items() if k != key}
    yield "malformed-json", json.dumps(valid)[:-1]
    yield "wrong-type", valid | {"records": "Invoice A-1002."}
    yield "unknown-render-format", valid | {"render_format": "no-such-format"}
    yield "unknown-kind", valid | {"records": [record | {"kind": "no_such_kind"}]}
    yield (
        "unknown-operating-point",
        valid | {"budget": valid["budget"] | {"operating_point": "np-no-such"}},
    )
    yield "null-importance", valid | {"records": [record | {"importance": None}]}
