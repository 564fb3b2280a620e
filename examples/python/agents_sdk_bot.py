"""A Slack bot on the OpenAI Agents SDK.

The conversation goes in as input. A `Session` would not do: it saves the answer before the bot has
posted it, so it never learns the post's id.

The bot is async, because `Runner.run_sync` fails when Bolt calls it from a second thread.
"""

import asyncio
from datetime import UTC, datetime
from typing import Any

from agents import Agent, ModelSettings, RunConfig, Runner, function_tool
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp, AsyncSay
from threadmend import AsyncThreadmend


@function_tool
def current_time() -> str:
    """Tells the date and time in UTC."""
    return datetime.now(UTC).isoformat()


agent = Agent(name="Mender", model="gpt-5.5", tools=[current_time])
tm = AsyncThreadmend()


async def on_message(event: dict[str, Any], say: AsyncSay) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    async with tm.turn("slack", event, format="openai-responses", lead_in=20) as turn:
        if turn.skip:
            return
        # By default each run has a cache key of its own, and misses the last turn's cached prompt.
        settings = ModelSettings(extra_args={"prompt_cache_key": turn.thread})
        config = RunConfig(model_settings=settings)
        result = await Runner.run(agent, turn.conversation, run_config=config)
        # The answer goes in too: OpenAI refuses a reasoning item without the item that followed it.
        await turn.add(*(item.to_input_item() for item in result.new_items))
        await turn.posted(await say(result.final_output, **turn.where), result.final_output)


async def is_dm(event: dict[str, Any]) -> bool:
    return event.get("channel_type") == "im"


async def main() -> None:
    app = AsyncApp()
    app.event("app_mention")(on_message)
    app.message(matchers=[is_dm])(on_message)
    await AsyncSocketModeHandler(app).start_async()


if __name__ == "__main__":
    asyncio.run(main())
