"""Text that was never sent is refused, and no lawful layout is."""

import bisect
import html
import json
import random
import string
import uuid
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needlepath_contract import check_response
from tests.layouts import (
    CHINESE,
    ENGLISH,
    LAYOUTS,
    MARKER,
    PREAMBLE,
    ROWS,
    SOMEONE_ELSES,
    TABLES,
    TEXTS,
    records_of,
)
from tests.support import REQUEST, reply

# Long enough that no layout here is refused for saving nothing.
FILLER = {"id": "filler", "text": "z" * 15_000}


def reason(rendered, records, **changes):
    request = REQUEST | {"records": [*records, FILLER]}
    return check_response(
        reply(rendered_context=rendered, **{"selected": ...} | changes), request
    ).reason


def gibberish(seed, words):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(words))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_lawful_layout_is_never_foreign(layout):
    for texts, count in product(TEXTS.values(), (1, 3)):
        records = records_of(texts)
        rendered = "#" + LAYOUTS[layout](records[:count])
        named = [{"record_id": record["id"]} for record in records[:count]]
        assert reason(rendered, records) == reason(rendered, records, selected=named) == "selected"


@pytest.mark.parametrize("escaped", [True, False])
@pytest.mark.parametrize("table", TABLES)
def test_json_as_a_table_is_never_foreign(table, escaped):
    records = [{"id": "rows", "text": json.dumps(ROWS, ensure_ascii=escaped)}]
    assert reason(TABLES[table](ROWS), records) == "selected"


@pytest.mark.parametrize("text", SOMEONE_ELSES.values(), ids=SOMEONE_ELSES)
def test_someone_elses_text_is_foreign_even_under_our_own_labels(text):
    entry = {"record_id": "doc-0", "excerpt": text}
    for texts, layout in product(TEXTS.values(), ("bare", "labelled", "xml", "one line")):
        records = records_of(texts)
        rendered = LAYOUTS[layout]([records[0] | {"text": text}])
        assert reason(rendered, records, selected=[entry]) == "foreign_text"
    assert reason(rendered, records, outcome="sanitized_fallback") == "withheld"


def test_a_short_text_and_a_text_of_markers_are_applied():
    records = records_of(ENGLISH)
    assert reason("Nothing here bears on the question.", records) == "selected"
    assert reason(MARKER * 9, records, outcome="blocked") == "screened"


def uuids(rng, number):
    return [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(number)]


PAGES = {
    "words": lambda rng: [gibberish(rng.random(), 8) for _ in range(60)],
    "small numbers": lambda rng: [str(rng.randrange(5000, 9999)) for _ in range(300)],
    "decimals": lambda rng: [f"{rng.uniform(500, 900):.4f}" for _ in range(300)],
    "uuids": lambda rng: uuids(rng, 100),
    "hashes": lambda rng: [rng.randbytes(16).hex() for _ in range(300)],
}


