"""A step for a `Peer` that answers "Done." as OpenAI and Anthropic would."""

import json

import httpx

from tests.support import http

CHAT_REPLY = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 1,
    "model": "gpt-4o",
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Done."}}
    ],
}
MESSAGES_REPLY = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-4-5",
    "content": [{"type": "text", "text": "Done."}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 1, "output_tokens": 1},
}
RESPONSES_REPLY = {
    "id": "resp_1",
    "object": "response",
    "created_at": 1,
    "model": "gpt-4o",
    "status": "completed",
    "output": [
        {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
        }
    ],
}
CHAT_CHUNK = {"index": 0, "finish_reason": "stop", "delta": {"content": "Done."}}

# For each route, the whole reply and the events of a streamed one.
REPLIES = {
    "/v1/chat/completions": (
        CHAT_REPLY,
        [CHAT_REPLY | {"object": "chat.completion.chunk", "choices": [CHAT_CHUNK]}],
    ),
    "/v1/messages": (
        MESSAGES_REPLY,
        [{"type": "message_start", "message": MESSAGES_REPLY}, {"type": "message_stop"}],
    ),
    "/v1/responses": (
        RESPONSES_REPLY,
        [{"type": "response.completed", "sequence_number": 0, "response": RESPONSES_REPLY}],
    ),
}


def provide(seen):
    if seen.line.startswith("GET"):  # The proxy asks for a list of models.
        return http(404)
    whole, events = REPLIES[httpx.URL(seen.line.split()[1]).path]
    if not seen.json.get("stream"):
        return http(200, whole)
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return http(200, stream.encode(), content_type="text/event-stream")
