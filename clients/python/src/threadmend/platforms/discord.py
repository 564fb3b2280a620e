"""Discord, as discord.py or the gateway hands it over."""

import json
from collections.abc import Mapping
from typing import Any

from .base import Post, Trigger
from .discord_actions import raw_user, read_action

PUSHED_DISPATCHES = (
    *("MESSAGE_CREATE", "MESSAGE_UPDATE", "MESSAGE_DELETE", "MESSAGE_DELETE_BULK"),
    *("THREAD_CREATE", "THREAD_UPDATE", "THREAD_DELETE"),
)


def _raw_message(message: Any) -> dict[str, Any]:
    """discord.py does not keep the gateway's JSON, so this puts it together again."""
    raw = {
        "id": str(message.id),
        "channel_id": str(message.channel.id),
        "type": message.type.value,
        "author": raw_user(message.author),
        "content": message.content,
        "timestamp": message.created_at.isoformat(),
        "edited_timestamp": message.edited_at and message.edited_at.isoformat(),
        "mentions": [raw_user(user) for user in message.mentions],
        "attachments": [file.to_dict() | {"id": str(file.id)} for file in message.attachments],
        "embeds": [embed.to_dict() for embed in message.embeds],
    }
    if message.webhook_id:
        raw["webhook_id"] = str(message.webhook_id)
    if message.reference and message.reference.message_id:
        raw["message_reference"] = {"message_id": str(message.reference.message_id)}
    return raw


def _is_message(given: Any) -> bool:
    return all(hasattr(given, name) for name in ("id", "channel", "author", "content"))


def _parsed(given: Any) -> Any:
    return json.loads(given) if isinstance(given, str) and given.startswith("{") else given


def _dispatch(given: Any) -> Mapping[str, Any]:
    """Any event in the gateway's form. One that is not understood has no `t`."""
    given = _parsed(given)
    if isinstance(given, Mapping):
        return {"t": "MESSAGE_CREATE", "d": given} if "author" in given else given
    if _is_message(given):
        kind = "MESSAGE_UPDATE" if given.edited_at else "MESSAGE_CREATE"
        return {"t": kind, "d": _raw_message(given)}

    # discord.py's raw events share their fields with those of reactions, so the name decides.
    match type(given).__name__:
        case "RawMessageUpdateEvent":
            return {"t": "MESSAGE_UPDATE", "d": given.data}
        case "RawMessageDeleteEvent":
            deleted = {"id": str(given.message_id), "channel_id": str(given.channel_id)}
            return {"t": "MESSAGE_DELETE", "d": deleted}
        case "RawBulkMessageDeleteEvent":
            ids = [str(message_id) for message_id in given.message_ids]
            bulk = {"ids": ids, "channel_id": str(given.channel_id)}
            return {"t": "MESSAGE_DELETE_BULK", "d": bulk}
        case _:
            return {}


def read_trigger(event: Any) -> Trigger:
    if action := read_action(_parsed(event)):
        return action
    match _dispatch(event):
        case {
            "t": "MESSAGE_CREATE" | "MESSAGE_UPDATE" as kind,
            "d": {"id": message_id, "channel_id": channel, "author": {"id": author}} as message,
        }:
            return Trigger(
                event=message,
                path=str(channel),
                id=str(message_id),
                author_id=str(author),
                text=message.get("content") or "",
                kind="new" if kind == "MESSAGE_CREATE" else "edit",
            )
        case _:
            raise ValueError(
                "this is no Discord message or action; pass a Message, the Interaction of a click "
                "or a command, what on_raw_reaction_add gets, or the dispatch of one of them"
            )


def read_post(sent: Any) -> Post | None:
    if _is_message(sent):
        return Post(str(sent.id), str(sent.channel.id), sent.content)
    if isinstance(sent, Mapping) and "id" in sent and "channel_id" in sent:
        return Post(str(sent["id"]), str(sent["channel_id"]), sent.get("content"))
    return None


def read_for_push(event: Any) -> Mapping[str, Any] | None:
    dispatch = _dispatch(event)
    return (
        {"t": dispatch["t"], "d": dispatch.get("d")}
        if dispatch.get("t") in PUSHED_DISPATCHES
        else None
    )


def channel_of(path: str) -> str:
    return path


def where(path: str) -> dict[str, Any]:
    """A thread is a channel of its own, so `message.channel.send` needs nothing more."""
    return {}


def thread_under(message_id: str) -> dict[str, Any]:
    raise ValueError("in_thread is for Slack and Matrix; on Discord, post in a thread you create")
