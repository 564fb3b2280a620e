"""What the bot did in a turn, collected for its commit."""

import json
from collections.abc import Mapping
from typing import Any


def _dump(value: Any) -> Any:
    """The model libraries return pydantic objects, and send them back like this."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be recorded; pass dicts or pydantic models")


def as_json(value: Any) -> Any:
    """A copy that later changes to `value` do not reach."""
    return json.loads(json.dumps(value, default=_dump))


def _is_answer(message: dict[str, Any], text: str) -> bool:
    """Whether this is the model's message that `text` was taken from, and is not posted yet."""
    if message.get("role") != "assistant" or "messageId" in message:
        return False
    content = message.get("content")
    if isinstance(content, list):
        parts = [part for part in content if isinstance(part, dict)]
        texts = [part["text"] for part in parts if part.get("type") in ("text", "output_text")]
        content = "".join(texts)
    return isinstance(content, str) and content.strip() == text.strip()


class Draft:
    def __init__(self) -> None:
        self.turns: list[dict[str, Any]] = []
        self._texts: dict[str, str] = {}
        self._seen: list[str] = []

    def add(self, given: Any) -> None:
        message = as_json(given)
        if not isinstance(message, dict):
            raise TypeError("add() takes each message as an argument; for a list, write add(*list)")
        if "stop_reason" in message:
            # Anthropic's whole response has fields that its API refuses in a request.
            message = {"role": message["role"], "content": message["content"]}
        self.turns.append(message)

    def post(self, message_id: str, text: str) -> None:
        # A post that was edited stands once, with its last text.
        self.turns = [turn for turn in self.turns if turn.get("messageId") != message_id]
        self._texts[message_id] = text
        if self.turns and _is_answer(self.turns[-1], text):
            self.turns[-1]["messageId"] = message_id
        else:
            self.turns.append({"role": "assistant", "content": text, "messageId": message_id})

    def see(self, message_id: str) -> None:
        self._seen.append(message_id)

    @property
    def seen(self) -> list[str]:
        """A placeholder that was edited into the answer is a post, so it is left out."""
        return [message_id for message_id in self._seen if message_id not in self._texts]

    @property
    def posts(self) -> list[dict[str, Any]]:
        return [
            {"role": "assistant", "content": text, "messageId": message_id}
            for message_id, text in self._texts.items()
        ]

    def through_last_post(self) -> list[dict[str, Any]]:
        """What came after it may be an answer that nobody got, or a call without its result."""
        ends = [index + 1 for index, turn in enumerate(self.turns) if "messageId" in turn]
        return self.turns[: max(ends, default=0)]
