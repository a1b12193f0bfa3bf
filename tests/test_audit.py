"""`check` on recorded traffic."""

import base64
import json
import subprocess
import sys
import tracemalloc

import pytest

from tests.support import KEY, PRIVATE, REQUEST, reply

GOOD = {"request": REQUEST, "response": reply()}
BAD = {"request": REQUEST, "response": reply(request_id="other", tokens_saved=1)}


def har_entry(path, pair, status=200):
    body = base64.b64encode(json.dumps(pair["response"]).encode()).decode()
    sent = {"text": json.dumps(pair["request"])}
    return {
        "request": {"method": "POST", "url": f"https://staging.example{path}", "postData": sent},
        "response": {"status": status, "content": {"text": body, "encoding": "base64"}},
    }


SELECT = "/v1/context/select"
OTHERS = [har_entry("/v1/outcomes", BAD), har_entry(SELECT, BAD, 429)]
FORMS = {
    "pair": (json.dumps(BAD, indent=1), "line 1"),
    "array": (json.dumps([GOOD, reply(), BAD], indent=1), "entry 3"),
    "lines": (f"{json.dumps(GOOD)}\n\n{json.dumps(reply())}\n{json.dumps(BAD)}", "line 4"),
    "har": (json.dumps({"log": {"entries": [*OTHERS, har_entry(SELECT, BAD)]}}), "entry 3"),
}
SAVED = {
    "clean": str.encode,
    "bom and crlf": lambda text: (text + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.fixture
def check(command, tmp_path):
    def run(content, *options):
        data = content if isinstance(content, bytes) else content.encode()
        (path := tmp_path / "Traffic.JSON").write_bytes(data)
        done = command("check", path, "--json", report := tmp_path / "report.json", *options)
        if report.exists():
            done.report = json.loads(report.read_text())
            done.found = {c["id"]: c["findings"] for c in done.report["clauses"] if c["findings"]}
        return done

    return run


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_however_it_was_saved(check, form, saved):
    text, place = FORMS[form]
    done = check(SAVED[saved](text))
    assert (done.status, set(done.found)) == (1, {"echo/exact", "tokens/saved"})
    (finding,) = done.found["echo/exact"]
    assert finding["count"] == 1
    assert "Traffic.JSON" in finding["where"][0] and finding["where"][0].endswith(place)


def test_a_lone_reply_cannot_pass_the_echo(check):
    done = check(json.dumps(reply()))
    assert done.status == 0 and "not exercised  MUST   echo/exact" in done.out


def test_repeats_are_grouped_and_no_record_text_is_printed(check):
    leaky = reply(request_id=PRIVATE, outcome=PRIVATE, tokens_before=PRIVATE, **{PRIVATE: 1})
    done = check(f"{json.dumps(GOOD | {'response': leaky})}\n" * 300)
    assert [finding["count"] for finding in done.found["echo/exact"]] == [300]
    assert PRIVATE not in done.out + done.err + json.dumps(done.report)


def test_a_key_in_a_recording_is_not_printed(check):
    leaky = reply(outcome=KEY, policy_version=KEY, **{KEY.lower(): 1})
    done = check(json.dumps({"request": REQUEST | {"request_id": KEY}, "response": leaky}))
    assert done.status == 1 and KEY.lower() not in done.out.lower()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "nothing to check"),
        ("[]", "nothing to check"),
        ('{"name": "a package.json"}', "not select replies"),
        (json.dumps({"log": {"entries": OTHERS}}), "other routes"),
        (f"<html>{PRIVATE}", "line 1: not JSON"),
        (b"\x89PNG\r\n\x1a\n\xff", "not JSON"),
        ("[" * 100_000, "nested too deeply"),
        (f'{json.dumps(GOOD)}\n{{"cut', "line 2: not JSON"),
    ],
    ids=range(8),
)
def test_an_unusable_file_exits_2_with_the_cause(check, content, cause):
    done = check(content)
    assert done.status == 2 and cause in done.err and PRIVATE not in done.err


def test_a_missing_file_and_a_report_that_would_overwrite_an_input(command, tmp_path):
    path = tmp_path / "a.json"
    assert "No such file" in command("check", path).err
    path.write_text(text := json.dumps(GOOD))
    assert command("check", path, "--json", path).status == 2
    assert path.read_text() == text


def test_standard_input():
    command = [sys.executable, "-m", "needlepath_contract", "check", "-"]
    done = subprocess.run(command, input=json.dumps(BAD), capture_output=True, text=True)
    assert done.returncode == 1 and "FAILED echo/exact" in done.stdout


@pytest.mark.parametrize("first_line", ["", '{"cut off": "by rota\n', 'tion"}\n'])
def test_json_lines_stream(command, tmp_path, first_line):
    (path := tmp_path / "a.jsonl").write_text(json.dumps(BAD))
    command("check", path)
    path.write_text(first_line + f"{json.dumps(BAD | {'pad': 'x' * 4000})}\n" * 1000)
    tracemalloc.start()
    done = command("check", path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_500_000 and "(1,000 times)" in done.out
    assert done.status == (2 if first_line else 1)
