"""What `check` says going live would save and cost."""

import json
import math
import tracemalloc
from collections import Counter
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needlepath_contract._conformance.report.model import Histogram
from tests.conformance import gate as shared
from tests.conformance.gate import FIXTURES, assert_lacks_evidence
from tests.conformance.test_audit import GOOD, SELECT, har_entry
from tests.support import CALL, LABEL, PRIVATE, REQUEST, reply

check, gate = shared.check, shared.gate

OLD_LABEL = "np-2026-08-r4"
PINNED = FIXTURES / "recording_version_1.jsonl"
SCRIPTS = [
    *[{}] * 6,
    {"outcome": "stood_down"},
    {"outcome": "escalated"},
    {"outcome": "sanitized_fallback"},
    {"outcome": "blocked", "fields": {"rendered_context": ""}},
    {"outcome": "blocked", "without": "engine_latency_ms"},
    {"outcome": "novel"},
    {"fields": {"selection_error": "KeyError: x", "fallback_used": True}},
    {"fields": {"selected": [{"record_id": "stranger"}]}},
    {"fields": {"request_id": "another"}},
    {"fields": {"usage": {"input_tokens": "many"}}},
    {"status": 500},
    {"status": 400, "body": reply(usage={"input_tokens": 7})},
    {"body": "<html>"},
    {"truncate": True},
]


def test_the_figures_agree_with_the_clients_metadata(gate, standin, tmp_path):
    path = tmp_path / "shadow.jsonl"
    facts = {LABEL: [], OLD_LABEL: []}
    with standin.client(record_to=path, max_retries=0, circuit_breaker=False) as client:
        for label, shadow in ((LABEL, True), (OLD_LABEL, False)):
            call = CALL | {"operating_point": label, "shadow": shadow}
            for script in SCRIPTS:
                standin.script(**script)
                facts[label].append(client.try_select(**call).metadata())
        facts[LABEL].append(client.try_select(**CALL | {"budget": "never sent"}).metadata())

    done = gate("check", path)
    points = {point["operating_point"]: point for point in done.report["operating_points"]}
    everything = facts[LABEL] + facts[OLD_LABEL]
    for figures, calls in [
        (done.report["totals"], everything),
        *((points[each], facts[each]) for each in facts),
    ]:
        assert figures["reasons"] == Counter(call["reason"] for call in calls)
        assert figures["errors"] == sum(call["error"] is not None for call in calls)
        for name in ("tokens_before", "tokens_saved_if_live", "tokens_billed"):
            assert figures[name] == sum(call[name] or 0 for call in calls) > 0
    slowest = max(call["latency_ms"] for call in facts[LABEL])
    assert math.isclose(points[LABEL]["latency_ms"]["p99"], slowest, rel_tol=0.005)
    assert PRIVATE not in done.everything
    failures = Counter((call["error"], call["status"]) for call in everything if call["error"])
    listed = {
        (each["error"], each["status"]): each["calls"] for each in done.report["failed_calls"]
    }
    assert listed == {**failures, ("selection_error", 200): 2}


SAVES_84 = reply(
    tokens_before=1000, tokens_after=160, tokens_saved=840, usage={"input_tokens": 1050}
)
WORKED = {"request": REQUEST | {"budget": {"max_context_tokens": 200}}, "response": SAVES_84}
REFUSED = WORKED | {"status": 401, "response": {"message": "Unauthorized"}}


@pytest.mark.parametrize("with_requests", [True, False])
def test_a_week_in_which_half_the_calls_got_401(check, with_requests):
    extra = {
        "request": WORKED["request"] | {"budget": REQUEST["budget"] | {"max_context_tokens": 200}}
    }
    extra = extra if with_requests else {"request": None}
    done = check([WORKED | extra] * 51 + [REFUSED | extra] * 49)
    verdict = done.out.splitlines()[0]
    assert done.status == 1 and "49%" in verdict and "AuthenticationError (HTTP 401)" in verdict
    assert all("AuthenticationError" in text and "401" in text for text in done.files.values())
    assert done.report["totals"]["tokens_in_all_calls"] == 100_000
    assert "42,840 (43%)" in done.out and ("(84%)" not in done.out or not with_requests)
    assert "costs less than 0.80 of a model's input token" in done.out


