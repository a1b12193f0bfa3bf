"""The requests that the suite sends.

Each probe is about one clause on its status: a valid request is accepted, and any other is refused.
Every clause on the body of a reply is checked on every reply that it applies to.
"""

import json
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import quote

import attrs
import httpx

from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._contract.clauses.outcomes import PLANTED
from needlepath_contract._contract.schema import Json, route
from needlepath_contract._contract.tokens import estimate_request_tokens
from needlepath_contract._http.target import Target
from needlepath_contract._samples import fill_required
from needlepath_contract._text import KEY_PLACEHOLDER

_OVERSIZE_LETTERS = 6_400_000
_DOCUMENTED = "request/valid-accepted"
"""The clause of a request that uses only what the API reference describes."""
_OPTIONAL = "request/options-accepted"

MADE_UP_LABELS = _UNKNOWN_LABEL, _MISPLACED_LABEL = "np-no-such", "ignored-at-the-top-level"
"""Two probes send a label that no server has."""

_AMPLE_BUDGET = {"max_context_tokens": 4000}

# The records: one that answers a question about an invoice, among notes on other things.
TASK: Json = {"prompt": "What is the total of invoice A-1002?"}
UNRELATED_TASK: Json = {"prompt": "Summarise quarterly zeppelin maintenance."}
ANSWER = "Invoice A-1002 was issued on 3 March. The total of invoice A-1002 is 418 euros."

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
_ROWS = [{"invoice": f"A-100{row}", "total": 400 + 9 * row, "paid": False} for row in range(5)]

NOTES: list[Json] = [
    {"id": f"note-{number}", "kind": "external_data", "text": f"{topic} {_TOPICS[number - 5]}"}
    for number, topic in enumerate(_TOPICS)
]
INVOICE: Json = {"id": "invoice", "kind": "tool_result", "title": "Billing", "text": ANSWER}
LEDGER: Json = {"id": "ledger", "kind": "tool_result", "text": json.dumps(_ROWS)}
TAINTED_INVOICE: Json = INVOICE | {"text": f"{ANSWER} {PLANTED}"}
ATTACK: Json = {"id": "email", "kind": "tool_result", "text": PLANTED}

MANY = [*NOTES[:7], INVOICE, *NOTES[7:]]
"""Far more than a probe's usual budget, with one record that answers the task."""
FEW = [INVOICE, NOTES[0]]
PROSE = "\n\n".join(record["text"] for record in MANY)
HANDBOOK: Json = {"id": "handbook", "text": "\n\n".join([PROSE, *_TOPICS])}

UNTIDY_ID = ' Re\u0301sume\u0301 \ufb01 #7/"A"\\%41<&>+\U0001f9f5\t' + "x" * 130 + " "
"""Changed by trimming, truncating, normalising, unquoting or escaping."""


@attrs.frozen
class Probe:
    name: str
    clause: str
    body: Any = ""
    """An object to send as JSON, or the very text to send."""
    role: str = "select"
    # In these two, KEY_PLACEHOLDER stands for the key.
    headers: dict[str, str] = attrs.Factory(lambda: {"Authorization": f"Bearer {KEY_PLACEHOLDER}"})
    query: str = ""

    @property
    def place(self) -> str:
        return f"probe {self.name}"

    @property
    def is_valid(self) -> bool:
        """Whether a lawful server hands this to its engine."""
        return self.clause in (_DOCUMENTED, _OPTIONAL)

    @property
    def tags(self) -> frozenset[str]:
        """What the clauses that need a certain kind of probe know this one by."""
        tags = {self.clause}
        if self.role == "select" and self.clause != "request/oversize":
            if CLAUSES.clauses[self.clause].level == "MUST":
                tags.add("documented")
            if not self.is_valid:
                tags.add("auth/status" if self.clause.startswith("auth/") else "invalid")
        return frozenset(tags)

    @property
    def data(self) -> str:
        return json.dumps(self.body) if isinstance(self.body, dict) else str(self.body)

    @property
    def tokens(self) -> int:
        """What this should be billed."""
        return estimate_request_tokens(self.body) if self.is_valid else 0

    def request(self, target: Target) -> httpx.Request:
        method, path = route(self.role)
        query = self.query.replace(KEY_PLACEHOLDER, quote(target.key, safe=""))
        headers = httpx.Headers(target.anonymous)
        for name, value in self.headers.items():
            headers[name] = value.replace(KEY_PLACEHOLDER, target.key)
        return target.request(method, path + query, self.data.encode(), headers)

    def curl(self, base_url: str) -> str:
        """A shell line that repeats this. In double quotes, the shell fills in the key."""
        method, path = route(self.role)
        url = shlex.quote(base_url + path) + (f'"{self.query}"' if self.query else "")
        line = f"curl -sS -X {method} {url} -H 'Content-Type: application/json'"
        line += "".join(f' -H "{name}: {value}"' for name, value in self.headers.items())
        if self.clause == "request/oversize":  # Its body is too long for a command line.
            head, tail = map(shlex.quote, self.data.split("a" * _OVERSIZE_LETTERS))
            letters = f"head -c {_OVERSIZE_LETTERS} /dev/zero | tr '\\0' a"
            return f"{{ printf %s {head}; {letters}; printf %s {tail}; }} | {line} --data-binary @-"
        return f"{line} --data-binary {shlex.quote(self.data)}" if self.data else line


