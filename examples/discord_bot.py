"""A Discord bot on discord.py that answers when it is mentioned, and in DMs.

usage: discord_bot.py run | post CHANNEL_ID TEXT | take-over
"""

import asyncio
import logging
import os
import sys
from collections import defaultdict
from pathlib import Path

import discord

import model
from memory import Memory
from threadmend_client import Threadmend

STATE = Path(os.environ.get("BOT_STATE_DIR", "state/discord"))
TITLE_LENGTH = 100  # Discord's limit for a thread's name

client = discord.Client(
    intents=discord.Intents.default(), allowed_mentions=discord.AllowedMentions.none()
)
memory = Memory(STATE / "transcripts")
threadmend = Threadmend(STATE / "outbox")
# One turn a thread at once, so that each begins after the commit of the one before.
locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


@client.event
async def on_message(message: discord.Message) -> None:
    me = client.user
    if me is None or message.author.bot or message.is_system():
        return
    if message.guild and me not in message.mentions:
        return
    text = message.content.replace(me.mention, "").strip()
    place = message.channel
    if isinstance(place, discord.TextChannel):
        # threadmend follows threads and DMs, not whole channels.
        place = await message.create_thread(name=text[:TITLE_LENGTH] or "Question")
    thread, message_id = f"discord:{place.id}", str(message.id)

    # The blocking calls go to a worker thread, or the gateway's heartbeat would stall.
    async with locks[thread]:
        if text == "reset":
            memory.forget(thread)
            await asyncio.to_thread(threadmend.reset, thread, after=message_id)
            await place.send("Starting afresh.")
            return

        batch = await asyncio.to_thread(threadmend.begin, thread, trigger=message_id)
        if batch.trigger_seen:
            return  # Discord delivered the event again.
        prompt = batch.before(text)
        answer = await asyncio.to_thread(model.complete, memory.history(thread), prompt)
        posted = await place.send(answer)
        memory.add(thread, message_id, prompt, answer)
        turns = [
            {"role": "user", "content": text, "messageId": message_id},
            {"role": "assistant", "content": answer, "messageId": str(posted.id)},
        ]
        await asyncio.to_thread(threadmend.commit, thread, batch, turns)


async def post(token: str, channel_id: int, text: str) -> None:
    async with client:
        await client.login(token)
        channel = await client.fetch_channel(channel_id)
        if not isinstance(channel, discord.TextChannel):
            raise TypeError(f"{channel_id} is not a text channel")
        # Nothing to record: threadmend adopts the root when someone answers it.
        root = await channel.send(text)
        await root.create_thread(name=text[:TITLE_LENGTH])


def main() -> None:
    logging.basicConfig(level=logging.INFO)
    token = os.environ["DISCORD_BOT_TOKEN"]
    match sys.argv[1:]:
        case ["run"]:
            client.run(token, log_handler=None)
        case ["post", channel_id, text]:
            asyncio.run(post(token, int(channel_id), text))
        case ["take-over"]:
            for thread, last_heard in memory.threads():
                threadmend.take_over(thread, last_heard)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
