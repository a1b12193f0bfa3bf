"""The suite catches each fault by its clause, and raises no false alarm."""

import json
import os
import shutil
import socket
import subprocess
from functools import partial
from html.parser import HTMLParser
from xml.etree import ElementTree

import attrs
import pytest

from needlepath_contract import ConfigurationError
from needlepath_contract._contract.clauses import CLAUSES
from needlepath_contract._standin.faults import FAULTS
from needlepath_contract.testing import StandIn, run_conformance
from tests.conformance import gate as shared
from tests.conformance.gate import (
    FIXTURES,
    assert_lacks_evidence,
    bare,
    fails_inside,
    having,
    rewriting,
    when_engaged,
)
from tests.support import KEY, LABEL, http

gate, suite = shared.gate, shared.suite

OPT_IN = {"auth/query": ["--probe-key-in-url"], "request/oversize": ["--probe-oversize"]}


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
def test_a_fault_is_caught_by_its_clause(name):
    opt_in = {
        "probe_key_in_url": name == "auth/query",
        "probe_oversize": name == "request/oversize",
    }
    with StandIn(KEY, faults=[name]) as server:
        report = run_conformance(server.url, KEY, LABEL, only=name, **opt_in)
    must = CLAUSES.clauses[name].level == "MUST"
    assert (report.exit_status, report.clauses[0].status) == (
        (1, "failed") if must else (0, "warned")
    )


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


def with_tokens_after(after, body):
    saved = max(0, body["tokens_before"] - after)
    ratio = saved / body["tokens_before"]
    return {"tokens_after": after, "tokens_saved": saved, "reduction_ratio": ratio}


def grows_by_a_heading(body, request):
    """Selects even what fits, and counts the heading that it adds."""
    if (
        body["format_metrics"].get("engine_fallback_reason") != "fits_budget"
        or body["outcome"] != "stood_down"
    ):
        return body
    count = body["records_available"]
    selection = {"outcome": "engaged", "fallback_used": False, "records_selected": count}
    rendered = {"rendered_context": "## Context\n" + body["rendered_context"]}
    return (
        bare(body, request)
        | selection
        | rendered
        | with_tokens_after(body["tokens_before"] + 3, body)
    )


def with_a_floor_of_64(seen):
    if b"initial_tokens" in seen.body:
        seen.body = seen.body.replace(b'"initial_tokens": 4,', b'"initial_tokens": 64,')
    return rewriting()(seen)


def runs_any_format_as_plain(seen):
    seen.body = seen.body.replace(b"no-such-format", b"plain")
    return rewriting()(seen)


def crashes_on_what_is_undocumented(seen):
    marks = (
        b"capacity_cap",
        b"adaptive",
        b"return_trace",
        b"importance",
        b"no_such_kind",
        b"np-no",
    )
    return http(500) if any(mark in seen.body for mark in marks) else rewriting()(seen)


def ignores_autochunk(seen):
    seen.body = seen.body.replace(b', "autochunk": true', b"")
    return rewriting()(seen)


def in_entries(**fields):
    return when_engaged(lambda body, _: {"selected": [each | fields for each in body["selected"]]})


def makes_a_table(body, request):
    if request.get("render_format") != "hybrid":
        return body
    table = "invoice total paid\nA-1002 418 false"
    return in_entries(excerpt=table)(body, request) | {"rendered_context": table}


