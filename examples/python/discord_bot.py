"""A Discord bot on discord.py and `openai`. It answers mentions and DMs, and stores nothing."""

import logging
import os

import discord
from threadmend import AsyncThreadmend, AsyncTurn

from gpt import ask_gpt

LONGEST_POST = 2000

client = discord.Client(
    # Without this intent, the events that are passed on have no text.
    intents=discord.Intents.default() | discord.Intents(message_content=True),
    allowed_mentions=discord.AllowedMentions.none(),
    # Without this, discord.py does not call on_socket_raw_receive.
    enable_debug_events=True,
)
tm = AsyncThreadmend()
client.event(tm.on_socket_raw_receive)


async def reply(turn: AsyncTurn) -> None:
    if not turn.skip:
        answer = await ask_gpt(turn.conversation)
        text = answer.text[:LONGEST_POST]
        await turn.add(*answer.steps)
        await turn.posted(await client.get_partial_messageable(int(turn.channel)).send(text), text)


@client.event
async def on_message(message: discord.Message) -> None:
    if message.author.bot or message.is_system():
        return
    if message.guild and client.user not in message.mentions:
        return
    async with tm.turn("discord", message, format="openai") as turn:
        await reply(turn)


@client.event
async def on_ready() -> None:
    """Answers what was asked while the bot was down, or cut off from Discord."""
    async for missed in tm.missed_turns(platform="discord", format="openai"):
        try:
            async with missed as turn:
                await reply(turn)
        except Exception:
            logging.exception("a missed mention was not answered")


if __name__ == "__main__":
    client.run(os.environ["DISCORD_BOT_TOKEN"], root_logger=True)
