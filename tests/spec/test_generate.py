"""`make generate` on specs that users might bring. Each result is used from a fresh process."""

import json
import shutil
import subprocess
import sys
import zipfile
from typing import Annotated, Any, Literal

import fastapi
import jsonschema
import pydantic
import pytest
from hatchling.builders.wheel import WheelBuilder
from openapi_spec_validator import validate

from needlepath_contract._spec.load import Source
from needlepath_contract._spec.normal import normalise
from needlepath_contract._spec.previous import changes_since
from tests.spec.specs import edited, importing, ref, use
from tests.support import ROOT

REPLY = "ContextResponse properties"


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture
def root(tmp_path):
    for name in ("openapi", "generated"):
        shutil.copytree(ROOT / name, tmp_path / "a checkout" / name)
    return tmp_path / "a checkout"


@pytest.fixture
def generate(command, root):
    def run(spec, *options):
        (path := root / "openapi/needlepath.yaml").write_text(text := json.dumps(spec))
        done = command("spec", "generate", "--root", root, *options)
        assert path.read_text() == text and len(list(root.iterdir())) == 2
        return done

    return run


@pytest.mark.parametrize("name", ["needlepath", "needle"])
def test_our_specs_and_their_examples_are_valid(name):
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

    found = list(examples(spec))
    assert found
    for schema, value in found:
        jsonschema.validate(value, schema | {"components": spec["components"]})


def test_the_spec_is_the_only_source(generate, root):
    changes = {
        "ContextRecord properties language": {"type": "string"},
        f"{REPLY} region": {"type": "string"},
        "ContextResponse required": lambda names: [*names, "region"],
        f"{REPLY} outcome x-extensible-enum": lambda names: [*names, "rerouted"],
        "# paths": lambda paths: {path.replace("v1", "v2"): item for path, item in paths.items()},
    }
    assert generate(edited(changes), "--check").status == 1
    assert contents(root / "generated") == contents(ROOT / "generated")
    assert "BREAKING   GET /v1/health: route removed" in generate(edited(changes)).out
    program = """
with pytest.raises(ContractError, match="region"):
    check_response(reply())
with StandIn() as server:
    server.script(outcome="rerouted", fields={"region": "eu"})
    selection = server.client().select(text="x", task="x", budget=1)
    assert selection.outcome.is_known and selection.response.region == "eu"
    assert server.requests[0].path == "/v2/context/select"
    with pytest.raises(InvalidRequestError, match="language"):
        server.client().select(records=[Record(text="x", language=5)], task="x", budget=1)
"""
    use(root, program)


def closed(**properties):
    return {"type": "object", "title": "Same", "additionalProperties": False} | {
        "properties": properties
    }


def test_an_awkward_closed_export(generate, root):
    taken = ("d", "to_dict", "field_dict", "additionalProperties", "additional_properties", "self")
    taken += ("describe", "Usage", "selected_item", "kebab_case", "kebab-case", "class", "9lives")
    awkward = {
        "outcome": {"type": "string", "enum": ["engaged", "stood_down"]},
        "usage": ref("Usage", nullable=True, description="Beside the reference."),
        "first": closed(inner=closed(version={"const": 1})),
        "second": {"allOf": [ref("Gate"), closed(level={"enum": [1, "high", None]})]},
        "either": {"oneOf": [closed(a={"type": "string"}), {"type": "array"}, {"type": "string"}]},
        "counts": {"type": "object", "additionalProperties": {"type": "integer"}},
        "sample": {"type": "object", "example": {"additionalProperties": False}},
        "anything": True,
        "never": False,
        "tree": ref("Tree"),
        "when": {"type": "string", "format": "date-time"},
        **{name: {"type": "integer"} for name in taken},
        "first_inner": closed(clash=ref("Response"), module=ref("tree")),
        "lists": {"anyOf": [{"items": ref("Gate")}, {"items": {"type": "string"}}]},
    }
    changes = {
        "# openapi": "3.0.3",
        REPLY: lambda known: known | awkward,
        "ContextResponse unevaluatedProperties": False,
        "Response": closed(),
        "tree": closed(),
        "Tree": closed(kids={"type": "array", "items": ref("Tree")}),
    }
    done = generate(edited(changes))
    assert done.status == 0, done.err
    for opening in ("outcome: enum", "first/properties/inner: additionalProperties", ": uneval"):
        assert opening in done.out
    assert "sample:" not in done.out.partition("BREAKING")[0]
    program = f"""
extra = dict(x=1)
body = reply(outcome="novel", usage=None, first=dict(inner=dict(version=2, x=1), x=1), x=1)
body |= dict(second=dict(level="new", x=1), either=extra, counts=dict(a=1), anything=[1])
body |= dict(tree=dict(kids=[extra]), when="soon") | dict(zip({taken}, range(99)), lists=["a"])
selection = check_response(body, REQUEST)
assert selection.applied and not selection.warnings and selection.response.to_dict() == body
assert Outcome("engaged").is_known and not Outcome("blocked").is_known
assert check_response(reply(counts=dict(a="one"))).warnings
"""
    use(root, program)


