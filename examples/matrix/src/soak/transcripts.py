"""Checks what the daemon has stored."""

from collections.abc import Iterator

from threadmend import Threadmend

from stage.user import Json, Place

from .compare import Finding, Shown, View, compare, order
from .timeline import Timeline


def read_transcript(client: Threadmend, place: Place) -> list[Json]:
    messages: list[Json] = []
    while True:
        params = {"sessionKey": place.name, "limit": 1000, "offset": len(messages)}
        page = client.call("chat.history", params)
        messages = [*page["messages"], *messages]
        if not page["hasMore"]:
            return messages


def check_transcript(
    place: Place, transcript: list[Json], timeline: Timeline, *, is_full_read: bool
) -> Iterator[Finding]:
    shown = []
    # Tool calls and their results have no origin.
    for stored in (each for each in transcript if "origin" in each):
        origin = stored["origin"]
        message = timeline.by_id.get(origin["messageId"])
        if message is None:
            yield Finding("foreign", f"{origin['messageId']} is no message on the server")
            continue
        text = "".join(block["text"] for block in stored["content"])
        author_id = origin.get("author", {}).get("id")
        shown.append(
            Shown(message, stored["role"], None if origin.get("deleted") else text, author_id)
        )
    view = View(place, shown, timeline.end, timeline.end, is_full_read=is_full_read)
    yield from compare(view, timeline)
    yield from order([each.message for each in shown])
