"""What the tests of `conformance`, `check` and `compare` share."""

import json
from xml.etree import ElementTree

import pytest

from needlepath_contract._standin.service import Received, Service
from tests.support import KEY, LABEL, ROOT, http, reply

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture
def gate(command, tmp_path, monkeypatch):
    """Runs a command with every report on, and reads them back."""
    monkeypatch.setenv("NEEDLEPATH_API_KEY", KEY)
    monkeypatch.setenv("NEEDLEPATH_OPERATING_POINT", LABEL)

    def run(name, *arguments):
        formats = ["json", "html"] if name == "compare" else ["json", "html", "junit"]
        paths = {kind: tmp_path / "out" / f"report.{kind}" for kind in formats}
        options = [word for kind, path in paths.items() for word in (f"--{kind}", path)]
        done = command(name, *arguments, *options)
        if "--dry-run" in arguments:
            return done

        done.files = {kind: path.read_text("utf-8") for kind, path in paths.items()}
        done.report = json.loads(done.files["json"])
        done.clauses = {clause["id"]: clause for clause in done.report.get("clauses", [])}
        done.everything = "\n".join([done.out, done.err, *done.files.values()])
        assert done.report["ok"] == (done.status == 0)
        return done

    return run


@pytest.fixture
def suite(gate):
    """Runs `conformance` against a server, or `--local` for None."""
    return lambda server, *options: gate("conformance", *target(server), *options)


@pytest.fixture
def check(gate, tmp_path):
    """Runs `check` on bytes, text, or a list of values to write as JSON Lines."""

    def run(content, *options):
        if isinstance(content, list):
            content = "".join(json.dumps(value) + "\n" for value in content)
        path = tmp_path / "Traffic.JSON"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return gate("check", path, *options)

    return run


def target(server):
    return ["--base-url", server.url] if server else ["--local"]


def having(done, status):
    return {name for name, clause in done.clauses.items() if clause["status"] == status}


def assert_lacks_evidence(done, cause):
    """Exit status 2, and every report says NOT OK and why."""
    assert done.status == 2
    assert cause in done.err and cause in " ".join(done.report["missing_evidence"])
    assert "NOT OK" in done.files["html"] and cause in done.files["html"]
    assert not done.out or ("NOT OK" in done.out and cause in done.out)
    if "junit" in done.files:
        failures = ElementTree.fromstring(done.files["junit"]).findall(".//failure")
        assert any(cause in failure.get("message") for failure in failures)


def lawful_answer(seen):
    method, path, _ = seen.line.split()
    return Service(KEY).answer(Received(method, path, "", seen.headers, seen.body))


def rewriting(change=lambda body, request: body, refusal=401):
    """A step for a peer: the stand-in's answers, with `change` applied to each select reply.

    `change` gives a new body, or the bytes of a whole reply.
    """

    def step(seen):
        answer = lawful_answer(seen)
        if answer.is_selection:
            answer.body = change(answer.body, answer.request)
        if isinstance(answer.body, bytes):
            return answer.body
        status = refusal if answer.status == 401 else answer.status
        return http(status, answer.body, **answer.headers)

    return step


def bare(body, request):
    return {name: body[name] for name in reply(policy_version=..., selected=...)}


def stands_down(body, request):
    nothing = {"records_selected": 0, "tokens_saved": 0, "tokens_after": body["tokens_before"]}
    placeholder = {"rendered_context": "(unchanged)", "fallback_used": True}
    return bare(body, request) | nothing | placeholder | {"outcome": "stood_down"}


def fails_inside(body, request):
    whole = request.get("text") or "\n".join(each["text"] for each in request.get("records", []))
    failure = {"outcome": "engaged", "selection_error": "KeyError: x", "rendered_context": whole}
    return stands_down(body, request) | failure


def when_engaged(change):
    """`change` for selections alone. It gives only the fields that differ."""
    return lambda body, request: (
        body | change(body, request) if body["outcome"] == "engaged" else body
    )
