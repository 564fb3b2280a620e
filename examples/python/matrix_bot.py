"""A Matrix bot on matrix-nio and `openai`. It answers mentions and DMs, and stores nothing."""

import asyncio
import logging
import os
from collections.abc import Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any

import nio
from threadmend import AsyncThreadmend, AsyncTurn

from gpt import ask_gpt

CATCH_UP_SECONDS = 15
HOUR_MS = 3_600_000
# By default a sync has only a room's last ten events.
SYNC_FILTER = {"room": {"timeline": {"limit": 100}}}

client = nio.AsyncClient(os.environ["MATRIX_HOMESERVER"])
client.access_token = os.environ["MATRIX_ACCESS_TOKEN"]
tm = AsyncThreadmend()
running: set[asyncio.Task[Any]] = set()


def on_event(room: nio.MatrixRoom, event: nio.Event) -> None:
    # A sync leaves the room's id out of its events.
    message = event.source | {"room_id": room.room_id}
    tm.pass_on("matrix", message)
    if is_question(room, event):
        in_background(reply(tm.turn("matrix", message, format="openai")))


def is_question(room: nio.MatrixRoom, event: nio.Event) -> bool:
    # Bots post notices. Answering one could make two bots answer each other for ever.
    is_speech = isinstance(event, nio.RoomMessage) and not isinstance(event, nio.RoomMessageNotice)
    if not is_speech or event.sender == client.user_id:
        return False
    match event.source["content"]:
        case {"m.mentions": {"user_ids": list(mentioned)}} if client.user_id in mentioned:
            return True
        case _:
            return bool(room.member_count == 2)


async def reply(question: AbstractAsyncContextManager[AsyncTurn]) -> None:
    async with question as turn:
        if not turn.skip:
            answer = await ask_gpt(turn.conversation)
            await turn.add(*answer.steps)
            await turn.posted(await post(turn.channel, answer.text, turn.where), answer.text)


async def post(room_id: str, text: str, relation: dict[str, Any]) -> object:
    content = {"msgtype": "m.notice", "body": text} | relation
    return await client.room_send(room_id, "m.room.message", content)


async def catch_up() -> None:
    """Answers what was asked while the bot was down, or was left by a replica that crashed."""
    async for missed in tm.missed_turns(platform="matrix", format="openai", max_age_ms=HOUR_MS):
        in_background(reply(missed))


def in_background(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    """nio waits for a callback before it reads on, so a slow answer would hold up every room."""
    task = asyncio.create_task(work)
    running.add(task)
    task.add_done_callback(on_done)
    return task


def on_done(task: asyncio.Task[Any]) -> None:
    running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        logging.error("%s: %s", type(error).__name__, error)


async def main() -> None:
    # The first sync returns old messages, so the callback is added only after it.
    for request in (client.whoami, client.sync):
        if isinstance(response := await request(), nio.ErrorResponse):
            await client.close()
            raise SystemExit(f"{response}; check MATRIX_HOMESERVER and MATRIX_ACCESS_TOKEN")
    client.add_event_callback(on_event, nio.Event)
    print(f"{client.user_id} is listening", flush=True)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(client.sync_forever(timeout=30_000, sync_filter=SYNC_FILTER))
        while True:
            await asyncio.wait([in_background(catch_up())])
            await asyncio.sleep(CATCH_UP_SECONDS)


if __name__ == "__main__":
    logging.basicConfig()
    asyncio.run(main())
