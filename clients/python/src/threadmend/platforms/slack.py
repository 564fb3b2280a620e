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


def _message_event(given: Any) -> Mapping[str, Any] | None:
    """Takes a bare event, an Events API envelope, or a Socket Mode frame around that."""
    for wrapper in ("payload", "event"):
        if isinstance(given, Mapping):
            given = given.get(wrapper, given)
    return given if isinstance(given, Mapping) and given.get("type") in MESSAGE_EVENTS else None


def _path(channel: str, message: Mapping[str, Any], channel_type: str | None = None) -> str:
    """A top-level message belongs to the whole DM, or in a channel to a thread of its own."""
    is_direct = channel.startswith("D") or channel_type in ("im", "mpim")
    root = message.get("thread_ts") or (None if is_direct else message["ts"])
    return f"{channel}:{root}" if root else channel


def read_trigger(event: Any) -> Trigger:
    bare = _message_event(event) or {}
    kind: Literal["new", "edit", "notice"] = KINDS.get(bare.get("subtype", ""), "new")
    message = bare.get("message", {}) if kind == "edit" else bare
    if not bare.get("channel") or not message.get("ts"):
        raise ValueError(
            "this is no Slack message; pass the `event` or `body` of a message or app_mention "
            "listener"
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


def read_hint(event: Any) -> Mapping[str, Any] | None:
    bare = _message_event(event)
    return bare and {"type": "event_callback", "event": bare}


def where(path: str) -> dict[str, Any]:
    channel, _, root = path.partition(":")
    return {"channel": channel, "thread_ts": root} if root else {"channel": channel}
