"""The manual says what the product does."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from tests.conformance.gate import rewriting
from tests.manual import blocks
from tests.support import KEY, LABEL


def test_the_known_failures_and_the_cost(command, folder):
    Path("known.txt").write_text(blocks("docs/conformance.md", "text")[0])
    faults = ("--fault", "echo/exact", "--fault", "budget/reported")
    assert command("conformance", "--local", *faults, "--known-failures", "known.txt").status == 0
    sent = re.search(r"(\d+) requests", command("conformance", "--local", "--dry-run").out)[1]
    assert f"sends {sent} requests" in Path("docs/conformance.md").read_text()


def test_the_nightly_job_keeps_only_a_good_night_as_its_baseline(folder, peer):
    steps = YAML(typ="safe").load(blocks("docs/conformance.md", "yaml")[0])["jobs"]["staging"][
        "steps"
    ]
    (script,) = [step["run"] for step in steps if "--baseline" in step.get("run", "")]
    script = script.replace("needlepath-contract", f"{sys.executable} -m needlepath_contract")

    def night(server):
        settings = {"BASE_URL": server.url, "API_KEY": KEY, "OPERATING_POINT": LABEL}
        env = os.environ | {f"NEEDLEPATH_{name}": value for name, value in settings.items()}
        return subprocess.run(["bash", "-ec", script], env=env, capture_output=True).returncode

    Path("baseline.json").unlink()
    assert night(peer(rewriting())) == 0
    first = Path("baseline.json").read_text()
    assert night(peer(rewriting(lambda body, _: body | {"usage": {}}))) == 1
    assert json.loads(Path("out/report.json").read_text())["changes"]
    assert Path("baseline.json").read_text() == first
