"""What each provider's API refuses at run time, beyond what its library's types say.

The rules come from the providers' documentation and from reports of their errors, not from
threadmend's code. No live API has confirmed them. Only the standard library is used, so that the
examples' stand-in models can import this file too.

    objections("openai", messages)              # [] if the API would take them

    thinking = Thinking(system, tools)          # of the request at hand
    objections("anthropic", messages, thinking=thinking)
    reply = [thinking.sign(messages, "Let me see."), {"type": "text", "text": "Hello."}]
"""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

Json = dict[str, Any]

MIB = 1024 * 1024
MAX_CACHE_MARKS = 4
# Claude takes smaller pictures in a request that has many.
MANY_PICTURES, MAX_SIDE, MAX_SIDE_AMONG_MANY = 20, 8000, 2000

# The SDKs' parse() and stream() add these to a reply, and the APIs do not take them back.
SDK_ONLY_FIELDS = ("parsed", "parsed_arguments", "parsed_output", "__json_buf")

# What each format calls a kind of part.
TEXTS = ("text", "input_text", "output_text")
CALLS = ("tool_use", "function", "function_call", "tool-call")
RESULTS = ("tool_result", "function_call_output", "tool-result")
THOUGHTS = ("thinking", "redacted_thinking")


@dataclass(frozen=True)
class Limits:
    request_bytes: int
    pictures: int
    picture_base64_bytes: int
    tool_id: str


CLAUDE = Limits(32_000_000, 100, 5 * MIB, r"[A-Za-z0-9_-]+")
LIMITS = {
    "anthropic": CLAUDE,
    "openai": Limits(50_000_000, 500, 20 * MIB, r".{1,40}"),
    "openai-responses": Limits(50_000_000, 500, 20 * MIB, r".{1,64}"),
    # The AI SDK passes a conversation on to any provider, so the strictest limit holds.
    "ai-sdk": Limits(32_000_000, 100, 5 * MIB, r"[A-Za-z0-9_-]{1,40}"),
}


@dataclass(frozen=True)
class Part:
    """A text, picture, call, result or the like, with the place and role of its message."""

    index: int
    role: str
    kind: str
    fields: Json

    @property
    def tool_id(self) -> str:
        keys = ("tool_use_id", "tool_call_id", "call_id", "toolCallId", "id")
        return str(next((self.fields[key] for key in keys if key in self.fields), ""))


@dataclass(frozen=True)
class Picture:
    role: str
    media_type: str
    base64: str


@dataclass(frozen=True)
class Thinking:
    """Signs and verifies as Claude does: a block holds only behind the prefix that it was made for.

    The prefix is the request's `system` and `tools`, and every block before this one. Cache marks
    and older thinking are not part of it, because a caller may move the one and drop the other.
    """

    system: Any = None
    tools: Any = None

    def sign(self, conversation: list[Any], thought: str) -> Json:
        """Gives the thinking block that starts the reply to `conversation`."""
        signature = self._signature(parts(conversation), thought)
        return {"type": "thinking", "thinking": thought, "signature": signature}

    def verify(self, conversation: list[Any]) -> list[str]:
        found = parts(conversation)
        return [
            f"message {part.index}: a thinking block's signature does not fit what is before it"
            for place, part in enumerate(found)
            if part.kind == "thinking"
            and part.fields.get("signature")
            != self._signature(found[:place], part.fields.get("thinking", ""))
        ]

    def _signature(self, before: list[Part], thought: str) -> str:
        blocks = [[part.role, part.fields] for part in before if part.kind not in THOUGHTS]
        signed = _essence([_blocks(self.system), self.tools or [], blocks, thought])
        digest = hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).digest()
        return base64.b64encode(digest).decode()


def objections(
    format: str, conversation: list[Any], *, thinking: Thinking | None = None
) -> list[str]:
    """Says why the API would refuse `conversation`. Signatures count only with `thinking`."""
    limits, found = LIMITS[format], parts(conversation)
    provider_rules = {
        "anthropic": _anthropic_rules,
        "openai": _chat_completions_rules,
        "openai-responses": _responses_rules,
        "ai-sdk": _ai_sdk_rules,
    }[format]
    return [
        *_shape_rules(conversation, found),
        *_size_rules(conversation, limits),
        *_tool_id_rules(found, limits),
        *_pairing_rules(found),
        *_picture_rules(pictures(conversation), limits),
        *_sdk_field_rules(conversation, found),
        *provider_rules(conversation, found),
        *(thinking.verify(conversation) if thinking else []),
    ]


