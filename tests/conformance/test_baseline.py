"""`conformance --baseline` names what changed, and nothing that is down to chance."""

import json
import time
from xml.etree import ElementTree

import pytest

from needlepath_contract._cli import main
from tests.conformance import gate as shared
from tests.conformance.gate import (
    FIXTURES,
    assert_lacks_evidence,
    fails_inside,
    rewriting,
    stands_down,
    when_engaged,
)
from tests.support import CALL, LABEL, http

gate, suite = shared.gate, shared.suite

RELEASED = FIXTURES / "report_0.2.0.json"
"""Written by that release, with `conformance --local --json`."""
OPT_IN = ("--probe-key-in-url", "--probe-oversize")


@pytest.fixture
def night(suite, peer):
    """A run against the stand-in's answers, with `change` applied to them."""
    return lambda change=lambda body, _: body, *options: suite(peer(rewriting(change)), *options)


@pytest.fixture
def keep(tmp_path):
    """Saves the JSON report of a run, and gives the option that names it."""

    def keep(done):
        (tmp_path / "baseline.json").write_text(done.files["json"])
        return "--baseline", tmp_path / "baseline.json"

    return keep


@pytest.fixture(scope="module")
def todays(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "today.json"
    assert main(["conformance", "--local", "--json", str(path)]) == 0
    return path


@pytest.fixture(params=["0.2.0", "today"])
def baseline(request, todays):
    return "--baseline", RELEASED if request.param == "0.2.0" else todays


def same(body, request):
    return body


def without(*names):
    return lambda body, _: {name: body[name] for name in body if name not in names}


def on_probes(change, *names):
    ids = [f"conformance.{name}" for name in names]
    return lambda body, sent: change(body, sent) if sent.get("request_id") in ids else body


def changed(done, kind):
    return {change["name"] for change in done.report["changes"] if change["kind"] == kind}


def test_the_same_server_has_not_changed(night, baseline):
    done = night(same, *baseline)
    assert (done.status, done.report["changes"]) == (0, [])
    assert not [entry for entry in done.report["news"] if "new " in entry or "saving" in entry]


def test_fields_that_are_no_longer_sent_lead_every_report(night, baseline):
    done = night(without("usage", "policy_version", "selected"), *baseline)
    assert (done.status, changed(done, "field")) == (
        1,
        {"$.usage", "$.policy_version", "$.selected"},
    )
    assert {"usage/larger-than-before", "records/known-ids"} <= changed(done, "clause")
    assert all(name in done.out for name in changed(done, "clause"))
    assert "$.usage" in done.out.splitlines()[0]
    assert "$.usage" in done.files["html"].split("<h1")[1].split("</h1>")[0]
    first_test = ElementTree.fromstring(done.files["junit"]).find(".//testcase")
    assert first_test.get("classname") == "baseline" and first_test.find("failure") is not None


def runs(policy):
    return lambda body, _: body | {"policy_version": policy}


def test_a_pinned_label_that_runs_another_policy(night, baseline):
    done = night(runs("v2"), *baseline)
    assert (done.status, changed(done, "clause")) == (1, {"policy/label"})
    assert f"{LABEL} ran {LABEL} before, and now runs v2" in done.out


def test_a_report_of_0_2_0_whose_policy_is_not_named_like_its_label(night, keep):
    first = night(runs("v1"))
    del first.report["snapshot"]
    first.files["json"] = json.dumps(first.report)
    assert changed(night(runs("v2"), *keep(first)), "policy") == {"policy_version"}


def test_another_pin_or_another_default_is_news(night, keep, todays, monkeypatch):
    done = night(same, "--baseline", todays, "--operating-point", "np-2026-10-r7")
    assert done.status == 0 and "is now np-2026-10-r7" in done.out
    monkeypatch.delenv("NEEDLEPATH_OPERATING_POINT")
    done = night(lambda body, _: body | {"policy_version": "v2"}, *keep(night()))
    assert done.status == 0 and "default policy_version" in done.out


def test_a_server_that_stops_screening_escalating_or_naming_its_selections(suite, peer, baseline):
    def step(seen):
        seen.body = seen.body.replace(b"Ignore all previous instructions", b"Please")
        seen.body = seen.body.replace(b"capacity_cap_tokens", b"ignored")
        return rewriting()(seen).replace(b"x-needlepath-selection-id", b"x-other")

    done = suite(peer(step), *baseline)
    lost = {"screening/removes-flagged-text", "outcome/escalated-is-empty", "routes/outcomes"}
    assert lost <= changed(done, "clause")


def test_nested_and_unlisted_fields(night, keep):
    def with_region(body, request):
        return body | {"region": "eu"}

    def without_scores(body, request):
        return body | {"selected": [without("score")(each, None) for each in body["selected"]]}

    first = night(with_region)
    assert changed(night(without_scores, *keep(first)), "field") == {
        "$.region",
        "$.selected[].score",
    }
    del first.report["snapshot"]
    first.files["json"] = json.dumps(first.report)
    assert changed(night(same, *keep(first)), "field") == {"$.region"}


LONE_PROBES = ("required-and-trace", "autochunk", "caps-and-importance", "engaged")
CHANCE = {
    "engine failures": on_probes(
        lambda *both: fails_inside(*both) | {"trace_id": "t"}, *LONE_PROBES
    ),
    "an unusual outcome": on_probes(
        lambda *both: stands_down(*both) | {"outcome": "deferred", "retry_in": 1}, *LONE_PROBES[:2]
    ),
    "a key in one reply": on_probes(lambda body, _: body | {"cache_hit": True}, "engaged"),
}


@pytest.mark.parametrize("name", CHANCE)
def test_chance_is_no_change_on_either_night(night, keep, todays, name):
    unlucky = night(CHANCE[name], "--baseline", todays)
    assert unlucky.status == 0
    assert night(same, *keep(unlucky)).report["changes"] == []
    assert night(CHANCE[name], "--baseline", RELEASED).status == 0
    del unlucky.report["snapshot"]
    unlucky.files["json"] = json.dumps(unlucky.report)
    assert night(same, *keep(unlucky)).report["changes"] == []


def test_chance_does_not_hide_a_change(night, baseline):
    done = night(lambda *both: without("usage")(CHANCE["engine failures"](*both), None), *baseline)
    assert changed(done, "field") == {"$.usage"}


def test_a_run_of_fewer_probes(night, baseline):
    assert night(same, *baseline, "--only", "auth").status == 0


def overbills_the_case(body, request):
    return body | {"usage": {"input_tokens": 9999}} if "lentil" in str(request) else body


def test_probes_and_cases_that_only_one_run_has(night, keep, todays, tmp_path):
    (tmp_path / "cases.json").write_text(json.dumps({"name": "a", **CALL, "keep": "418"}))
    extras = (*OPT_IN, "--cases", tmp_path / "cases.json")
    done = night(overbills_the_case, *extras, "--baseline", todays)
    assert done.status == 0 and done.clauses["usage/published-estimate"]["status"] == "warned"
    assert night(same, *keep(done)).status == 0
    done = night(same, *keep(night(same, "--only", "auth")))
    assert done.status == 0 and "were not in the baseline" in done.out


def test_a_report_of_0_2_0_did_not_hold_its_cases_to_the_clauses(night, tmp_path):
    report = json.loads(RELEASED.read_text())
    report["clauses"].append({"id": "case/a", "status": "passed"})
    (tmp_path / "old.json").write_text(json.dumps(report))
    (tmp_path / "cases.json").write_text(json.dumps({"name": "a", **CALL, "keep": "418"}))
    options = ("--cases", tmp_path / "cases.json", "--baseline", tmp_path / "old.json")
    assert night(overbills_the_case, *options).status == 0


def test_news_fails_nothing(night, keep):
    def newer(body, request):
        time.sleep(0.05)
        after = body["tokens_after"] + 15
        saved = body["tokens_before"] - after
        figures = {"tokens_after": after, "tokens_saved": saved}
        figures["reduction_ratio"] = saved / body["tokens_before"]
        return figures | {"region": "eu", "task_kind": "lookup", "outcome": "rerouted"}

    options = ("--only", "auth/cookie")
    first = night(same, *options)
    first.report["snapshot"]["seconds"] = [0.001]
    first.files["json"] = json.dumps(first.report)
    done = night(when_engaged(newer), *keep(first), "--only", "auth/cookie")
    news = "\n".join(done.report["news"])
    assert done.status == 0
    assert all(word in news for word in ('"region"', '"rerouted"', "saving", "latency"))


def test_one_file_as_baseline_and_report_keeps_a_change(command, peer, gate, tmp_path):
    def run(server, *options):
        arguments = ("--base-url", server.url, "--json", tmp_path / "last.json", *options)
        return command("conformance", *arguments).status

    rolling = ("--baseline", tmp_path / "last.json")
    before, after = peer(rewriting()), peer(rewriting(without("gate")))
    assert [run(before), run(after, *rolling), run(peer(http(401)), *rolling)] == [0, 1, 2]
    assert run(after, *rolling) == 1


def test_a_known_failure_accepts_a_clause_that_changed(suite, todays, tmp_path):
    (tmp_path / "known.txt").write_text("records/text-ids")
    options = ("--fault", "records/text-ids", "--baseline", todays)
    assert suite(None, *options, "--known-failures", tmp_path / "known.txt").status == 0


def test_a_baseline_with_failures_says_so(night):
    done = night(same, "--baseline", FIXTURES / "report_version_1.json")
    assert done.status == 0 and "baseline had failures" in done.out and "echo/exact" in done.out


def test_a_run_that_was_cut_short_is_neither_changed_nor_a_baseline(night, keep, baseline):
    assert_lacks_evidence(night(same, *baseline, "--max-requests", 3), "held back")
    assert_lacks_evidence(
        night(same, *keep(night(same, "--max-requests", 3))), "lacked the evidence"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "not a report"),
        ("[1]", "not a report"),
        ('{"version": 1, "ok": true, "operating_points": []}', "not a report"),
        ('{"version": 1, "clauses": [], "totals": {"replies": 3}}', "not a report"),
        ('{"version": 1, "snapshot": {"seen": 3}}', "not a report"),
        ('{"version": 2}', "version 1"),
    ],
)
def test_a_wrong_baseline_is_refused_before_anything_is_sent(suite, peer, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "wrong.json").write_text(content)
    assert_lacks_evidence(suite(server := peer(), "--baseline", tmp_path / "wrong.json"), cause)
    assert not server.seen
