"""A Slack bot on the OpenAI Agents SDK.

The conversation goes in as input. A `Session` would not do: it saves the answer before the bot has
posted it, so it never learns the post's id.
"""

from datetime import UTC, datetime
from typing import Any

from agents import Agent, Runner, function_tool
from slack_bolt import App, Say
from slack_bolt.adapter.socket_mode import SocketModeHandler
from threadmend import Threadmend


@function_tool
def current_time() -> str:
    """Tells the date and time in UTC."""
    return datetime.now(UTC).isoformat()


agent = Agent(name="Mender", model="gpt-5.5", tools=[current_time])
tm = Threadmend()


def on_message(event: dict[str, Any], say: Say) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    with tm.turn("slack", event, format="openai-responses", lead_in=20) as turn:
        if turn.skip:
            return
        result = Runner.run_sync(agent, turn.conversation)
        turn.add(*(item.to_input_item() for item in result.new_items[:-1]))
        turn.posted(say(result.final_output, **turn.where), result.final_output)


if __name__ == "__main__":
    app = App()
    app.event("app_mention")(on_message)
    app.message(matchers=[lambda event: event["channel_type"] == "im"])(on_message)
    SocketModeHandler(app).start()