class Strict(pydantic.BaseModel, extra="forbid"):
    pass


class ContextRecord(Strict):
    text: str
    id: str | None = None
    kind: Literal["external_data", "tool_result"] = "external_data"
    attributes: dict[str, Any] = {}


class TaskSpec(Strict):
    prompt: str


class BudgetSpec(Strict):
    max_context_tokens: int = pydantic.Field(gt=0)
    operating_point: str | None = None


class Common(Strict):
    task: TaskSpec
    budget: BudgetSpec
    request_id: str = ""


class ContextRequest(Common):
    records: list[ContextRecord]


class SimpleTextContextRequest(Common):
    text: str


class SelectedRecord(Strict):
    record_id: str
    span: tuple[int, int] | None = None


class ContextResponse(Strict):
    request_id: str = ""
    rendered_context: str
    tokens_before: int
    tokens_after: int
    tokens_saved: int
    records_available: int
    records_selected: int
    fallback_used: bool
    outcome: Literal["engaged", "stood_down", "escalated"]
    engine_latency_ms: float
    selected: list[SelectedRecord] = []
    format_metrics: dict[str, Any] | None = None


def test_a_fastapi_export(generate, root):
    app = fastapi.FastAPI()

    @app.post("/v1/context/select")
    def select(body: ContextRequest | SimpleTextContextRequest) -> ContextResponse: ...

    @app.get("/v1/health")
    def health() -> dict[str, str]: ...

    @app.put("/admin/{org}/keys/{key_id}", status_code=204)
    def administer(
        org: Literal["a", "b"],
        key_id: int,
        note: list[TaskSpec] | None = None,
        tags: Annotated[list[str] | None, fastapi.Query()] = None,
        client: bool = False,
        x_trace: Annotated[list[str] | None, fastapi.Header()] = None,
        session: Annotated[str | None, fastapi.Cookie()] = None,
    ) -> None: ...

    @app.get("/metrics", response_class=fastapi.responses.PlainTextResponse)
    def metrics(): ...

    done = generate(app.openapi())
    assert done.status == 0, done.err
    assert "SelectedRecord: additionalProperties" in done.out
    program = """
from needlepath_contract._cli import main
body = reply(outcome="novel", x=1, selected=[dict(record_id="a", span=[0, 1], x=1)])
assert check_response(body, REQUEST).response.to_dict() == body
with pytest.raises(ContractError, match="echo/exact"):
    check_response(reply(request_id=...), REQUEST)
assert not check_response(reply(safety=dict(selection_safe="no")), REQUEST).applied
with StandIn() as server:
    assert server.client().select(**CALL, extra_body=dict(later=1)).applied
    assert server.client().health()["status"] == "ok"
assert main(["conformance", "--local", "--only", "echo,auth,fields"]) == 0
"""
    use(root, program)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ContextRecord": {"type": "string"}}, "ContextRecord"),
        ({f"{REPLY} usage": ref("Gone")}, "ContextResponse/properties/usage"),
        ({f"{REPLY} outcome pattern": "("}, "ContextResponse/properties/outcome"),
        (
            {f"{REPLY} outcome allOf": [{"type": "integer"}]},
            "properties/outcome: allOf joins types that no value has",
        ),
        # The generator only warns of this, and leaves the route out.
        ({"# paths /v1/{org}": {"get": {"responses": {"204": {}}}}}, "/v1/{org}"),
    ],
)
def test_an_error_leaves_the_bindings_alone(generate, root, changes, words):
    done = generate(edited(changes))
    assert done.status == 2 and words in done.err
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
    subprocess.run(command, cwd=root, env=environment, check=True)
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


def test_hundreds_of_schemas_that_refer_to_each_other(generate, root):
    changes = {f"{REPLY} ring": ref("S249")}
    for index in range(250):
        links = {"next": ref(f"S{(index + 1) % 250}"), "back": ref(f"S{(index - 1) % 250}")}
        changes[f"S{index}"] = {"type": "object", "properties": links}
    done = generate(edited(changes))
    assert done.status == 0, done.err
    program = """
ring = check_response(reply(ring=dict(next={})), REQUEST).response.ring
assert type(ring.next_) is models.S0
"""
    use(root, program)


def test_the_wheel_holds_the_templates_and_their_licence(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    folder = ROOT / "needlepath_contract/_spec/templates"
    templates = {(folder / path).relative_to(ROOT).as_posix() for path in contents(folder)}
    assert "needlepath_contract/_spec/templates/LICENSE" in templates
    with zipfile.ZipFile(wheel) as archive:
        assert templates <= set(archive.namelist())
