"""Slack, as Bolt and slack_sdk hand it over."""

from collections.abc import Mapping
from typing import Any, Literal

from .base import Post, Trigger

MESSAGE_EVENTS = ("message", "app_mention")
KINDS: dict[str, Literal["edit", "notice"]] = {
    "message_changed": "edit",
    "message_deleted": "notice",
    "message_replied": "notice",
}


def _unwrap(given: Any) -> Mapping[str, Any]:
    """Takes a bare event, an Events API envelope, or a Socket Mode frame around that."""
    for wrapper in ("payload", "event"):
        if isinstance(given, Mapping):
            given = given.get(wrapper, given)
    return given if isinstance(given, Mapping) else {}


def _message_event(given: Any) -> Mapping[str, Any] | None:
    bare = _unwrap(given)
    return bare if bare.get("type") in MESSAGE_EVENTS else None


def _path(channel: str, message: Mapping[str, Any], channel_type: str | None = None) -> str:
    """A top-level message belongs to the whole DM, or in a channel to a thread of its own."""
    is_direct = channel.startswith("D") or channel_type in ("im", "mpim")
    root = message.get("thread_ts") or (None if is_direct else message.get("ts"))
    return f"{channel}:{root}" if root else channel


def _read_action(event: Mapping[str, Any]) -> Trigger | None:
    match event:
        case {"type": "block_actions", "user": {"id": user}, "actions": [action, *_]}:
            container, message = event.get("container") or {}, event.get("message") or {}
            channel = (event.get("channel") or {}).get("id") or container.get("channel_id")
            if not channel:
                raise ValueError("this click is in no conversation, as in a modal or the home tab")
            ts = container.get("message_ts") or message.get("ts")
            on = {
                # An ephemeral message cannot be a thread's root.
                "ts": None if container.get("is_ephemeral") else ts,
                "thread_ts": container.get("thread_ts") or message.get("thread_ts"),
            }
            chosen = action.get("selected_option") or action
            label = (chosen.get("text") or {}).get("text") or chosen.get("value") or "click"
            return Trigger.of_action(event, _path(channel, on), user, label)
        case {"command": command, "channel_id": channel, "user_id": user}:
            typed = f"{command} {event.get('text') or ''}".rstrip()
            return Trigger.of_action(event, channel, user, typed)
        case {"type": "reaction_added", "item": {"channel": channel} as on, "user": user}:
            return Trigger.of_action(event, _path(channel, on), user, f":{event.get('reaction')}:")
        case _:
            return None


def read_trigger(event: Any) -> Trigger:
    if action := _read_action(_unwrap(event)):
        return action
    bare = _message_event(event) or {}
    kind: Literal["new", "edit", "notice"] = KINDS.get(bare.get("subtype", ""), "new")
    message = bare.get("message", {}) if kind == "edit" else bare
    if not bare.get("channel") or not message.get("ts"):
        raise ValueError(
            "this is no Slack message or action; pass the `body` of a listener for a message, a "
            "mention, a click, a command or a reaction to a message"
        )
    return Trigger(
        event=bare,
        path=_path(bare["channel"], message, bare.get("channel_type")),
        id=message["ts"],
        author_id=message.get("user") or message.get("bot_id") or "",
        text=message.get("text") or "",
        kind=kind,
    )


def read_post(sent: Any) -> Post | None:
    # A SlackResponse keeps the answer's JSON in `data`.
    body = getattr(sent, "data", sent)
    if not isinstance(body, Mapping) or not body.get("ts"):
        return None
    message = {**body, **(body.get("message") or {})}
    path = _path(body["channel"], message) if body.get("channel") else None
    return Post(body["ts"], path, message.get("text"))


def read_for_push(event: Any) -> Mapping[str, Any] | None:
    bare = _message_event(event)
    return bare and {"type": "event_callback", "event": bare}


def channel_of(path: str) -> str:
    return path.partition(":")[0]


def where(path: str) -> dict[str, Any]:
    channel, _, root = path.partition(":")
    return {"channel": channel, "thread_ts": root} if root else {"channel": channel}


def thread_under(message_id: str) -> dict[str, Any]:
    return {"thread_ts": message_id}
