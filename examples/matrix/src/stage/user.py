"""What a person does in a Matrix client."""

from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from .process import HTTP

Json = dict[str, Any]


@dataclass(frozen=True)
class Place:
    """A room, or with `root` a thread in it."""

    room: str
    root: str | None = None

    @property
    def name(self) -> str:
        """As threadmend names it."""
        return f"matrix:{self.room}/{self.root}" if self.root else f"matrix:{self.room}"

    def thread(self, root: str) -> "Place":
        return Place(self.room, root)


def place_of(event: Json) -> Place:
    relation = event["content"].get("m.relates_to", {})
    is_in_thread = relation.get("rel_type") == "m.thread"
    return Place(event["room_id"], relation["event_id"] if is_in_thread else None)


@dataclass(frozen=True)
class User:
    server: str
    id: str
    name: str
    token: str
    is_bridged: bool = False

    def request(self, method: str, path: str, body: Json | None = None, **query: Any) -> Json:
        if self.is_bridged:
            query["user_id"] = self.id
        response = HTTP.request(
            method,
            f"{self.server}/_matrix/client/v3/{path}",
            json=body,
            params={name: value for name, value in query.items() if value is not None},
            headers={"Authorization": f"Bearer {self.token}"},
        )
        if not response.is_success:
            raise RuntimeError(f"Synapse refused {method} {path}: {response.text}")
        return dict(response.json())

    def create_room(self, *members: "User", **settings: Any) -> Place:
        body = {"invite": [member.id for member in members]} | settings
        room = self.request("POST", "createRoom", body)["room_id"]
        for member in members:
            member.request("POST", f"join/{room}", {})
        return Place(room)

    def send(self, room: str, kind: str, content: Json, dated: int | None = None) -> str:
        sent = self.request("PUT", f"rooms/{room}/send/{kind}/{uuid4()}", content, ts=dated)
        return str(sent["event_id"])

    def say(
        self,
        place: Place,
        text: str,
        *,
        to: "User | None" = None,
        msgtype: str = "m.text",
        dated: int | None = None,
    ) -> str:
        content = text_content(text, to) | {"msgtype": msgtype}
        if place.root:
            # Clients add this reply for those that do not show threads.
            fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": place.root}}
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": place.root} | fallback
        return self.send(place.room, "m.room.message", content, dated)

    def edit(self, place: Place, event_id: str, text: str, *, to: "User | None" = None) -> str:
        content = text_content(f"* {text}", None) | {
            "m.new_content": text_content(text, to),
            "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
        }
        return self.send(place.room, "m.room.message", content)

    def redact(self, place: Place, event_id: str) -> str:
        sent = self.request("PUT", f"rooms/{place.room}/redact/{event_id}/{uuid4()}", {})
        return str(sent["event_id"])

    def timeline(self, room: str) -> list[Json]:
        """Every event of the room and its threads, in the server's order."""
        events: list[Json] = []
        query: Json = {"dir": "f", "limit": 500}
        while True:
            page = self.request("GET", f"rooms/{room}/messages", **query)
            events += page["chunk"]
            if "end" not in page:
                return events
            query["from"] = page["end"]


def text_content(text: str, to: User | None) -> Json:
    return {"msgtype": "m.text", "body": text, "m.mentions": {"user_ids": [to.id]} if to else {}}
