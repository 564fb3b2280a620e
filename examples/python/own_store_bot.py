"""A Slack bot that keeps its own history. It asks threadmend only for what it has not seen."""

import sqlite3
from contextlib import closing
from typing import Any

from anthropic.types import MessageParam
from slack_bolt import App, Say
from slack_bolt.adapter.socket_mode import SocketModeHandler
from threadmend import Threadmend

from claude import ask_claude

tm = Threadmend()


def open_store() -> sqlite3.Connection:
    store = sqlite3.connect("history.db")
    store.execute("CREATE TABLE IF NOT EXISTS turns (thread, role, content)")
    return store


def load(thread: str) -> list[MessageParam]:
    with closing(open_store()) as store:
        query = "SELECT role, content FROM turns WHERE thread = ? ORDER BY rowid"
        return [{"role": role, "content": text} for role, text in store.execute(query, [thread])]


def save(thread: str, prompt: str, answer: str) -> None:
    with closing(open_store()) as store, store:
        rows = [(thread, "user", prompt), (thread, "assistant", answer)]
        store.executemany("INSERT INTO turns VALUES (?, ?, ?)", rows)


def on_message(event: dict[str, Any], say: Say) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    # The store has the bot's replies, so threadmend must never offer them. The prompt ends
    # with the event's text, so the turn must take in nothing that was said after it.
    with tm.turn("slack", event, own_posts=False, up_to_now=False) as turn:
        if turn.skip:
            return
        prompt = f"{turn.text}\n\n{event['text']}".strip()
        answer = ask_claude([*load(turn.thread), {"role": "user", "content": prompt}])
        turn.posted(say(answer.text, **turn.where), answer.text)
        save(turn.thread, prompt, answer.text)


if __name__ == "__main__":
    app = App(listener_executor=tm.executor)
    app.event("app_mention")(on_message)
    app.message(matchers=[lambda event: event["channel_type"] == "im"])(on_message)
    SocketModeHandler(app).start()
