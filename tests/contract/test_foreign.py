"""Text that was never sent is refused, and no lawful layout is."""

import json
import random
import string
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlepath_contract import check_response
from needlepath_contract._contract import phrases
from needlepath_contract._contract.foreign import is_foreign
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
FILLER = {"id": "filler", "text": "Zzz qqq. " * 2000}


def reason(rendered, records, **changes):
    request = REQUEST | {"records": [*records, FILLER]}
    return check_response(
        reply(rendered_context=rendered, **{"selected": ...} | changes), request
    ).reason


def gibberish(seed, words):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(words))


@pytest.mark.parametrize("script", TEXTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_lawful_layout_is_never_foreign(layout, script):
    records = records_of(TEXTS[script])
    for count in (1, 2, 3):
        rendered = "#" + LAYOUTS[layout](records[:count])
        named = [{"record_id": record["id"]} for record in records[:count]]
        assert reason(rendered, records) == reason(rendered, records, selected=named) == "selected"


@pytest.mark.parametrize("escaped", [True, False])
@pytest.mark.parametrize("table", TABLES)
def test_json_as_a_table_is_never_foreign(table, escaped):
    records = [{"id": "rows", "text": json.dumps(ROWS, ensure_ascii=escaped)}]
    assert reason(TABLES[table](ROWS), records) == "selected"


@pytest.mark.parametrize("script", TEXTS)
@pytest.mark.parametrize("text", SOMEONE_ELSES)
def test_someone_elses_text_is_foreign_even_under_our_own_labels(text, script):
    records = records_of(TEXTS[script])
    theirs = records[0] | {"text": SOMEONE_ELSES[text]}
    entry = {"record_id": theirs["id"], "excerpt": theirs["text"]}
    for layout in ("bare", "labelled", "xml", "one line"):
        rendered = LAYOUTS[layout]([theirs])
        assert reason(rendered, records) == "foreign_text"
        assert reason(rendered, records, selected=[entry]) == "foreign_text"
        assert reason(rendered, records, outcome="sanitized_fallback") == "withheld"


def test_where_a_text_becomes_long_enough_to_judge():
    records = records_of(ENGLISH)
    assert reason(gibberish(1, 14), records) == "selected"
    assert reason(gibberish(1, 15), records) == "foreign_text"
    assert reason(MARKER * 9, records, outcome="blocked") == "screened"


@pytest.mark.parametrize("order", [1, -1])
def test_a_real_sentence_does_not_carry_a_page_of_other_text(order):
    records = records_of(ENGLISH)
    assert reason("\n".join([ENGLISH[2], gibberish(2, 50)][::order]), records) == "selected"
    assert reason("\n".join([ENGLISH[2], gibberish(2, 51)][::order]), records) == "foreign_text"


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


def test_the_number_of_lookups_does_not_grow_with_the_reply(monkeypatch):
    lookups, real = [], phrases.Source.__contains__
    monkeypatch.setattr(
        phrases.Source, "__contains__", lambda *args: lookups.append(1) or real(*args)
    )
    assert is_foreign(gibberish(3, 100_000).replace("a", ",\n"), {"text": gibberish(4, 100_000)})
    assert 0 < len(lookups) <= 128


@given(st.data(), st.sampled_from(sorted(TEXTS)), st.sampled_from([" ", "\n", " ... ", "\n---\n"]))
def test_any_spans_of_the_records_are_never_foreign(data, script, gap):
    spans = []
    for text in data.draw(st.lists(st.sampled_from(TEXTS[script]), min_size=1, max_size=6)):
        start = data.draw(st.integers(0, max(0, len(text) - 45)))
        spans.append(" ".join(text[start : start + data.draw(st.integers(45, 200))].split()))
    assert not is_foreign(gap.join(spans), {"records": records_of(TEXTS[script])})


@given(st.text(), st.lists(st.text() | st.none() | st.dictionaries(st.text(), st.text())))
def test_any_text_can_be_judged(rendered, records):
    text = rendered + "\\ud800 \\u12 &#xFFFFFFFFF; &#" + "9" * 5000 + "; \ud800"
    assert phrases.unescape(text).count("9") >= 5000
    assert isinstance(is_foreign(text[:1900] + gibberish(5, 9), {"records": records}), bool)
    assert not is_foreign(rendered, {"records": [*records, rendered]})


WORDS = gibberish(6, 40).split()
LEDGER = [{"id": "a", "text": " ".join(WORDS)}]


def beside(unknown_words, own):
    """The caller's phrases and unknown ones on one line, with the unknown ones in the middle."""
    return f"{own[0]}; {gibberish(7, unknown_words)}; " + "; ".join(own[1:])


@pytest.mark.parametrize(
    ("rendered", "expected"),
    [
        # One phrase of the caller's vouches for a preamble only if it is long enough to tell.
        (beside(30, [" ".join(WORDS[:4])[:25]]), "selected"),
        (beside(30, [" ".join(WORDS[:4])[:24]]), "foreign_text"),
        # Single words do if they are a third of the text.
        (beside(20, WORDS[::4]), "selected"),
        (beside(21, WORDS[::4]), "foreign_text"),
        # Numbers say nothing, and nine unknown words could be labels.
        (beside(9, list("123456")), "selected"),
        (beside(10, list("123456")), "foreign_text"),
        # A line needs three words, and a header two keys.
        (f"{gibberish(7, 30)}\n{WORDS[0]} {WORDS[1]} {WORDS[2]}", "selected"),
        (f"{gibberish(7, 30)}\n{WORDS[0]} {WORDS[1]}", "foreign_text"),
    ],
    ids=range(8),
)
def test_how_much_of_the_callers_text_is_enough(rendered, expected):
    assert reason(rendered, LEDGER) == expected


def test_a_long_preamble_is_lawful_while_the_callers_text_outweighs_it():
    words = gibberish(8, 400).split()
    lines = [words[start : start + 5] for start in range(0, 400, 10)]
    own = [" ".join(line).upper() for line in lines]
    records = [{"text": " ".join(words)}]
    assert reason("\n".join([gibberish(9, 60), *own[:12]]), records) == "selected"
    assert reason("\n".join([gibberish(9, 60), *own[:11]]), records) == "foreign_text"


def test_long_labels_of_the_callers_own_are_not_foreign():
    title, tag, prompt = gibberish(10, 20), gibberish(11, 20), gibberish(12, 20)
    record = {"text": gibberish(13, 200), "title": title, "attributes": {"topics": [tag]}}
    request = {"records": [record], "task": {"prompt": prompt}}
    assert not any(is_foreign(f"{label}\n1234", request) for label in (title, tag, prompt))


@pytest.mark.parametrize("escaped", [True, False])
def test_cjk_is_found_in_json_and_across_wide_spaces(escaped):
    records = [{"text": json.dumps({"body": CHINESE}, ensure_ascii=escaped)}]
    assert reason("\n".join(CHINESE), records) == "selected"
    assert reason(CHINESE[1], [{"text": "\u3000".join(CHINESE[1])}]) == "selected"

    rows = [dict(zip(CHINESE[2], gibberish(n, 9).split(), strict=False)) for n in range(3)]
    records = [{"text": json.dumps(rows, ensure_ascii=escaped)}]
    assert reason(TABLES["single spaces"](rows), records) == "selected"
    assert reason(f"{CHINESE[2][0]}\n{gibberish(20, 30)}", records) == "foreign_text"


def test_a_record_or_a_line_without_words_vouches_for_nothing():
    records = [{"text": "--- 1 2 3 ---"}, {"text": "..."}, {"text": "x " * 200}]
    assert reason(f"{gibberish(14, 20)}\n1 2 3 ", records[1:]) == "foreign_text"
    assert reason(f"{gibberish(14, 20)}\n1 2 3", [{"text": "0 1 2 3 4"}]) == "foreign_text"


def test_a_usual_reply_is_settled_in_the_records_that_it_names(monkeypatch):
    class Unread(dict):
        def get(self, *arguments):
            raise AssertionError("a record that was not selected was read")

    records = records_of(ENGLISH)
    request = {"records": [*records, Unread()]}
    assert not is_foreign(LAYOUTS["upper case"](records), request, records)
    monkeypatch.setattr(phrases, "skeleton", None)  # Nor is a plain layout taken apart.
    for layout in ("bare", "labelled", "xml"):
        assert not is_foreign(LAYOUTS[layout](records), request, records)


@pytest.mark.parametrize("gap", [" ", "\n"])
@pytest.mark.parametrize(
    "names",
    [gibberish(15, 20).split(), [f"{word} Ltd" for word in WORDS], list(phrases.terms(CHINESE[2]))],
    ids=["words", "companies", "chinese"],
)
def test_a_table_needs_neither_a_header_nor_borders(names, gap):
    rows = [{"name": name, "city": f"town{n}", "stock": n * 7} for n, name in enumerate(names)]
    rendered = gap.join(" ".join(map(str, row.values())) for row in rows)
    assert reason(rendered, [{"text": json.dumps(rows)}]) == "selected"


def test_ids_that_the_server_makes_up_are_not_words():
    rng = random.Random(16)
    records = [{"text": f"{word} costs {n}"} for n, word in enumerate(WORDS)]
    lines = [f"[{uuid.UUID(int=rng.getrandbits(128))}] {record['text']}" for record in records]
    assert reason("\n".join(lines), records) == "selected"


@pytest.mark.parametrize("excerpt", ["Gate 4.", "\u56db\u53f7\u95e8\u3002"])
def test_a_tiny_line_under_many_labels(excerpt):
    records = [{"text": f"Dogs stay on deck. {excerpt} Bikes are free."}]
    assert reason(f"### {PREAMBLE}\n{excerpt}\n[1 record omitted]", records) == "selected"


def test_a_table_of_someone_elses_numbers_is_foreign():
    rng = random.Random(17)
    rows = [[rng.randrange(10**15, 10**16), rng.randrange(10**6, 10**7)] for _ in range(20)]
    rendered = "\n".join(f"{card},{code}" for card, code in rows)
    assert reason(rendered, records_of(ENGLISH)) == "foreign_text"
    assert reason(rendered, [{"text": json.dumps(rows)}]) == "selected"
