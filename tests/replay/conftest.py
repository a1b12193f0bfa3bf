import json

import pytest

from needlepath_contract.testing import StandIn


@pytest.fixture(scope="package")
def shared_server():
    with StandIn() as server:
        yield server


@pytest.fixture
def server(shared_server, monkeypatch, isolated):
    """One stand-in for all these tests, named by the environment. Use up each script."""
    shared_server.requests.clear()
    for name in ("api_key", "operating_point"):
        monkeypatch.setenv(f"NEEDLEPATH_{name.upper()}", getattr(shared_server, name))
    monkeypatch.setenv("NEEDLEPATH_BASE_URL", shared_server.url)
    return shared_server


@pytest.fixture
def replay(command, server, tmp_path, monkeypatch):
    """Runs the command on runs.jsonl, given as runs or as bytes, or else on `names`."""
    monkeypatch.chdir(tmp_path)

    def replay(runs=(), *options, names=("runs.jsonl",), budgets=(400,)):
        if not isinstance(runs, bytes):
            runs = "".join(json.dumps(run) + "\n" for run in runs).encode()
        (tmp_path / "runs.jsonl").write_bytes(runs)
        done = command("replay", *names, "--json", "out.json", *options, "--budget", *budgets)
        if "--dry-run" not in options:
            done.json = json.loads((tmp_path / "out.json").read_text())
            done.rows = {row["method"]: row for row in done.json["rows"]}
            assert done.json["ok"] == (done.status == 0)
        return done

    return replay
