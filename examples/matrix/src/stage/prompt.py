"""What the model was given, read from a Chat Completions request."""

import re
from dataclasses import dataclass
from typing import Any, Literal

ELEMENT = re.compile(r"<message ([^>]*)>(.*?)</message>", re.DOTALL)
ATTRIBUTE = re.compile(r'([\w-]+)="([^"]*)"')


@dataclass(frozen=True)
class Line:
    """A `note` is text on the user's side that is nobody's message, such as a warning."""

    kind: Literal["user", "assistant", "note", "call", "result"]
    text: str
    author: str = ""
    author_id: str = ""


def read_lines(messages: list[dict[str, Any]]) -> list[Line]:
    lines = []
    for message in messages:
        content = message.get("content") or []
        for text in [content] if isinstance(content, str) else [b.get("text", "") for b in content]:
            if message["role"] == "user":
                lines += user_lines(text)
            else:
                lines.append(Line("result" if message["role"] == "tool" else "assistant", text))
        lines += [Line("call", call["function"]["name"]) for call in message.get("tool_calls", [])]
    return lines


def user_lines(text: str) -> list[Line]:
    """One text may hold several messages, with notes between them."""
    lines, end = [], 0
    for element in ELEMENT.finditer(text):
        tag, body = element.groups()
        attributes = dict(ATTRIBUTE.findall(tag))
        lines += notes_in(text[end : element.start()])
        lines.append(Line("user", body, attributes.get("author", ""), attributes["author-id"]))
        end = element.end()
    return lines + notes_in(text[end:])


def notes_in(text: str) -> list[Line]:
    return [Line("note", line.strip()) for line in text.splitlines() if line.strip()]
