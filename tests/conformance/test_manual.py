"""The manual says what the product does."""

import json
import re
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from tests.conformance.gate import rewriting
from tests.manual import blocks
from tests.support import KEY


def test_the_known_failures_and_the_cost(command, folder):
    Path("known.txt").write_text(blocks("docs/conformance.md", "text")[0])
    faults = ("--fault", "echo/exact", "--fault", "budget/reported")
    assert command("conformance", "--local", *faults, "--known-failures", "known.txt").status == 0
    sent = re.search(r"(\d+) requests", command("conformance", "--local", "--dry-run").out)[1]
    assert f"sends {sent} requests" in Path("docs/conformance.md").read_text()


def test_the_nightly_job_keeps_only_a_good_baseline(command, folder, peer, monkeypatch):
    workflow = YAML(typ="safe").load(blocks("docs/conformance.md", "yaml")[0])
    steps = workflow["jobs"]["staging"]["steps"]
    (script,) = [step["run"] for step in steps if "--baseline" in step.get("run", "")]
    monkeypatch.setenv("NEEDLEPATH_API_KEY", KEY)

    def run_script(in_place_of_the_command):
        line = ["bash", "-ec", script.replace("needlepath-contract", in_place_of_the_command)]
        return subprocess.run(line, capture_output=True, text=True, timeout=60)

    def night(server):
        """The command runs in this process, and the script is given its exit status."""
        arguments = run_script('f() { echo "$@"; exit; }; f').stdout.split()
        status = command(*arguments, "--base-url", server.url).status
        return run_script(f"f() {{ return {status}; }}; f").returncode

    Path("baseline.json").unlink()
    assert night(peer(rewriting())) == 0
    first = Path("baseline.json").read_text()
    assert night(peer(rewriting(lambda body, _: body | {"usage": {}}))) == 1
    assert json.loads(Path("out/report.json").read_text())["changes"]
    assert Path("baseline.json").read_text() == first
