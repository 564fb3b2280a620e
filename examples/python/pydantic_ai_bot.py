"""A Slack bot on Pydantic AI.

Pydantic AI has message types of its own, so the bot turns Chat Completions' messages into those,
and back.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic_ai import (
    Agent,
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp, AsyncSay
from threadmend import AsyncThreadmend

agent = Agent("openai-chat:gpt-5.5")
tm = AsyncThreadmend()


@agent.tool_plain
def current_time() -> str:
    """Tells the date and time in UTC."""
    return datetime.now(UTC).isoformat()


def blocks_of(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def user_content(block: Mapping[str, Any]) -> UserContent:
    if block["type"] == "image_url":
        return BinaryContent.from_data_uri(block["image_url"]["url"])
    return str(block["text"])


def from_openai(conversation: Sequence[Mapping[str, Any]]) -> Iterator[ModelMessage]:
    tool_names: dict[str, str] = {}
    for message in conversation:
        blocks = blocks_of(message)
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
        if message["role"] == "user":
            yield ModelRequest([UserPromptPart([user_content(block) for block in blocks])])
        elif message["role"] == "tool":
            call_id = message["tool_call_id"]
            yield ModelRequest([ToolReturnPart(tool_names[call_id], text, call_id)])
        else:
            calls = [
                ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"])
                for call in message.get("tool_calls", [])
            ]
            tool_names.update((call.tool_call_id, call.tool_name) for call in calls)
            yield ModelResponse([TextPart(text), *calls] if text else calls)


def to_openai(message: ModelMessage) -> Iterator[dict[str, Any]]:
    """Converts tool calls and their results, and leaves all other messages out."""
    if isinstance(message, ModelRequest):
        for part in message.parts:
            if isinstance(part, ToolReturnPart):
                yield result(part.tool_call_id, part.model_response_str())
            elif isinstance(part, RetryPromptPart) and part.tool_name:
                yield result(part.tool_call_id, part.model_response())
    elif message.tool_calls:
        calls = [
            {
                "id": call.tool_call_id,
                "type": "function",
                "function": {"name": call.tool_name, "arguments": call.args_as_json_str()},
            }
            for call in message.tool_calls
        ]
        yield {"role": "assistant", "content": message.text, "tool_calls": calls}


def result(call_id: str, content: str) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": call_id, "content": content}


async def on_message(event: dict[str, Any], say: AsyncSay) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    async with tm.turn("slack", event, format="openai", lead_in=20) as turn:
        if turn.skip:
            return
        async with agent.iter(message_history=list(from_openai(turn.conversation))) as run:
            # Each node is yielded before it runs, so a call is on disk before its tool starts.
            async for node in run:
                if Agent.is_call_tools_node(node):
                    await turn.add(*to_openai(node.model_response))
                elif Agent.is_model_request_node(node):
                    await turn.add(*to_openai(node.request))
                elif Agent.is_end_node(node):
                    answer = node.data.output
                    await turn.posted(await say(answer, **turn.where), answer)


async def is_dm(event: dict[str, Any]) -> bool:
    return event.get("channel_type") == "im"


async def main() -> None:
    app = AsyncApp()
    app.event("app_mention")(on_message)
    app.message(matchers=[is_dm])(on_message)
    await AsyncSocketModeHandler(app).start_async()


if __name__ == "__main__":
    asyncio.run(main())
