"""The `replay` command: what it reads, what it sends, and what it concludes."""

import gzip
import io
import json
import re
import sys
from pathlib import Path

import pytest

from needlepath_contract._replay import runs
from tests.replay.recorded import Turn, call, listing, refund, run
from tests.support import ROOT

LINE = json.dumps(refund()).encode() + b"\n"
THREE = [refund(first) for first in (11000, 22000, 33000)]


def test_the_sample_runs_against_the_stand_in(command):
    done = command("replay", "--local", ROOT / "examples/runs.jsonl")
    assert (done.status, done.err) == (0, "")
    assert "not task success" in done.out and "nothing of the vendor's engine" in done.out
    assert re.match(r"At budget 2000, the service .* its price", done.out.splitlines()[-1])


def test_each_budget_is_shown_beside_the_baselines_and_bills_a_result_once(replay, server):
    done = replay([refund()], budgets=(600, 400, 400), names=["runs.jsonl"] * 2)
    methods = ["start_and_end", "without_service", "with_service"]
    assert [(row["method"], row["budget"]) for row in done.json["rows"]] == [
        ("no_trimming", None),
        *((method, budget) for budget in (400, 600) for method in methods),
    ]
    assert (done.status, done.json["version"]) == (0, 1)
    assert done.json["requests"] == len(server.requests) == 2
    untrimmed, plain, unaided, ours = done.rows.values()
    assert (untrimmed["kept"], untrimmed["model_cost"], untrimmed["bill"]) == (1, 1, 0)
    assert (plain["kept"], plain["clean"], plain["bill"], unaided["bill"]) == (0, 0, 0, 0)
    assert ours["kept"] == ours["kept_with_context"] == ours["clean"] == 1
    assert ours["bill"] == round(ours["tokens_billed"] / untrimmed["model_tokens"], 4) > 0
    for secret in ("kettle", "ORD-", server.api_key):
        assert secret not in done.out + done.err + json.dumps(done.json)


def test_the_last_sentence_says_whether_the_service_earns_its_price(replay):
    assert re.search(r"earns its price if .*\d tokens billed", replay([refund()]).out)
    at_the_start = run(call({}, listing()), Turn("It is ORD-41001."))
    assert "does not earn its price" in replay([at_the_start]).out
    assert "no result large enough" in replay([refund()], budgets=[9000]).out


def test_a_dry_run_needs_no_key_and_gives_the_true_bill(replay, server, monkeypatch):
    billed = replay(THREE).rows["with_service"]["tokens_billed"]
    server.requests.clear()
    monkeypatch.delenv("NEEDLEPATH_API_KEY")
    done = replay(THREE, "--dry-run")
    assert (done.status, server.requests) == (0, [])
    assert "3 requests" in done.out and f"{billed:,} input tokens" in done.out
    assert "0 requests" in replay(THREE, "--dry-run", budgets=[9000]).out
    assert "no runs" in replay([], "--dry-run").err


def test_a_reply_without_usage_is_not_taken_to_be_free(replay, server):
    billed = replay([refund()]).rows["with_service"]["tokens_billed"]
    server.script(without="usage")
    assert replay([refund()]).rows["with_service"]["tokens_billed"] == billed


def test_the_cap_counts_retries_and_what_it_holds_back_is_not_ok(replay, server):
    assert replay(THREE, "--max-requests", 3).status == 0
    server.requests.clear()
    server.script(status=503)
    done = replay(THREE, "--max-requests", 3)
    assert (done.status, len(server.requests), done.rows["with_service"]["runs"]) == (2, 3, 2)
    assert "--max-requests 3 held back the runs from runs.jsonl:3" in done.err
    assert "its price" not in done.out


def test_the_cap_holds_for_results_that_are_sent_at_once(replay, server):
    turns = [call({}, listing(page * 1000)) for page in range(11, 20)]
    done = replay([run(*turns, Turn("ORD-77215"))], "--max-requests", 2)
    assert (done.status, len(server.requests), done.out) == (2, 2, "")


