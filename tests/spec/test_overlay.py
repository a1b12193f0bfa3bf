"""The vendor's own document, laid over ours."""

import ast
import copy
import json
import shutil
from pathlib import Path

import pytest

from needlepath_contract._spec.diff import diff
from needlepath_contract._spec.load import Source
from needlepath_contract._spec.normal import normalise
from needlepath_contract._spec.overlay import Overlay
from tests.manual import blocks
from tests.spec import vendor_fastapi
from tests.spec.specs import checkout, contents, edited, ref, use
from tests.support import ROOT

BY_HAND = Path(__file__).with_name("vendor_by_hand.yaml")
WORD = {"type": "string"}
# What has to work after any overlay.
STILL_OURS = """
from needlepath_contract._cli import main
from needlepath_generated.api.context import select_context
from needlepath_generated.models import ContextRecordKind, ContextRequestRenderFormat, Usage
assert Outcome("sanitized_fallback").is_known
assert Client(KEY, None, LABEL).base_url == "https://api.nextmoca.com"
assert main(["conformance", "--local"]) == 0
server = StandIn().__enter__()
client = server.client()
assert client.health().status == "ok" and client.operating_points().operating_points
assert client.report_outcome("sel-1", task_success=True).status == "accepted"
assert client.select(text="A text.", task="Read it.", budget=50).response
"""


@pytest.mark.usefixtures("unproved")
def test_a_month_with_a_document_written_by_hand(command, tmp_path):
    root = checkout(tmp_path)
    vendor = Path(shutil.copy(BY_HAND, root / "openapi/vendor.yaml"))
    before = contents(root / "openapi")
    done = command("spec", "generate", "--root", root)
    added, _, rest = done.out.partition("It disagrees")
    differing, _, only_ours = rest.partition("Only ours")
    assert done.status == 0 and len(done.out.splitlines()) < 25 and "Warning" not in done.out
    assert "new optional field" in added and "$.shard, $.quota" in added
    assert "no longer nullable" in differing and "$.budget.autochunk" in differing
    assert "GET /v1/health" in only_ours and "outcome: sanitized_fallback, blocked" in only_ours
    assert set(blocks("docs/spec.md", "text")[0].splitlines()) <= set(done.out.splitlines())
    assert contents(root / "openapi") == before

    text = vendor.read_text().replace("        shard: {type: integer}\n", "")
    text = text.replace("stood_down]", "stood_down, rerouted]").replace("Receipt", "Bill")
    text = text.replace("Make a selection", "Select").replace("Your own id", "An id")
    vendor.write_text(text.replace("autochunk: {", "dedupe: {"))
    news = command("spec", "generate", "--root", root).out.partition("Since the last run:\n")[2]
    assert news.replace("POST /v1/context/select ", "").splitlines() == [
        "BREAKING   reply 200 $.shard: field removed",
        "compatible request $.budget.dedupe: new optional field",
        "compatible request $.budget.autochunk: made nullable",
        'compatible reply 200 $.outcome: enum values added: ["rerouted"]',
        "compatible 3 places: wording or examples changed",
        "1 breaking, 4 compatible.",
    ]
    said = Source(vendor).document["components"]["schemas"]["Item"]["properties"]["language"]
    module = ast.parse(
        (root / "generated/needlepath_generated/models/context_record.py").read_text()
    )
    texts = [node.value for node in ast.walk(module) if isinstance(node, ast.Constant)]
    assert f" {said['description']} " in texts

    program = """
server.script(outcome="rerouted", fields=dict(quota=dict(tokens_left=5), shard=2))
records = [Record(**record, language="en", attributes=dict(a="b")) for record in RECORDS]
budget = Budget(max_context_tokens=12, dedupe=True)
selection = client.select(**CALL | dict(records=records, budget=budget))
response = selection.response
assert selection.outcome.is_known and not selection.warnings
assert type(response.quota) is models.VendorUsage and type(response.usage) is Usage
assert not hasattr(response, "shard") and response["shard"] == 2

# Without the vendor's document, each of these is only a SHOULD.
for fields, status in [
    (dict(task_kind=5), 1),
    (dict(usage=dict(input_tokens="many")), 1),
    (dict(adapter_attempt_count="many"), 0),
]:
    with open(traffic := sys.argv[1], "w") as file:
        json.dump(dict(request=REQUEST, response=reply(**fields)), file)
    assert main(["check", traffic]) == status, fields
"""
    use(root, STILL_OURS + program, tmp_path / "traffic.jsonl")


