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
    note = ELEMENT.sub("", text).strip()
    lines = [Line("note", note)] if note else []
    for tag, body in ELEMENT.findall(text):
        attributes = dict(ATTRIBUTE.findall(tag))
        lines.append(Line("user", body, attributes.get("author", ""), attributes["author-id"]))
    return lines
