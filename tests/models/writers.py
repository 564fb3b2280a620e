"""Writes a model's responses and its tools' results as a bot commits them, in each format."""

import base64
import json
from dataclasses import dataclass

CACHE_MARK = {"type": "ephemeral"}
# Every id that points into a provider's storage has this in it.
STORED = "stored0"


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    input: dict


@dataclass(frozen=True)
class Response:
    """What the model gave at once. `post` is the id of the message in which its text was posted."""

    number: int
    thought: str | None = None
    text: str | None = None
    phase: str | None = None
    post: str | None = None
    calls: tuple[ToolCall, ...] = ()


@dataclass(frozen=True)
class ToolResult:
    """`pictures` are PNGs in base64, and `document` is a text file's content."""

    call: ToolCall
    text: str
    pictures: tuple[str, ...]
    document: str | None
    is_error: bool


def when(condition, **fields):
    return fields if condition else {}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


class Writer:
    def __init__(self, habits):
        self.habits = habits


class Anthropic(Writer):
    def reasoning(self, response):
        return {"type": "thinking", "thinking": response.thought, "signature": "c2ln"}

    def response(self, response):
        blocks = [self.reasoning(response)] if response.thought else []
        if response.text is not None:
            parsed = when(self.habits.sdk_fields, parsed_output=None)
            blocks.append(self._marked(type="text", text=response.text, **parsed))
        for call in response.calls:
            blocks.append(
                self._marked(type="tool_use", id=call.id, name=call.name, input=call.input)
            )
        return [
            {"role": "assistant", "content": blocks} | when(response.post, messageId=response.post)
        ]

    def results(self, results):
        return [{"role": "user", "content": [self._result(result) for result in results]}]

    def _result(self, result):
        blocks = [self._marked(type="text", text=result.text)]
        for data in result.pictures:
            source = {"type": "base64", "media_type": "image/png", "data": data}
            blocks.append(self._marked(type="image", source=source))
        if result.document:
            source = {"type": "text", "media_type": "text/plain", "data": result.document}
            blocks.append(self._marked(type="document", source=source))
        block = self._marked(type="tool_result", tool_use_id=result.call.id, content=blocks)
        return block | when(result.is_error, is_error=True)

    def _marked(self, **block):
        return block | when(self.habits.cache_marks, cache_control=CACHE_MARK)


class ChatCompletions(Writer):
    """Its results hold only text. Reasoning is DeepSeek's, and cache marks are OpenRouter's."""

    def reasoning(self, response):
        return {"reasoning_content": response.thought}

    def response(self, response):
        message = {"role": "assistant", "content": response.text}
        if response.thought:
            message |= self.reasoning(response)
        message |= when(response.calls, tool_calls=[self._call(call) for call in response.calls])
        message |= when(self.habits.sdk_fields, parsed=None)
        message |= when(self.habits.storage_ids, audio={"id": f"audio_{STORED}{response.number}"})
        return [message | when(response.post, messageId=response.post)]

    def results(self, results):
        return [self._result(result) for result in results]

    def _call(self, call):
        function = {"name": call.name, "arguments": json.dumps(call.input, ensure_ascii=False)}
        function |= when(self.habits.sdk_fields, parsed_arguments=call.input)
        return {"id": call.id, "type": "function", "function": function}

    def _result(self, result):
        marked = [{"type": "text", "text": result.text, "cache_control": CACHE_MARK}]
        content = marked if self.habits.cache_marks else result.text
        return {"role": "tool", "tool_call_id": result.call.id, "content": content}


