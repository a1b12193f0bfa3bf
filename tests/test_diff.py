"""`spec diff` judges each change by its direction."""

import json

import pytest

from tests.specs import edited, ref

REPLY, RECORD = "ContextResponse properties", "ContextRecord properties"
SELECT = "# paths /v1/context/select post"
TREE = {"type": "object", "properties": {"kids": {"type": "array", "items": ref("Tree")}}}

BREAKING = [
    ({f"{REPLY} usage": ...}, "$.usage: field removed"),
    ({f"{REPLY} tokens_saved type": "string"}, "$.tokens_saved: type changed"),
    ({f"{REPLY} tokens_saved type": "number"}, "$.tokens_saved: type changed"),
    ({f"{REPLY} tokens_saved": {}}, "$.tokens_saved: type changed"),
    ({f"{REPLY} outcome type": ["string", "null"]}, "$.outcome: made nullable"),
    ({f"{REPLY} usage nullable": True}, "$.usage: made nullable"),
    ({"ContextResponse required": lambda names: names[1:]}, "$.request_id: made optional"),
    ({"SelectedRecord properties score": ...}, "$.selected[].score: field removed"),
    ({"Safety properties selection_safe type": "string"}, "$.safety.selection_safe"),
    ({"ContextRecord required": ["text", "id"]}, "$.records[].id: made required"),
    ({"TaskSpec": lambda s: {"allOf": [s, {"required": ["tags"]}]}}, "tags: made required"),
    ({f"{RECORD} tags": ...}, "$.records[].tags: field removed"),
    ({f"{RECORD} kind enum": lambda kinds: kinds[1:]}, "enum values removed"),
    ({f"{RECORD} text maxLength": 9}, "maxLength"),
    ({f"{RECORD} text pattern": "^a"}, "pattern"),
    ({f"{RECORD} title type": "string"}, "$.records[].title: type changed"),
    ({f"{RECORD} importance type": "integer"}, "importance: type changed"),
    ({"BudgetSpec properties max_context_tokens minimum": 10}, "minimum"),
    ({"ContextRecord additionalProperties": False}, "unknown keys are now refused"),
    (
        {f"{SELECT} requestBody content application/json schema oneOf": lambda s: s[:1]},
        "request $: type changed",
    ),
    ({f"{SELECT} parameters": [{"in": "header", "name": "X-Org", "required": True}]}, "x-org"),
    ({"# paths /v1/health": ...}, "GET /v1/health: route removed"),
    ({"# components securitySchemes bearerAuth scheme": "basic"}, "auth scheme changed"),
    ({"# components securitySchemes": {}, "# security": []}, "auth scheme removed"),
]
COMPATIBLE = [
    ({f"{REPLY} region": {"type": "string"}}, "$.region: new optional field"),
    ({"ContextResponse required": lambda names: [*names, "usage"]}, "$.usage: made required"),
    ({f"{REPLY} outcome x-extensible-enum": lambda names: [*names, "new"]}, "values added"),
    ({f"{REPLY} policy_version type": "string"}, "narrowed"),
    ({f"{REPLY} tree": ref("Tree"), "Tree": TREE}, "$.tree: new optional field"),
    ({f"{RECORD} lang": {"type": "string"}}, "$.records[].lang: new optional field"),
    ({f"{RECORD} kind enum": lambda kinds: [*kinds, "memo"]}, "values added"),
    ({f"{RECORD} importance type": ["number", "null"]}, "widened"),
    ({"TaskSpec required": []}, "prompt: made optional"),
    ({"BudgetSpec properties max_context_tokens minimum": ...}, "minimum"),
    ({"# paths /v1/ping": {"get": {"responses": {"200": {"description": "x"}}}}}, "new route"),
    ({"Usage description": "A receipt."}, "description changed"),
]
RESPELLED = [
    {},
    {"Usage": {"allOf": [ref("Receipt")]}, "Receipt": edited({})["components"]["schemas"]["Usage"]},
    {f"{RECORD} title": {"type": "string", "nullable": True}, "# openapi": "3.0.3"},
    {f"{RECORD} title": {"oneOf": [{"type": "null"}, {"type": "string"}]}},
]


@pytest.fixture
def diff(command, tmp_path):
    def run(changes, *options, base=None):
        (old := tmp_path / "old.json").write_text(json.dumps(edited(base or {})))
        text = changes if isinstance(changes, str) else json.dumps(edited(changes))
        (new := tmp_path / "new.yaml").write_text(text)
        return command("spec", "diff", old, new, *options)

    return run


@pytest.mark.parametrize(("changes", "words"), BREAKING)
def test_breaking(diff, changes, words):
    done = diff(changes)
    assert done.status == 1
    assert any(line.startswith("BREAKING") and words in line for line in done.out.splitlines())


@pytest.mark.parametrize(("changes", "words"), COMPATIBLE)
def test_compatible(diff, changes, words):
    done = diff(changes)
    assert done.status == 0 and words in done.out


@pytest.mark.parametrize("changes", RESPELLED)
def test_another_spelling_is_no_change(diff, changes):
    assert diff(changes).out == "No changes.\n"


def test_recursive_schemas_terminate(diff):
    base = {f"{REPLY} tree": ref("Tree"), "Tree": TREE}
    done = diff(base | {"Tree": {"type": "object", "properties": {}}}, base=base)
    assert done.out.startswith("BREAKING") and "$.tree.kids: field removed" in done.out


def test_markdown_and_json(diff):
    changes = {f"{REPLY} usage": ..., f"{REPLY} a`<b>\x1b": {}}
    markdown = diff(changes, "--format", "markdown").out
    assert "1 breaking, 1 compatible" in markdown and "$.a`<b>\\x1b ``" in markdown
    report = json.loads(diff(changes, "--format", "json").out)
    assert report["breaking"] and [c["breaking"] for c in report["changes"]] == [True, False]


BOMB = "openapi: 3.1.0\na0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ("openapi: 3.1.0\npaths: [\n  a: b: c", "line 3"),
        ("swagger: '2.0'", "not an OpenAPI 3.0 or 3.1"),
        ("", "not an OpenAPI 3.0 or 3.1"),
        (BOMB, "over the limit"),
        ({f"{REPLY} usage": ref("Gone")}, "ContextResponse/properties/usage: $ref"),
        ({"Usage": ref("Usage")}, "back to itself"),
        ({f"{RECORD} text type": "str"}, "ContextRecord/properties/text"),
    ],
    ids=range(7),
)
def test_a_broken_spec_names_the_place(diff, changes, words):
    done = diff(changes)
    assert done.status == 2 and "new.yaml" in done.err and words in done.err


def test_a_remote_reference_is_not_fetched(diff, peer):
    server = peer()
    done = diff({f"{REPLY} usage": {"$ref": f"{server.url}/usage.json"}})
    assert done.status == 2 and "properties/usage" in done.err and not server.sockets
