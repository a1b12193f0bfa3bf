"""`record_to`: whole lines, for the owner only, and never at the cost of a call."""

import asyncio
import datetime
import fcntl
import json
import multiprocessing
import os
import resource
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import needlepath_contract as np
from tests.support import CALL, KEY, LABEL, SELECTED, http


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_a_recording_has_every_call_and_is_for_its_owner_only(connect, peer, tmp_path):
    def indented(seen):
        return http(200, json.dumps(seen.reply(note="\ud800\n"), indent=2).encode())

    path = tmp_path / "new" / "calls.jsonl"
    server = peer(indented, http(500, b"<html>\n\xff"), None)
    client = connect(server, record_to=path, shadow=True, max_retries=0)
    selections = [client.try_select(**CALL) for _ in range(3)]
    selections.append(client.try_select(**CALL | {"budget": 0}))
    lines = lines_of(path)

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert [line["request"] for line in lines] == [*(seen.json for seen in server.seen), None]
    assert [line["response"] for line in lines] == [selections[0].raw, "<html>\n\ufffd", None, None]
    for line, selection in zip(lines, selections, strict=True):
        facts = selection.metadata()
        for name in ("reason", "error", "status", "attempts", "latency_ms", "shadow"):
            assert line[name] == facts[name]
        assert (line["version"], line["operating_point"]) == (1, LABEL)
        assert datetime.datetime.fromisoformat(line["time"]).tzinfo == datetime.UTC


def test_a_line_says_which_records_were_given_an_id(peer, tmp_path):
    client = np.Client(KEY, peer().url, LABEL, record_to=tmp_path / "calls.jsonl")
    client.select(**CALL | {"records": [*CALL["records"], "No id."]})
    (line,) = lines_of(tmp_path / "calls.jsonl")
    assert line["ids_added"] == [2] and line["request"]["records"][2]["id"] == "record-2"


@pytest.mark.parametrize("key", [KEY, 'odd"key\\with-quotes'])
def test_a_recording_never_holds_the_key(connect, peer, tmp_path, key):
    server = peer(lambda seen: http(200, seen.reply(debug=seen.headers["authorization"])))
    client = connect(server, api_key=key, record_to=tmp_path / "calls.jsonl")
    client.select(text=f"cat .env gave KEY={key} and np_live_other99", task=key, budget=9)
    (line,) = lines_of(tmp_path / "calls.jsonl")
    assert line["request"]["text"] == "cat .env gave KEY={0} and {0}".format("$NEEDLEPATH_API_KEY")
    assert line["response"]["debug"] == "Bearer $NEEDLEPATH_API_KEY"


def test_an_old_file_is_kept_made_private_and_can_be_rotated(peer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "calls.jsonl").write_text('{"cut": ')
    path.chmod(0o644)
    client = np.Client(KEY, peer().url, LABEL, record_to="calls.jsonl")
    monkeypatch.chdir("/")
    client.select(**CALL)
    cut, whole = path.read_text().splitlines()
    assert (cut, json.loads(whole)["status"]) == ('{"cut": ', 200)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.rename(tmp_path / "calls.1")
    client.select(**CALL)
    assert len(lines_of(path)) == 1


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_threads_and_processes_write_whole_lines(peer, tmp_path):
    client = np.Client(KEY, peer().url, LABEL, timeout=60, record_to=tmp_path / "calls.jsonl")

    def call(name):
        client.select(text=f"{name} " * 30_000, task="x", budget=12, request_id=name)

    def work(worker):
        with ThreadPoolExecutor(5) as pool:
            list(pool.map(call, [f"{worker}{n}" for n in range(25)]))

    context = multiprocessing.get_context("fork")
    children = [context.Process(target=work, args=(name,), daemon=True) for name in "abc"]
    for child in children:
        child.start()
    work("d")
    for child in children:
        child.join(120)
    ids = {line["request"]["request_id"] for line in lines_of(tmp_path / "calls.jsonl")}
    assert len(ids) == 100


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_costs_no_call(connect, peer, caplog):
    mode = Path("/dev/full").stat().st_mode
    assert connect(peer(), record_to="/dev/full").select(**CALL).context == SELECTED
    assert os.strerror(28) in caplog.text and Path("/dev/full").stat().st_mode == mode


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_disk_that_fills_in_mid_line_leaves_no_part_of_it(peer, tmp_path):
    client = np.Client(KEY, peer().url, LABEL, record_to=tmp_path / "calls.jsonl")

    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        for size in (100, 9000, 100):
            client.select(text="a" * size, task="x", budget=12)

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    sizes = [len(line["request"]["text"]) for line in lines_of(tmp_path / "calls.jsonl")]
    assert sizes == [100, 100]


def test_a_locked_file_holds_up_no_call_and_loses_no_line(connect, peer, tmp_path):
    path = tmp_path / "calls.jsonl"
    client = connect(peer(), record_to=path, timeout=600)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        started = time.monotonic()
        assert all(client.select(**CALL, request_id=f"r{n}").applied for n in range(60))
        assert time.monotonic() - started < 30  # Only the first call waits, and for a second.
        assert not path.read_text()
    while len(path.read_bytes().split(b"\n")) <= 60 and time.monotonic() - started < 90:
        (client.aclose if connect.is_async else client.close)()
    assert [line["request"]["request_id"] for line in lines_of(path)] == [
        f"r{n}" for n in range(60)
    ]


def test_a_full_pipe_does_not_block_the_event_loop(peer, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    client = np.AsyncClient(KEY, peer().url, LABEL, record_to=path, timeout=60)

    async def run():
        return await asyncio.gather(*(client.select(**call) for _ in range(3)))

    call = CALL | {"records": [SELECTED * 9000]}  # Several times what a pipe holds.
    with os.fdopen(os.open(path, os.O_RDWR), "rb") as reader:
        assert all(selection.applied for selection in asyncio.run(run()))
        assert [json.loads(reader.readline())["status"] for _ in range(3)] == [200] * 3


def test_a_line_that_is_queued_at_exit_is_still_written(peer, tmp_path):
    program = f"""
import fcntl
from needlepath_contract import Client
with open("calls.jsonl", "w") as file:
    fcntl.flock(file, fcntl.LOCK_EX)
    Client("k3y", "{peer().url}", "p", record_to=file.name).try_select(**{CALL}, timeout=0.1)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=60)
    assert len(lines_of(tmp_path / "calls.jsonl")) == 1


def test_the_file_behind_standard_output_keeps_its_mode_and_its_text(peer, tmp_path):
    program = f"""
from needlepath_contract import Client
client = Client("k3y", "{peer().url}", "{LABEL}", record_to="/dev/stdout")
for word in ("before", "between"):
    print(word, flush=True)
    client.select(text="a" * 99, task="x", budget=12)
print("after")
"""
    with (path := tmp_path / "out.log").open("w") as out:
        path.chmod(0o644)
        subprocess.run([sys.executable, "-c", program], stdout=out, check=True, timeout=60)
    lines = path.read_text().splitlines()
    assert lines[::2] == ["before", "between", "after"]
    assert [json.loads(line)["status"] for line in lines[1::2]] == [200, 200]
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