class Responses(Writer):
    def reasoning(self, response):
        item = {"type": "reasoning", "id": f"rs_{STORED}{response.number}", "summary": []}
        return item | {"encrypted_content": response.thought}

    def response(self, response):
        # Reasoning needs the ids of the items that follow it.
        has_ids = self.habits.storage_ids or response.thought
        items = [self.reasoning(response)] if response.thought else []
        if response.text is not None:
            message = self._output(response) if has_ids else {"content": response.text}
            message |= when(response.phase, phase=response.phase)
            items.append(
                {"role": "assistant"} | message | when(response.post, messageId=response.post)
            )
        for index, call in enumerate(response.calls):
            item = {"type": "function_call", "call_id": call.id, "name": call.name}
            item["arguments"] = json.dumps(call.input, ensure_ascii=False)
            item |= when(has_ids, id=f"fc_{STORED}{response.number}_{index}")
            items.append(item | when(self.habits.sdk_fields, parsed_arguments=call.input))
        return items

    def results(self, results):
        return [self._result(result) for result in results]

    def _output(self, response):
        part = {"type": "output_text", "text": response.text, "annotations": []}
        part |= when(self.habits.sdk_fields, parsed=None)
        item_id = f"msg_{STORED}{response.number}"
        return {"type": "message", "id": item_id, "status": "completed", "content": [part]}

    def _result(self, result):
        parts = [
            {"type": "input_image", "image_url": f"data:image/png;base64,{data}", "detail": "auto"}
            for data in result.pictures
        ]
        if result.document:
            data = f"data:text/plain;base64,{encoded(result.document)}"
            parts.append({"type": "input_file", "filename": "page.txt", "file_data": data})
        output = [{"type": "input_text", "text": result.text}, *parts] if parts else result.text
        return {"type": "function_call_output", "call_id": result.call.id, "output": output}


class AiSdk(Writer):
    def reasoning(self, response):
        options = {"anthropic": {"signature": "c2ln"}}
        if self.habits.storage_ids:
            options = {"openai": {"itemId": f"rs_{STORED}{response.number}"}}
        return {"type": "reasoning", "text": response.thought, "providerOptions": options}

    def response(self, response):
        parts = [self.reasoning(response)] if response.thought else []
        if response.text is not None:
            options = self._options(f"msg_{STORED}{response.number}")
            parts.append({"type": "text", "text": response.text} | options)
        for index, call in enumerate(response.calls):
            part = {"type": "tool-call", **self._naming(call), "input": call.input}
            parts.append(part | self._options(f"fc_{STORED}{response.number}_{index}"))
        return [
            {"role": "assistant", "content": parts} | when(response.post, messageId=response.post)
        ]

    def results(self, results):
        parts = [
            {"type": "tool-result", **self._naming(result.call), "output": self._output(result)}
            for result in results
        ]
        return [{"role": "tool", "content": parts} | self._options()]

    def _naming(self, call):
        return {"toolCallId": call.id, "toolName": call.name}

    def _file(self, media_type, data):
        return {"type": "file", "mediaType": media_type, "data": {"type": "data", "data": data}}

    def _output(self, result):
        parts = [self._file("image/png", data) for data in result.pictures]
        if result.document:
            parts.append(self._file("text/plain", encoded(result.document)))
        if parts:
            return {"type": "content", "value": [{"type": "text", "text": result.text}, *parts]}
        if result.is_error:
            return {"type": "error-text", "value": result.text}
        return {"type": "json", "value": {"found": result.text}}

    def _options(self, item_id=None):
        options = when(self.habits.cache_marks, anthropic={"cacheControl": CACHE_MARK})
        options |= when(self.habits.storage_ids and item_id, openai={"itemId": item_id})
        return when(options, providerOptions=options)


class AiSdk6(AiSdk):
    def _file(self, media_type, data):
        kind = "image-data" if media_type.startswith("image/") else "file-data"
        return {"type": kind, "mediaType": media_type, "data": data}


def writer_for(reply, ai_sdk_version):
    writers = {
        "anthropic": Anthropic,
        "openai": ChatCompletions,
        "openai-responses": Responses,
        "ai-sdk": {6: AiSdk6, 7: AiSdk}[ai_sdk_version],
    }
    return writers[reply.format](reply.habits)
