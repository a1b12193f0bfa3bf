"""`spec diff` judges each change by its direction."""

import json

import pytest

from tests.spec.specs import edited, ref

REPLY, RECORD = "ContextResponse properties", "ContextRecord properties"
SELECT = "# paths /v1/context/select post"
HEALTH = "# paths /v1/health get"
BODY = f"{SELECT} requestBody content application/json"
HOST = "https://api.nextmoca.com"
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
    ({f"{RECORD} title type": "string"}, "$.records[].title: no longer nullable"),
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
    ({f"{REPLY} usage writeOnly": True}, "$.usage: made write-only"),
    ({f"{REPLY} gate writeOnly": True}, "$.gate: made write-only"),
    ({f"{RECORD} title readOnly": True}, "$.records[].title: made read-only"),
    ({f"{REPLY} usage": {"allOf": [ref("Usage"), {"nullable": True}]}}, "made nullable"),
    ({"# servers": [{"url": f"{HOST}/beta"}]}, "base path changed"),
]
COMPATIBLE = [
    ({f"{REPLY} region": {"type": "string"}}, "$.region: new optional field"),
    ({"ContextResponse required": lambda names: [*names, "usage"]}, "$.usage: made required"),
    ({f"{REPLY} outcome x-extensible-enum": lambda names: [*names, "new"]}, "values added"),
    ({f"{REPLY} policy_version type": "string"}, "no longer nullable"),
    ({f"{REPLY} reduction_ratio type": "integer"}, "narrowed from number to integer"),
    ({f"{REPLY} tree": ref("Tree"), "Tree": TREE}, "$.tree: new optional field"),
    ({f"{RECORD} lang": {"type": "string"}}, "$.records[].lang: new optional field"),
    ({f"{RECORD} kind enum": lambda kinds: [*kinds, "memo"]}, "values added"),
    ({f"{RECORD} importance type": ["number", "null"]}, "made nullable"),
    ({"TaskSpec required": []}, "prompt: made optional"),
    ({"BudgetSpec properties max_context_tokens minimum": ...}, "minimum"),
    ({"# paths /v1/ping": {"get": {"responses": {"200": {"description": "x"}}}}}, "new route"),
    ({"Usage description": "A receipt."}, "description changed"),
    (
        {f"{RECORD} seen": {"readOnly": True}, "ContextRecord required": ["text", "seen"]},
        "$.records[].seen: new read-only field",
    ),
    ({"# servers": [{"url": "https://api.example.com"}]}, "servers: addresses changed"),
    ({f"{HEALTH} x-codeSamples": []}, "x-codeSamples changed"),
    ({"OutcomeRequest anyOf": lambda rules: [*rules, {"required": ["selection_id"]}]}, "widened"),
]
RESPELLED = [
    {},
    {"Usage": {"allOf": [ref("Receipt")]}, "Receipt": edited({})["components"]["schemas"]["Usage"]},
    {f"{RECORD} title type": "string", f"{RECORD} title nullable": True, "# openapi": "3.0.3"},
    {f"{RECORD} title type": ..., f"{RECORD} title oneOf": [{"type": "null"}, {"type": "string"}]},
    {f"{SELECT} parameters": [{"in": "header", "name": "authorization", "required": True}]},
    {f"{BODY} schema oneOf": lambda branches: branches[::-1]},
    {
        "# servers": [
            {"url": "https://{name}.nextmoca.com", "variables": {"name": {"default": "api"}}}
        ]
    },
    {
        "# components securitySchemes": lambda schemes: {"key": schemes["bearerAuth"]},
        "# security": [{"key": []}],
    },
]


def union(keyword="oneOf", **siblings):
    return {keyword: [ref("Cat"), ref("Dog")], **siblings}


def by_kind(**mapping):
    return {"discriminator": {"propertyName": "kind", "mapping": mapping}}


def query(**settings):
    return [{"in": "query", "name": "tags", "schema": {"type": "array"}} | settings]


def oauth(url="https://example.com/token", **scopes):
    return {"type": "oauth2", "flows": {"password": {"tokenUrl": url, "scopes": scopes}}}