# Reading a conversation of any format


def parts(conversation: list[Any]) -> list[Part]:
    """Lists the parts in the model's reading order. A result counts as one part."""
    found = []
    for index, message in enumerate(conversation):
        role = message.get("role")
        if role is None:
            # In the Responses API, calls, results and reasoning are items without a role.
            kind = message.get("type", "item_reference")
            role = "tool" if kind.endswith("_output") else "assistant"
            found.append(Part(index, role, kind, message))
        elif "tool_call_id" in message:
            found.append(Part(index, role, "tool_result", message))
        else:
            blocks = [*_blocks(message.get("content")), *(message.get("tool_calls") or [])]
            # Chat Completions takes "" for no text beside calls.
            if message.get("content") == "" and message.get("tool_calls"):
                del blocks[0]
            found += [Part(index, role, block.get("type", ""), block) for block in blocks]
    return found


def nested_parts(found: list[Part]) -> Iterator[Part]:
    """Gives each part, and after a result or a document the parts that it holds."""
    for part in found:
        yield part
        inner = part.fields.get("content", part.fields.get("output", part.fields.get("source")))
        if isinstance(inner, dict) and inner.get("type") == "content":
            inner = inner.get("value", inner.get("content"))
        if isinstance(inner, list):
            yield from nested_parts(
                [Part(part.index, part.role, each.get("type", ""), each) for each in inner]
            )


def pictures(conversation: list[Any]) -> list[Picture]:
    """Lists the inline pictures, those inside results and documents included."""
    found = []
    for part in nested_parts(parts(conversation)):
        fields = part.fields
        # A search result's source is a string: its address.
        source = fields["source"] if isinstance(fields.get("source"), dict) else fields
        media_type = source.get("media_type", source.get("mediaType", ""))
        data = fields.get("image_url", fields.get("image", source.get("data")))
        if isinstance(data, dict):
            data = data.get("url", data.get("data"))
        if not isinstance(data, str) or data.startswith("http"):
            continue
        if url := re.match(r"data:([^;,]*);base64,", data):
            media_type, data = url[1], data[url.end() :]
        if "image" in part.kind or media_type.startswith("image/"):
            found.append(Picture(part.role, media_type, data))
    return found


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _essence(value: Any) -> Any:
    """Leaves out what the model does not read: cache marks, and the nulls that SDKs write."""
    if isinstance(value, list):
        return [_essence(each) for each in value]
    if isinstance(value, dict):
        kept = (key for key in value if key != "cache_control" and value[key] is not None)
        return {key: _essence(value[key]) for key in kept}
    return value


# The rules that all providers share


def _shape_rules(conversation: list[Any], found: list[Part]) -> Iterator[str]:
    roles = [part.role for part in found if part.role not in ("system", "developer")]
    if roles[:1] != ["user"]:
        yield "the conversation does not begin with the user"
    if roles[-1:] == ["assistant"]:
        yield "the conversation ends with the assistant"
    for index in sorted(set(range(len(conversation))) - {part.index for part in found}):
        if not conversation[index].get("refusal"):
            yield f"message {index}: no content"
    for part in nested_parts(found):
        if part.kind in TEXTS and not str(part.fields.get("text", "")).strip():
            yield f"message {part.index}: empty text"


def _size_rules(conversation: list[Any], limits: Limits) -> Iterator[str]:
    try:
        size = len(json.dumps(conversation, ensure_ascii=False).encode())
    except UnicodeEncodeError:
        yield "a text holds half of a surrogate pair"
        return
    if size > limits.request_bytes:
        yield f"the request is too large: {size} bytes"


def _tool_id_rules(found: list[Part], limits: Limits) -> Iterator[str]:
    ids = Counter(part.tool_id for part in found if part.kind in CALLS)
    for tool_id, count in ids.items():
        if count > 1:
            yield f"the tool id {tool_id!r} is not unique"
        if not re.fullmatch(limits.tool_id, tool_id):
            yield f"the tool id {tool_id!r} does not match {limits.tool_id}"


