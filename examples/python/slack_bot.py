"""A Slack bot on Bolt and `anthropic`. It answers mentions and DMs, and stores nothing."""

import logging
import threading
from typing import Any

from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk import WebClient
from threadmend import Threadmend, Turn

from claude import ask_claude

tm = Threadmend()


def reply(turn: Turn, client: WebClient) -> None:
    if not turn.skip:
        answer = ask_claude(turn.conversation)
        turn.add(*answer.steps)
        turn.posted(client.chat_postMessage(text=answer.text, **turn.where), answer.text)


def on_message(event: dict[str, Any], client: WebClient) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    with tm.turn("slack", event, format="anthropic", lead_in=20) as turn:
        reply(turn, client)


def catch_up(client: WebClient) -> None:
    """Answers what was asked while the bot was down."""
    for missed in tm.missed_turns(platform="slack", format="anthropic", lead_in=20):
        try:
            with missed as turn:
                reply(turn, client)
        except Exception:
            logging.exception("a missed mention was not answered")


if __name__ == "__main__":
    app = App(listener_executor=tm.executor)
    app.use(tm.bolt_middleware)
    app.event("app_mention")(on_message)
    app.message(matchers=[lambda event: event["channel_type"] == "im"])(on_message)
    # Bolt acknowledges only an event that has a listener.
    app.event("message")(lambda: None)
    # It listens before it catches up, so that no mention falls between the two.
    SocketModeHandler(app).connect()
    threading.Thread(target=catch_up, args=[app.client], daemon=True).start()
    threading.Event().wait()