@pytest.mark.usefixtures("unproved")
def test_a_month_with_a_fastapi_export(command, tmp_path):
    root = checkout(tmp_path)
    (vendor := root / "openapi/vendor.json").write_text(json.dumps(vendor_fastapi.export()))
    done = command("spec", "generate", "--root", root)
    assert done.status == 0 and len(done.out.splitlines()) < 35
    assert "new route (POST /v1/estimates)" in done.out and "authorization" not in done.out
    assert "Left untyped: SelectedRecord.span" in done.out
    assert "default one stays https://api.nextmoca.com" in done.out

    vendor.write_text(json.dumps(vendor_fastapi.export(is_a_month_later=True)))
    news = command("spec", "generate", "--root", root).out.partition("Since the last run:")[2]
    assert "$.cache_hit: field removed" in news and '["rerouted"]' in news
    assert "$.region: new required field: regenerate only once the server sends it" in news
    program = """
from needlepath_generated.api.engine import estimate
selection = client.select(**CALL, locale="de")
assert selection.applied and selection.response.region == "sample" and Outcome("rerouted").is_known
with pytest.raises(ContractError, match="region"):
    check_response(reply(), REQUEST)
nulls = dict.fromkeys(["selected", "format_metrics", "usage", "safety"])
assert check_response(reply(region="eu", **nulls), REQUEST).applied

peer = Peer(http(200, dict(tokens=7, budget=dict(max_context_tokens=9, hold="1"))))
answer = estimate.sync(client=Client(KEY, peer.url, LABEL).bindings, body=Task(prompt="How much?"))
assert answer.tokens == 7 and type(answer.budget) is models.AllowanceOutput
"""
    use(root, STILL_OURS + program)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"vendor.yaml": "swagger: '2.0'"}, "vendor.yaml: #/openapi"),
        ({"vendor.yaml": BY_HAND.read_text().replace("#/comp", "common.yaml#/comp")}, "remote"),
        ({"vendor.yaml": "", "vendor.json": ""}, "keep the newer one"),
    ],
    ids=range(3),
)
def test_a_file_that_cannot_be_used_changes_nothing(command, tmp_path, files, words):
    root = checkout(tmp_path)
    for name, text in files.items():
        (root / "openapi" / name).write_text(text)
    done = command("spec", "generate", "--root", root)
    assert done.status == 2 and words in done.err
    assert contents(root / "generated") == contents(ROOT / "generated")


@pytest.fixture(scope="module")
def ours():
    return normalise(Source(ROOT / "openapi/needlepath.yaml"))


@pytest.fixture
def lay(ours, tmp_path):
    def run(request=True, reply=True, path="/v1/context/select", servers=(), document=None):
        body, answer = (
            {"content": {"application/json": {"schema": it}}} for it in (request, reply)
        )
        paths = {path: {"post": {"requestBody": body, "responses": {"200": answer}}}}
        spec = {"openapi": "3.1.0", "servers": [{"url": url} for url in servers], "paths": paths}
        (file := tmp_path / "vendor.json").write_text(json.dumps(document or spec))
        before, vendor = copy.deepcopy(ours), normalise(Source(file))
        overlay = Overlay(ours, vendor)
        assert ours == before
        overlay.schemas = overlay.document["components"]["schemas"]
        overlay.news = [it for it in diff(ours, overlay.document) if not it.is_wording]
        return overlay

    return run