def _pairing_rules(found: list[Part]) -> Iterator[str]:
    """The results of the assistant's calls come first in what follows, one for each call."""
    waiting: list[str] = []
    for is_assistant, side in groupby(found, lambda part: part.role == "assistant"):
        if is_assistant:
            # A tool that the provider runs itself has its result in the assistant's message.
            calls = (part for part in side if part.kind in CALLS)
            waiting = [call.tool_id for call in calls if not call.fields.get("providerExecuted")]
            continue
        for part in side:
            if part.kind not in RESULTS:
                yield from _unanswered(waiting)
                waiting = []
            elif part.tool_id in waiting:
                waiting.remove(part.tool_id)
            else:
                yield f"message {part.index}: the result {part.tool_id!r} follows no open call"
        yield from _unanswered(waiting)
        waiting = []
    yield from _unanswered(waiting)


def _unanswered(tool_ids: list[str]) -> list[str]:
    return [f"the call {tool_id!r} has no result right after it" for tool_id in tool_ids]


def _picture_rules(found: list[Picture], limits: Limits) -> Iterator[str]:
    if len(found) > limits.pictures:
        yield f"too many pictures: {len(found)}"
    for number, picture in enumerate(found):
        if picture.role == "assistant":
            yield f"picture {number}: in an assistant message"
        if len(picture.base64) > limits.picture_base64_bytes:
            yield f"picture {number}: too many bytes"
        if picture.media_type != _media_type(_decoded(picture)):
            yield f"picture {number}: not a JPEG, PNG, GIF or WebP of the type that it declares"


def _decoded(picture: Picture) -> bytes:
    try:
        return base64.b64decode(picture.base64, validate=True)
    except ValueError:
        return b""


def _media_type(content: bytes) -> str | None:
    starts = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": b"GIF8", "webp": b"RIFF....WEBP"}
    kinds = (kind for kind, start in starts.items() if re.match(start, content, re.DOTALL))
    return next((f"image/{kind}" for kind in kinds), None)


def _sdk_field_rules(conversation: list[Any], found: list[Part]) -> Iterator[str]:
    # A tool's own arguments and results may use any name, so they are not searched.
    holders = [*conversation, *(part.fields for part in found)]
    holders += [part.fields.get("function", {}) for part in found]
    for field in SDK_ONLY_FIELDS:
        if any(field in holder for holder in holders):
            yield f"{field!r} is a field that only an SDK knows"


# Each provider's own rules


def _anthropic_rules(conversation: list[Any], found: list[Part]) -> Iterator[str]:
    yield from _role_rules(conversation, "user", "assistant")
    yield from _claude_picture_rules(conversation)
    yield from _cache_mark_rules([part.fields.get("cache_control") for part in nested_parts(found)])
    for part in found:
        if part.kind in ("tool_use", *THOUGHTS) and part.role != "assistant":
            yield f"message {part.index}: {part.kind} outside an assistant message"
        if part.kind in ("tool_result", "document") and part.role != "user":
            yield f"message {part.index}: {part.kind} outside a user message"
        if part.kind == "tool_use" and not isinstance(part.fields.get("input"), dict):
            yield f"message {part.index}: a call's input is not an object"
        if part.kind == "thinking" and not part.fields.get("signature"):
            yield f"message {part.index}: a thinking block has no signature"
        if part.fields.get("is_error") and not part.fields.get("content"):
            yield f"message {part.index}: an error result is empty"


def _chat_completions_rules(conversation: list[Any], found: list[Part]) -> Iterator[str]:
    yield from _role_rules(conversation, "system", "developer", "user", "assistant", "tool")
    yield from _openai_rules(conversation, found)
    for index, message in enumerate(conversation):
        if message.get("tool_calls") == []:
            yield f"message {index}: an empty list of calls"
        if message.get("audio"):
            yield f"message {index}: an audio id, which expires"
    for index, (message, following) in enumerate(pairwise(conversation)):
        if message.get("tool_calls") and following.get("role") != "tool":
            yield f"message {index}: calls that no tool message follows"
    if any(picture.role == "tool" for picture in pictures(conversation)):
        yield "a picture in a tool message"


def _responses_rules(conversation: list[Any], found: list[Part]) -> Iterator[str]:
    yield from _role_rules(conversation, "system", "developer", "user", "assistant", None)
    yield from _openai_rules(conversation, found)
    yield from _stored_item_rules(conversation)
    for part in nested_parts(found):
        if part.kind == "input_image" and not part.fields.get("detail"):
            yield f"message {part.index}: a picture without its detail"
        if part.kind == ("input_text" if part.role == "assistant" else "output_text"):
            yield f"message {part.index}: {part.kind} with the role {part.role}"
        if part.kind == "item_reference":
            yield f"message {part.index}: a reference to a stored item, which expires"
    for index, item in enumerate(conversation):
        if item.get("phase") and item.get("role") != "assistant":
            yield f"message {index}: a phase outside an assistant message"


