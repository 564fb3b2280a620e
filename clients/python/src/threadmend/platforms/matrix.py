"""Matrix, as the client-server API's JSON."""

from collections.abc import Mapping
from typing import Any

from .base import Post, Trigger


def read_trigger(event: Any) -> Trigger:
    match event:
        case {"room_id": str(room), "event_id": str(event_id), "content": Mapping() as content}:
            relation = content.get("m.relates_to") or {}
            is_in_thread = relation.get("rel_type") == "m.thread"
            return Trigger(
                event=event,
                path=f"{room}/{relation['event_id']}" if is_in_thread else room,
                id=event_id,
                author_id=event.get("sender", ""),
                text=content.get("body", ""),
                # An edit is an event of its own, which does not say what thread it is in.
                kind="notice" if relation.get("rel_type") == "m.replace" else "new",
            )
        case _:
            raise ValueError("this is no Matrix message; pass its JSON, with `room_id` added")


def read_post(sent: Any) -> Post | None:
    event_id = sent.get("event_id") if isinstance(sent, Mapping) else getattr(sent, "event_id", "")
    return Post(event_id) if event_id else None


def read_hint(event: Any) -> Mapping[str, Any] | None:
    return event if isinstance(event, Mapping) and "room_id" in event else None


def where(path: str) -> dict[str, Any]:
    """These are fields of the new event's content."""
    _, _, root = path.partition("/")
    return {"m.relates_to": {"rel_type": "m.thread", "event_id": root}} if root else {}
