"""A Slack bot on Gemini, through its OpenAI endpoint."""

import os
from datetime import UTC, datetime
from typing import Any

from openai import OpenAI
from openai.types.chat import ChatCompletionFunctionToolParam
from slack_bolt import App, Say
from slack_bolt.adapter.socket_mode import SocketModeHandler
from threadmend import Threadmend

GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai/"
CLOCK: ChatCompletionFunctionToolParam = {
    "type": "function",
    "function": {"name": "current_time", "description": "Tells the date and time in UTC."},
}

gemini = OpenAI(
    api_key=os.environ["GEMINI_API_KEY"], base_url=os.environ.get("GEMINI_BASE_URL", GEMINI_URL)
)
tm = Threadmend()


def on_message(event: dict[str, Any], say: Say) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    with tm.turn("slack", event, format="openai", lead_in=20) as turn:
        if turn.skip:
            return
        messages = list(turn.conversation)
        while True:
            completion = gemini.chat.completions.create(
                model="gemini-3.1-pro-preview", tools=[CLOCK], messages=messages
            )
            reply = completion.choices[0].message
            if not reply.tool_calls:
                turn.posted(say(reply.content or "", **turn.where), reply.content)
                return
            # Gemini wants this turn's calls back whole, with the signatures in `extra_content`.
            messages.append(reply.model_dump(exclude_none=True))
            turn.add(messages[-1])
            for call in reply.tool_calls:
                now = datetime.now(UTC).isoformat()
                messages.append({"role": "tool", "tool_call_id": call.id, "content": now})
                turn.add(messages[-1])


if __name__ == "__main__":
    app = App(listener_executor=tm.executor)
    app.event("app_mention")(on_message)
    app.message(matchers=[lambda event: event["channel_type"] == "im"])(on_message)
    SocketModeHandler(app).start()
