"""A Slack agent on Bolt and `anthropic`. It streams, asks before it deploys, and can be stopped."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from anthropic import Anthropic
from anthropic.types import Message, MessageParam, ToolParam, ToolUseBlock
from slack_bolt import Ack, App, BoltContext
from slack_bolt.adapter.socket_mode import SocketModeHandler
from threadmend import Threadmend, Turn, TurnOptions

TOOLS: list[ToolParam] = [
    {
        "name": "current_time",
        "description": "Tells the date and time in UTC.",
        "input_schema": {"type": "object", "properties": {}},
    },
    {
        "name": "deploy",
        "description": "Queues a deployment, once a person has approved it.",
        "input_schema": {"type": "object", "properties": {"service": {"type": "string"}}},
    },
]
DECLINED = "The person declined."
OPTIONS: TurnOptions = {"format": "anthropic", "in_thread": True, "claim_ms": 6000}

claude, tm = Anthropic(), Threadmend()


def on_message(event: dict[str, Any], context: BoltContext) -> None:
    if "bot_id" in event:
        return  # Two bots would answer each other for ever.
    with tm.turn("slack", event, **OPTIONS) as turn:
        if not turn.skip:
            work(turn, context)


def on_decision(ack: Ack, body: dict[str, Any], context: BoltContext) -> None:
    """Anyone in the thread may decide. Check `context.user_id` here to allow fewer."""
    ack()
    button = body["actions"][0]
    with tm.turn("slack", body, **OPTIONS) as turn:
        if turn.skip:
            return
        for call in turn.pending:
            if call["id"] == button["value"]:
                is_approved = button["action_id"] == "approve"
                outcome = deploy(call["id"], call["input"]) if is_approved else DECLINED
                turn.add(result_of(call["id"], outcome))
        # Go on even if no call was pending: this turn also answers the person's new messages.
        work(turn, context)


def work(turn: Turn, context: BoltContext) -> None:
    """Runs tools until the model answers, and listens to the thread before and after each."""
    if turn.offline:
        # An offline turn has no claim, so a replica might run the same tools.
        turn.posted(context.client.chat_postMessage(text="Please try again soon.", **turn.where))
        return
    steps: list[MessageParam] = []
    while True:
        if turn.refresh(read=True):
            steps = []  # The refreshed conversation includes these steps.
        if turn.lost or turn.trigger_change == "deleted":
            return
        reply = stream_reply(turn, turn.conversation + steps, context)
        call = next((block for block in reply.content if block.type == "tool_use"), None)
        if call is None:
            return
        if turn.refresh(read=True):
            steps = []
            continue  # Someone may have said stop, so the model decides again.
        # The text beside the call is recorded already, as a post.
        turn.add({"role": "assistant", "content": [b for b in reply.content if b.type != "text"]})
        if call.name == "deploy":
            ask_for_approval(turn, call, context)
            return
        result = result_of(call.id, datetime.now(UTC).isoformat())
        turn.add(result)
        steps += [reply.to_param(), result]


def stream_reply(turn: Turn, messages: list[MessageParam], context: BoltContext) -> Message:
    post = context.client.chat_stream(
        recipient_team_id=context.team_id, recipient_user_id=context.user_id, **turn.where
    )
    text = ""
    with claude.messages.stream(
        model="claude-sonnet-5-6",
        max_tokens=16000,
        cache_control={"type": "ephemeral"},
        tools=TOOLS,
        tool_choice={"type": "auto", "disable_parallel_tool_use": True},
        messages=messages,
    ) as stream:
        for piece in stream.text_stream:
            text += piece
            post.append(markdown_text=piece)
        if text.strip():
            turn.posted(post.stop(), text)
        return stream.get_final_message()


def ask_for_approval(turn: Turn, call: ToolUseBlock, context: BoltContext) -> None:
    text = f"May I run `{call.name}` with `{json.dumps(call.input)}`?"
    buttons = [
        {
            "type": "button",
            "action_id": label.lower(),
            "text": {"type": "plain_text", "text": label},
            "value": call.id,
        }
        for label in ("Approve", "Decline")
    ]
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": {"type": "mrkdwn", "text": text}},
        {"type": "actions", "elements": buttons},
    ]
    turn.posted(context.client.chat_postMessage(text=text, blocks=blocks, **turn.where), text)


def deploy(call_id: str, request: object) -> str:
    """The call's id names the job, so a crash and a second click cannot queue it twice."""
    Path(f"deploy-{call_id}.json").write_text(json.dumps(request))
    return "The deployment is queued."


def result_of(call_id: str, text: str) -> MessageParam:
    return {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text}],
    }


if __name__ == "__main__":
    app = App(listener_executor=tm.executor)
    app.use(tm.bolt_middleware)
    app.event("app_mention")(on_message)
    app.message(matchers=[lambda event: event["channel_type"] == "im"])(on_message)
    # Bolt acknowledges only an event that has a listener.
    app.event("message")(lambda: None)
    app.action("approve")(on_decision)
    app.action("decline")(on_decision)
    SocketModeHandler(app).start()
