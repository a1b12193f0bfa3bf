"""A shell line that repeats a probe, and reads the key from the environment."""

import shlex

from needlepath_contract._conformance.probes import OVERSIZE_LETTERS, Probe
from needlepath_contract._contract.redaction import KEY_PLACEHOLDER
from needlepath_contract._contract.schema import route


def curl(base_url: str, probe: Probe) -> str:
    method, path = route(probe.role)
    url = shlex.quote(base_url + path) + (_quote(probe.query) if probe.query else "")
    words = ["curl", "-sS", "-X", method, url]

    usual = {"Authorization": f"Bearer {KEY_PLACEHOLDER}"}
    headers = usual if probe.headers is None else probe.headers
    for name, value in {**headers, "Content-Type": "application/json"}.items():
        words += ["-H", _quote(f"{name}: {value}")]

    if probe.clause == "request/oversize":
        return " ".join([_oversize_feed(probe), "|", *words, "--data-binary", "@-"])
    if probe.data:
        words += ["--data-binary", shlex.quote(probe.data)]
    return " ".join(words)


def _quote(text: str) -> str:
    """Quote one of the probes' own headers or queries, so that the shell fills in the key."""
    return f'"{text}"' if KEY_PLACEHOLDER in text else shlex.quote(text)


def _oversize_feed(probe: Probe) -> str:
    """Commands that print a body which is too long for a command line."""
    head, tail = map(shlex.quote, probe.data.split("a" * OVERSIZE_LETTERS))
    letters = f"head -c {OVERSIZE_LETTERS} /dev/zero | tr '\\0' a"
    return f"{{ printf %s {head}; {letters}; printf %s {tail}; }}"
