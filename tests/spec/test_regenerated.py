"""One spec with much that ours lacks, and the bindings that `make generate` makes from it."""

import json
import shutil

import pytest

from needlepath_contract._spec.generate import generate
from tests.spec.specs import edited, ref, use
from tests.support import ROOT

REPLY = "ContextResponse properties"
WORD, COUNT = {"type": "string"}, {"type": "integer"}


def model(required=(), **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def as_json(schema, **settings):
    return {"content": {"application/json": {"schema": schema}}, **settings}


def by(field, **mapping):
    return {"discriminator": {"propertyName": field, "mapping": mapping}}


def route(schema, *parameters):
    operation = {"requestBody": as_json(schema), "parameters": parameters}
    return operation | {"responses": {"200": as_json(ref("Pet"))}}


UNIONS = {
    "Cat": model(["kind"], kind={"const": "cat"}, lives=COUNT),
    "Dog": model(["kind"], kind={"const": "dog"}, tricks=COUNT),
    "Pet": {"oneOf": [ref("Cat"), ref("Dog")]},
    # These have no constants, so only the discriminator tells them apart.
    "Shape": model(["sort"], sort=WORD) | {"oneOf": [ref("Circle"), ref("Square")]},
    "Shape discriminator": by("sort", round="#/components/schemas/Circle")["discriminator"],
    "Circle": {"allOf": [ref("Shape"), model(["radius"], radius=COUNT)]},
    "Square": {"allOf": [ref("Shape"), model(["side"], side=COUNT)]},
    "Bee": model(kind={"const": "bug"}, legs={"const": 6}),
    "Spider": model(kind={"const": "bug"}, legs={"const": 8}),
    f"{REPLY} pet": {"anyOf": [ref("Pet"), {"type": "null"}]},
    f"{REPLY} pets": {"type": "array", "items": ref("Pet")},
    f"{REPLY} named": {"type": "object", "additionalProperties": ref("Pet")},
    f"{REPLY} shape": ref("Shape"),
    f"{REPLY} animal": {"oneOf": [{"oneOf": [ref("Bee"), ref("Spider")]}, ref("Cat")]},
}
ROUTES = {
    "# paths /v1/pets": {"post": route(ref("Pet")) | {"operationId": "addPet"}},
    "# paths /v1/pets/{body}": {
        "put": route(
            {"anyOf": [{"type": "array", "items": ref("Cat")}, ref("Dog"), WORD]},
            {"in": "path", "name": "body", "schema": WORD},
            {"in": "query", "name": "params", "schema": COUNT},
        )
        | {"operationId": "add_pet"}
    },
    "# paths": lambda paths: {path.removeprefix("/v1"): paths[path] for path in paths},
    "# servers": [
        {
            "url": "https://{region}.example.com/{version}",
            "variables": {"region": {"default": "eu"}, "version": {"default": "v1"}},
        }
    ],
}
ONE_WAY_FIELDS = {
    "ContextRecord properties stored_at": WORD | {"readOnly": True},
    "ContextRecord required": ["text", "stored_at"],
    "ContextRequest properties serial": COUNT | {"readOnly": True},
    f"{REPLY} password": WORD | {"writeOnly": True},
}
KEYWORDS = {
    "ContextRequest properties": lambda known: (
        known
        | {"x-mode": {"enum": ["a", 'b"']}, "class": WORD, "timeout": COUNT, "cat": ref("Cat")}
    ),
    "SimpleTextContextRequest properties splitter": {"type": ["string", "null"]},
}
CHANGES = UNIONS | ROUTES | ONE_WAY_FIELDS | KEYWORDS
CHANGES["ContextResponse required"] = lambda names: [*names, "password"]


def regenerate(folder, changes):
    shutil.copytree(ROOT / "openapi", folder / "openapi")
    (folder / "openapi/needlepath.yaml").write_text(json.dumps(edited(changes)))
    generate(folder)
    return folder


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return regenerate(tmp_path_factory.mktemp("checkout"), CHANGES)


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        ("pet", {"kind": "dog", "lives": 1}, "Dog"),
        ("pet", {"kind": "cat"}, "Cat"),
        ("pet", {"kind": "eel", "lives": "many"}, "UnknownPet"),
        ("shape", {"sort": "round", "radius": 1, "side": 1}, "Circle"),
        ("shape", {"sort": "Square", "radius": 1, "side": 1}, "Square"),
        ("shape", {"sort": "star", "points": 5}, "UnknownShape"),
        ("animal", {"kind": "bug", "legs": 8}, "Spider"),
        ("animal", {"kind": "cat", "legs": 6}, "Cat"),
    ],
)
def test_a_union_is_read_as_the_class_that_its_tag_names(root, field, value, expected):
    program = f"""
body = reply({field}={value})
selection = check_response(body, REQUEST)
assert type(selection.response.{field}) is models.{expected}
assert selection.applied and not selection.warnings and selection.response.to_dict() == body
"""
    use(root, program)