@pytest.mark.parametrize(
    "script",
    [{"status": 500}, {"without": "outcome"}, {"fields": {"selection_error": "E: the kettle"}}],
)
def test_a_failed_call_stops_the_replay_and_is_not_ok(replay, server, script):
    server.script(outcome="engaged")
    server.script(**script)
    done = replay(THREE)
    assert (done.status, len(server.requests)) == (2, 2) and "jsonl:2: a call failed" in done.err
    assert {row["runs"] for row in done.rows.values()} == {1}
    assert "kettle" not in done.err


def test_a_result_too_large_to_send_is_measured_by_its_start_and_end(replay, server):
    server.script(status=413)
    long = "\n".join(listing(first * 1000) for first in range(10, 40))
    done = replay([run(call({}, long), Turn("It is ORD-10001.")), refund()])
    ours = done.rows["with_service"]
    assert (done.status, ours["runs"], ours["kept"], len(server.requests)) == (0, 2, 1, 3)


def test_a_service_that_never_selects_was_not_tested(replay, server):
    server.script(outcome="stood_down")
    done = replay([refund()])
    assert done.status == 2 and "never selected" in done.err


@pytest.mark.parametrize(
    ("recorded", "cause"),
    [
        ([], "no runs"),
        ([run()], "no runs"),
        (
            [{"messages": [{"role": "assistant", "content": "Hello."}]}],
            "no runs with a tool result",
        ),
        ([run(call({}, listing()))], "no runs with a tool result"),
        ([run(call({}, listing()), Turn("Done."))], "no values"),
    ],
)
def test_nothing_to_judge_is_not_ok(replay, recorded, cause):
    done = replay(recorded)
    assert done.status == 2 and cause in done.err and cause in done.json["missing_evidence"][0]


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(LINE) + gzip.compress(LINE),
        b"\xef\xbb\xbf" + LINE + b"\r\n \r\n\xef\xbb\xbf" + LINE.strip(),
        (LINE * 2).decode().encode("utf-16"),
    ],
    ids=["gzip", "marks and blank lines", "UTF-16"],
)
def test_a_file_as_people_save_it(replay, data):
    assert replay(data).rows == replay(LINE * 2).rows


def test_a_folder_and_standard_input(replay, monkeypatch):
    Path("saved").mkdir()
    assert "saved: no runs" in replay(names=["saved"]).err
    Path("saved/a.jsonl").write_bytes(LINE)
    Path("saved/b.jsonl.gz").write_bytes(gzip.compress(LINE))
    Path("saved/notes.txt").write_text("Not a run.")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(LINE))))
    done = replay(names=["saved", "-"])
    assert (done.status, done.rows["no_trimming"]["runs"]) == (0, 3)


def test_a_bad_line_in_a_pipe_keeps_the_figures_that_were_paid_for(replay, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LINE + b"{")))
    done = replay(names=["-"])
    assert (done.status, done.rows["no_trimming"]["runs"]) == (2, 1) and "-:2: " in done.err


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (LINE + LINE[:3000], "not JSON"),
        (LINE + b'["the kettle"]', '"messages" list'),
        (LINE + b'{"messages": "the kettle"}', '"messages" list'),
        (LINE + b'{"messages": ["the kettle"]}', '"messages" list'),
        (LINE + b'{"messages": [], "kettle": "\xe9"}', "not UTF-8"),
        (LINE + b'{"messages": [{"role": "kettle"}]}', "role of a message"),
        (LINE + b"[" * 9000, "nested too deeply"),
        (gzip.compress(LINE + b" " * 20_000), "over 10,000 characters"),
        (gzip.compress(LINE) + gzip.compress(LINE)[:-40], "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_before_anything_is_billed(replay, server, monkeypatch, data, cause):
    monkeypatch.setattr(runs, "MAX_LINE_CHARACTERS", 10_000)
    done = replay(data)
    assert (done.status, server.requests) == (2, [])
    assert "runs.jsonl:2: " in done.err and cause in done.err and "kettle" not in done.err


def test_a_missing_file_leaves_no_earlier_ok(replay):
    assert replay([refund()]).json["ok"]
    done = replay(names=["gone.jsonl"])
    assert not done.json["ok"] and "gone.jsonl: No such file" in done.err
