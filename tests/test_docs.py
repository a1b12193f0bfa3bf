"""The examples in the README and docs/ run, and say what the product says."""

import re
import shlex
from pathlib import Path

import pytest

from needlepath_contract import Reason
from tests.histories import FACT, PAGE, QUESTION, filler
from tests.integrations.scripts import FETCH
from tests.manual import blocks
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def everywhere(language):
    return [block for page in PAGES for block in blocks(page, language)]


EXAMPLE, AGENT_EXAMPLE = blocks("README.md", "python")
# The examples that need a model run below, and in tests/integrations.
MANUAL = [code for code in everywhere("python") if code != EXAMPLE and "(model, tools" not in code]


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

    def fetch(name: str):
        """Read a file."""
        return PAGE + filler(6000, seed=9)

    model = ScriptedModel(steps=[FETCH, "Done."])
    exec(AGENT_EXAMPLE, names := {"model": model, "tools": [fetch]})
    names["agent"].invoke({"messages": [("user", QUESTION)]})
    result = model.prompts[-1][-1].content
    assert FACT in result and "characters cut" in result


COMMANDS = [
    line for block in everywhere("sh") for line in block.splitlines() if line[:5] != "make "
]


@pytest.mark.parametrize("line", COMMANDS)
def test_shell_examples(line, command, folder):
    program, *words = shlex.split(line, comments=True)
    done = command(*(name for w in words for name in (Path().glob(w) if "*" in w else [w])))
    assert (program, done.status) == ("needlepath-contract", int("exits 1" in line))


def test_every_reason_is_documented_and_every_link_leads_somewhere():
    assert all(f"`{reason}`" in (ROOT / "docs/client.md").read_text() for reason in Reason)
    for page in PAGES:
        for link, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
            text = (page.parent / (link or page.name)).read_text("utf-8")
            headings = re.findall(r"^#+ (.*)", text, re.M)
            assert anchor in ["", *(name.lower().replace(" ", "-") for name in headings)], anchor
