"""One spec with much that ours lacks, and the bindings that `make generate` makes from it."""

import json

import pytest

from needlepath_contract._spec.generate import generate
from tests.spec.specs import checkout, edited, ref, use

REPLY = "ContextResponse properties"
WORD, COUNT = {"type": "string"}, {"type": "integer"}


def model(required=(), **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def closed(**properties):
    return model(**properties) | {"title": "Same", "additionalProperties": False}


def route(schema, *parameters):
    body, reply = ({"content": {"application/json": {"schema": it}}} for it in (schema, ref("Pet")))
    return {"requestBody": body, "parameters": parameters, "responses": {"200": reply}}


UNIONS = {
    "Cat": model(["kind"], kind={"const": "cat"}, lives=COUNT),
    "Dog": model(["kind"], kind={"const": "dog"}, tricks=COUNT),
    "Pet": {"oneOf": [ref("Cat"), ref("Dog")]},
    # These have no constants, so only the discriminator tells them apart.
    "Shape": model(["sort"], sort=WORD) | {"oneOf": [ref("Circle"), ref("Square")]},
    "Shape discriminator": {"propertyName": "sort", "mapping": {"round": "Circle"}},
    "Circle": {"allOf": [ref("Shape"), model(["radius"], radius=COUNT)]},
    "Square": {"allOf": [ref("Shape"), model(["side"], side=COUNT)]},
    "Bee": model(kind={"const": "bug"}, legs={"const": 6}),
    "Spider": model(kind={"const": "bug"}, legs={"const": 8}),
    f"{REPLY} pet": {"anyOf": [ref("Pet"), {"type": "null"}]},
    f"{REPLY} pets": {"type": "array", "items": ref("Pet")},
    f"{REPLY} named": {"type": "object", "additionalProperties": ref("Pet")},
    f"{REPLY} shape": ref("Shape"),
    f"{REPLY} inline": {
        "oneOf": [closed(v={"const": 1}), closed(v={"const": 2}), {"type": "object"}]
    },
    f"{REPLY} animal": {"oneOf": [{"oneOf": [ref("Bee"), ref("Spider")]}, ref("Cat")]},
}
ROUTES = {
    "# paths /v1/pets": {"post": route(ref("Pet")) | {"operationId": "addPet"}},
    "# paths /v1/pets/{body}": {
        "put": route(
            {"anyOf": [{"type": "array", "items": ref("Cat")}, ref("Dog"), WORD]},
            {"in": "path", "name": "body", "schema": {"enum": ["a b", "c"]}},
            {"in": "query", "name": "params", "schema": COUNT},
            {"in": "query", "name": "client", "schema": {"type": ["array", "null"]}},
            {"in": "header", "name": "x-trace", "schema": {"type": ["array", "null"]}},
            {"in": "cookie", "name": "session", "schema": COUNT},
        )
        | {"operationId": "add_pet"}
    },
    "# paths /v1/metrics": {"get": {"responses": {"200": {"content": {"text/plain": {}}}}}},
    "# paths": lambda paths: {path.removeprefix("/v1"): paths[path] for path in paths},
    "# servers": [
        {
            "url": "https://{region}.example.com/{version}",
            "variables": {"region": {"default": "eu"}, "version": {"default": "v2"}},
        }
    ],
}
FIELDS = {
    "ContextRecord properties stored_at": WORD | {"readOnly": True},
    "ContextRecord required": ["text", "stored_at"],
    "ContextRequest properties": lambda known: (
        known
        | {"x-mode": {"enum": ["a", 'b"']}, "class": WORD, "timeout": COUNT, "cat": ref("Cat")}
        | {"serial": COUNT | {"readOnly": True}}
    ),
    "SimpleTextContextRequest properties splitter": {"type": ["string", "null"]},
    f"{REPLY} password": WORD | {"writeOnly": True},
    "ContextResponse required": lambda names: [*names, "password"],
}
TAKEN = ("d", "to_dict", "field_dict", "additionalProperties", "additional_properties", "self")
TAKEN += ("describe", "Usage", "selected_item", "kebab_case", "kebab-case", "class", "9lives")
AWKWARD_FIELDS = {
    "outcome": {"type": "string", "enum": ["engaged", "stood_down"]},
    "usage": ref("Usage", nullable=True, description='Ends in a quote and a backslash: "\\'),
    "first": closed(inner=closed(version={"const": 1})),
    "second": {"allOf": [ref("Gate"), closed(level={"enum": [1, "high", None]})]},
    "either": {"oneOf": [closed(a=WORD), {"type": "array"}, WORD]},
    "counts": {"type": "object", "additionalProperties": COUNT},
    "sample": {"type": "object", "example": {"additionalProperties": False}},
    "anything": True,
    "never": False,
    "tree": ref("Tree"),
    "when": {"type": "string", "format": "date-time"},
    "first_inner": closed(clash=ref("Response"), module=ref("tree")),
    "lists": {"anyOf": [{"items": ref("Gate")}, {"items": WORD}]},
    **dict.fromkeys(TAKEN, COUNT),
}
AWKWARD = {
    REPLY: lambda known: known | AWKWARD_FIELDS,
    "ContextResponse unevaluatedProperties": False,
    "Response": closed(),
    "tree": closed(),
    "Tree": closed(kids={"type": "array", "items": ref("Tree")}, tree=WORD),
}


def regenerate(root, changes):
    (root / "openapi/needlepath.yaml").write_text(json.dumps(edited(changes)))
    return generate(root)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module", autouse=True)
def result(root):
    return regenerate(root, UNIONS | ROUTES | FIELDS | AWKWARD)


def test_what_is_opened_untyped_or_invalid_is_listed(result):
    assert {"ContextResponse", "ContextResponse.first.inner"} <= set(result.opened)
    assert "ContextResponse.sample" not in result.opened
    assert "ContextResponse.outcome" in result.opened
    assert "ContextRecord.kind" not in result.opened
    assert result.untyped == ["ContextResponse.lists", "get metrics.response.200"]
    assert "needlepath.yaml is used, but is not valid at #/paths" in result.warnings[0]


def test_replies(root):
    program = f"""
for field, value, expected in [
    ("pet", dict(kind="dog", lives=1), "Dog"),
    ("pet", dict(kind="eel", lives="many"), "UnknownPet"),
    ("shape", dict(sort="round", radius=1, side=1), "Circle"),
    ("shape", dict(sort="Square", radius=1, side=1), "Square"),
    ("shape", dict(sort="star", points=5), "UnknownShape"),
    ("inline", dict(v=2, later=1), "ContextResponseInline2"),
    ("inline", dict(v=3), "UnknownContextResponseInline"),
    ("animal", dict(kind="bug", legs=8), "Spider"),
    ("animal", dict(kind="cat", legs=6), "Cat"),
]:
    selection = check_response(body := reply(**{{field: value}}), REQUEST)
    assert type(getattr(selection.response, field)).__name__ == expected, expected
    assert selection.applied and not selection.warnings and selection.response.to_dict() == body

pets = [dict(kind="dog"), dict(kind="eel", volts=600), dict(kind="cat")]
response = check_response(reply(pet=None, pets=pets, named=dict(rex=pets[0])), REQUEST).response
assert [type(pet) for pet in response.pets] == [models.Dog, models.UnknownPet, models.Cat]
assert response.pets[1]["volts"] == 600 and type(response.named["rex"]) is models.Dog
# This would be a lawful Cat, but it says that it is a Dog.
assert check_response(reply(pet=dict(kind="dog", tricks="many")), REQUEST).warnings

extra = dict(x=1)
body = reply(outcome="novel", usage=None, first=dict(inner=dict(version=2, x=1), x=1), x=1)
body |= dict(second=dict(level="new", x=1), either=extra, counts=dict(a=1), anything=[1])
body |= dict(tree=dict(kids=[extra]), when="soon") | dict(zip({TAKEN}, range(99)), lists=["a"])
selection = check_response(body, REQUEST)
assert selection.applied and not selection.warnings and selection.response.to_dict() == body
assert (selection.response.class_, selection.response.kebab_case_2) == (11, 10)
assert Outcome("engaged").is_known and not Outcome("blocked").is_known
for wrong in (dict(counts=dict(a="one")), dict(lists=[5])):  # Untyped, but still checked.
    assert check_response(reply(**wrong), REQUEST).warnings
"""
    use(root, program)


def test_requests(root):
    program = """
from collections.abc import Mapping
from typing import Any, Literal, get_type_hints
from needlepath_generated.api.default import add_pet, add_pet_2
from needlepath_generated.keywords import SelectFields

server = Peer(http(200, dict(kind="dog")))
client = Client(KEY, server.url, LABEL).bindings
assert type(add_pet.sync(client=client)) is models.Dog
add_pet.sync(client=client, body=models.Dog(kind="dog"))
add_pet_2.sync("a b", client=client, params_=2, body=[models.Cat(kind="cat")])
empty, dog, cats = server.seen
assert empty.body == b"" and dog.json == dict(kind="dog") and cats.json == [dict(kind="cat")]
assert cats.line == "PUT /v2/pets/a%20b?params=2 HTTP/1.1"

assert Client(KEY, operating_point=LABEL).base_url == "https://eu.example.com/v2"
server = Peer()
for path in ("", "/v2", "/stage/"):
    assert Client(KEY, server.url + path, LABEL).select(**CALL).applied
paths = [seen.line.split()[1] for seen in server.seen]
assert paths == ["/v2/context/select", "/v2/context/select", "/stage/context/select"]

hints = get_type_hints(SelectFields)
assert hints["x-mode"] == Literal["a", 'b"'] and hints["splitter"] == str | None
assert hints["cat"] == models.Cat | Mapping[str, Any]
assert not hints.keys() & {"serial", "timeout", "records"}
call = CALL | {"records": [Record(**record) for record in RECORDS], "class": "a"}
assert not Client(KEY, server.url, LABEL).select(**call, cat=models.Cat(kind="cat")).warnings
sent = server.seen[-1].json
assert (sent["records"], sent["class"], sent["cat"]) == (RECORDS, "a", dict(kind="cat"))
"""
    use(root, program)


@pytest.mark.usefixtures("unproved")
def test_the_standin_and_the_suite_fill_new_required_fields(tmp_path):
    new_fields = {
        "ContextRequest": WORD | {"pattern": "^org-", "example": "org-1"},
        "SimpleTextContextRequest": WORD | {"default": "org-2"},
        "ContextRecord": {"enum": ["en", "de"]},
        "TaskSpec": model(["depth"], depth=COUNT | {"minimum": 3}),
        "BudgetSpec": {"type": "boolean"},
        "OutcomeRequest": {"type": "array", "items": WORD, "minItems": 1},
        "ContextResponse": WORD | {"example": "eu"},
        "SelectedRecord": COUNT | {"minimum": 5},
        "Usage": {"type": "number"},
        "HealthResponse": WORD,
        "OperatingPoint": WORD | {"format": "date"},
        "OutcomeResponse": COUNT,
    }
    changes = {}
    for name, schema in new_fields.items():
        changes[f"{name} properties added"] = schema
        changes[f"{name} required"] = lambda names: [*names, "added"]
    changes["Usage required"] = ["added"]
    program = """
from needlepath_contract._cli import main
assert main(["conformance", "--local"]) == 0
with StandIn() as server:
    client = server.client()
    with pytest.raises(InvalidRequestError, match="added"):
        client.select(**CALL)
    selection = client.select(
        records=[Record(**record, added="en") for record in RECORDS],
        task=dict(prompt=CALL["task"], added=dict(depth=3)),
        budget=Budget(max_context_tokens=12, added=True),
        added="org-7",
    )
    assert selection.applied and not selection.warnings
    assert (selection.response.added, selection.response.selected[0].added) == ("eu", 5)
    assert client.health().added == "sample"
    assert client.report_outcome("sel-1", task_success=True, added=["a"]).added == 1
"""
    regenerate(checkout(tmp_path), changes)
    use(tmp_path, program)
