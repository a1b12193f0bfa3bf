"""The examples in the manual, and a folder in which they can run."""

import json
import re
import shutil
from pathlib import Path

from tests.support import REQUEST, ROOT, reply


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


def make_folder(tmp_path, monkeypatch):
    for name in ("docs", "openapi", "generated", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copytree(ROOT / "tests/fixtures/cases_version_1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    shutil.copy("openapi/needlepath.yaml", "old.yaml")
    recorded = (ROOT / "tests/fixtures/recording_version_1.jsonl").read_text().splitlines()
    Path("calls.jsonl").write_text("\n".join(recorded[:3]))  # The rest are failed calls.
    shutil.copy(ROOT / "tests/fixtures/report_0.2.0.json", "baseline.json")
    traffic = {"request": REQUEST, "response": reply(region="eu")}
    for name, data in {
        "traffic.jsonl": traffic,
        "turns.jsonl": {"type": "call", "success": True, "function_calls": [{"name": "stop_fan"}]},
        "tools.json": [{"name": "stop_fan", "parameters": {"type": "object", "properties": {}}}],
    }.items():
        Path(name).write_text(json.dumps(data))
