"""What `spec diff` has to say of any schema, and of any damage to a spec."""

import json

import jsonschema_rs
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from needlepath_contract._spec.diff import diff
from needlepath_contract._spec.load import Source
from needlepath_contract._spec.normal import normalise
from needlepath_contract.errors import UnusableInputError
from tests.spec.specs import edited, ref

NAMES = st.sampled_from(["a", "b", "title"])
TYPES = st.sampled_from(["string", "integer", "number", "array", "object", "null"])
SCALARS = st.sampled_from([None, 0, 1, 2, 2.5, "", "a", "abc"])
SIZES = st.integers(0, 3)
VALUES = [None, 0, 1, 2, 3, 2.5, "", "a", "abc", [], [1], ["a", "a"], [1, "a", None]]
PLAIN_KEYWORDS = {
    "type": TYPES | st.lists(TYPES, min_size=1, max_size=3, unique=True),
    "enum": st.lists(SCALARS, min_size=1, max_size=3, unique=True),
    "const": SCALARS,
    "required": st.lists(NAMES, min_size=1, unique=True),
    "pattern": st.sampled_from(["a", "^b"]),
    "format": st.sampled_from(["uri", "date"]),
    "multipleOf": st.integers(1, 3),
    "uniqueItems": st.just(True),
    **dict.fromkeys(["minimum", "exclusiveMaximum", "minLength", "maxLength"], SIZES),
    **dict.fromkeys(["minItems", "minContains", "maxProperties"], SIZES),
}


def objects_of(keywords):
    pairs = st.one_of([st.tuples(st.just(name), values) for name, values in keywords.items()])
    return st.lists(pairs, max_size=3).map(dict)


def holding(inner):
    lists = st.lists(inner, min_size=1, max_size=3)
    keywords = {
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], lists),
        **dict.fromkeys(["items", "not", "if", "then", "contains", "additionalProperties"], inner),
        "properties": st.dictionaries(NAMES, inner, min_size=1),
    }
    return st.builds(dict.__or__, objects_of(PLAIN_KEYWORDS), objects_of(keywords))


PLAIN = objects_of(PLAIN_KEYWORDS)
SCHEMAS = st.recursive(PLAIN, holding, max_leaves=5)
LINKED = st.recursive(
    PLAIN | st.sampled_from([ref("A"), ref("B"), ref("B", nullable=True), True, False]),
    holding,
    max_leaves=5,
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("specs") / "spec.json"

    def normal_form(document):
        path.write_text(json.dumps(document))
        return normalise(Source(path))

    return normal_form


def spec(request=True, reply=True, **schemas):
    def message(schema):
        return {"content": {"application/json": {"schema": schema}}}

    operation = {"requestBody": message(request), "responses": {"200": message(reply)}}
    paths = {"/": {"post": operation}}
    return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}


def places(node):
    """Each holder and key in a JSON value."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
    for key in keys:
        yield node, key
        yield from places(node[key])


def subschemas(schema):
    yield schema
    for keyword, value in schema.items():
        if keyword == "properties":
            value = list(value.values())
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                yield from subschemas(inner)


def unshared(value):
    return json.loads(json.dumps(value))


@settings(max_examples=25)
@given(LINKED, holding(LINKED), holding(LINKED))
def test_any_spec_equals_itself(read, root, a, b):
    document = spec(root, root, A=a, B=b)
    assert diff(read(document), read(document)) == []


@settings(max_examples=40)
@given(SCHEMAS, st.data(), st.sampled_from(["request", "reply"]))
def test_a_new_keyword_anywhere_is_reported(read, schema, data, side):
    old, new = unshared(schema), unshared(schema)
    place = data.draw(st.sampled_from(list(subschemas(new))))
    place[data.draw(st.sampled_from(["maxContains", "fromNextYear"]))] = 7
    # A keyword that no value can reach has no effect, and need not be listed.
    assume(all(keyword not in json.dumps(old) for keyword in ('"type"', '"enum"', '"const"')))
    changes = diff(read(spec(**{side: old})), read(spec(**{side: new})))
    assert changes or "Of" in json.dumps(old), (old, new)
    # In a union, another branch may still take what this one took.
    assert any(change.breaking for change in changes) or "Of" in json.dumps(old)


@settings(max_examples=60)
@given(SCHEMAS, st.data())
def test_a_change_that_refuses_a_request_is_never_compatible(read, schema, data):
    old, new = unshared(schema), unshared(schema)
    place = data.draw(st.sampled_from(list(subschemas(new))))
    if place and data.draw(st.booleans()):
        del place[data.draw(st.sampled_from(sorted(place)))]
    place |= data.draw(PLAIN)
    # The diff reads `oneOf` as `anyOf`, and a schema with fields as being for objects only.
    assume(all(word not in json.dumps([old, new]) for word in ("oneOf", "properties", "required")))

    before, after = jsonschema_rs.Draft202012Validator(old), jsonschema_rs.Draft202012Validator(new)
    refused = [value for value in VALUES if before.is_valid(value) and not after.is_valid(value)]
    changes = diff(read(spec(old)), read(spec(new)))
    assert not refused or any(change.breaking for change in changes), (old, new)


RICH = edited(
    {
        "# servers": [
            {"url": "https://{a}/v", "variables": {"a": {"default": "b", "enum": ["b"]}}}
        ],
        "# paths": lambda paths: {"/v1/outcomes": paths["/v1/outcomes"]},
        "# paths /v1/outcomes parameters": [{"in": "query", "name": "a", "content": {"a/b": {}}}],
        "# paths /v1/outcomes post callbacks": {"a": {"b": {"get": {"security": [{"a": ["b"]}]}}}},
        "# components schemas": lambda schemas: {
            name: schemas[name] for name in ("OutcomeRequest", "OutcomeResponse", "ErrorResponse")
        },
        "OutcomeResponse oneOf": [ref("ErrorResponse"), {"items": [{}], "multipleOf": 2}],
        "OutcomeResponse discriminator": {"propertyName": "a", "mapping": {"a": "ErrorResponse"}},
    }
)


@settings(max_examples=40)
@given(st.data(), st.sampled_from([None, True, 5, "a", [], [[]], {}, {"$ref": "#/info"}]))
def test_damage_anywhere_is_judged_or_named(read, data, junk):
    damaged = unshared(RICH)
    spots = list(places(damaged))
    holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    holder[key] = junk
    try:
        normal = read(damaged)
    except UnusableInputError as error:
        assert "spec.json: #" in str(error)
    else:
        whole = read(RICH)
        assert bool(diff(whole, normal)) == bool(diff(normal, whole))
