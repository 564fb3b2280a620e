"""Matrix, as the client-server API's JSON."""

from collections.abc import Mapping
from typing import Any

from .base import Post, Trigger

REDACTION = "m.room.redaction"
TYPES = ("m.room.message", "m.sticker", REDACTION)


def _fields(value: Any) -> Mapping[str, Any]:
    """An event's content is whatever its sender wrote, so no shape can be relied on."""
    return value if isinstance(value, Mapping) else {}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _is_about_a_message(event: Mapping[str, Any]) -> bool:
    has_place = bool(_text(event.get("room_id")) and _text(event.get("event_id")))
    return has_place and event.get("type") in TYPES


def _read_reaction(event: Any) -> Trigger | None:
    match event:
        case {
            "type": "m.reaction",
            "room_id": str(room),
            "sender": str(sender),
            "content": {"m.relates_to": {"key": str(key)}},
        }:
            return Trigger.of_action(event, room, sender, key)
        case _:
            return None


def read_trigger(event: Any) -> Trigger:
    if reaction := _read_reaction(event):
        return reaction
    if not _is_about_a_message(_fields(event)):
        raise ValueError(
            "this is no Matrix message or reaction; pass the JSON of an m.room.message or an "
            "m.reaction, with `room_id` added"
        )
    content = _fields(event.get("content"))
    relation = _fields(content.get("m.relates_to"))
    root = _text(relation.get("event_id")) if relation.get("rel_type") == "m.thread" else ""
    # An edit is an event of its own, which does not say what thread it is in.
    is_change = event["type"] == REDACTION or relation.get("rel_type") == "m.replace"
    return Trigger(
        event=event,
        path=f"{event['room_id']}/{root}" if root else event["room_id"],
        id=event["event_id"],
        author_id=_text(event.get("sender")),
        text=_text(content.get("body")),
        # A redacted message comes with no content.
        kind="notice" if is_change or not content else "new",
    )


def read_post(sent: Any) -> Post | None:
    event_id = sent.get("event_id") if isinstance(sent, Mapping) else getattr(sent, "event_id", "")
    return Post(event_id) if event_id else None


def read_for_push(event: Any) -> Mapping[str, Any] | None:
    return event if _is_about_a_message(_fields(event)) else None


def channel_of(path: str) -> str:
    return path.partition("/$")[0]


def where(path: str) -> dict[str, Any]:
    """These are fields of the new event's content."""
    # Either id may hold a slash, so the root is found by its sigil.
    _, _, root = path.partition("/$")
    return thread_under(f"${root}") if root else {}


def thread_under(message_id: str) -> dict[str, Any]:
    return {"m.relates_to": {"rel_type": "m.thread", "event_id": message_id}}
