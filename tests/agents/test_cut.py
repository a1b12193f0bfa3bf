"""A cut keeps whole lines and items in their order, and says what it left out."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needlepath_contract import Trimmer, estimate_tokens
from tests.histories import FACT, PAGE, QUESTION, chat_call, filler, history, last_output, user

MARK = r"\[(\d+) characters cut at offset=(\d+)(?:, mentioning: [^\n]*)?\]"


def cut(client, output, question=QUESTION, budget=400, **options):
    messages = [user(question), *chat_call(output)]
    return last_output(Trimmer(client, budget=budget, **options).trim(messages, offer_recall=False))


def kept_parts(text, original):
    """The parts of `original` outside the marked gaps, which have to be all that `text` shows."""
    edges = [0]
    for size, offset in re.findall(MARK, text):
        edges += [int(offset), int(offset) + int(size)]
    parts = [original[a:b] for a, b in zip(edges[::2], [*edges[1::2], None], strict=True)]
    shown = re.split(f"{MARK}\n", text)[::3]
    assert [part.removesuffix("\n") for part in shown] == [p.removesuffix("\n") for p in parts]
    return parts


def test_a_failed_command_keeps_its_status_and_its_lines(client):
    lines = [f"src/app/module_{n}.py:{n * 7}:    total = compute(order, {n})" for n in range(300)]
    lines[150] = "src/billing/invoice.py:88:    refund = invoice.amount. Then it is rounded."
    output = "\n".join(["<returncode>1</returncode>", *lines, "exit status 1"])
    text = cut(client, output, "Where is the refund?")
    shown = "".join(kept_parts(text, output)).splitlines()
    assert (shown[0], shown[-1]) == ("<returncode>1</returncode>", "exit status 1")
    assert lines[150] in shown and set(shown[1:-1]) < set(lines)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "wrap", ["{}", '{{"page": 1, "items": {}, "next": null}}', "Found:\n{}\nEnd"]
)
def test_json_is_cut_between_its_items(client, indent, wrap):
    items = [
        {"id": f"SKU-{n:04}", "name": filler(30, n), "tags": [{"a": 1}, {"b": 2}], "price": n + 0.5}
        for n in range(200)
    ]
    items[77]["name"] = "A walnut desk. It has drawers."
    output = wrap.format(json.dumps(items, indent=indent))
    shown = "\n".join(kept_parts(cut(client, output, "What is the walnut desk's price?"), output))
    read = json.JSONDecoder().raw_decode
    found = [read(shown, match.start())[0] for match in re.finditer(r'\{\s*"id"', shown)]
    assert items[77] in found and all(item in items for item in found)
    assert shown.count('"price"') == len(found)


@pytest.mark.parametrize("words", [150, 600])
def test_an_item_is_split_only_if_it_is_too_long_by_itself(client, words):
    items = [{"id": n, "text": "word " * 20} for n in range(40)]
    items[20] = {"id": 20, "text": "word " * words, "note": FACT}
    text = cut(client, "\n".join(json.dumps(item, indent=1) for item in items))
    assert FACT in text and (json.dumps(items[20], indent=1) in text) == (words == 150)


def test_a_status_between_two_long_members_is_kept(client):
    output = json.dumps({"stdout": PAGE, "exit_code": 137, "stderr": filler(6000, 3)})
    assert '"exit_code": 137' in "".join(kept_parts(cut(client, output), output))


def test_each_stream_stays_in_its_own_place(client):
    commands = [
        {"stdout": PAGE, "stderr": "warning: low disk", "outcome": {"exit_code": 0}},
        {"stdout": "", "stderr": f"fatal: no remote\n{filler(3000, 5)}\ngave up"},
    ]
    messages = [user(QUESTION), {"type": "shell_call_output", "call_id": "1", "output": commands}]
    first, second = last_output(Trimmer(client, budget=400).trim(messages, offer_recall=False))
    assert FACT in first["stdout"] != PAGE and first == commands[0] | {"stdout": first["stdout"]}
    assert second["stdout"] == ""
    assert second["stderr"].startswith("fatal: no remote") and second["stderr"].endswith("gave up")


def test_what_was_cut_is_listed(client):
    values = ["ORD-48213", "src/app/db.py", "https://example.com/a?b=1", "1249.50", "Maria Keller"]
    hidden = "\n".join(f"it was {value}, they said" for value in values)
    text = cut(client, f"{FACT}\n{filler(3000)}\n{hidden}\n{filler(3000)}")
    assert re.search("mentioning: (.*)]", text)[1] == " ".join(sorted(values))


@pytest.mark.parametrize(
    "script", [{"status": 402}, {"outcome": "stood_down"}, {"outcome": "escalated"}]
)
def test_the_ceiling_holds_when_the_service_fails_or_declines(client, standin, script):
    standin.script(**script, times=2)
    assert cut(client, PAGE, ceiling=2000) == PAGE
    text = cut(client, PAGE, ceiling=1000)
    start, end = kept_parts(text, PAGE)
    assert 700 < estimate_tokens(text) <= 1000 and min(len(start), len(end)) > 500


def test_a_long_result_goes_as_no_more_than_200_records_and_its_fact_is_found(client, standin):
    text = cut(client, f"{filler(300_000)}\n{FACT}\n{filler(200_000, 1)}", budget=200)
    assert FACT in text and 100 < len(standin.requests[0].json["records"]) <= 200


def test_many_blocks_fit_the_budget(client, standin):
    blocks = [{"type": "text", "text": filler(90, seed)} for seed in range(300)]
    blocks[170]["text"] = FACT
    texts = [block["text"] for block in cut(client, blocks, budget=1000)]
    assert texts[170] == FACT and all(texts) and estimate_tokens("\n\n".join(texts)) <= 1000
    assert len(standin.requests[0].json["records"]) <= 200


def test_a_budget_too_small_for_a_mark_gives_only_the_mark(client):
    assert re.fullmatch(MARK, last_output(Trimmer(client, budget=5).trim(history())).strip())


fragments = st.sampled_from(
    [
        *(
            "\n",
            "\r\n\n",
            " ",
            "    ",
            ". ",
            ", ",
            "\\n",
            '"',
            "{",
            "}",
            "[",
            "]",
            '[{"a":',
            "\ud83d",
        ),
        *(FACT, "x" * 300, "src/a_b.py:12", "\u6e21\u8239\u3002", "!?" * 80, filler(400)),
        json.dumps([{"id": n, "tags": ["a", "b"]} for n in range(30)], indent=1),
    ]
)


def test_any_cut_fits_its_limit_and_its_marks_are_exact(client, standin):
    @settings(max_examples=80)
    @given(st.lists(fragments, min_size=5, max_size=40), st.integers(60, 600), st.booleans())
    def check(parts, limit, fails):
        original = "".join(parts) + "." * 601
        if fails:
            standin.script(status=402)
        trimmer = Trimmer(client, budget=limit, ceiling=limit)
        assert estimate_tokens(last_output(trimmer.trim(history(original)))) <= limit
        kept_parts(last_output(trimmer.trim(history(original), offer_recall=False)), original)

    check()
