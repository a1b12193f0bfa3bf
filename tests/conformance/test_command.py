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
from needlepath_contract._conformance import audit
from tests.conformance import gate as shared
from tests.conformance.gate import assert_lacks_evidence, rewriting
from tests.support import KEY, PRIVATE, reply

check, gate = shared.check, shared.gate

PROGRAM = [sys.executable, "-m", "needlepath_contract"]
needs_a_full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def test_ctrl_c_does_not_wait_for_probes_in_flight(peer):
    is_stuck = threading.Event()
    server = peer(rewriting(), lambda seen: is_stuck.set() or [])
    arguments = ["conformance", "--base-url", server.url, "--timeout", "3600"]
    with subprocess.Popen(
        [*PROGRAM, *arguments],
        env=os.environ | {"NEEDLEPATH_API_KEY": KEY},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert is_stuck.wait(60)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130 and b"Traceback" not in process.stderr.read()
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("- <&-", "standard input is closed"),
        ("good.json >&-", "standard output is closed"),
        pytest.param("good.json >/dev/full", "No space left", marks=needs_a_full_disk),
        pytest.param("good.json --html /dev/full", "/dev/full: No space", marks=needs_a_full_disk),
        pytest.param("missing.json 2>/dev/full", "", marks=needs_a_full_disk),
        ("good.json --json good.json/report.json", "good.json"),
    ],
)
def test_a_closed_stream_or_a_full_disk(tmp_path, rest, cause):
    (tmp_path / "good.json").write_text(json.dumps(reply()))
    line = ["sh", "-c", f'"$@" check {rest}', "sh", *PROGRAM]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr


def test_a_pipe_that_nobody_reads():
    reader, writer = os.pipe()
    os.close(reader)
    line = [*PROGRAM, "check", "-"]
    done = subprocess.run(
        line, input=json.dumps(reply()), stdout=writer, stderr=subprocess.PIPE, text=True
    )
    os.close(writer)
    assert done.returncode == 2 and done.stderr.endswith("Broken pipe\n")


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