@pytest.mark.parametrize("gap", [" ", "\n", ", "])
@pytest.mark.parametrize("page", PAGES)
def test_a_page_that_shares_nothing_is_foreign_wherever_a_real_sentence_stands(page, gap):
    items, records = PAGES[page](random.Random(1)), records_of(ENGLISH)
    assert reason(gap.join(items), records) == "foreign_text"
    assert reason(gap.join(items[:20]), records) == "foreign_text"
    assert reason(gap.join(items), [{"text": json.dumps(items)}]) == "selected"
    for place in (0, len(items) // 2, len(items)):
        mixed = [*items[:place], ENGLISH[2], *items[place:]]
        assert reason(gap.join(mixed), records) == "foreign_text"


@pytest.mark.parametrize("seed", range(6))
def test_the_order_of_a_reply_does_not_change_the_verdict(seed):
    """Other text is added a word at a time, so each order has to turn foreign at the same word."""
    rng = random.Random(seed)
    texts = [*TEXTS[rng.choice(sorted(TEXTS))], json.dumps(CHINESE), html.escape(ENGLISH[1])]
    records = records_of(texts)
    entries = [
        {"record_id": record["id"], "excerpt": record["text"][rng.randrange(3) :][:200]}
        for record in rng.sample(records, rng.randint(1, 3))
    ]
    other, listed = gibberish(seed, 400).split(), rng.choice([entries, ...])

    def is_refused(count):
        blocks = [*(entry["excerpt"] for entry in entries), *other[:count]]
        rng.shuffle(blocks)
        return reason("\n".join(blocks), records, selected=listed) == "foreign_text"

    turn = bisect.bisect(range(400), False, key=is_refused)
    assert 0 < turn < 400
    assert [is_refused(count) for count in (turn - 1, turn) * 3] == [False, True] * 3


def test_a_tiny_excerpt_under_a_long_preamble():
    records = records_of(["Ledger of the harbour office.\nTotal due 418\nAudited in June. " * 9])
    assert reason(f"{PREAMBLE}\nTotal due 418", records) == "selected"
    entry = {"record_id": "doc-0", "excerpt": "due 418"}
    assert reason(f"{PREAMBLE}\n[doc-0] due 418", records, selected=[entry]) == "selected"
    assert reason(f"{PREAMBLE}\n[doc-0]", records, selected=[entry]) == "foreign_text"


def test_an_excerpt_under_the_wrong_id_is_still_the_callers_text():
    assert reason(ENGLISH[1], records_of(ENGLISH), selected=[{"record_id": "doc-0"}]) == "selected"


def test_a_screened_text_that_dwarfs_its_input_is_withheld():
    for padding in ("x" * 1_000_000, f"{REQUEST['records'][0]['text']} " * 20_000):
        body = reply(outcome="sanitized_fallback", rendered_context=padding)
        assert check_response(body, REQUEST).reason == "withheld"
        assert check_response(body, original="short").reason == "withheld"


def test_without_a_request_the_original_is_what_was_sent():
    original = "\n".join(ENGLISH)
    theirs = reply(rendered_context=SOMEONE_ELSES["english"])
    assert check_response(theirs, original=original).context == original
    assert check_response(reply(rendered_context=ENGLISH[0]), original=original).applied
    assert check_response(reply(rendered_context=ENGLISH[0]), original="a summary").applied


@settings(max_examples=30)
@given(st.data(), st.sampled_from(sorted(TEXTS)), st.sampled_from([" ", "\n", " ... ", "\n---\n"]))
def test_any_spans_of_the_records_are_never_foreign(data, script, gap):
    spans = []
    for text in data.draw(st.lists(st.sampled_from(TEXTS[script]), min_size=1, max_size=6)):
        start = data.draw(st.integers(0, max(0, len(text) - 45)))
        spans.append(" ".join(text[start : start + data.draw(st.integers(45, 200))].split()))
    assert reason("#" + gap.join(spans), records_of(TEXTS[script])) == "selected"


@given(st.text(), st.lists(st.text() | st.none() | st.dictionaries(st.text(), st.text())))
@settings(max_examples=10)
def test_any_text_can_be_judged(text, records):
    text += "\\ud800 \\u12 &#xFFFFFFFFF; &#" + "9" * 5000 + "; \ud800 " + gibberish(5, 20)
    assert reason(text, records) in ("selected", "foreign_text")
    assert reason(text, [*records, text]) == "selected"


WORDS = gibberish(6, 40).split()


def test_long_labels_of_the_callers_own_are_not_foreign():
    title, tag, prompt = gibberish(10, 20), gibberish(11, 20), gibberish(12, 20)
    record = {"text": gibberish(13, 200), "title": title, "attributes": {"topics": [tag]}}
    request = REQUEST | {"records": [record], "task": {"prompt": prompt}}
    for label in (title, tag, prompt):
        assert check_response(reply(rendered_context=f"{label}\n1234"), request).applied


@pytest.mark.parametrize("escaped", [True, False])
def test_cjk_is_found_in_json_and_across_wide_spaces(escaped):
    records = [{"text": json.dumps({"body": CHINESE}, ensure_ascii=escaped)}]
    assert reason("\n".join(CHINESE), records) == "selected"
    assert reason(CHINESE[1], [{"text": "\u3000".join(CHINESE[1])}]) == "selected"

    rows = [dict(zip(CHINESE[2], gibberish(n, 9).split(), strict=False)) for n in range(3)]
    records = [{"text": json.dumps(rows, ensure_ascii=escaped)}]
    assert reason(TABLES["single spaces"](rows), records) == "selected"


@pytest.mark.parametrize("gap", [" ", "\n"])
@pytest.mark.parametrize(
    "names",
    [gibberish(15, 20).split(), [f"{word} Ltd" for word in WORDS], list(CHINESE[2])],
    ids=["words", "companies", "chinese"],
)
def test_a_table_needs_neither_a_header_nor_borders(names, gap):
    rows = [{"name": name, "city": f"town{n}", "stock": n * 7} for n, name in enumerate(names)]
    rendered = gap.join(" ".join(map(str, row.values())) for row in rows)
    assert reason(rendered, [{"text": json.dumps(rows)}]) == "selected"


def test_an_id_and_a_score_beside_each_tiny_record_are_not_foreign():
    records = [{"text": word} for word in WORDS]
    names = uuids(random.Random(16), len(WORDS))
    lines = [f"[{names[n]}] (0.{n}7) {record['text']}" for n, record in enumerate(records)]
    assert reason("\n".join(lines), records) == "selected"


@pytest.mark.parametrize("excerpt", ["Gate 4.", "\u56db\u53f7\u95e8\u3002"])
def test_a_tiny_line_under_many_labels(excerpt):
    records = [{"text": f"Dogs stay on deck. {excerpt} Bikes are free."}]
    assert reason(f"### {PREAMBLE}\n{excerpt}\n[1 record omitted]", records) == "selected"


@pytest.mark.parametrize("excerpt", ["418", "due 418", "yes", "db_functions"])
@pytest.mark.parametrize("layout", ["xml", "json", "labelled"])
def test_a_word_or_two_under_long_labels(layout, excerpt):
    records = records_of(["Total due 418 euros.\nyes\ndb_functions\nAudited in June."])
    rendered = f"{PREAMBLE}\n" + LAYOUTS[layout]([records[0] | {"text": excerpt}])
    entry = {"record_id": "doc-0", "excerpt": excerpt}
    assert reason(rendered, records, selected=[entry]) == "selected"


def test_tiny_records_can_be_run_together_in_any_order():
    assert reason(" ".join(reversed(WORDS)), [{"text": word} for word in WORDS]) == "selected"


def test_a_word_in_common_does_not_excuse_other_text():
    records = [{"text": "Each patient has 1 bed in the ward, and a contact."}]
    assert reason(f"[1] {SOMEONE_ELSES['json']} {PREAMBLE}", records) == "foreign_text"


@pytest.mark.parametrize("text", [*SOMEONE_ELSES.values(), "Penguins waddle home.", ENGLISH[2]])
def test_check_agrees_with_the_client(command, tmp_path, text):
    request = REQUEST | {"records": [*records_of(ENGLISH), FILLER]}
    body = reply(rendered_context=text, selected=...)
    (log := tmp_path / "calls.jsonl").write_text(json.dumps({"request": request, "response": body}))
    is_refused = check_response(body, request).reason == "foreign_text"
    assert ("FAILED render/from-the-input" in command("check", log).out) == is_refused


def test_a_small_table_under_a_long_preamble():
    rows = [{"part": "bolt", "stock": 4}]
    for table in TABLES.values():
        assert reason(f"{PREAMBLE}\n{table(rows)}", [{"text": json.dumps(rows)}]) == "selected"
