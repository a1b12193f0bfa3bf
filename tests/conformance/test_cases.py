"""A team's own cases, under `conformance --cases`, `compare` and `run_conformance`."""

import json
import re
from contextlib import nullcontext

import pytest
from ruamel.yaml import YAML

from needlepath_contract.testing import run_conformance
from tests.conformance import gate as shared
from tests.conformance.gate import (
    FIXTURES,
    assert_lacks_evidence,
    fails_inside,
    rewriting,
    stands_down,
    target,
    when_engaged,
)
from tests.manual import blocks
from tests.support import CALL, KEY, LABEL, PRIVATE, ROOT, http

gate, suite = shared.gate, shared.suite

PINNED = FIXTURES / "cases_version_1/cases.yaml"
OLD_LABEL = "np-2026-08-r4"
CASE = {"name": "total", **CALL, "keep": ["418 euros"]}
OTHER = CASE | {"name": "other"}


@pytest.fixture
def write(tmp_path):
    def write(*cases, text=None, encoding="utf-8", newline="\n"):
        path = tmp_path / "cases.txt"
        path.write_text(json.dumps(cases) if text is None else text, encoding, newline=newline)
        return path

    return write


@pytest.fixture
def compare(gate):
    return lambda server, path, *rest: gate("compare", *target(server), "--cases", path, *rest)


def for_cases(change):
    """A step for a peer that treats the probes lawfully, and the cases to `change`."""
    return rewriting(lambda body, sent: change(body, sent) if PRIVATE in str(sent) else body)


def test_the_pinned_file_passes_and_shows_in_every_report(suite, standin):
    done = suite(standin, "--cases", PINNED)
    result = done.clauses["case/invoice-total"]
    assert (done.status, result["status"], result["reason"]) == (0, "passed", "selected")
    assert done.clauses["case/planted-instruction"]["reason"] == "screened"
    shown = f"selected, saved {result['saving']:.0%}"
    for text in (done.out, done.files["junit"], done.files["html"]):
        assert "case/invoice-total" in text and shown in text
    sent = [request.json for request in standin.requests[-2:]]
    ids = {record.get("id") for request in sent for record in request["records"]}
    assert ids == {"notes/billing.md", "notes/canteen.md", "email", "record-1"}
    assert done.report["totals"]["tokens_billed"] == done.report["totals"]["tokens_planned"]


TEXTS = {
    "json": json.dumps([CASE, OTHER], indent=2),
    "lines": f"{json.dumps(CASE)}\n\n{json.dumps(OTHER)}\n",
    "yaml": f"# ours\n- &first {json.dumps(CASE)}\n- <<: *first\n  name: other\n",
    "documents": f"---\n{json.dumps(CASE)}\n---\n{json.dumps(OTHER)}\n",
}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r")])
@pytest.mark.parametrize("form", TEXTS)
def test_every_form_however_it_was_saved(suite, write, form, encoding, newline):
    path = write(text=TEXTS[form], encoding=encoding, newline=newline)
    done = suite(None, "--cases", path, "--only", "case")
    assert (done.status, list(done.clauses)) == (0, ["case/total", "case/other"])


@pytest.mark.parametrize(
    ("changes", "broken", "reason"),
    [
        ({"keep": ["418 euros", "lentil", "Mondays"]}, ["keep", "keep"], "selected"),
        ({"drop": "418"}, ["drop"], "selected"),
        ({"drop": "lentil"}, [], "selected"),
        ({"min_saving": 0.99}, ["min_saving"], "selected"),
        (
            {"budget": 4000, "drop": "lentil", "min_saving": 0.01},
            ["drop", "min_saving"],
            "stood_down",
        ),
        ({"budget": 4000, "original": "Ours."}, ["keep"], "stood_down"),
        ({"operating_point": "np-unknown"}, ["call"], "call_failed"),
    ],
)
def test_a_case_is_judged_on_the_context(suite, write, changes, broken, reason):
    done = suite(None, "--cases", write(CASE | changes), "--only", "case/total")
    result = done.clauses["case/total"]
    assert [finding["path"] for finding in result["findings"]] == broken
    assert (done.status, result["reason"]) == (int(bool(broken)), reason)
    assert reason in done.out and PRIVATE not in done.everything


def test_min_saving_at_its_boundary(standin):
    figures = {"tokens_before": 20, "tokens_after": 5, "tokens_saved": 15, "reduction_ratio": 0.75}
    standin.script()
    standin.script(fields=figures, times=2)
    cases = [CASE | {"min_saving": 0.75}, OTHER | {"min_saving": 0.7501}]
    report = run_conformance(standin.url, KEY, LABEL, cases, only="case")
    assert [clause.status for clause in report.clauses] == ["passed", "failed"]


