"""Reads and rewrites a model's messages, in any of the four formats."""

import json
from collections.abc import Mapping
from typing import Any

Message = dict[str, Any]


def _dump(value: Any) -> Any:
    """Dumps a pydantic object as the model libraries do when they put one in a request."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be recorded; pass dicts or pydantic models")


def as_json(value: Any) -> Any:
    """A copy that later changes to `value` do not reach."""
    return json.loads(json.dumps(value, default=_dump))


def read_message(given: Any) -> Message:
    message = as_json(given)
    if not isinstance(message, dict):
        raise TypeError("add() takes each message as an argument; for a list, write add(*list)")
    if "stop_reason" in message:
        # Anthropic's whole response has fields that its API refuses in a request.
        return {"role": message["role"], "content": message["content"]}
    return message


def post_turn(message_id: str, text: str) -> Message:
    return {"role": "assistant", "content": text, "messageId": message_id}


def _parts(message: Message) -> list[dict[str, Any]]:
    content = message.get("content")
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def _is_text(part: dict[str, Any]) -> bool:
    return part.get("type") in ("text", "output_text")


def _is_call_for_the_bot(part: dict[str, Any]) -> bool:
    return part.get("type") in ("tool_use", "tool-call") and not part.get("providerExecuted")


def text_in(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in _parts(message) if _is_text(part))


def is_answer(message: Message) -> bool:
    """Whether this is an assistant's message with text, no tool call to run and no post's id."""
    has_call = message.get("tool_calls") or any(map(_is_call_for_the_bot, _parts(message)))
    is_unposted = message.get("role") == "assistant" and "messageId" not in message
    return is_unposted and not has_call and bool(text_in(message).strip())


def with_text(answer: Message, text: str) -> Message:
    """The answer with the posted text instead of its own. Other parts, such as reasoning, stay."""
    if text_in(answer).strip() == text.strip():
        return answer
    parts = _parts(answer)
    if not parts:
        return answer | {"content": text}
    reworded = next(filter(_is_text, parts)) | {"text": text}
    return answer | {"content": [*(part for part in parts if not _is_text(part)), reworded]}
