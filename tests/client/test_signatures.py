"""`help`, `inspect`, editors and type checkers are told the truth."""

import inspect
import os
import re
import subprocess
import sys
import typing

import pytest

import needlepath_contract as np
from tests.support import ROOT

METHODS = ["select", "try_select", "report_outcome", "health", "operating_points"]

PROGRAM = """\
import httpx

from needlepath_contract import AsyncClient, Budget, Client, Record, Selection, Task
from needlepath_contract import check_response, estimate_tokens
from needlepath_contract.needle import check_completion
from needlepath_generated.api.service import get_health


def note(selection: Selection) -> None:
    print(selection.metadata(), [excerpt.index for excerpt in selection.excerpts])


def trim(pages: list[str]) -> str:
    with Client(on_call=note, record_to="calls.jsonl", http_client=httpx.Client()) as client:
        tenant = client.with_options(api_key="key", shadow=True)
        tenant.select(records=[Record(text="a", kind="error"), {"text": "b"}], task="x", budget=1)
        selection = tenant.try_select(
            records=pages, task=Task(prompt="x"), budget=Budget(9), return_trace=True
        )
        client.report_outcome(selection, task_success=True, task_latency_ms=estimate_tokens("x"))
        print(get_health.sync(client=client.bindings), check_completion({}).calls)
        client.with_options(api_key=None)  # wrong
        client.select(text="a", task="x", budget=1, timout=3)  # wrong
        client.try_select(text="a", task="x", budget=1, api_key="key")  # wrong
        client.select(text="a", task="x", budget=1, render_format="yaml")  # wrong
        client.report_outcome("sel-1", task_sucess=True)  # wrong
    return selection.context + check_response(b"{}", original="a").context


async def trim_later(client: AsyncClient) -> int:
    await client.try_select(text="a", task="x", budget=1, orignal="a")  # wrong
    selection = await client.select(text="a", task="x", budget=1, extra_body={"later": 1})
    return selection.tokens_saved
"""


@pytest.mark.parametrize("name", METHODS)
def test_both_clients_have_the_same_true_signature(name):
    sync, awaited = getattr(np.Client, name), getattr(np.AsyncClient, name)
    assert inspect.signature(sync) == inspect.signature(awaited)
    assert sync.__doc__ and sync.__doc__ == awaited.__doc__
    assert inspect.iscoroutinefunction(awaited) and not inspect.iscoroutinefunction(sync)
    assert typing.get_type_hints(sync)["return"].__name__.endswith(("Selection", "Response"))


def test_select_and_try_select_take_the_same_arguments():
    assert inspect.signature(np.Client.select) == inspect.signature(np.Client.try_select)


def test_a_type_checker_flags_the_mistakes_and_nothing_else(tmp_path):
    checker = ["basedpyright", "--level", "error", "--pythonpath", sys.executable]
    (tmp_path / "program.py").write_text(PROGRAM)
    paths = os.pathsep.join([str(ROOT), str(ROOT / "generated")])
    done = subprocess.run(
        [sys.executable, "-m", *checker, "program.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
        timeout=300,
    )
    flagged = {int(line) for line in re.findall(r"program\.py:(\d+):.*error", done.stdout)}
    wrong = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, done.stdout + done.stderr