def test_our_own_document_under_other_names_changes_nothing(lay):
    renamed = json.dumps(edited({})).replace("Context", "Ctx").replace("Usage", "Bill")
    overlay = lay(document=json.loads(renamed))
    assert overlay.news == [] and not any(overlay.only_ours.values()) and not overlay.warnings


LIST = {"type": ["array", "null"]}
SHARED = {"properties": {"tenant": WORD}, "required": ["task", "budget", "tenant"]}
EITHER = [
    {"required": ["records"], "not": {"required": ["text"]}},
    {"required": ["text"], "not": {"required": ["records"]}},
]
KEYED = [
    {"required": [key], "properties": {key: it}} for key, it in [("records", LIST), ("text", WORD)]
]


@pytest.mark.parametrize(
    "body",
    [
        SHARED | {"properties": {"tenant": WORD, "records": LIST, "text": WORD}},
        {"allOf": [SHARED, {"oneOf": KEYED}]},
        {"anyOf": [{"allOf": [SHARED, shape]} for shape in KEYED]},
        SHARED | {"oneOf": [{"required": ["records"]}, {"required": ["text"]}]},
        SHARED | {"properties": {"tenant": WORD, "records": LIST, "text": WORD}, "oneOf": EITHER},
        {"allOf": [SHARED, KEYED[0]]},
    ],
    ids=["merged", "shared and a union", "a union", "rules", "merged with rules", "records only"],
)
def test_any_spelling_of_the_request_gives_our_two_shapes(lay, body):
    overlay = lay(request=body)
    assert [(it.path.partition("$")[2], it.reason) for it in overlay.news] == [
        (".tenant", "new required field")
    ]
    for name, key, other in [
        ("ContextRequest", "records", "text"),
        ("SimpleTextContextRequest", "text", "records"),
    ]:
        schema = overlay.schemas[name]
        assert set(schema["required"]) == {key, "task", "budget", "tenant"}
        assert other not in schema["properties"]


def test_overlapping_branches_are_not_judged_though_they_become_one_class(lay):
    task = {"properties": {"prompt": WORD}, "required": ["prompt"]}
    deeper = task | {"properties": {"prompt": WORD, "depth": WORD}}
    overlay = lay(request={"properties": {"task": {"oneOf": [task, deeper]}}})
    assert [(it.path.partition("$")[2], it.verdict) for it in overlay.news] == [
        (".task", "NOT JUDGED"),
        (".task.depth", "compatible"),
    ]


def test_a_plainer_outcome_report_changes_only_what_it_states(lay):
    flag = {"type": ["boolean", "null"]}
    fields = {"selection_id": WORD, "task_success": flag, "context_sufficient": flag, "note": WORD}
    overlay = lay(request={"properties": fields}, path="/v1/outcomes")
    assert [(it.path.partition("$")[2], it.reason) for it in overlay.news] == [
        (".note", "new optional field")
    ]


def test_a_reply_with_a_branch_for_each_outcome_is_one_class(lay):
    def branch(outcome, field):
        fields = {"outcome": {"const": outcome}, field: WORD}
        return {"properties": fields, "required": list(fields)}

    overlay = lay(reply={"oneOf": [branch("engaged", "plan"), branch("rerouted", "target")]})
    reasons = {it.path.partition("$.")[2]: it.reason for it in overlay.news}
    assert reasons == dict.fromkeys(["plan", "target"], "new optional field") | {
        "outcome": 'enum values added: ["rerouted"]'
    }


def test_listed_values_or_any_string_is_one_open_enum(lay):
    overlay = lay(reply={"properties": {"outcome": {"anyOf": [WORD, {"enum": ["later"]}]}}})
    assert [it.reason for it in overlay.news] == ['enum values added: ["later"]']


