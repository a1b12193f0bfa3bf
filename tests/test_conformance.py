"""The suite catches each fault by its clause, and raises no false alarm."""

import json
import os
import shutil
import socket
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._standin.faults import FAULTS
from needlepath_contract._standin.service import Received, Service
from needlepath_contract.testing import StandIn
from tests.support import KEY, LABEL, ROOT, http, reply

OPT_IN = {"auth/query": ["--probe-key-in-url"], "request/oversize": ["--probe-oversize"]}


@pytest.fixture
def suite(command, tmp_path, monkeypatch):
    """Runs the suite against a server, or `--local` for None, and reads its JSON report."""
    monkeypatch.setenv("NEEDLEPATH_API_KEY", KEY)
    monkeypatch.setenv("NEEDLEPATH_OPERATING_POINT", LABEL)

    def run(server, *options):
        target = ["--base-url", server.url] if server else ["--local"]
        done = command("conformance", *target, "--json", path := tmp_path / "r.json", *options)
        if done.status < 2 and "--dry-run" not in options:
            done.report = json.loads(path.read_text())
            done.clauses = {clause["id"]: clause for clause in done.report["clauses"]}
        return done

    return run


def having(done, status):
    return {id for id, clause in done.clauses.items() if clause["status"] == status}


def rewriting(change, refusal=401):
    """The stand-in's answers, with `change` applied to each selection."""

    def step(seen):
        method, path, _ = seen.line.split()
        answer = Service(KEY).answer(Received(method, path, "", seen.headers, seen.body))
        if answer.role == "select" and answer.status == 200:
            answer.body = change(answer.body, answer.request)
        return http(refusal if answer.status == 401 else answer.status, answer.body)

    return step


def test_the_stand_in_passes_within_the_budget(suite, standin):
    done = suite(standin, "--strict")
    assert done.status == 0 and done.report["standin"] is True
    assert done.report["policy_versions"] == [LABEL]
    assert having(done, "not_exercised") == {
        *OPT_IN,
        "fallback/on-error",
        "fallback/keeps-the-tokens",
    }
    assert done.report["totals"]["requests"] == len(standin.requests) <= 50
    assert 0 < done.report["totals"]["tokens_billed"] <= 50_000
    assert not any(KEY in request.query for request in standin.requests)
    assert done.report["drift"] == []


def test_every_clause_has_a_fault():
    assert FAULTS.keys() == CLAUSES.clauses.keys()


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_by_its_clause(suite, name):
    done = suite(None, "--fault", name, "--only", name, *OPT_IN.get(name, []))
    must = CLAUSES.clauses[name].level == "MUST"
    assert (done.status, done.clauses[name]["status"]) == ((1, "failed") if must else (0, "warned"))


def bare(body, request):
    return {name: body[name] for name in reply(policy_version=..., selected=...)}


def stands_down(body, request):
    nothing = {"records_selected": 0, "tokens_saved": 0, "tokens_after": body["tokens_before"]}
    placeholder = {"rendered_context": "(unchanged)", "fallback_used": True}
    return bare(body, request) | nothing | placeholder | {"outcome": "stood_down"}


def counts_its_own_way(body, request):
    before, after = body["tokens_before"] // 2, body["tokens_after"] // 2
    saved = body["tokens_saved"] and before - after
    figures = {"tokens_before": before, "tokens_after": after, "tokens_saved": saved}
    ratio = round(saved / before, 2) if before else 0
    return body | figures | {"reduction_ratio": ratio, "usage": {"input_tokens": before + 3}}


def escalates_with_full_saving(body, request):
    if body["outcome"] != "escalated":
        return body
    return body | {"tokens_saved": body["tokens_before"], "reduction_ratio": 1.0}


def fails_inside(body, request):
    whole = request.get("text") or "\n".join(r["text"] for r in request.get("records", []))
    failure = {"outcome": "engaged", "selection_error": "KeyError: x", "rendered_context": whole}
    return stands_down(body, request) | failure


LAWFUL = {
    "only required fields": bare,
    "always stands down": stands_down,
    "own token counts": counts_its_own_way,
    "escalation saves all": escalates_with_full_saving,
    "engine always fails": fails_inside,
    "new outcome": lambda body, _: body | {"outcome": "rerouted", "region": {"a": [1]}},
    "disagreeing gate": lambda body, _: (
        body | {"gate": {"engaged": False}, "usage": body["usage"] | {"outcome": "fallback"}}
    ),
    "own layout": lambda body, _: (
        body | {"rendered_context": (text := body["rendered_context"]) and json.dumps([text])}
    ),
}


@pytest.mark.parametrize("name", LAWFUL)
def test_a_lawful_server_passes(suite, peer, name):
    done = suite(peer(rewriting(LAWFUL[name], refusal=403)))
    assert (done.status, having(done, "failed"), done.report["standin"]) == (0, set(), False)


def test_what_was_not_exercised_is_no_pass(suite, peer):
    done = suite(peer(rewriting(stands_down)))
    assert {"budget/respected", "outcome/escalated-is-empty"} <= having(done, "not_exercised")


@pytest.mark.parametrize(
    "tidy",
    [str.strip, str.lower, lambda s: s[:128], lambda s: s.encode("ascii", "ignore").decode()],
)
def test_a_tidied_echo_is_caught(suite, peer, tidy):
    done = suite(peer(rewriting(lambda body, _: body | {"request_id": tidy(body["request_id"])})))
    assert having(done, "failed") == {"echo/exact"}