def hook(**operation):
    body = {"content": {"application/json": {"schema": ref("Cat")}}}
    return {"post": {"requestBody": body, "responses": {}} | operation}


PETS = {
    "Cat": {"type": "object", "properties": {"kind": {"type": "string"}, "lives": {}}},
    "Dog": {"type": "object", "properties": {"kind": {"type": "string"}, "tricks": {}}},
}
FIELD, SCHEMES = f"{RECORD} extra", "# components securitySchemes"
LIST, WORD = {"type": "array", "contains": {"const": "a"}}, {"type": "string"}
# A place, its old and new value, and the words that the report has to hold.
NOT_JUDGED = [
    (
        FIELD,
        LIST | {"minContains": 1},
        LIST | {"minContains": 3},
        "minContains changed from 1 to 3",
    ),
    (FIELD, LIST, LIST | {"prefixItems": [WORD]}, "prefixItems"),
    (f"{REPLY} extra", LIST, LIST | {"prefixItems": [WORD]}, "prefixItems"),
    (f"{REPLY} extra", {"not": WORD}, {}, "not changed"),
    (FIELD, WORD, WORD | {"contentEncoding": "base64"}, "contentEncoding"),
    (FIELD, WORD, WORD | {"fromNextYear": None}, "fromNextYear"),
    (FIELD, {"not": {"const": 1}}, {"not": {"const": True}}, "not changed"),
    (
        FIELD,
        {"not": {"properties": {"title": {}}}},
        {"not": {"properties": {"title": WORD}}},
        "not",
    ),
    (FIELD, {"allOf": [{"not": WORD}]}, {"allOf": [{"not": WORD}, {"not": LIST}]}, "allOf"),
    (
        FIELD,
        {"allOf": [{"prefixItems": [WORD]}, {"prefixItems": [{"minLength": 1}]}]},
        {"allOf": [{"prefixItems": [WORD]}, {"prefixItems": [{"minLength": 2}]}]},
        "allOf",
    ),
    (FIELD, {"pattern": "a"}, {"pattern": "a", "allOf": [{"pattern": "b"}]}, "allOf"),
    (FIELD, union("anyOf"), union("oneOf"), "may overlap"),
    (FIELD, {"oneOf": [WORD]}, {"oneOf": [WORD, WORD | {"maxLength": 3}]}, "may overlap"),
    (FIELD, {"enum": ["a"]}, {"oneOf": [{"enum": ["a"]}, WORD]}, "may overlap"),
    (FIELD, union(), union(**by_kind()), "discriminator"),
    (FIELD, union(**by_kind()), union(discriminator={"propertyName": "sort"}), "propertyName"),
    (f"{SELECT} parameters", query(), query(explode=False), "query tags: explode"),
    (f"{SELECT} parameters", query(), query(style="pipeDelimited"), "style"),
    (f"{SELECT} parameters", query(), query(allowReserved=True), "allowReserved"),
    (
        f"{SELECT} parameters",
        query(),
        query(content={"application/json": {"schema": {"type": "array"}}}),
        "content",
    ),
    (f"{BODY} encoding", {}, {"records": {"contentType": "text/csv"}}, "encoding"),
    (f"{SELECT} callbacks", {"done": {"{$url}": hook()}}, {}, "callbacks changed"),
    (f"{SELECT} responses 200 links", {}, {"next": {"operationId": "getHealth"}}, "links"),
    (f"{SELECT} responses 200 headers x-list", {}, {"explode": True}, "x-list: explode"),
    ("# webhooks", {"done": hook()}, {"done": hook(security=[])}, "webhooks changed"),
    (f"{SCHEMES} login", oauth(), oauth("https://example.com/other"), "flows"),
    (f"{SCHEMES} login", oauth(read="Read."), oauth(), "flows"),
    (f"{HEALTH} servers", [], [{"url": "https://status.example.com"}], "servers changed"),
    ("# paths /v1/health servers", [], [{"url": "https://status.example.com"}], "servers changed"),
    ("# jsonSchemaDialect", "https://example.com/1", "https://example.com/2", "jsonSchemaDialect"),
    ("# paths /v1/health query", {}, {"responses": {}}, "query"),
]
ALSO_BREAKING = [
    (f"{REPLY} extra", WORD | {"maxLength": 3}, WORD, "maxLength"),
    (FIELD, union(**by_kind(a="Cat", b="Cat")), union(**by_kind(a="Cat")), 'removed: ["b"]'),
    (FIELD, {"maxLength": 9}, {"maxLength": 3, "anyOf": [{"maxLength": 9}]}, "maxLength"),
    (
        f"{REPLY} extra",
        union(**by_kind(a="Cat", b="Dog")),
        union(**by_kind(a="Dog", b="Cat")),
        "lives: field removed",
    ),
    (FIELD, {"multipleOf": 0.1}, {"multipleOf": 0.3}, "multipleOf"),
    (FIELD, {"items": WORD}, {"items": LIST}, "extra[]: type changed"),
    (
        f"{SCHEMES} key",
        {"type": "apiKey", "in": "query", "name": "key"},
        {"type": "apiKey", "in": "query", "name": "KEY"},
        "auth scheme changed",
    ),
    (
        f"{HEALTH} responses",
        {"2XX": {"content": {"application/json": {"schema": WORD}}}},
        {
            "200": {"content": {"application/json": {"schema": WORD}}},
            "201": {"content": {"application/json": {"schema": LIST}}},
        },
        "type changed",
    ),
    (
        f"{SELECT} requestBody content",
        {"application/json; version=1": {}},
        {"application/json; version=2": {}},
        "body removed",
    ),
]
ALSO_HARMLESS = [
    (f"{SELECT} parameters", query(), query(style="form", explode=True, allowReserved=False)),
    (FIELD, {"not": WORD}, {"not": WORD | {"description": "Words."}}),
    (FIELD, {"multipleOf": 6}, {"multipleOf": 3}),
    (FIELD, {"type": "integer", "minimum": 1}, {"type": "integer", "exclusiveMinimum": 0}),
    (FIELD, {"enum": ["a", "b"]}, {"oneOf": [{"const": "b"}, {"const": "a"}]}),
    (FIELD, {"oneOf": [ref("Cat")], **by_kind()}, union(**by_kind())),
    ("# webhooks", {"done": hook()}, {"done": hook(summary="Done.")}),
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


@pytest.mark.parametrize(("place", "old", "new", "words"), NOT_JUDGED)
def test_a_change_that_is_not_judged_is_listed_and_fails(diff, place, old, new, words):
    done = diff(PETS | {place: new}, base=PETS | {place: old})
    assert done.status == 1
    assert any(line.startswith("NOT JUDGED") and words in line for line in done.out.splitlines())


@pytest.mark.parametrize(("place", "old", "new", "words"), ALSO_BREAKING)
def test_breaking_from_another_base(diff, place, old, new, words):
    done = diff(PETS | {place: new}, base=PETS | {place: old})
    assert any(line.startswith("BREAKING") and words in line for line in done.out.splitlines())


@pytest.mark.parametrize(("place", "old", "new"), ALSO_HARMLESS)
def test_harmless_from_another_base(diff, place, old, new):
    assert diff(PETS | {place: new}, base=PETS | {place: old}).status == 0


@pytest.mark.parametrize(
    "use",
    [
        {FIELD: {"not": {"items": ref("Cat")}}},
        {"# webhooks": {"done": hook()}},
        {f"{SELECT} callbacks": {"done": {"{$url}": hook()}}},
        {FIELD: {"dependencies": {"cat": ref("Cat")}}},
        {FIELD: {"$dynamicRef": "#pet"}, "Cat $dynamicAnchor": "pet"},
        {FIELD: ref("Pet"), "Pet": PETS["Dog"] | by_kind(), "Cat allOf": [ref("Pet")]},
    ],
)
def test_a_change_behind_any_reference_is_found(diff, use):
    base = PETS | use
    changed = base | {"Cat required": ["lives"]}
    assert diff(base, base=base).status == 0
    assert diff(changed, base=base).status == 1


def test_overlapping_branches_equal_themselves(diff):
    link = {"anyOf": [{"type": "string", "format": "uri"}, {"type": "string"}]}
    base = {FIELD: link, f"{REPLY} extra": link}
    assert diff(base, base=base).out == "No changes.\n"


def test_a_base_path_is_part_of_each_route(diff):
    def served_at(*urls):
        return {
            "# servers": [{"url": url} for url in urls],
            "# paths": lambda paths: {path.removeprefix("/v1"): paths[path] for path in paths},
        }

    moved = served_at(f"{HOST}/v1/")
    assert diff(moved).status == diff({}, base=moved).status == 0
    assert "usage: field removed" in diff(moved | {f"{REPLY} usage": ...}).out
    assert "BREAKING   servers: base path changed" in diff(served_at("/v2"), base=moved).out
    staging = "https://staging.example.com/v1"
    done = diff(served_at(f"{HOST}/v2", staging), base=served_at(f"{HOST}/v1", staging))
    assert done.status == 1


LINKS = {
    "plain": lambda name: ref(name),
    "nullable": lambda name: {"anyOf": [ref(name), {"type": "null"}]},
    "refined": lambda name: {"allOf": [ref(name), {"required": ["id"]}]},
}


def ring(size, link, last_id="string"):
    schemas = {f"{REPLY} ring": ref("S0")}
    for index in range(size):
        links = {"next": link(f"S{(index + 1) % size}"), "back": link(f"S{index // 2}")}
        own_id = {"type": last_id if index == size - 1 else "string"}
        schemas[f"S{index}"] = {"type": "object", "properties": {"id": own_id, **links}}
    return schemas


@pytest.mark.parametrize(("kind", "size"), [("plain", 500), ("nullable", 30), ("refined", 30)])
def test_many_schemas_that_refer_to_each_other(diff, kind, size):
    done = diff(ring(size, LINKS[kind], "integer"), base=ring(size, LINKS[kind]))
    assert done.status == 1 and "id: type changed from string to integer" in done.out
    assert max(map(len, done.out.splitlines())) < 400


def test_schemas_that_multiply_as_they_merge_are_refused(diff):
    def node(a, b):
        return {"properties": {"a": a, "b": b}}

    # Each subset of these schemas is reached by some path of fields, and has to be merged.
    chain = {f"S{n}": node(ref(f"S{n + 1}"), ref(f"S{n + 1}")) for n in range(1, 30)}
    start = node({"allOf": [ref("S0"), ref("S1")]}, ref("S0"))
    done = diff(chain | {"S0": start, "S30": {"minProperties": 1}})
    assert done.status == 2 and "allOf makes more" in done.err


def test_recursive_schemas_terminate(diff):
    base = {f"{REPLY} tree": ref("Tree"), "Tree": TREE}
    done = diff(base | {"Tree": {"type": "object", "properties": {}}}, base=base)
    assert done.out.startswith("BREAKING") and "$.tree.kids: field removed" in done.out


def test_wording_folds_into_one_line_for_people(diff):
    changes = {f"{REPLY} {name} description": "New." for name in ("outcome", "usage", "gate")}
    changes |= {f"{SELECT} summary": "Pick.", f"{REPLY} tokens_saved example": 5}
    assert diff(changes).out.splitlines() == [
        "compatible 5 places: wording or examples changed",
        "0 breaking, 1 compatible.",
    ]
    assert diff(changes, "--format", "markdown").out.count("\n- ") == 1
    assert len(json.loads(diff(changes, "--format", "json").out)["changes"]) == 5
    assert (
        'default changed from "external_data"'
        in diff(changes | {f"{RECORD} kind default": "error"}).out
    )


OUTCOME_LISTS = {
    "enum": lambda names: {f"{REPLY} outcome": {"enum": names}},
    "open enum": lambda names: {f"{REPLY} outcome x-extensible-enum": names},
    "component": lambda names: {f"{REPLY} outcome": {"allOf": [ref("O")]}, "O": {"enum": names}},
    "or any string": lambda names: {f"{REPLY} outcome": {"anyOf": [{"enum": names}, WORD]}},
    "constants": lambda names: {f"{REPLY} outcome": {"oneOf": [{"const": it} for it in names]}},
    "examples": lambda names: {f"{REPLY} outcome": WORD | {"examples": names}},
    "whole examples": lambda names: {"ContextResponse examples": [{"outcome": it} for it in names]},
    "quoted": lambda names: {f"{REPLY} outcome description": "; ".join(f"`{it}`" for it in names)},
    "prose": lambda names: {f"{REPLY} outcome description": f"One of {' or '.join(names)}."},
}


@pytest.mark.parametrize("listing", OUTCOME_LISTS.values(), ids=OUTCOME_LISTS)
def test_a_new_outcome_is_named_wherever_it_is_listed(diff, listing):
    names = ["engaged", "stood_down"]
    done = diff(listing([*names, "rerouted"]) | {"Usage title": "U"}, base=listing(names))
    (line,) = [line for line in done.out.splitlines() if '"rerouted"' in line]
    assert done.status == 0 and "$.outcome" in line and "engaged" not in line


def test_a_new_required_reply_field_says_what_it_means(diff):
    changes = {f"{REPLY} region": WORD, "ContextResponse required": lambda it: [*it, "region"]}
    done = diff(changes | {"Usage required": ["input_tokens"]})
    region, tokens, _ = done.out.splitlines()
    assert done.status == 0 and "regenerate only once the server sends it" in region
    assert "every call will fail" in region and "every call" not in tokens


@pytest.mark.parametrize("name", ["TaskSpec", "SelectedRecord"])
def test_an_object_that_becomes_overlapping_branches_is_not_judged(diff, name):
    def split(schema):
        wider = schema | {"properties": schema["properties"] | {"depth": WORD}}
        return {"oneOf": [schema, wider]}

    done = diff({name: split})
    assert done.status == 1 and "NOT JUDGED" in done.out and "may overlap" in done.out


def test_a_branch_that_no_old_request_fits_is_compatible(diff):
    third = {"type": "object", "required": ["messages"]}
    assert diff({f"{BODY} schema oneOf": lambda shapes: [*shapes, third]}).status == 0
    assert diff({"SimpleTextContextRequest required": ["text", "task"]}).status == 0


def test_markdown_and_json(diff):
    changes = {f"{REPLY} usage": ..., f"{REPLY} a`<b>\x1b": {}}
    markdown = diff(changes, "--format", "markdown").out
    assert "1 breaking, 1 compatible" in markdown and "$.a`<b>\\x1b ``" in markdown
    report = json.loads(diff(changes, "--format", "json").out)
    assert report["breaking"] and [c["breaking"] for c in report["changes"]] == [True, False]


def test_json_counts_what_is_not_judged_as_breaking(diff):
    report = json.loads(diff({f"{RECORD} tags minContains": 3}, "--format", "json").out)
    (change,) = report.pop("changes")
    assert report == {"version": 1, "breaking": True}
    assert change == {
        "breaking": True,
        "judged": False,
        "path": "POST /v1/context/select request $.records[].tags",
        "reason": "minContains changed from none to 3, which is not judged",
    }


MERGE_BOMB = "openapi: 3.1.0\na0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(31)
)
LOOP = "#/paths/~1v1~1health/get/responses/200/headers/x-loop"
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
        (MERGE_BOMB, "over the limit"),
        ({f"{HEALTH} responses 200 headers": {"x-loop": {"$ref": LOOP}}}, f"{LOOP}: $ref"),
        ({f"{HEALTH} responses": 5}, "health/get/responses: expected object, found integer"),
        ({f"{HEALTH} parameters": [{"name": "a"}]}, "get: a parameter needs `name` and `in`"),
        ({f"{RECORD} text maxLength": "9"}, 'text/maxLength: "9" is not of type'),
        ({f"{RECORD} text": None}, "properties/text: null is not of type"),
    ],
    ids=range(13),
)
def test_a_broken_spec_names_the_place(diff, changes, words):
    done = diff(changes)
    assert done.status == 2 and "new.yaml" in done.err and words in done.err


def test_a_remote_reference_is_not_fetched(diff, peer):
    server = peer()
    done = diff({f"{REPLY} usage": {"$ref": f"{server.url}/usage.json"}})
    assert done.status == 2 and "properties/usage" in done.err and not server.sockets
