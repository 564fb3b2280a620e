"""What a model was given, read from each API's request into one form."""

import json
from base64 import b64decode
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Part:
    """`value` is the text, the picture's bytes, the tool's name or result, or the thought's id."""

    kind: Literal["user", "assistant", "picture", "call", "result", "thought"]
    value: str | bytes
    call_id: str | None = None


@dataclass
class Prompt:
    parts: list[Part]
    tools: list[str]
    # What the request says about caching: Claude's `cache_control`, or OpenAI's key.
    caching: dict | str | None = None

    def of_kind(self, *kinds):
        return [part for part in self.parts if part.kind in kinds]

    def sides(self, text):
        """Who says `text`: "user" or "assistant", once for each time that it is said."""
        said = self.of_kind("user", "assistant")
        return [part.kind for part in said for _ in range(part.value.count(text))]

    def in_order(self, *texts):
        whole = "\n".join(part.value for part in self.of_kind("user", "assistant"))
        places = [whole.find(text) for text in texts]
        return min(places) >= 0 and places == sorted(places)


def from_anthropic(request):
    parts = []
    for message in request["messages"]:
        for block in blocks_of(message["content"]):
            match block["type"]:
                case "text":
                    parts.append(Part(message["role"], block["text"]))
                case "thinking":
                    parts.append(Part("thought", block["signature"]))
                case "image":
                    parts.append(Part("picture", b64decode(block["source"]["data"])))
                case "tool_use":
                    parts.append(Part("call", block["name"], block["id"]))
                case "tool_result":
                    parts.append(Part("result", text_of(block["content"]), block["tool_use_id"]))
                case other:
                    raise ValueError(f"unknown block type {other}")
    return Prompt(parts, tool_names(request), request.get("cache_control"))


def from_chat_completions(request):
    parts = []
    for message in request["messages"]:
        if message["role"] == "tool":
            parts.append(Part("result", text_of(message["content"]), message["tool_call_id"]))
            continue
        for block in blocks_of(message.get("content") or []):
            if block["type"] == "image_url":
                parts.append(picture_at(block["image_url"]["url"]))
            else:
                parts.append(Part(message["role"], block["text"]))
        for call in message.get("tool_calls") or []:
            json.loads(call["function"]["arguments"])
            parts.append(Part("call", call["function"]["name"], call["id"]))
    return Prompt(parts, [tool["function"]["name"] for tool in request.get("tools", [])])


def from_responses(request):
    parts = []
    for item in request["input"]:
        match item.get("type", "message"):
            case "reasoning":
                parts.append(Part("thought", item["id"]))
            case "function_call":
                parts.append(Part("call", item["name"], item["call_id"]))
            case "function_call_output":
                parts.append(Part("result", text_of(item["output"]), item["call_id"]))
            case "message":
                for block in blocks_of(item["content"]):
                    if block["type"] == "input_image":
                        parts.append(picture_at(block["image_url"]))
                    else:
                        parts.append(Part(item["role"], block["text"]))
            case other:
                raise ValueError(f"unknown item type {other}")
    return Prompt(parts, tool_names(request), request.get("prompt_cache_key"))


def tool_names(request):
    return [tool["name"] for tool in request.get("tools", [])]


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(content):
    return "".join(block["text"] for block in blocks_of(content))


def picture_at(data_url):
    return Part("picture", b64decode(data_url.partition(";base64,")[2]))
