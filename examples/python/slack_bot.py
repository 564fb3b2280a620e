"""A Slack bot on Bolt and `anthropic`. It answers mentions and DMs, and stores nothing."""

from typing import Any

from slack_bolt import App, Say
from slack_bolt.adapter.socket_mode import SocketModeHandler
from threadmend import Threadmend

from claude import ask_claude

tm = Threadmend()


def on_message(event: dict[str, Any], say: Say) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    with tm.turn("slack", event, format="anthropic", lead_in=20) as turn:
        if turn.skip:
            return
        answer = ask_claude(turn.conversation)
        turn.add(*answer.steps)
        turn.posted(say(answer.text, **turn.where), answer.text)


if __name__ == "__main__":
    app = App(listener_executor=tm.executor)
    app.event("app_mention")(on_message)
    app.message(matchers=[lambda event: event["channel_type"] == "im"])(on_message)
    SocketModeHandler(app).start()
