"""The Discord and Matrix bots' model: GPT, with one tool. Nothing here knows of threadmend."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import cast

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam

CLOCK: ChatCompletionFunctionToolParam = {
    "type": "function",
    "function": {"name": "current_time", "description": "Tells the date and time in UTC."},
}

client = AsyncOpenAI()


@dataclass
class Answer:
    text: str
    # The tool calls and results that came before the text.
    steps: list[ChatCompletionMessageParam]


async def ask_gpt(conversation: list[ChatCompletionMessageParam]) -> Answer:
    steps: list[ChatCompletionMessageParam] = []
    while True:
        # OpenAI caches the prompt without being asked.
        completion = await client.chat.completions.create(
            model="gpt-5.5", tools=[CLOCK], messages=conversation + steps
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return Answer(reply.content or reply.refusal or "", steps)
        steps.append(cast(ChatCompletionMessageParam, reply.model_dump(exclude_none=True)))
        for call in reply.tool_calls:
            now = datetime.now(UTC).isoformat()
            steps.append({"role": "tool", "tool_call_id": call.id, "content": now})
