"""The recorded Slack thread that most tests play, and ways to look at the result."""

import time
from pathlib import Path

DATA = Path(__file__).parents[2] / "testdata"
# Each test of an outage waits this long before its turn goes offline.
TIMEOUT_MS = 1000
ROOT = "1770000000.000100"
THREAD = f"slack:C0OPS:{ROOT}"
IN_THREAD = {"type": "message", "channel": "C0OPS", "thread_ts": ROOT}
QUESTION = IN_THREAD | {
    "ts": "1770000010.000100",
    "user": "U0KOFI",
    "text": "How full is its disk?",
}
FOLLOW_UP = IN_THREAD | {"ts": "1770000020.000100", "user": "U0INES", "text": "Are you sure?"}
KOFI_AGAIN = IN_THREAD | {"ts": "1770000025.000100", "user": "U0KOFI", "text": "Since when?"}

CALL = {
    "role": "assistant",
    "content": [{"type": "tool_use", "id": "call_1", "name": "disk", "input": {"host": "db-2"}}],
}
RESULT = {
    "role": "user",
    "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": "97 percent"}],
}


def words(message):
    content = message["content"]
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)


def bot_words(messages):
    return [words(each) for each in messages if each["role"] == "assistant" and words(each)]


def recorded(client, thread=THREAD):
    """The bot's words in the daemon's transcript."""
    return bot_words(client.chat_history(sessionKey=thread)["messages"])


def is_answered(client, event):
    return client.turn_begin(platform="slack", event=event)["triggerSeen"]


def eventually(condition):
    end = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < end, "it did not happen in 10 seconds"
        time.sleep(0.01)


def click(on, user="U0INES", label="Approve"):
    """A click on a post in the thread, as Bolt's `body`."""
    button = {"action_ts": "1770000090.000100", "text": {"text": label}}
    return {
        "type": "block_actions",
        "user": {"id": user},
        "channel": {"id": "C0OPS"},
        "container": {"message_ts": on, "thread_ts": ROOT},
        "actions": [button],
    }
