"""The examples in the README and docs/ run, and say what the product says."""

import datetime
import json
import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from needlepath_contract import Reason
from tests import clause_page
from tests.histories import FACT, QUESTION
from tests.integrations.scripts import FETCH, fetch
from tests.support import REQUEST, ROOT, reply
from tests.test_needle import CALL, FAN, turn

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


def everywhere(language):
    return [block for page in PAGES for block in blocks(page, language)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with the files that the examples name."""
    for name in ("docs", "openapi", "generated"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copytree(ROOT / "tests/fixtures/cases_version_1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    shutil.copy("openapi/needlepath.yaml", "old.yaml")
    shutil.copy(next(ROOT.glob("tests/fixtures/recording*1.jsonl")), "calls.jsonl")
    traffic = {"request": REQUEST, "response": reply(region="eu")}
    for name, data in {
        "traffic.jsonl": traffic,
        "turns.jsonl": turn(CALL),
        "tools.json": [FAN],
    }.items():
        Path(name).write_text(json.dumps(data))


EXAMPLE, AGENT_EXAMPLE = blocks("README.md", "python")
MANUAL = [code for code in everywhere("python") if code not in (EXAMPLE, AGENT_EXAMPLE)]


@pytest.mark.parametrize("code", MANUAL, ids=lambda code: code[:40])
def test_python_examples(code, needlepath_standin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    for name in (name for name in names if name.startswith("test_")):
        names[name](needlepath_standin)
    assert needlepath_standin.requests or "server" in names or "act" in names


def test_the_readmes_example(needlepath_standin, capsys):
    exec(EXAMPLE, {})
    assert capsys.readouterr().out.startswith("Invoice A-1002 totals 418 euros.\nTrue selected")


def test_the_readmes_agent(needlepath_standin):
    from tests.integrations.langchain_model import ScriptedModel

    model = ScriptedModel(steps=[FETCH, "Done."])
    exec(AGENT_EXAMPLE, names := {"model": model, "tools": [fetch]})
    names["agent"].invoke({"messages": [("user", QUESTION)]})
    result = model.prompts[-1][-1].content
    assert FACT in result and "[Trimmed" in result


COMMANDS = [
    line for block in everywhere("sh") for line in block.splitlines() if line[:5] != "make "
]


@pytest.mark.parametrize("line", COMMANDS)
def test_shell_examples(line, command, folder):
    program, *words = shlex.split(line, comments=True)
    done = command(*(name for w in words for name in (Path().glob(w) if "*" in w else [w])))
    assert (program, done.status) == ("needlepath-contract", int("exits 1" in line))


def test_the_agent_loop():
    def set_fan(room, speed):
        ran.append(room)

    set_fan._needle_tool, ran = FAN, []
    exec(blocks("docs/needle.md", "python")[0], names := {})
    turns = iter([turn(CALL), turn(type="respond"), turn(CALL, validation={"negation": True})])
    agent = SimpleNamespace(complete=lambda prompt: next(turns))
    assert names["act"](agent, [set_fan], "Cool the attic").status == "finished"
    assert names["act"](agent, [set_fan], "Leave the fan alone").negation
    assert ran == ["attic"]


@pytest.mark.parametrize(
    ("tool", "told"),
    [
        (lambda room, speed: {"on": datetime.date(2027, 1, 4)}, {"on": "2027-01-04"}),
        (lambda room, speed: {(1, 2): "on"}, "{(1, 2): 'on'}"),
        (lambda room, speed: float("nan"), "nan"),
        (lambda room, speed: speed / 0, {"error": "ZeroDivisionError: division by zero"}),
    ],
)
def test_the_agent_loop_outlives_its_tools(tool, told):
    def complete(prompt):
        prompts.append(prompt)
        return turn(CALL, type="call" if len(prompts) == 1 else "refuse")

    tool.__name__, tool._needle_tool, prompts = "set_fan", FAN, []
    exec(blocks("docs/needle.md", "python")[0], names := {})
    assert names["act"](SimpleNamespace(complete=complete), [tool], "Cool it").status == "refused"
    assert [json.loads(prompt) for prompt in prompts[1:]] == [[told]]


def test_the_spec_loop(command, folder):
    drift, summary = blocks("docs/spec.md", "text")
    assert drift in command("check", "traffic.jsonl").out
    context, added = (line[1:] for line in blocks("docs/spec.md", "diff")[0].splitlines(True))
    spec = Path("openapi/needlepath.yaml")
    spec.write_text(spec.read_text().replace(context, context + added))
    assert summary in command("spec", "generate").out


def test_the_conformance_page(command, folder):
    Path("known.txt").write_text(blocks("docs/conformance.md", "text")[0])
    faults = ("--fault", "echo/exact", "--fault", "budget/reported")
    job = YAML(typ="safe").load(blocks("docs/conformance.md", "yaml")[0])
    program, name, *options = shlex.split(job["jobs"]["staging"]["steps"][3]["run"])
    done = command(name, "--local", *faults, "--known-failures", "known.txt", *options)
    assert (program, done.status) == ("needlepath-contract", 0) and Path("out/report.html").exists()
    sent = re.search(r"(\d+) requests", command(name, "--local", "--dry-run").out)[1]
    assert f"sends {sent} requests" in Path("docs/conformance.md").read_text()


def test_the_clause_page_is_current():
    assert clause_page.PAGE.read_text("utf-8") == clause_page.render(), (
        "python -m tests.clause_page"
    )


def test_every_reason_is_documented_and_every_link_leads_somewhere():
    assert all(f"`{reason}`" in (ROOT / "docs/client.md").read_text() for reason in Reason)
    for page in PAGES:
        for link, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
            text = (page.parent / (link or page.name)).read_text("utf-8")
            headings = re.findall(r"^#+ (.*)", text, re.M)
            assert anchor in ["", *(name.lower().replace(" ", "-") for name in headings)], anchor