LAWFUL = {
    "a table under hybrid": makes_a_table,
    "only required fields": bare,
    "own token counts": counts_its_own_way,
    "escalation saves all": escalates_with_full_saving,
    "calls unchanged excerpts json": in_entries(excerpt_format="json"),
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


UNUSUAL = {
    "request/unknown-render-format": runs_any_format_as_plain,
    "tokens/not-grown": rewriting(grows_by_a_heading),
    "budget/exact": rewriting(
        when_engaged(lambda body, _: with_tokens_after(body["budget_tokens"] + 3, body))
    ),
    "budget/ladder-as-sent": with_a_floor_of_64,
    "request/options-accepted": crashes_on_what_is_undocumented,
    "records/autochunk-honoured": ignores_autochunk,
}


@pytest.mark.parametrize("clause", UNUSUAL)
def test_what_the_reference_allows_only_warns(suite, peer, clause):
    done = suite(peer(UNUSUAL[clause]))
    assert (done.status, having(done, "failed")) == (0, set()) and clause in having(done, "warned")


def saves_nothing(body, request):
    return {"tokens_after": body["tokens_before"], "tokens_saved": 0, "reduction_ratio": 0}


def mostly_errors(body, request):
    return (
        body if request.get("request_id") == "conformance.engaged" else fails_inside(body, request)
    )


LOGIN_PAGE = http(200, b"<html>Sign in</html>", content_type="text/html")
HOLLOW = {
    "selections all fail": (
        rewriting(when_engaged(fails_inside)),
        ["--only", "echo"],
        "selection_error",
    ),
    "never saves": (rewriting(when_engaged(saves_nothing)), ["--only", "tokens"], "no_saving"),
    "mostly errors": (rewriting(mostly_errors), [], "15 of 16 calls failed"),
    "one of two patterns": (rewriting(), ["--only", "echo,auth/query"], "auth/query exercised no"),
    "login page, statuses": (LOGIN_PAGE, ["--only", "http/no-server-error"], "not a JSON object"),
}


@pytest.mark.parametrize("name", HOLLOW)
def test_no_pass_without_evidence(suite, peer, name):
    step, options, cause = HOLLOW[name]
    assert_lacks_evidence(suite(peer(step), *options), cause)


def test_a_finding_wins_over_missing_evidence(suite):
    done = suite(None, "--fault", "tokens/saved", "--max-requests", 3)
    assert done.status == 1 and "held back" in done.out


def test_429s_that_use_up_the_cap(suite, peer):
    server = peer(rewriting(), *[http(429, retry_after="0.01")] * 3, rewriting())
    assert_lacks_evidence(suite(server, "--max-requests", 45), "HTTP 429 used up 3")
    assert len(server.seen) == 45


@pytest.mark.parametrize(
    ("step", "cause"), [(rewriting(), "cover all"), (LOGIN_PAGE, "no selection")]
)
def test_known_failures_cannot_excuse_everything(suite, peer, tmp_path, step, cause):
    def break_one(seen):
        return (
            http(200, {})
            if b'"records": []' in seen.body
            else step(seen)
            if callable(step)
            else step
        )

    (tmp_path / "known.txt").write_text("*")
    assert_lacks_evidence(suite(peer(break_one), "--known-failures", tmp_path / "known.txt"), cause)


MADE_UP = ["Nothing is owed.", "Penguins waddle across the ice. " * 9]


@pytest.mark.parametrize(
    ("text", "shape", "where"),
    [(MADE_UP[0], "text", "rendered_context"), (MADE_UP[1], "records", "excerpt")],
)
def test_text_that_was_never_sent_is_caught(suite, peer, text, shape, where):
    def invent(body, request):
        if shape not in request:
            return body
        if where == "excerpt":
            return in_entries(excerpt=text)(body, request)
        return when_engaged(lambda *_: {"rendered_context": text})(bare(body, request), request)

    done = suite(peer(rewriting(invent)))
    assert done.status == 1 and "render/from-the-input" in having(done, "failed")


def test_one_fault_fits_on_a_screen(suite):
    done = suite(None, "--fault", "tokens/saved")
    lines = done.out.splitlines()
    assert lines[0] == "NOT OK: tokens/saved failed" and len(lines) <= 30
    assert "Not exercised" in lines[-5:]
    assert "curl -" not in done.out and all("curl -" in text for text in done.files.values())
    verbose = suite(None, "--fault", "tokens/saved", "--verbose").out
    assert "curl -" in verbose and all(name in verbose for name in CLAUSES.clauses)


def test_a_refused_probe_shows_the_servers_message(suite, peer):
    refusal = http(400, {"error": "bad_request", "message": f"records is empty, {KEY}"})
    done = suite(peer(rewriting(lambda body, _: body if body["records_available"] else refusal)))
    assert done.status == 1 and KEY not in done.everything
    assert all("records is empty" in text for text in [done.out, *done.files.values()])
    assert "no such label" in suite(peer(http(400, {"message": "no such label"}))).err


@pytest.mark.parametrize(
    ("mark", "status", "clause"),
    [
        (b'"conformance.engaged"', 1, "request/valid-accepted"),
        (b"return_trace", 2, "request/options-accepted"),
    ],
)
def test_a_probe_that_times_out_is_a_finding(suite, peer, mark, status, clause):
    server = peer(lambda seen: [] if mark in seen.body else rewriting()(seen))
    done = suite(server, "--timeout", 1.5, "--only", f"{clause},auth/cookie")
    assert done.status == status and "timeout" in done.clauses[clause]["findings"][0]["actual"]
    assert done.clauses["auth/cookie"]["status"] == "passed"
    junit = ElementTree.fromstring(done.files["junit"])
    assert float(junit.find(f".//*[@name='{clause}']").get("time")) >= 1.4
    assert float(junit.find("testsuite").get("time")) >= 1.4


def test_a_server_that_never_answers(suite, peer):
    assert_lacks_evidence(suite(server := peer(lambda seen: []), "--timeout", 0.2), "timed out")
    assert len(server.seen) <= 2


def test_a_clause_that_crashes_fails_the_suite(suite, monkeypatch):
    crashing = attrs.evolve(CLAUSES.clauses["tokens/saved"], check=lambda exchange: 1 / 0)
    monkeypatch.setattr(CLAUSES, "_by_stage", dict.fromkeys(CLAUSES._by_stage, (crashing,)))
    assert_lacks_evidence(suite(None), "tokens/saved crashed with ZeroDivisionError")


@pytest.mark.parametrize("tidy", [str.lower, lambda s: s[:128]])
def test_a_tidied_echo_is_caught(suite, peer, tidy):
    done = suite(peer(rewriting(lambda body, _: body | {"request_id": tidy(body["request_id"])})))
    assert having(done, "failed") == {"echo/exact"}


def test_a_probes_made_up_label_is_no_policy_version(suite, peer):
    def runs_any_label(body, request):
        label = request.get("operating_point") or request["budget"]["operating_point"]
        return body | {"policy_version": label}

    def step(seen):
        if b"np-no-such" in seen.body:
            return http(200, seen.reply(policy_version="np-no-such"))
        return rewriting(runs_any_label)(seen)

    assert suite(peer(step)).report["policy_versions"] == [LABEL]


@pytest.mark.parametrize(
    ("status", "cause"),
    [(401, "key"), (403, "key"), (402, "quota"), (400, "operating point"), (404, "URL")],
)
def test_a_run_that_cannot_start_names_the_cause(suite, peer, status, cause):
    done = suite(server := peer(http(status)))
    assert_lacks_evidence(done, cause)
    assert (done.out, len(server.seen)) == ("", 1)


def test_an_unreachable_host_and_a_missing_target(gate, command):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = command("conformance", "--base-url", f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert done.status == 2 and "refused" in done.err
    assert_lacks_evidence(gate("conformance"), "no target")


def test_a_429_is_waited_out(suite, peer):
    lawful, limited = rewriting(bare), http(429, retry_after="0.2")
    server = peer(limited, lawful, lawful, limited, limited, lawful)
    done = suite(server, "--only", "auth/*key")
    assert (done.status, len(server.seen)) == (0, 7)
    assert_lacks_evidence(suite(peer(http(429, retry_after="301"))), "lasts over 300 seconds")


def test_dry_run_max_requests_and_only(suite, standin):
    assert "Nothing was sent" in suite(standin, "--dry-run").out and not standin.requests
    done = suite(standin, "--max-requests", 5)
    assert done.status == 2 and len(standin.requests) == 5
    assert "auth/cookie" in having(done, "not_exercised")
    assert set(suite(standin, "--only", "auth/c*").clauses) == {"auth/cookie"}
    assert len(standin.requests) == 7
    assert_lacks_evidence(suite(standin, "--only", "no/such"), "matches no clause")
    assert "would hold back 40 more" in suite(standin, "--dry-run", "--max-requests", 5).out


def test_the_operating_point_option_wins_over_the_environment(suite, standin, monkeypatch):
    done = suite(standin, "--operating-point", "np-2026-07-r1", "--only", "auth/cookie")
    assert done.report["policy_versions"] == ["np-2026-07-r1"]
    assert_lacks_evidence(suite(standin, "--operating-point", KEY), "is an API key")
    monkeypatch.delenv("NEEDLEPATH_OPERATING_POINT")
    assert "default ran" in suite(standin, "--only", "auth/cookie").out
    assert_lacks_evidence(suite(standin, "--fault", "echo/exact"), "--fault needs --local")


@pytest.mark.parametrize(
    ("entries", "status", "words"),
    [
        ("\ufeff# adopted\r\necho/exact  # ticket 4\r\n\r\ncase/elsewhere", 0, "1 known failure"),
        ("echo/exact\ntokens/saved", 1, "tokens/saved now passes"),
        ("echo/exact\necho/typo", 1, "echo/typo matches no clause"),
    ],
)
def test_known_failures(suite, tmp_path, entries, status, words):
    (path := tmp_path / "known.txt").write_bytes(entries.encode())
    only = ("--only", "echo/exact,tokens/saved")
    done = suite(None, "--fault", "echo/exact", "--known-failures", path, *only)
    assert done.status == status and words in done.out
    assert status or done.out.startswith("OK: 1 passed, 0 failed, ")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("name", ["echo/exact", "auth/cookie", *OPT_IN])
def test_the_curl_line_repeats_the_probe(suite, name):
    with StandIn(KEY, faults=[name]) as server:
        done = suite(server, "--verbose", "--only", name, *OPT_IN.get(name, []))
        line = done.clauses[name]["findings"][0]["curl"]
        assert line in done.out and "$NEEDLEPATH_API_KEY" in line and KEY not in done.out
        subprocess.run(line, shell=True, check=True, timeout=60, env=os.environ | {"no_proxy": "*"})
    *probes, repeat = [(r.body, r.query, r.headers.get("cookie")) for r in server.requests]
    assert repeat in probes


def test_what_a_server_sends_stays_text_in_every_report(suite, peer):
    nasty = f"</td><script>x</script>]]>\x1b[2J\x00\ud800\uffff\n{KEY}"
    fields = {"request_id": nasty, "outcome": nasty, "policy_version": nasty, nasty: 1}
    done = suite(peer(rewriting(lambda body, _: body | fields)))
    texts = [done.out, done.files["json"], done.files["junit"], done.files["html"]]
    for text in texts:
        assert KEY not in text and "\x1b" not in text and "script" in text and "127.0.0.1" in text
    cases = ElementTree.fromstring(texts[2]).findall(".//testcase")
    cases = [case for case in cases if case.get("classname") != "evidence"]
    assert sorted(case.get("name") for case in cases) == sorted(CLAUSES.clauses)
    assert {c.get("name") for c in cases if c.find("failure") is not None} == having(done, "failed")
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(texts[3])
    assert "dl" in tags and not {"script", "link", "img"} & set(tags)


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


def test_the_json_report_keeps_every_key_and_id_of_version_1(suite):
    released = json.loads((FIXTURES / "report_version_1.json").read_text())
    done = suite(None, "--fault", "echo/exact")
    for part in (
        lambda report: report,
        lambda report: report["totals"],
        lambda report: report["summary"],
        lambda report: report["clauses"][0],
        lambda report: next(each for each in report["clauses"] if each["findings"])["findings"][0],
    ):
        then, now = part(released), part(done.report)
        assert {key: type(now[key]) for key in then} == {key: type(then[key]) for key in then}
    assert done.report["version"] == 1
    assert {clause["id"] for clause in released["clauses"]} <= done.clauses.keys()


def test_run_conformance(standin, peer, tmp_path):
    report = run_conformance(standin.url, KEY, probe_key_in_url=True, probe_oversize=True)
    statuses = {clause.id: clause.status for clause in report.clauses}
    assert report.ok is True and statuses.keys() == CLAUSES.clauses.keys()
    assert statuses["auth/query"] == statuses["request/oversize"] == "passed"
    assert not run_conformance(standin.url, KEY, max_requests=3).ok
    assert "timed out" in repr(run_conformance(peer(lambda seen: []).url, KEY, timeout=0.1))

    rejected = run_conformance(standin.url, "wrong")
    assert not rejected.ok and "key was rejected" in rejected.missing_evidence[0]
    with pytest.raises(ConfigurationError, match="base_url"):
        run_conformance(None, KEY)


def test_run_conformance_takes_the_commands_options(monkeypatch, tmp_path):
    monkeypatch.setenv("NEEDLEPATH_API_KEY", KEY)
    (tmp_path / "known.txt").write_text("policy/label")
    with StandIn(KEY, faults=["policy/label"]) as server:
        run = partial(run_conformance, server.url, operating_point=LABEL, only="policy")
        assert [clause.status for clause in run(strict=True).clauses] == ["passed", "failed"]
        assert run(strict=True, known_failures=tmp_path / "known.txt").ok


def test_a_proxys_refusal_is_named_and_not_retried(peer, monkeypatch):
    proxy = peer(http(407))
    monkeypatch.setenv("https_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", "")
    report = run_conformance(f"https://127.0.0.1:{peer().port}", KEY, LABEL)
    assert "407" in report.missing_evidence[0] and len(proxy.seen) == 1
