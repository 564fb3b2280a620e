"""The stand-in for a language model."""

from typing import Literal, TypedDict


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: str


def complete(history: list[Message], prompt: str) -> str:
    """Replace this with a call to your model."""
    quoted = prompt.count("<message ")
    return f"Earlier turns: {len(history) // 2}. Messages I have just caught up on: {quoted}."