def test_tags_in_lists_and_maps_and_in_the_contract(root):
    program = """
pets = [dict(kind="dog"), dict(kind="eel", volts=600), dict(kind="cat")]
body = reply(pet=None, pets=pets, named=dict(rex=pets[0]))
response = check_response(body, REQUEST).response
assert [type(pet) for pet in response.pets] == [models.Dog, models.UnknownPet, models.Cat]
assert response.pets[1]["volts"] == 600 and type(response.named["rex"]) is models.Dog
assert response.to_dict() == body
# This would be a lawful Cat, but it says that it is a Dog.
assert check_response(reply(pet=dict(kind="dog", tricks="many")), REQUEST).warnings
"""
    use(root, program)


def test_new_routes_with_optional_unions_for_bodies(root):
    program = """
from needlepath_generated.api.default import add_pet, add_pet_2
server = Peer(http(200, dict(kind="dog")))
client = Client(KEY, server.url, LABEL).bindings
assert type(add_pet.sync(client=client)) is models.Dog
add_pet.sync(client=client, body=models.Dog(kind="dog"))
add_pet_2.sync("a b", client=client, params_=2, body=[models.Cat(kind="cat")])
empty, dog, cats = server.seen
assert empty.body == b"" and dog.json == dict(kind="dog") and cats.json == [dict(kind="cat")]
assert cats.line == "PUT /v1/pets/a%20b?params=2 HTTP/1.1"
"""
    use(root, program)


def test_the_base_path_is_added_to_a_url_that_has_no_path(root):
    program = """
import respx
with respx.mock:
    default = respx.post("https://eu.example.com/v1/context/select").respond(400)
    Client(KEY, operating_point=LABEL).try_select(**CALL)
    assert default.called
server = Peer()
assert Client(KEY, server.url, LABEL).select(**CALL).applied
for path in ("/v1", "/stage/"):
    Client(KEY, server.url + path, LABEL).with_options(api_key="other").select(**CALL)
paths = [seen.line.split()[1] for seen in server.seen]
assert paths == ["/v1/context/select", "/v1/context/select", "/stage/context/select"]
assert Client(KEY, operating_point=LABEL).base_url == "https://eu.example.com/v1"
"""
    use(root, program)


def test_a_field_is_not_required_where_it_never_travels(root):
    program = """
server = Peer()
records = [Record(**record) for record in RECORDS]
selection = Client(KEY, server.url, LABEL).select(**CALL | dict(records=records))
assert selection.applied and not selection.warnings and server.seen[0].json["records"] == RECORDS
"""
    use(root, program)


def test_the_keywords_follow_the_spec(root):
    program = """
from collections.abc import Mapping
from typing import Any, Literal, get_type_hints
from needlepath_generated.keywords import SelectFields
hints = get_type_hints(SelectFields)
assert hints["x-mode"] == Literal["a", 'b"'] and hints["splitter"] == str | None
assert hints["cat"] == models.Cat | Mapping[str, Any]
assert not hints.keys() & {"serial", "timeout", "records"}
server = Peer()
Client(KEY, server.url, LABEL).select(**CALL, **{"class": "a"}, cat=models.Cat(kind="cat"))
assert server.seen[0].json["class"] == "a" and server.seen[0].json["cat"] == dict(kind="cat")
"""
    use(root, program)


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
    use(regenerate(tmp_path, changes), program)
