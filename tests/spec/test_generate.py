"""What `make generate` writes, what it refuses, and what it compares with."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from hatchling.builders.wheel import WheelBuilder
from openapi_spec_validator import validate

from needlepath_contract._spec.generate import changes_since
from needlepath_contract._spec.generate.bindings import write_bindings
from needlepath_contract._spec.load import Source
from needlepath_contract._spec.normal import normalise
from tests.manual import blocks
from tests.spec.specs import TIMEOUT, checkout, contents, edited, importing, ref
from tests.support import ROOT

REPLY = "ContextResponse properties"


@pytest.fixture
def root(tmp_path):
    return checkout(tmp_path / "a checkout")


@pytest.fixture
def generate(command, root):
    def run(spec, *options):
        (path := root / "openapi/needlepath.yaml").write_text(text := json.dumps(spec))
        done = command("spec", "generate", "--root", root, *options)
        assert path.read_text() == text and len(list(root.iterdir())) == 2
        return done

    return run


@pytest.mark.parametrize("name", ["needlepath", "needle"])
def test_our_specs_and_their_examples_are_valid_and_each_field_is_described(name):
    spec = Source(ROOT / f"openapi/{name}.yaml").document
    validate(spec)

    def examples(node):
        if isinstance(node, dict):
            listed = node.get("examples", [])
            values = [e["value"] for e in listed.values()] if isinstance(listed, dict) else listed
            for value in [*values, *([node["example"]] if "example" in node else [])]:
                yield node.get("schema", node), value
            for inner in node.values():
                yield from examples(inner)

    schemas = spec["components"]["schemas"].values()
    assert all("description" in field for it in schemas for field in it["properties"].values())
    found = list(examples(spec))
    assert found
    for schema, value in found:
        jsonschema.validate(value, schema | {"components": spec["components"]})


@pytest.mark.usefixtures("unproved")
def test_the_loop_in_the_manual(command, folder):
    *_, drift, summary = blocks("docs/spec.md", "text")
    assert drift in command("check", "traffic.jsonl").out
    context, added = (line[1:] for line in blocks("docs/spec.md", "diff")[0].splitlines(True))
    spec = Path("openapi/needlepath.yaml")
    spec.write_text(spec.read_text().replace(context, context + added))
    assert summary in command("spec", "generate").out


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ContextRecord": {"type": "string"}}, "ContextRecord"),
        ({f"{REPLY} outcome pattern": "("}, "ContextResponse/properties/outcome"),
        (
            {f"{REPLY} outcome allOf": [{"type": "integer"}]},
            "outcome/type: allOf joins types that no value has",
        ),
        # The generator only warns of this, and leaves the route out.
        ({"# paths /v1/{org}": {"get": {"responses": {"204": {}}}}}, "/v1/{org}"),
    ],
)
def test_an_error_leaves_the_bindings_alone(generate, root, changes, words):
    done = generate(edited(changes))
    assert done.status == 2 and words in done.err
    assert contents(root / "generated") == contents(ROOT / "generated")


def test_bindings_that_fail_their_type_check_are_not_swapped_in(generate, root, monkeypatch):
    def write_wrongly(document, package):
        untyped = write_bindings(document, package)
        (package / "wrong.py").write_text("count: int = 'one'\n")
        return untyped

    monkeypatch.setattr("needlepath_contract._spec.generate.write_bindings", write_wrongly)
    done = generate(edited({}))
    assert done.status == 2 and "fail their type check" in done.err and "wrong.py" in done.err
    assert contents(root / "generated") == contents(ROOT / "generated")


def test_the_bytes_are_the_same_from_nothing_and_anywhere(root):
    shutil.rmtree(root / "generated")
    (broken := root / "generated/needlepath_generated").mkdir(parents=True)
    (broken / "__init__.py").write_text("raise SystemExit('broken')")
    (root / "ruff.toml").write_text("line-length = 40\n[format]\nquote-style = 'single'\n")
    spec = root / "openapi/needlepath.yaml"
    spec.write_text(spec.read_text(), "utf-8-sig", newline="\r\n")
    environment = importing(root) | {"PYTHONHASHSEED": "7"}
    command = [sys.executable, "-m", "needlepath_contract", "spec", "generate"]
    subprocess.run(command, cwd=root, env=environment, check=True, timeout=TIMEOUT)
    assert contents(root / "generated") == contents(ROOT / "generated")


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"version": 2, "needlepath": {"paths": 5}}'])
def test_a_damaged_record_of_the_last_spec_is_said_to_be_so(damage):
    spec = normalise(Source(ROOT / "openapi/needlepath.yaml"))
    assert changes_since(damage, {"needlepath": spec}) is None


def test_the_record_that_the_first_release_kept_is_still_read(tmp_path):
    def changes():
        (path := tmp_path / "spec.json").write_text(json.dumps(fixture["spec"]))
        recorded = json.dumps({"pets": fixture["recorded"]}).encode()
        return changes_since(recorded, {"pets": normalise(Source(path))})

    fixture = json.loads((ROOT / "tests/fixtures/source_version_1.json").read_text())
    assert changes() == []
    fixture["spec"]["components"]["schemas"]["Cat"]["required"] = ["lives"]
    fixture["spec"]["components"]["schemas"]["Dog"]["minContains"] = 2
    assert {change.reason for change in changes()} == {
        "made required",
        "minContains changed from none to 2, which is not judged",
    }


def test_the_record_that_the_second_release_kept_is_still_read(tmp_path):
    fixture = json.loads((ROOT / "tests/fixtures/source_version_2.json").read_text())
    (path := tmp_path / "spec.json").write_text(json.dumps(fixture["spec"]))
    recorded = json.dumps({"version": 2, "pets": fixture["recorded"]}).encode()
    assert changes_since(recorded, {"pets": normalise(Source(path))}) == []


def test_a_check_changes_nothing_even_for_many_schemas_in_a_ring(generate, root):
    changes = {f"{REPLY} ring": ref("S0")}
    for index in range(150):
        changes[f"S{index}"] = {"properties": {"next": ref(f"S{(index + 1) % 150}")}}
    done = generate(edited(changes), "--check")
    assert done.status == 1 and "models/s149.py" in done.out
    assert contents(root / "generated") == contents(ROOT / "generated")


def test_the_wheel_holds_the_templates():
    shipped = {file.distribution_path for file in WheelBuilder(str(ROOT)).recurse_included_files()}
    templates = list((ROOT / "needlepath_contract/_spec/generate/templates").iterdir())
    assert templates and {path.relative_to(ROOT).as_posix() for path in templates} <= shipped


def test_a_spec_needs_no_schema_for_an_adaptive_budget(generate):
    spec = edited(
        {"BudgetSpec properties adaptive": ..., "# components schemas AdaptiveBudget": ...}
    )
    assert generate(spec).status == 0
