"""A Slack bot for conversations that outgrow the budget: it keeps a summary, and can search."""

from typing import Any

from anthropic import Anthropic
from anthropic.types import Message, MessageParam
from slack_bolt import App, Say
from slack_bolt.adapter.socket_mode import SocketModeHandler
from threadmend import Threadmend, Turn

MODEL = "claude-sonnet-5-6"
MAX_SEARCHES = 5

claude = Anthropic()


def summarize(prompt: str) -> str:
    question: MessageParam = {"role": "user", "content": prompt}
    return text_of(claude.messages.create(model=MODEL, max_tokens=16000, messages=[question]))


tm = Threadmend(summarize=summarize)


def on_message(event: dict[str, Any], say: Say) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    with tm.turn("slack", event, format="anthropic", lead_in=20) as turn:
        if not turn.skip:
            text = answer(turn)
            turn.posted(say(text, **turn.where), text)


def answer(turn: Turn) -> str:
    steps: list[MessageParam] = []
    while True:
        reply = claude.messages.create(
            model=MODEL,
            max_tokens=16000,
            cache_control={"type": "ephemeral"},
            tools=[turn.recall_tool],
            # Each search adds a call and its result.
            tool_choice={"type": "auto"} if len(steps) < 2 * MAX_SEARCHES else {"type": "none"},
            messages=turn.conversation + steps,
        )
        results = [turn.recall_result(block) for block in reply.content if block.type == "tool_use"]
        if not results:
            turn.add(*steps)
            return text_of(reply)
        steps += [reply.to_param(), {"role": "user", "content": results}]


def text_of(reply: Message) -> str:
    return "".join(block.text for block in reply.content if block.type == "text")


if __name__ == "__main__":
    app = App(listener_executor=tm.executor)
    app.event("app_mention")(on_message)
    app.message(matchers=[lambda event: event["channel_type"] == "im"])(on_message)
    SocketModeHandler(app).start()
