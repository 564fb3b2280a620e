"""A Slack bot on Bolt that answers when it is mentioned.

usage: slack_bot.py run | post CHANNEL_ID TEXT | take-over
"""

import logging
import os
import sys
from collections import defaultdict
from pathlib import Path
from threading import Lock
from typing import Any

from slack_bolt import App, BoltContext, Say
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk import WebClient

import model
from memory import Memory
from threadmend_client import Threadmend

STATE = Path(os.environ.get("BOT_STATE_DIR", "state/slack"))

memory = Memory(STATE / "transcripts")
threadmend = Threadmend(STATE / "outbox")
# One turn a thread at once, so that each begins after the commit of the one before.
locks: defaultdict[str, Lock] = defaultdict(Lock)


def on_mention(event: dict[str, Any], context: BoltContext, say: Say) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    root = event.get("thread_ts", event["ts"])
    thread = f"slack:{event['channel']}:{root}"
    text = event["text"].replace(f"<@{context.bot_user_id}>", "").strip()

    def reply(answer: str) -> str:
        return str(say(answer, thread_ts=root)["ts"])

    with locks[thread]:
        if text == "reset":
            memory.forget(thread)
            threadmend.reset(thread, after=event["ts"])
            reply("Starting afresh.")
            return

        batch = threadmend.begin(thread, trigger=event["ts"])
        if batch.trigger_seen:
            return  # Slack delivered the event again.
        prompt = batch.before(text)
        answer = model.complete(memory.history(thread), prompt)
        answer_id = reply(answer)
        memory.add(thread, event["ts"], prompt, answer)
        turns = [
            {"role": "user", "content": text, "messageId": event["ts"]},
            {"role": "assistant", "content": answer, "messageId": answer_id},
        ]
        threadmend.commit(thread, batch, turns)


def main() -> None:
    logging.basicConfig(level=logging.INFO)
    api = os.environ.get("SLACK_API_URL", WebClient.BASE_URL)
    slack = WebClient(os.environ["SLACK_BOT_TOKEN"], base_url=api)
    match sys.argv[1:]:
        case ["run"]:
            app = App(client=slack)
            app.event("app_mention")(on_mention)
            handler = SocketModeHandler(app, os.environ["SLACK_APP_TOKEN"])
            handler.start()  # type: ignore[no-untyped-call]
        case ["post", channel, text]:
            # Nothing to record: threadmend adopts the root when someone answers it.
            slack.chat_postMessage(channel=channel, text=text)
        case ["take-over"]:
            for thread, last_heard in memory.threads():
                threadmend.take_over(thread, last_heard)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
