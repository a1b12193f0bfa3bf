"""Seeded records, and replies that fit them."""

import json
import random

LABEL = "np-2026-10-r8"
TASK = "What is the total of invoice A-1002?"
_WORDS = (
    "the invoice total was sent to a customer in March and nobody has paid it since our ledger"
    " shows every order with its tax shipping discount refund status owner region and currency"
)


def prose(rng, size):
    words, lines = _WORDS.split(), []
    while size > 0:
        lines.append(" ".join(rng.choices(words, k=12)).capitalize() + ".")
        size -= len(lines[-1]) + 1
    text = "\n".join(lines)
    return text[: len(text) + size]


def cjk(rng, size):
    return "".join(chr(rng.randrange(0x4E00, 0x5A00)) for _ in range(size // 3))


def tool_output(rng, size):
    rows = [{"id": rng.randrange(10**6), "status": "open", "tags": ["a"]}] * (size // 62 + 1)
    return json.dumps(rows)


def records(count, size, style=prose):
    """`count` records that take about `size` bytes in all."""
    rng = random.Random(count)
    return [
        {
            "text": style(rng, max(size // count - 75, 12)),
            "id": f"doc-{n}",
            "kind": "tool_result",
            "title": f"Result {n}",
        }
        for n in range(count)
    ]


def request(sent, request_id="ECHO"):
    budget = {"max_context_tokens": 4000, "operating_point": LABEL}
    return {"records": sent, "request_id": request_id, "task": {"prompt": TASK}, "budget": budget}


def reply(sent, request_id="ECHO", text_ids=False, most=40, characters=200):
    """A selection of a quarter of the records, up to `most`."""
    selected = [
        {
            "record_id": f"sha256:{n:016x}" if text_ids else record["id"],
            "kind": record["kind"],
            "title": record["title"],
            "source": None,
            "score": 1 / (n + 1),
            "reason": "lexical_match",
            "excerpt": record["text"][:characters],
            "excerpt_format": "plain",
            "selected_tokens": 50,
        }
        for n, record in enumerate(sent[::4][:most])
    ]
    after = min(50 * len(selected), 4000)
    return {
        "request_id": request_id,
        "rendered_context": "\n\n".join(item["excerpt"] for item in selected),
        "tokens_before": after * 10,
        "tokens_after": after,
        "tokens_saved": after * 9,
        "records_available": len(sent),
        "records_selected": len(selected),
        "fallback_used": False,
        "outcome": "engaged",
        "engine_latency_ms": 3.5,
        "policy_version": LABEL,
        "selected": selected,
        "selection_error": None,
        "budget_tokens": 4000,
        "attempted_budget_tokens": [],
        "reduction_ratio": 0.9,
        "safety": None,
        "gate": {"engaged": True, "reason": "engage:needle"},
        "format_metrics": {},
        "usage": {"input_tokens": after * 10 + 30},
    }
