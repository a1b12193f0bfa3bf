"""The package outside the checkout, with the newest dependencies that it allows."""

import shutil
import subprocess
import sys

from tests.support import ROOT, answer

PROGRAM = """
import asyncio, importlib.resources, sys
from needlepath_contract import AsyncClient, Client, Trimmer
call = dict(text="x" * 99, task="x", budget=12)
assert Client("k3y", sys.argv[1], "p").select(**call).applied
assert asyncio.run(AsyncClient("k3y", sys.argv[1], "p").select(**call)).applied
result = {"role": "tool", "tool_call_id": "1", "content": "x " * 999}
trimmer = Trimmer(Client("k3y", sys.argv[1], "p"), budget=100)
assert "characters cut" in trimmer.trim([{"role": "user", "content": "x"}, result])[1]["content"]
for name in ("needlepath_contract", "needlepath_generated"):
    assert (importlib.resources.files(name) / "py.typed").is_file()
"""


def test_a_git_url_and_a_wheel(tmp_path, peer):
    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    shutil.copytree(ROOT, source := tmp_path / "source", ignore=shutil.ignore_patterns(".*"))
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in ("init", "add .", "commit --no-gpg-sign -m test"):
        run(*git, *step.split())
    run(sys.executable, "-m", "venv", "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/needlepath-contract"

    run(python, "-m", "pip", "install", f"git+{source.as_uri()}")
    run(python, "-c", PROGRAM, peer(answer(selected=...)).url)
    (advice,) = run(command, "conformance", "--local", status=2).stderr.splitlines()
    assert "[cli]" in advice
    adapter = "import needlepath_contract.integrations.langchain"
    assert "[langchain]" in run(python, "-c", adapter, status=1).stderr

    run(python, "-m", "pip", "uninstall", "-y", "needlepath-contract")
    run(python, "-m", "pip", "wheel", "--no-deps", source)
    run(python, "-m", "pip", "install", f"{next(tmp_path.glob('*.whl'))}[cli]")
    assert "0 failed" in run(command, "conformance", "--local").stdout
