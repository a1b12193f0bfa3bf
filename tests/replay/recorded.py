"""Made-up runs, which can be written in each message format."""

import json
from typing import NamedTuple


class Turn(NamedTuple):
    """What the model says, and the arguments and the result of each of its tool calls."""

    text: str = ""
    calls: tuple = ()


def call(arguments, result="Done."):
    return Turn(calls=[(arguments, result)])


def _numbered(number, turn):
    return [(f"call_{number}_{index}", *each) for index, each in enumerate(turn.calls)]


def chat(system, prompt, turns):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    for number, turn in enumerate(turns):
        reply = {"role": "assistant", "content": turn.text or None}
        messages.append(reply)
        for call_id, arguments, result in _numbered(number, turn):
            function = {"name": "act", "arguments": json.dumps(arguments, separators=(",", ":"))}
            reply.setdefault("tool_calls", []).append({"id": call_id, "function": function})
            messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return {"messages": messages}


def anthropic(system, prompt, turns):
    messages = [{"role": "user", "content": [{"type": "text", "text": prompt}]}]
    for number, turn in enumerate(turns):
        blocks = [{"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}]
        blocks += [{"type": "text", "text": turn.text}] if turn.text else []
        results = []
        for call_id, arguments, result in _numbered(number, turn):
            blocks.append({"type": "tool_use", "id": call_id, "name": "act", "input": arguments})
            content = [{"type": "text", "text": result}]
            results.append({"type": "tool_result", "tool_use_id": call_id, "content": content})
        messages.append({"role": "assistant", "content": blocks})
        messages += [{"role": "user", "content": results}] if results else []
    return {"system": [{"type": "text", "text": system}], "messages": messages}


def responses(system, prompt, turns):
    items = [{"role": "user", "content": [{"type": "input_text", "text": prompt}]}]
    for number, turn in enumerate(turns):
        items.append({"type": "reasoning", "id": f"rs_{number}", "summary": []})
        if turn.text:
            content = [{"type": "output_text", "text": turn.text}]
            items.append({"type": "message", "role": "assistant", "content": content})
        calls = _numbered(number, turn)
        for call_id, arguments, _ in calls:
            fields = {"call_id": call_id, "name": "act", "arguments": json.dumps(arguments)}
            items.append({"type": "function_call", **fields})
        for call_id, _, result in calls:
            items.append({"type": "function_call_output", "call_id": call_id, "output": result})
    return {"instructions": system, "messages": items}


def run(*turns, prompt="Refund the kettle.", form=chat, **fields):
    return form("You handle returns.", prompt, turns) | fields


def listing(first=41000):
    """About 1,000 tokens. The kettle is in the middle, where the start and the end miss it."""
    lines = [f"Order ORD-{first + number} is a chair, in stock" for number in range(1, 120)]
    lines.insert(60, "Order ORD-77215 is the kettle, bought in spring")
    return "\n".join(lines)


def refund(first=41000, **options):
    """A run with one large result, from which the model takes one value."""
    turns = call({"list": "all"}, listing(first)), call({"order": "ORD-77215"}), Turn("Refunded.")
    return run(*turns, **options)
