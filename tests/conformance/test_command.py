"""However a command is stopped, it ends at once, with its cause and no traceback."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from needlepath_contract import __version__
from needlepath_contract._cli import main
from needlepath_contract._conformance.audit import rollout as audit
from tests.conformance import gate as shared
from tests.conformance.gate import assert_lacks_evidence, rewriting
from tests.support import KEY, PRIVATE, reply

check, gate = shared.check, shared.gate

PROGRAM = [sys.executable, "-m", "needlepath_contract"]
needs_a_full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def test_ctrl_c_ends_a_run_at_once_and_leaves_no_ok(command, peer, tmp_path):
    report, page = tmp_path / "report.json", tmp_path / "report.html"
    assert command("conformance", "--local", "--json", report, "--html", page).status == 0
    is_stuck = threading.Event()
    server = peer(rewriting(), lambda seen: is_stuck.set() or [])
    files = ["--baseline", report, "--json", report, "--html", page]
    with subprocess.Popen(
        [*PROGRAM, "conformance", "--base-url", server.url, "--timeout", "3600", *files],
        env=os.environ | {"NEEDLEPATH_API_KEY": KEY},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert is_stuck.wait(60)
            assert json.loads(report.read_text())["ok"] is False  # So a kill leaves none either.
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130 and b"Traceback" not in process.stderr.read()
        finally:
            process.kill()
    assert json.loads(report.read_text())["ok"] is False and "NOT OK" in page.read_text()
    # The baseline has outlived the run that was to replace it.
    assert json.loads(report.read_text())["snapshot"]["seen"]


@needs_a_full_disk
def test_output_to_a_full_disk():
    with Path("/dev/full").open("w") as full:
        line = [*PROGRAM, "conformance", "--local", "--dry-run"]
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True, timeout=60)
    assert done.returncode == 2 and "No space left" in done.stderr
    assert "Traceback" not in done.stderr


def test_closed_output(command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        done = command("conformance", "--local")
    assert done.status == 2 and "standard output is closed" in done.err


@needs_a_full_disk
@pytest.mark.parametrize("path", ["/dev/full", "good.json/report.json", "."])
def test_a_report_that_cannot_be_written(command, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    Path("good.json").write_text(json.dumps(reply()))
    done = command("check", "good.json", "--html", path)
    assert done.status == 2 and f"{path}: " in done.err


def test_an_unexpected_exception_replaces_an_earlier_ok(check, monkeypatch):
    assert check([reply()]).status == 0
    monkeypatch.setattr(audit, "read_call", lambda entry: {}[PRIVATE])
    done = check([reply()])
    assert_lacks_evidence(done, "unexpected KeyError at")
    assert PRIVATE not in done.everything


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert __version__ in capsys.readouterr().out
