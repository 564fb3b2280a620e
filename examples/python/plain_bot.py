"""The Slack bot without threadmend, for comparison: it fetches the thread again at each turn.

It has no store. Its Slack app also needs the scope reactions:write.
"""

from base64 import b64encode
from functools import lru_cache
from typing import Any

import httpx
from slack_bolt import App, BoltContext, Say
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from claude import ask_claude


@lru_cache(100)
def download(url: str, token: str) -> str:
    return b64encode(httpx.get(url, headers={"Authorization": f"Bearer {token}"}).content).decode()


def is_first_to_take(slack: WebClient, event: dict[str, Any]) -> bool:
    """Slack lets a bot react only once, so its replicas can use a reaction as their lock."""
    try:
        slack.reactions_add(channel=event["channel"], timestamp=event["ts"], name="eyes")
    except SlackApiError as error:
        return bool(error.response["error"] != "already_reacted")
    return True


def fetch_conversation(slack: WebClient, event: dict[str, Any], me: str | None) -> list[Any]:
    channel, root = event["channel"], event.get("thread_ts")
    if root:
        pages = slack.conversations_replies(channel=channel, ts=root, limit=1000)
        posts = [post for page in pages for post in page["messages"]]
    else:
        posts = slack.conversations_history(channel=channel, limit=50)["messages"][::-1]
    # The bot may have posted first, and a conversation must begin with the user.
    messages: list[Any] = [{"role": "user", "content": "A Slack conversation follows."}]
    for post in (post for post in posts if post["ts"] <= event["ts"]):
        ours = post.get("user") == me
        text = post["text"] if ours else f"<@{post.get('user')}>: {post['text']}"
        messages.append({"role": "assistant" if ours else "user", "content": text})
        for file in post.get("files", []):
            if file.get("mimetype") in ("image/png", "image/jpeg", "image/gif", "image/webp"):
                data = download(file["url_private"], slack.token)
                source = {"type": "base64", "media_type": file["mimetype"], "data": data}
                messages.append({"role": "user", "content": [{"type": "image", "source": source}]})
    return messages


def on_message(event: dict[str, Any], say: Say, client: WebClient, context: BoltContext) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    if not is_first_to_take(client, event):
        return
    answer = ask_claude(fetch_conversation(client, event, context.bot_user_id))
    in_dm = event.get("channel_type") == "im"
    say(answer.text, thread_ts=event.get("thread_ts", None if in_dm else event["ts"]))


if __name__ == "__main__":
    app = App()
    app.event("app_mention")(on_message)
    app.message(matchers=[lambda event: event["channel_type"] == "im"])(on_message)
    SocketModeHandler(app).start()