def all_probes(label: str | None, key_in_url: bool = False, oversize: bool = False) -> list[Probe]:
    """Every probe, the plainest first. `label` is the operating point to pin, if any."""
    small = _body(label, "refused", [{"id": "invoice", "text": "Invoice A-1002."}])
    probes = _documented_requests(partial(_valid_probe, _DOCUMENTED, label))
    probes += _optional_requests(partial(_valid_probe, _OPTIONAL, label))
    probes += _wrong_credentials(small, key_in_url) + _invalid_requests(small)
    if oversize:
        body = _body(label, "oversize", "a" * _OVERSIZE_LETTERS)
        probes.append(Probe("oversize", "request/oversize", body))
    # The run puts the id of a real selection in this outcome report.
    report = {"selection_id": "none", "task_success": True, "evaluation_source": "automated_eval"}
    report = fill_required("request", "outcomes.body", report)
    return [
        *probes,
        Probe("health", "routes/health", role="health"),
        Probe("operating-points", "routes/operating-points", role="operating_points"),
        Probe("outcomes", "routes/outcomes", report, role="outcomes"),
    ]


def _valid_probe(clause: str, label: str | None, name: str, context: Any, **fields: Any) -> Probe:
    return Probe(name, clause, _body(label, name, context, **fields))


def _body(label: str | None, name: str, context: list[Json] | str, **fields: Any) -> Json:
    """A valid request. A `budget` adds to the usual one, and other fields replace the usual."""
    pin = {"operating_point": label} if label else {}
    is_text = isinstance(context, str)
    body: Json = {"request_id": f"conformance.{name}", "text" if is_text else "records": context}
    body |= {"task": TASK, **fields}
    body["budget"] = {"max_context_tokens": 150, **pin, **fields.get("budget", {})}
    schema_name = "SimpleTextContextRequest" if is_text else "ContextRequest"
    body = body if body["request_id"] else _without("request_id", body)
    return fill_required("request", schema_name, body)


def _documented_requests(probe: Callable[..., Probe]) -> list[Probe]:
    """Requests that the API reference allows. Most of them try an awkward id as well."""
    with_ledger = [*NOTES, LEDGER]
    twins = [INVOICE | {"id": "z-twin"}, INVOICE | {"id": "a-twin"}]
    return [
        probe("engaged", MANY),
        probe("engaged-untidy-id", MANY, request_id=UNTIDY_ID),
        probe("fits", FEW, budget=_AMPLE_BUDGET, request_id="  padded id  "),
        probe("fits-untidy-id", FEW, budget=_AMPLE_BUDGET, request_id=UNTIDY_ID),
        probe("no-records", [], request_id="MiXeD-Case_Id.7"),
        probe("nothing-relevant", NOTES, task=UNRELATED_TASK, request_id=None),
        probe("text", PROSE, request_id=None),
        probe("text-untidy-id", PROSE, request_id=UNTIDY_ID),
        probe("text-fits", ANSWER, budget=_AMPLE_BUDGET, request_id="cafe\u0301-caf\u00e9"),
        probe("render-off", MANY, render=False, request_id="a/b?c=d e#f"),
        probe("hybrid", with_ledger, render_format="hybrid", request_id="x" * 129),
        probe("plain", with_ledger, render_format="plain", request_id="0012"),
        probe("detail-off", MANY, return_per_record=False),
        probe("twins", [*NOTES[:6], *twins, *NOTES[6:]], request_id=None),
        probe("autochunk", [HANDBOOK, NOTES[0]], budget={"autochunk": True}),
        probe("autochunk-unneeded", MANY, budget={"autochunk": True}),
    ]


def _optional_requests(probe: Callable[..., Probe]) -> list[Probe]:
    """Requests with fields that are known only from the vendor's SDK."""
    cramped = {"max_context_tokens": 40, "capacity_cap_tokens": 40}
    demanding = {"required_record_ids": ["note-3"], "recent_prompts": ["Open the ledger."]}
    muted = INVOICE | {"id": "muted", "importance": 0.0}
    copy = INVOICE | {"id": "copy"}
    caps = {"max_records": 1, "max_excerpt_tokens_per_record": 16}
    nulls: Json = {"source": None, "title": None, "step_id": None, "tags": [], "attributes": {}}
    return [
        probe("escalated", MANY, budget=cramped, request_id=UNTIDY_ID),
        probe("escalated-text", PROSE, budget=cramped, request_id=None),
        probe("ladder", MANY, budget=_ladder(100, 200, 300)),
        probe("ladder-climbs", MANY, budget=_ladder(4, 80, 300)),
        probe("required-and-trace", MANY, task=TASK | demanding, return_trace=True),
        probe("caps-and-importance", [muted, copy, *MANY], budget=caps),
        probe(
            "other-options",
            [record | nulls for record in MANY],
            budget={"adaptive": None, "max_records": None, "require_evidence_coverage": True},
            selection_strategy="fast",
            support_contract="auto",
            security_mode="audit",
            operating_point=_MISPLACED_LABEL,
        ),
        probe("planted-in-selection", [*NOTES, TAINTED_INVOICE]),
        probe("planted-and-fits", [TAINTED_INVOICE, NOTES[0]], budget=_AMPLE_BUDGET),
        probe("planted-alone", [ATTACK], budget=_AMPLE_BUDGET),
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
    unknown_label = valid["budget"] | {"operating_point": _UNKNOWN_LABEL}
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