def _stored_item_rules(items: list[Any]) -> Iterator[str]:
    """A reasoning model's output is replayed whole with its ids, or without ids and reasoning."""
    prefixes = {"reasoning": "rs_", "message": "msg_", "function_call": "fc_"}
    has_reasoning = False
    for index, (item, following) in enumerate(pairwise([*items, {}])):
        kind = item.get("type", "message")
        if not _is_model_output(item):
            has_reasoning = False
        elif kind == "reasoning":
            has_reasoning = True
            if not (_is_model_output(following) and following.get("id")):
                yield f"message {index}: reasoning without the item that followed it"
        elif item.get("id") and not has_reasoning:
            yield f"message {index}: the id {item['id']!r} without its reasoning"
        if item.get("id") and not item["id"].startswith(prefixes.get(kind, "")):
            yield f"message {index}: the id of a {kind} does not begin with {prefixes[kind]}"
    for item_id, count in Counter(item["id"] for item in items if item.get("id")).items():
        if count > 1:
            yield f"the item id {item_id!r} is not unique"


def _is_model_output(item: Json) -> bool:
    kind = item.get("type", "")
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def _ai_sdk_rules(conversation: list[Any], found: list[Part]) -> Iterator[str]:
    yield from _role_rules(conversation, "system", "user", "assistant", "tool")
    yield from _claude_picture_rules(conversation)
    yield from _animation_rules(conversation)
    holders = [*conversation, *(part.fields for part in nested_parts(found))]
    holders += [part.fields.get("output", {}) for part in found if part.kind == "tool-result"]
    options = [holder.get("providerOptions") or {} for holder in holders]
    claude = [each.get("anthropic", {}) for each in options]
    yield from _cache_mark_rules([c.get("cacheControl") or c.get("cache_control") for c in claude])
    if any(each.get("openai", {}).get("itemId") for each in options):
        yield "providerOptions.openai.itemId is sent as a reference, which expires"


def _role_rules(conversation: list[Any], *roles: str | None) -> Iterator[str]:
    for index, message in enumerate(conversation):
        if message.get("role") not in roles:
            yield f"message {index}: the role {message.get('role')!r} is unknown"


def _cache_mark_rules(marks: list[Any]) -> Iterator[str]:
    count = sum(1 for mark in marks if mark)
    if count > MAX_CACHE_MARKS:
        yield f"too many cache marks: {count}"


def _claude_picture_rules(conversation: list[Any]) -> Iterator[str]:
    found = pictures(conversation)
    max_side = MAX_SIDE_AMONG_MANY if len(found) > MANY_PICTURES else MAX_SIDE
    for number, picture in enumerate(found):
        content = _decoded(picture)
        # Only a PNG is measured: its width and height stand at a fixed place.
        sides = (int.from_bytes(content[at : at + 4], "big") for at in (16, 20))
        if _media_type(content) == "image/png" and max(sides) > max_side:
            yield f"picture {number}: more than {max_side} pixels a side"


def _openai_rules(conversation: list[Any], found: list[Part]) -> Iterator[str]:
    yield from _animation_rules(conversation)
    for part in nested_parts(found):
        if "cache_control" in part.fields:
            yield f"message {part.index}: a cache mark, which is Claude's"
        call = part.fields.get("function", part.fields)
        if part.kind in CALLS and not isinstance(call.get("arguments"), str):
            yield f"message {part.index}: a call's arguments are not a string"
        if part.kind in CALLS and not re.fullmatch(r"[A-Za-z0-9_-]+", call.get("name", "")):
            yield f"message {part.index}: a tool's name has other than letters, digits, _ and -"


def _animation_rules(conversation: list[Any]) -> Iterator[str]:
    for number, picture in enumerate(pictures(conversation)):
        # Each frame of an animation starts with a graphic control extension.
        if picture.media_type == "image/gif" and _decoded(picture).count(b"\x00\x21\xf9\x04") > 1:
            yield f"picture {number}: an animated GIF"
