"""The manual says what the product does."""

from pathlib import Path

from tests.manual import blocks


def test_the_spec_loop(command, folder):
    drift, summary = blocks("docs/spec.md", "text")
    assert drift in command("check", "traffic.jsonl").out
    context, added = (line[1:] for line in blocks("docs/spec.md", "diff")[0].splitlines(True))
    spec = Path("openapi/needlepath.yaml")
    spec.write_text(spec.read_text().replace(context, context + added))
    assert summary in command("spec", "generate").out