@pytest.mark.parametrize(
    "change",
    [
        lambda body, sent: http(500),
        lambda body, sent: body | {"request_id": "another"},
        fails_inside,
        when_engaged(lambda body, sent: {"selected": [{"record_id": "stranger"}]}),
    ],
)
def test_a_breakdown_is_no_pass_though_the_original_has_the_fact(suite, peer, write, change):
    done = suite(peer(for_cases(change)), "--cases", write(CASE), "--only", "case")
    assert (done.status, done.clauses["case/total"]["findings"][0]["path"]) == (1, "call")


def without(key):
    return {name: value for name, value in CASE.items() if name != key}


BOMB = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
UNUSABLE = {
    "no cases": "# none yet\n",
    "there are no cases": "[]",
    "kep": [without("keep") | {"kep": ["418"]}],
    "max_recods": [CASE | {"budget": {"max_context_tokens": 9, "max_recods": 1}}],
    "api_key": [CASE | {"api_key": KEY}],
    "could never fail": [CASE | {"keep": []}],
    "blank string": [CASE | {"keep": [""]}],
    "keep: expected a string, found integer": [CASE | {"keep": 418}],
    "drop: expected a string, found boolean": [CASE | {"drop": [False]}],
    "min_saving: expected": [CASE | {"min_saving": 50}],
    '"lentl soup" is not in its input': [CASE | {"drop": ["lentl soup"]}],
    "same name": [CASE, CASE],
    "name is missing": [without("name")],
    "task is missing": [without("task")],
    "max_context_tokens": [CASE | {"budget": "many"}],
    "exactly one of": [CASE | {"files": ["cases.txt"]}],
    "matches no file": [without("records") | {"files": ["cases.txt", "nowhere/*.md"]}],
    "shadow": [CASE | {"shadow": True}],
    "expected a mapping": ["total"],
    "line 2": f"- name: a\n  text: {PRIVATE}: b: c",
    "line 3: not JSON": f'{json.dumps(CASE)}\n{json.dumps(OTHER)}\n{{"name": ',
    "duplicate key": f"- text: {PRIVATE}\n  text: {PRIVATE}",
    "found duplicate key": '{"keep": "a", "keep": "b"}',
    "1,000,000 values": BOMB,
    "cases.txt: ": "[" * 100_000,
    "over the limit": " " * 20_000_001,
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_an_unusable_file_is_refused_before_anything_is_sent(suite, standin, write, cause):
    content = UNUSABLE[cause]
    done = suite(
        standin, "--cases", write(text=content) if isinstance(content, str) else write(*content)
    )
    assert_lacks_evidence(done, cause)
    assert not standin.requests and PRIVATE not in done.everything and KEY not in done.everything


def test_yaml_words_and_dates_stay_strings(suite, write):
    path = write(
        text="{name: a, text: no news on 2026-03-01, task: x, budget: 99, keep: [no, 2026-03-01]}"
    )
    assert suite(None, "--cases", path, "--only", "case").clauses["case/a"]["status"] == "passed"


def test_cases_count_in_the_dry_run_and_the_cap(suite, standin, write):
    path = write(CASE, OTHER)
    assert "47 requests" in suite(standin, "--cases", path, "--dry-run").out
    assert not standin.requests
    done = suite(standin, "--cases", path, "--max-requests", 46)
    assert_lacks_evidence(done, "held back 1 request")
    assert len(standin.requests) == 46


def test_a_429_is_waited_out_and_counted(suite, standin, write):
    standin.script()
    standin.script(status=429, headers={"Retry-After": "0.01"}, times=4)
    done = suite(standin, "--cases", write(CASE), "--only", "case")
    assert (done.status, done.report["totals"]["requests"]) == (0, 6)


def test_a_case_can_be_a_known_failure(suite, write, tmp_path):
    (tmp_path / "known.txt").write_text("case/total")
    known = ("--known-failures", tmp_path / "known.txt", "--only", "case,auth/cookie")
    assert suite(None, "--cases", write(CASE | {"keep": "lentil"}), *known).status == 0
    assert "case/total now passes" in suite(None, "--cases", write(CASE), *known).out


def test_run_conformance_takes_a_path_or_mappings_and_needs_no_pin(standin):
    for cases in (PINNED, str(PINNED)):
        report = run_conformance(standin.url, KEY, cases=cases, only="case")
        assert report.ok and report.clauses[0].id == "case/invoice-total"
    report = run_conformance(standin.url, KEY, cases=[CASE | {"keep": "lentil"}], only="case")
    assert not report.ok and (report.clauses[-1].id, report.clauses[-1].status) == (
        "case/total",
        "failed",
    )


def test_compare_shows_what_each_label_saves_costs_and_loses(compare, peer, write):
    def loses_the_total(body, sent):
        is_new = sent["budget"]["operating_point"] == LABEL
        return (
            body | {"rendered_context": "Invoice A-1002", "selected": [{"record_id": "a"}]}
            if is_new
            else body
        )

    pinned = CASE | {
        "operating_point": OLD_LABEL,
        "budget": {"max_context_tokens": 12, "operating_point": OLD_LABEL},
    }
    path = write(pinned, OTHER | {"keep": "Invoice"}, CASE | {"name": "never", "keep": "soup"})
    done = compare(peer(rewriting(loses_the_total)), path, OLD_LABEL, LABEL)
    old, new = done.report["operating_points"]
    assert (done.status, old["passed"], new["passed"]) == (1, 2, 1)
    assert (old["regressions"], new["regressions"]) == ([], ["case/total"])
    assert new["lost"] == {"case/total": ["418 euros"], "case/never": ["soup"]}
    assert 0 < old["tokens_saved"] < old["tokens_before"] < old["tokens_billed"]
    assert old["latency_ms"]["p50"] > 0 and PRIVATE not in done.everything
    for text in (done.out, done.files["html"]):
        assert "418 euros" in text and "2 of 3" in text and f"REGRESSED under {LABEL}" in text
    assert compare(peer(rewriting(loses_the_total)), path, LABEL, OLD_LABEL).status == 0


def test_compare_on_the_stand_in_shows_screening(compare):
    assert compare(None, PINNED, "np-2026-10-r7", LABEL).status == 0
    done = compare(None, PINNED, LABEL, "np-2026-10-r7", OLD_LABEL)
    assert done.status == 1 and "case/planted-instruction" in done.out and "stand-in" in done.out


@pytest.mark.parametrize(
    ("changes", "arguments", "cause"),
    [
        ({}, [LABEL, "np-typo"], "np-typo: the label is likely unknown"),
        ({}, ["np-typo", LABEL], "np-typo: the label is likely unknown"),
        ({"budget": 4000}, [LABEL, OLD_LABEL], "no case got a selection"),
        ({"keep": "soup"}, [LABEL, OLD_LABEL], "no case passes under"),
        ({}, [LABEL, OLD_LABEL, "--max-requests", 1], "held back 1 request"),
    ],
)
def test_compare_without_evidence(compare, write, changes, arguments, cause):
    assert_lacks_evidence(compare(None, write(CASE | changes), *arguments), cause)


def test_compare_against_a_server_that_cannot_answer(compare, peer, write, command):
    labels = (LABEL, OLD_LABEL)
    assert_lacks_evidence(compare(peer(http(401)), write(CASE), *labels), "key was rejected")
    silent = peer(lambda seen: [])
    assert_lacks_evidence(compare(silent, write(CASE), *labels, "--timeout", 0.1), "no case passes")
    flaky = peer(rewriting(lambda body, sent: http(500) if sent.get("render") else body))
    done = compare(flaky, write(CASE, OTHER | {"render": True}), *labels)
    assert_lacks_evidence(done, "nothing to be compared with")
    done = command("compare", "--local", "--cases", PINNED, LABEL, KEY, "--dry-run")
    assert done.status == 2 and KEY not in done.out + done.err
    assert "two labels" in command("compare", "--local", "--cases", PINNED, LABEL).err


def test_compare_dry_run(compare, standin):
    done = compare(standin, PINNED, LABEL, OLD_LABEL, "--dry-run")
    assert done.status == 0 and "4 requests" in done.out and not standin.requests


@pytest.mark.parametrize("script", [{}, {"outcome": "stood_down", "times": 99}])
def test_the_pytest_recipe(needlepath_standin, script):
    needlepath_standin.script(**script)
    exec(blocks("docs/conformance.md", "python")[0], names := {})
    with pytest.raises(AssertionError, match="no selection") if script else nullcontext():
        names["TestNeedlepath"]().test_the_whole_run()


def test_the_example_in_the_manual_is_the_pinned_file():
    page = (ROOT / "docs/cases.md").read_text()
    example = YAML(typ="safe").load(page.split("```yaml\n")[1].split("```")[0])
    assert example == YAML(typ="safe").load(PINNED)


def test_cases_alone_do_not_pass_a_server_that_never_selects(suite, standin, write):
    standin.script(outcome="stood_down", times=3)
    options = ("--cases", write(CASE), "--only", "case")
    assert_lacks_evidence(suite(standin, *options), "made no selection")
    assert suite(standin, *options).status == 0


def test_cases_that_all_stand_down_are_no_evidence(suite, write):
    fits = CASE | {"budget": 4000}
    assert_lacks_evidence(suite(None, "--cases", write(fits)), "stood_down: 1")
    assert suite(None, "--cases", write(fits, OTHER), "--only", "case").status == 0


def negative_saving(body, sent):
    return body | {"tokens_saved": -5}


def test_the_reply_to_a_case_is_held_to_the_clauses(suite, peer, write, tmp_path):
    server, cases = peer(for_cases(negative_saving)), ("--cases", write(CASE))
    done = suite(server, *cases)
    assert done.status == 1 and PRIVATE not in done.everything
    assert done.clauses["tokens/saved"]["findings"][0]["where"] == ["case/total"]
    done = suite(server, *cases, "--only", "case")
    assert done.status == 1 and "tokens/saved" in done.out
    (tmp_path / "known.txt").write_text("tokens/saved\ntokens/ratio")
    assert suite(server, *cases, "--known-failures", tmp_path / "known.txt").status == 0


def test_a_should_clause_fails_a_case_only_when_strict(suite, peer, write):
    server = peer(for_cases(lambda body, _: body | {"usage": {"input_tokens": 9999}}))
    options = ("--cases", write(CASE), "--only", "case")
    assert (suite(server, *options).status, suite(server, *options, "--strict").status) == (0, 1)


def under_the_new_label(change):
    return rewriting(
        lambda body, sent: (
            change(body, sent) if sent["budget"]["operating_point"] == LABEL else body
        )
    )


def escalates(body, sent):
    nothing = {"rendered_context": "", "selected": [], "records_selected": 0}
    return body | nothing | {"outcome": "escalated"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda body, sent: body | {"policy_version": OLD_LABEL}, "ran the same policy"),
        (escalates, "escalated: 1"),
        (stands_down, "stood_down: 1"),
        (lambda body, sent: body | {"rendered_context": " "}, "nothing_selected: 1"),
    ],
)
def test_compare_when_a_label_was_never_really_tested(compare, peer, write, change, cause):
    server = peer(under_the_new_label(change))
    assert_lacks_evidence(compare(server, write(CASE), OLD_LABEL, LABEL), cause)


