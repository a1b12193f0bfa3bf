"""A required field that handwritten code does not know is filled from the spec."""

import copy
import json

import jsonschema
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from needlepath_contract._samples import Sampler, fill_required
from needlepath_contract._spec.generate.bundle import bundle
from needlepath_contract._spec.load import Source
from needlepath_contract._spec.normal import normalise
from tests.spec.specs import edited, ref
from tests.support import REQUEST, reply

WORD = {"type": "string"}
EXAMPLE = "# paths /v1/context/select post requestBody content application/json example"


@pytest.fixture
def sample(tmp_path):
    """The value that a record gets for a new required field."""

    def fill(schema, **changes):
        needle = {"properties": {"name": WORD}}
        changes |= {
            "ContextRecord properties extra": schema,
            "ContextRecord required": ["text", "extra"],
            "NeedleEnvelope": needle,
            "NeedleCall": needle,
        }
        (path := tmp_path / "spec.json").write_text(json.dumps(edited(changes)))
        document = normalise(Source(path))
        schemas = bundle(document)["request"]
        filled = Sampler(schemas).fill(schemas["ContextRequest"], REQUEST)
        jsonschema.validate(filled, schemas["ContextRequest"] | {"$defs": schemas})
        return filled["records"][1]["extra"]

    return fill


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (WORD | {"example": "eu", "default": "us"}, "eu"),
        (WORD | {"examples": ["x", "eu-1"], "pattern": "-"}, "eu-1"),
        (WORD | {"default": "us", "enum": ["eu", "us"]}, "us"),
        ({"enum": ["eu", "us"]}, "eu"),
        (WORD | {"format": "date"}, "2026-01-01"),
        (WORD | {"minLength": 8}, "sampleee"),
        (WORD | {"pattern": "^[A-Z]+$", "maxLength": 2}, "SA"),
        ({"type": ["null", "boolean"]}, False),
        ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, 0.5),
        ({"type": "array", "minItems": 2, "items": {"type": "integer"}}, [1, 1]),
        (ref("AdaptiveBudget"), {"initial_tokens": 1}),
        (ref("AdaptiveBudget", example={"initial_tokens": 50}), {"initial_tokens": 50}),
    ],
)
def test_a_sample(sample, schema, expected):
    assert sample(schema) == expected


def test_the_example_of_a_whole_body_lends_its_part(sample):
    example = {"records": [{"text": "a", "extra": "acme-1"}]}
    assert sample(WORD | {"pattern": "-"}, **{EXAMPLE: example}) == "acme-1"


def test_a_schema_that_holds_itself_ends_in_null(sample):
    link = {"anyOf": [ref("Node"), {"type": "null"}]}
    node = {"type": "object", "required": ["next"], "properties": {"next": link}}
    assert sample(ref("Node"), Node=node) == {"next": None}


@given(st.integers(-50, 50), st.integers(0, 20), st.integers(1, 7))
def test_a_number_keeps_its_bounds(low, span, step):
    assume(any(number % step == 0 for number in range(low + 1, low + span + 1)))
    number = {"type": ["integer"], "exclusiveMinimum": low, "maximum": low + span}
    schema = {"required": ["n"], "properties": {"n": number | {"multipleOf": step}}}
    jsonschema.validate(Sampler({}).fill(schema, {}), schema)


def test_a_label_is_never_replaced_by_one_that_the_spec_lists():
    schema = {"required": ["operating_point"], "properties": {"operating_point": {"enum": ["a"]}}}
    assert Sampler({}).fill(schema, {"operating_point": "b"}) == {"operating_point": "b"}


def test_only_what_does_not_fit_changes_and_only_in_the_copy():
    body = reply(tokens_saved="many", selected=[{"score": 1, "kind": None}], later=[{}])
    before = copy.deepcopy(body)
    filled = fill_required("reply", "ContextResponse", body)
    assert filled == before | {
        "tokens_saved": 15,
        "selected": [{"score": 1, "record_id": "invoice"}],
    }
    assert body == before
    whole = fill_required("request", "ContextRequest", REQUEST)
    assert whole == REQUEST and whole is not REQUEST