def test_strict_fails_on_a_warning(suite):
    assert suite(None, "--fault", "policy/label", "--strict").status == 1


@pytest.mark.parametrize(
    ("status", "cause"),
    [(401, "key"), (403, "key"), (402, "quota"), (400, "operating point"), (404, "URL")],
)
def test_a_run_that_cannot_start_names_the_cause(suite, peer, status, cause):
    done = suite(server := peer(http(status)))
    assert (done.status, done.out, len(server.seen)) == (2, "", 1) and cause in done.err


def test_an_unreachable_host_and_a_missing_target(suite, command):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = command("conformance", "--base-url", f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert done.status == 2 and "refused" in done.err
    done = command("conformance")
    assert done.status == 2 and "no target" in done.err


def test_a_quota_that_runs_out_midway(suite, peer):
    done = suite(peer(*[rewriting(bare)] * 9, http(402)))
    assert done.status == 2 and "quota" in done.err


def test_a_429_is_waited_out(suite, peer):
    lawful, limited = rewriting(bare), http(429, retry_after="0.2")
    assert suite(peer(limited, lawful, lawful, limited, limited, lawful)).status == 0


def test_dry_run_max_requests_and_only(suite, standin):
    assert "Nothing was sent" in suite(standin, "--dry-run").out and not standin.requests
    done = suite(standin, "--max-requests", 5)
    assert len(standin.requests) == 5 and "auth/cookie" in having(done, "not_exercised")
    assert set(suite(standin, "--only", "auth/c*").clauses) == {"auth/cookie"}
    assert len(standin.requests) == 7
    assert suite(standin, "--only", "no/such").status == 2


@pytest.mark.parametrize(
    ("entries", "status", "words"),
    [
        ("\ufeff# adopted\r\necho/exact  # ticket 4\r\n\r\n", 0, "known failure"),
        ("echo/exact\ntokens/saved", 1, "tokens/saved now passes"),
        ("echo/exact\necho/typo", 1, "echo/typo matches no clause"),
        ("auth/query", 1, "FAILED echo/exact"),
    ],
)
def test_known_failures(suite, tmp_path, entries, status, words):
    (path := tmp_path / "known.txt").write_bytes(entries.encode())
    done = suite(None, "--fault", "echo/exact", "--known-failures", path)
    assert done.status == status and words in done.out


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("name", ["echo/exact", "auth/cookie", *OPT_IN])
def test_the_curl_line_repeats_the_probe(suite, name):
    with StandIn(KEY, faults=[name]) as server:
        done = suite(server, "--only", name, *OPT_IN.get(name, []))
        line = done.clauses[name]["findings"][0]["curl"]
        assert line in done.out and "$NEEDLEPATH_API_KEY" in line and KEY not in done.out
        subprocess.run(line, shell=True, check=True, env=os.environ | {"no_proxy": "*"})
    *probes, repeat = [(r.body, r.query, r.headers.get("cookie")) for r in server.requests]
    assert repeat in probes


def test_what_a_server_sends_stays_text_in_every_report(suite, peer, tmp_path):
    nasty = f"</td><script>x</script>]]>\x1b[2J\x00\ud800\uffff\n{KEY}"
    fields = {"request_id": nasty, "outcome": nasty, "policy_version": nasty, nasty: 1}
    xml, page = tmp_path / "out" / "r.xml", tmp_path / "r.html"
    done = suite(peer(rewriting(lambda body, _: body | fields)), "--junit", xml, "--html", page)
    texts = [done.out, json.dumps(done.report), xml.read_text("utf-8"), page.read_text("utf-8")]
    for text in texts:
        assert KEY not in text and "\x1b" not in text and "script" in text and "127.0.0.1" in text
    cases = ElementTree.parse(xml).findall(".//testcase")
    assert sorted(case.get("name") for case in cases) == sorted(CLAUSES.clauses)
    assert {c.get("name") for c in cases if c.find("failure") is not None} == having(done, "failed")
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(texts[3])
    assert "table" in tags and not {"script", "link", "img"} & set(tags)


def test_drift_is_news(suite, peer):
    def newer(body, request):
        selected = [item | {"rank": 1} for item in body["selected"]]
        return body | {"selected": selected, "region": "eu", "outcome": "rerouted"}

    done = suite(peer(rewriting(newer)))
    at = "#/components/schemas"
    assert done.status == 0
    assert {(entry["paste_at"], entry["paste"]) for entry in done.report["drift"]} == {
        (f"{at}/ContextResponse/properties", '"region": {type: "string"}'),
        (f"{at}/SelectedRecord/properties", '"rank": {type: "integer"}'),
        (f"{at}/ContextResponse/properties/outcome/x-extensible-enum", '"rerouted"'),
    }


def test_schemathesis_finds_nothing(standin, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    arguments = [
        *("run", ROOT / "openapi/needlepath.yaml", "--url", standin.url, "--checks", checks),
        *(
            "-H",
            f"Authorization: Bearer {KEY}",
            "--seed=1",
            "-n",
            "25",
            "--phases=examples,fuzzing",
        ),
    ]
    command = [ROOT / ".venv/bin/schemathesis", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert len(standin.requests) > 25
