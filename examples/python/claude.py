"""The model of the Slack bots: Claude, with one tool. Nothing here knows of threadmend."""

from dataclasses import dataclass
from datetime import UTC, datetime

from anthropic import Anthropic
from anthropic.types import MessageParam, ToolParam, ToolResultBlockParam, ToolUseBlock

CLOCK: ToolParam = {
    "name": "current_time",
    "description": "Tells the date and time in UTC.",
    "input_schema": {"type": "object", "properties": {}},
}

client = Anthropic()


@dataclass
class Answer:
    text: str
    # The thinking, tool calls and results that came before the text.
    steps: list[MessageParam]


def ask_claude(conversation: list[MessageParam]) -> Answer:
    steps: list[MessageParam] = []
    while True:
        reply = client.messages.create(
            model="claude-sonnet-5-6",
            # The limit includes the model's thinking.
            max_tokens=16000,
            # Caches the prompt, which the next request repeats.
            cache_control={"type": "ephemeral"},
            tools=[CLOCK],
            messages=conversation + steps,
        )
        # A reply may start with thinking, so its blocks are picked by their type.
        results = [run_tool(block) for block in reply.content if block.type == "tool_use"]
        if not results:
            return Answer("".join(b.text for b in reply.content if b.type == "text"), steps)
        steps += [reply.to_param(), {"role": "user", "content": results}]


def run_tool(call: ToolUseBlock) -> ToolResultBlockParam:
    return {"type": "tool_result", "tool_use_id": call.id, "content": datetime.now(UTC).isoformat()}
