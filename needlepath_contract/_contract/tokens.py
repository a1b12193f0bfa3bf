"""The vendor's published estimate of tokens, which is what a call is metered by."""

import re

from needlepath_contract._contract.schema import Json

_TOKEN = re.compile(r"\w+|[^\w\s]")


def estimate_tokens(text: str) -> int:
    """The size of `text` in tokens, by the vendor's published estimate.

    That is its number of words and punctuation marks, or a quarter of its characters if that is
    more. A call is metered at the sum of this over its prompts, record texts and titles.
    """
    if not text:
        return 0
    _, words_and_marks = _TOKEN.subn("", text)
    return max(words_and_marks, len(text) // 4, 1)


def estimate_request_tokens(request: Json) -> int:
    """What `usage.input_tokens` should be for a valid select request."""
    task = request.get("task", {})
    texts = [task.get("prompt"), *task.get("recent_prompts", []), request.get("text")]
    for record in request.get("records", []):
        texts += [record.get("text"), record.get("title")]
    return sum(estimate_tokens(text) for text in texts if text)
