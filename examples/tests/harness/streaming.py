"""A reply of Anthropic's Messages API, as the server-sent events that stream it."""

import json


def events_of(message):
    events = [{"type": "message_start", "message": message | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(message["content"]):
        start, deltas = in_pieces(block)
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
    events += [{"type": "message_delta"} | ending, {"type": "message_stop"}]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def in_pieces(block):
    """The block as it starts, and the deltas that complete it."""
    match block:
        case {"type": "thinking", "thinking": thinking, "signature": signature}:
            return block | {"thinking": "", "signature": ""}, [
                {"type": "thinking_delta", "thinking": thinking},
                {"type": "signature_delta", "signature": signature},
            ]
        case {"type": "text", "text": text}:
            return block | {"text": ""}, [{"type": "text_delta", "text": each} for each in text]
        case _:
            arguments = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            return block | {"input": {}}, [arguments]
