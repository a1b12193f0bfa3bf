"""Our spec as data that a test can edit, and a way to use the bindings that are made from it."""

import copy
import functools
import json
import os
import shutil
import subprocess
import sys

import pytest

from needlepath_contract._spec.load import Source
from tests.support import ROOT

TIMEOUT = 180
PRELUDE = """
import json, sys, pytest
from needlepath_contract import *
from needlepath_contract.testing import StandIn
from needlepath_generated import models
from tests.support import *
"""


@functools.cache
def _text():
    return json.dumps(Source(ROOT / "openapi/needlepath.yaml").document)


def edited(changes):
    """Keys are paths joined by spaces, from the schemas or, after "#", the root. `...` removes."""
    spec = json.loads(_text())
    for path, value in changes.items():
        first, *steps = path.split()
        *steps, last = steps if first == "#" else ["components", "schemas", first, *steps]
        holder = spec
        for step in steps:
            holder = holder[int(step) if isinstance(holder, list) else step]
        if value is ...:
            del holder[last]
        else:
            holder[last] = value(holder[last]) if callable(value) else copy.deepcopy(value)
    return spec


def ref(name, **siblings):
    return {"$ref": f"#/components/schemas/{name}", **siblings}


def checkout(folder):
    if list(ROOT.glob("openapi/vendor.*")):
        pytest.skip("this test starts from our spec alone")
    for name in ("openapi", "generated"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))
    return folder


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files}


def importing(root):
    """An environment in which Python finds this package, and the bindings under `root`."""
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(root / "generated"), str(ROOT)])}


def use(root, program, *arguments):
    """Run a program on the bindings under `root`. It is a file, so a traceback shows its lines."""
    (path := root / "program.py").write_text(PRELUDE + program)
    command = [sys.executable, path, *arguments]
    settings = {"env": importing(root), "cwd": ROOT, "timeout": TIMEOUT}
    done = subprocess.run(command, capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
