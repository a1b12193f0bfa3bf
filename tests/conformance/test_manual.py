"""The manual says what the product does."""

import re
import shlex
from pathlib import Path

from ruamel.yaml import YAML

from tests.manual import blocks


def test_the_conformance_page(command, folder):
    Path("known.txt").write_text(blocks("docs/conformance.md", "text")[0])
    faults = ("--fault", "echo/exact", "--fault", "budget/reported")
    job = YAML(typ="safe").load(blocks("docs/conformance.md", "yaml")[0])
    program, name, *options = shlex.split(job["jobs"]["staging"]["steps"][3]["run"])
    done = command(name, "--local", *faults, "--known-failures", "known.txt", *options)
    assert (program, done.status) == ("needlepath-contract", 0) and Path("out/report.html").exists()
    sent = re.search(r"(\d+) requests", command(name, "--local", "--dry-run").out)[1]
    assert f"sends {sent} requests" in Path("docs/conformance.md").read_text()