def test_our_outcomes_stay_known_beside_a_pattern_for_new_ones(lay):
    outcome = {"anyOf": [{"enum": ["engaged", "later"]}, WORD | {"pattern": "^x-"}]}
    overlay = lay(reply={"properties": {"outcome": outcome}})
    listed, _ = overlay.schemas["ContextResponse"]["properties"]["outcome"]["anyOf"]
    assert {"blocked", "later"} <= set(listed["x-extensible-enum"])


def test_the_vendor_wins_where_it_speaks_and_only_there(lay):
    record = {"properties": {"kind": {"enum": ["tool_result"]}, "title": {"maxLength": 9}}}
    fields = {"engine_latency_ms": {"type": "integer"}, "outcome": WORD, "gate": WORD}
    request = {"properties": {"records": {"items": record}}}
    schemas = lay(request, {"properties": fields, "required": ["outcome"]}).schemas
    record, reply = schemas["ContextRecord"], schemas["ContextResponse"]
    assert record["properties"]["kind"]["enum"] == ["tool_result"] and record["required"] == [
        "text"
    ]
    assert (
        record["properties"]["title"].items()
        >= {"type": ["null", "string"], "maxLength": 9}.items()
    )
    assert [reply["properties"][name]["type"] for name in fields] == [
        ["integer"],
        *[["string"]] * 2,
    ]
    assert "engine_latency_ms" not in reply["required"] and "request_id" in reply["required"]
    assert "Gate" in schemas


def test_what_only_the_vendor_has_can_hold_itself(lay):
    spec = Source(BY_HAND).document
    spec["components"]["schemas"]["Selection"]["properties"]["retry"] = ref("Selection")
    spec["components"]["schemas"]["Usage"]["properties"]["parent"] = ref("Usage")
    spec["components"]["schemas"]["Pick"]["properties"]["record"] = ref("Item")
    schemas = lay(document=spec).schemas
    assert schemas["SelectedRecord"]["properties"]["record"]["$ref"].endswith("/Item")
    assert schemas["ContextResponse"]["properties"]["retry"]["$ref"].endswith("/ContextResponse")
    assert schemas["VendorUsage"]["properties"]["parent"]["$ref"].endswith("/VendorUsage")
    assert not schemas.keys() & {"Selection", "CommonInput", "Encoding", "Problem"}


@pytest.mark.parametrize(
    ("servers", "path", "default", "is_said"),
    [
        (["https://api.nextmoca.com/v1/"], "/context/select", None, False),
        (
            ["https://staging.example.com", "https://api.nextmoca.com"],
            "/v1/context/select",
            None,
            False,
        ),
        (["/v1"], "/context/select", None, True),
        (["/prod"], "/v1/context/select/", None, True),
        (["https://api.nextmoca.com/v1"], "/v1/context/select", None, True),
        (
            ["http://api.example.com", "https://127.0.0.1", "https://a.localhost"],
            "/v1/context/select",
            None,
            True,
        ),
        (
            ["https://localhost:8443", "https://{tenant}.example.com"],
            "/v1/context/select",
            None,
            True,
        ),
        (
            ["http://localhost/v1", "https://eu.example.com/v1"],
            "/context/select",
            "https://eu.example.com",
            True,
        ),
        (["https://example.com/prod/v1"], "/context/select", None, True),
    ],
)
def test_keys_go_only_to_a_public_host_that_the_run_names(lay, servers, path, default, is_said):
    overlay = lay(path=path, servers=servers)
    assert overlay.document["servers"] == [default or "https://api.nextmoca.com"]
    assert "POST /v1/context/select" not in overlay.only_ours["routes"]
    assert [overlay.document["servers"][0] in it for it in overlay.warnings] == [True] * is_said


def test_a_route_at_another_base_path_is_another_route(lay):
    overlay = lay(path="/context/select", servers=["https://api.nextmoca.com/v2"])
    assert [(it.path, it.reason) for it in overlay.news] == [
        ("POST /v2/context/select", "new route")
    ]
    assert "none of our routes" in overlay.warnings[0]
