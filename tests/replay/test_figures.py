"""What `replay` counts as a value, and the figures that it gives."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needlepath_contract import Trimmer, estimate_tokens
from needlepath_contract._replay.figures import score, truncate
from needlepath_contract._replay.runs import Run
from needlepath_contract._replay.values import Index, Text
from tests.replay.recorded import Turn, anthropic, call, chat, listing, refund, responses, run

LINE = "total = round(total) + line.amount"


def values_of(*turns, **options):
    return [value.text for step in Run("", run(*turns, **options)).turns.values() for value in step]


@pytest.mark.parametrize(
    ("result", "then", "values"),
    [
        ("Order ORD-77215.", Turn("It is ORD-77215."), ["ORD-77215"]),
        ("See src/cart.py", call({"run": "cat src/cart.py"}), ["src/cart.py"]),
        ("At https://a.example/b.", Turn("Go to https://a.example/b"), ["https://a.example/b"]),
        ("In New Harbour now", Turn("It is in New Harbour."), ["New Harbour"]),
        ("目的地是北京南站附近", call({"to": ["北京南站"]}), ["北京南站"]),
        ('{"price": 43.85}', call({"refund": {"amount": 43.85}}), ["43.85"]),
        ("colour: crimson", call({"colour": "crimson"}), ["crimson"]),
        (f"def add():\n\t{LINE}", call({"old": f"  {LINE}\n"}), [LINE]),
        ("Order A12345", Turn("It is 1234."), []),
        ("In 2024, 1500 had a KeyError", Turn("2024, 1500, KeyError"), []),
        ("Order ORD-77215.", Turn("It is ORD-77215.", [({"list": "all"}, "")]), []),
    ],
)
def test_what_is_a_value(result, then, values):
    assert values_of(call({}, result), then) == values


def test_a_value_counts_once_and_only_if_no_one_had_said_it():
    turns = call({}, "ORD-77215 ORD-11111"), call({"a": "ORD-77215"}), Turn("ORD-77215, ORD-11111")
    assert values_of(*turns, prompt="Is it ord-11111?") == ["ORD-77215"]


def test_a_bare_identifier_is_kept_without_its_context():
    recorded = Run("", refund())
    listed = dict.fromkeys(recorded.results, "Cut: ORD-77215")
    counts = score(recorded, [listed] * 3)
    assert (counts["kept"], counts["kept_with_context"], counts["clean"]) == (1, 0, 1)


def test_the_model_cost_follows_the_prompt_cache():
    recorded = Run("", refund())
    system, prompt, first, result, second, done, _ = recorded.sizes
    assert result == estimate_tokens(listing()) + 4
    start = system + prompt
    cached, new = 2 * start + first + result, start + first + result + second + done
    whole = score(recorded, [recorded.results] * 3)
    assert whole["model_tokens"] == round(0.1 * cached + 1.25 * new)

    # A result that is cut a turn late is paid for twice, with all that follows it.
    late = score(recorded, [recorded.results] * 2 + [recorded.results | {3: "Cut"}])
    assert late["model_tokens"] == round(0.1 * (cached - result) + 1.25 * (new + 5))


def test_one_trim_of_a_run_is_what_an_agent_sends_turn_by_turn(replay, server):
    turns = [call({"page": page}, listing(page * 10000)) for page in (1, 2, 3)]
    recorded = run(*turns, call({"order": "ORD-20077"}), Turn("It is ORD-77215."))
    ours = replay([recorded]).rows["with_service"]

    calls, prompts, messages = [], [], recorded["messages"]
    measured = Run("", recorded)
    with server.client(on_call=calls.append) as client:
        trimmer = Trimmer(client, budget=400)
        for turn in measured.turns:
            prompt = trimmer.trim(messages[:turn])
            prompts.append({at: prompt[at]["content"] for at in measured.results if at < turn})
    counts = score(measured, prompts, json.dumps(trimmer.recall_tool))
    assert (ours["model_tokens"], ours["kept"]) == (counts["model_tokens"], counts["kept"] / 2)
    assert ours["tokens_billed"] == sum(each.tokens_billed for each in calls)


def test_each_format_gives_the_same_figures(replay):
    both = Turn("I will look.", [({"z": "café", "a": [1, 2]}, listing()), ({}, listing(52000))])
    turns = both, call({"order": "ORD-77215", "other": "ORD-52033"}), Turn("See ORD-41001.")
    first, *others = (replay([run(*turns, form=f)]).rows for f in (chat, anthropic, responses))
    assert others == [first, first]
    assert first["no_trimming"]["values"] == 3 and first["with_service"]["selections"] == 2


def test_each_kind_weighs_the_same_and_one_without_values_is_not_perfect(replay):
    small = run(call({}, "ORD-77215"), Turn("ORD-77215"), kind="small")
    silent = run(call({}, "Fine."), Turn("Fine."), kind="silent")
    done = replay([refund(kind="large"), small, small, small, silent])
    plain = done.rows["start_and_end"]
    assert plain["kept"] == 0.5 and plain["kinds"]["silent"]["kept"] is None
    assert "mean over 3 kinds" in done.out
    assert replay([refund(), *[small | {"kind": None}] * 3]).rows["start_and_end"]["kept"] == 0.75


@settings(max_examples=60)
@given(st.text("ab1 .\n北", max_size=80), st.integers(1, 20))
def test_truncation_keeps_both_ends_within_the_budget(text, budget):
    cut = truncate(text, budget)
    if estimate_tokens(text) <= budget:
        assert cut == text
        return
    start, end = cut.split("\n…\n")
    assert text.startswith(start) and text.endswith(end)
    assert estimate_tokens(cut) <= budget


@settings(max_examples=60)
@given(st.lists(st.text("a1_- é", max_size=8), max_size=4), st.text("a1_é", min_size=1, max_size=2))
def test_the_index_finds_what_a_search_of_every_text_would(texts, value):
    index = Index()
    for position, text in enumerate(texts):
        index.add(position, text)
    holding = [at for at, text in enumerate(texts) if Text(text).find(value) is not None]
    assert list(index.holding(value)) == holding