@pytest.mark.parametrize(
    ("failed", "options", "status"),
    [(1, [], 0), (2, [], 1), (2, ["--max-error-rate", 0.1], 0), (1, ["--max-error-rate", 0], 1)],
)
def test_the_error_rate_at_its_limit(check, failed, options, status):
    assert check([WORKED] * (20 - failed) + [REFUSED] * failed, *options).status == status


@pytest.mark.parametrize("share", ["5", "5%", "nan", "-0.1"])
def test_an_error_rate_that_is_no_share(command, share):
    with pytest.raises(SystemExit, match="2"):
        command("check", PINNED, "--max-error-rate", share)


def test_break_even_without_a_saving_or_a_receipt(check):
    assert "pays at no price" in check([reply(tokens_after=30, tokens_saved=0)]).out
    done = check([GOOD])
    assert "less than 0.67" in done.out and "estimated without `usage`" in done.out


def test_a_version_1_recording(gate):
    done = gate("check", PINNED, "--max-error-rate", 0.4)
    assert done.status == 0
    assert done.report["totals"] == {
        "replies": 3,
        "calls": 5,
        "errors": 2,
        "tokens_before": 69,
        "tokens_in_all_calls": 115,
        "tokens_saved_if_live": 30,
        "tokens_billed": 99,
        "reasons": {"selected": 2, "stood_down": 1, "call_failed": 2},
    }
    (point,) = done.report["operating_points"]
    assert point["latency_ms"] == {"p50": 61, "p95": 10_000, "p99": 10_000, "source": "client"}
    for text in (done.out, done.files["html"]):
        assert "30 (26%)" in text and "10,000" in text and "stood_down" in text

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(done.files["html"])
    assert "svg" in tags and "script" not in tags


def test_a_later_version_is_refused_by_name(check):
    line = json.loads(PINNED.read_text().splitlines()[0])
    assert_lacks_evidence(check([line, line | {"version": 2}]), "recording version 2")
    assert_lacks_evidence(check([{"version": 3, "call": {}}]), "recording version 3")
    assert check([GOOD | {"version": 7}]).status == 0


def test_where_latency_comes_from(check):
    def latency(content):
        return check(content).report["operating_points"][0]["latency_ms"]

    entries = [har_entry(SELECT, GOOD) | {"time": time} for time in (80.0, -1)]
    assert latency(json.dumps({"log": {"entries": entries}}))["p50"] == 80
    assert latency([GOOD, GOOD | {"latency_ms": 70}])["p50"] == 70
    assert latency([GOOD]) == {"p50": 1.5, "p95": 1.5, "p99": 1.5, "source": "engine"}
    assert "engine's own time" in check([GOOD]).out


@settings(max_examples=25)
@given(st.lists(st.floats(0.001, 1e8), min_size=1, max_size=200))
def test_percentiles_are_within_half_a_percent(values):
    histogram = Histogram()
    for value in values:
        histogram.add(value)
    for percent in (50, 95, 99):
        found = getattr(histogram.latency(), f"p{percent}")
        exact = sorted(values)[math.ceil(len(values) * percent / 100) - 1]
        assert math.isclose(found, exact, rel_tol=0.00501)


def test_memory_is_flat_however_much_a_file_invents(command, tmp_path):
    def peak(lines):
        with (tmp_path / "a.jsonl").open("w") as file:
            for number in range(lines):
                name = f"n{number}"
                request = REQUEST | {"budget": {"max_context_tokens": 12, "operating_point": name}}
                response = reply(outcome=name, policy_version=name, **{name: 1})
                line = {"version": 1, "attempts": 1, "status": 200, "reason": name}
                figures = {"latency_ms": 100 + number / 7, "request": request, "response": response}
                print(json.dumps(line | figures), file=file)
        tracemalloc.start()
        done = command("check", tmp_path / "a.jsonl")
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert done.status == 0 and f"{lines - 20:,}" in done.out and "(others)" in done.out
        return highest

    peak(30)
    assert peak(600) < 600_000
