"""The vendor's published estimate of tokens, which is what a call is metered by."""

import re
from itertools import islice

from needlepath_contract._contract.schema import Json

_TOKEN = re.compile(r"\w+|[^\w\s]")
# Turns each character of a word into "a", each space into " ", and each mark into ".".
_KINDS = bytes(
    ord("a" if re.match(r"\w", char) else " " if char.isspace() else ".")
    for char in map(chr, range(256))
)
_LONGEST_WORD = 40


def estimate_tokens(text: str) -> int:
    """The size of `text` in tokens, by the vendor's published estimate.

    That is its number of words and punctuation marks, or a quarter of its characters if that is
    more. A call is metered at the sum of this over its prompts, record texts and titles.
    """
    return max(count_words_and_marks(text), len(text) // 4, 1) if text else 0


def count_words_and_marks(text: str) -> int:
    if not text.isascii():
        return _TOKEN.subn("", text)[1]
    # The same count, several times as fast: each mark, and each letter that ends a word.
    kinds = text.encode().translate(_KINDS)
    return kinds.count(b".") + kinds.count(b"a ") + kinds.count(b"a.") + kinds.endswith(b"a")


def most_characters(tokens: int) -> int:
    """The greatest length of a text that is estimated at `tokens`."""
    return tokens * 4 + 3


def fits(text: str, tokens: int) -> bool:
    return len(text) <= most_characters(tokens) and count_words_and_marks(text) <= tokens


def start_of(text: str, tokens: int) -> str:
    """As much of `text` as fits in `tokens`. It ends between words, so 4180 is never cut to 41."""
    if fits(text, tokens):
        return text
    start = text[: most_characters(tokens)]
    first_over = next(islice(_TOKEN.finditer(start), tokens, None), None)
    end = first_over.start() if first_over else len(start)
    backwards = range(end, max(0, end - _LONGEST_WORD), -1)
    return text[: next((place for place in backwards if text[place].isspace()), end)]


def estimate_request_tokens(request: Json) -> int:
    """What `usage.input_tokens` should be for a valid select request."""
    task = request.get("task", {})
    texts = [task.get("prompt"), *(task.get("recent_prompts") or []), request.get("text")]
    for record in request.get("records") or []:
        texts += [record.get("text"), record.get("title")]
    return sum(estimate_tokens(text) for text in texts if text)