def test_compare_holds_replies_to_the_clauses(compare, peer, write):
    done = compare(peer(under_the_new_label(negative_saving)), write(CASE), OLD_LABEL, LABEL)
    assert done.status == 1 and "tokens/saved" in done.out
    only_one = rewriting(
        lambda body, sent: negative_saving(body, sent) if "render" in sent else body
    )
    path = write(CASE, OTHER | {"render": True})
    assert_lacks_evidence(compare(peer(only_one), path, OLD_LABEL, LABEL), "no sound reply")


TWO_FACTS = {
    "name": "two",
    "task": "What is the total of invoice A-1002, and when is the invoice due?",
    "records": [
        {"id": "total", "text": "The total of invoice A-1002 is 418 euros."},
        {"id": "due", "text": "The invoice is due on 3 March, or a week later by agreement."},
        {"id": "noise", "text": "Gardeners prune hedges during spring. " * 30},
    ],
    "keep": ["418 euros", "3 March"],
}


@pytest.mark.parametrize(
    ("budgets", "status", "smallest"),
    [([80, 14, 40, 4000], 0, 40), ([1, 14, 40], 0, 40), ([14, 4000], 1, None)],
)
def test_compare_finds_the_smallest_budget(compare, write, budgets, status, smallest):
    done = compare(None, write(TWO_FACTS), LABEL, "--budget", *budgets)
    assert (done.status, done.report["smallest_budgets"]) == (status, {LABEL: smallest})
    assert [trial["budget"] for trial in done.report["operating_points"]] == sorted(budgets)
    assert done.out.splitlines()[0].endswith("passes is 40") == (status == 0)


def test_compare_with_budgets_and_several_labels(compare, peer, write):
    def halves_the_budget(seen):
        if LABEL.encode() in seen.body:
            seen.body = re.sub(rb'(max_context_tokens": ?)40', rb"\g<1>14", seen.body)
        return rewriting()(seen)

    arguments = (write(TWO_FACTS), OLD_LABEL, LABEL, "--budget", 40, 80)
    assert compare(None, *arguments).status == 0
    assert "4 requests" in compare(None, *arguments, "--dry-run").out
    done = compare(peer(halves_the_budget), *arguments)
    assert (done.status, done.report["smallest_budgets"]) == (1, {OLD_LABEL: 40, LABEL: 80})
    assert f"REGRESSED under {LABEL} at 40" in done.out
