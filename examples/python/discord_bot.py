"""A Discord bot on discord.py and `openai`. It answers mentions and DMs, and stores nothing."""

import os

import discord
from threadmend import AsyncThreadmend

from gpt import ask_gpt

LONGEST_POST = 2000

client = discord.Client(
    intents=discord.Intents.default(), allowed_mentions=discord.AllowedMentions.none()
)
tm = AsyncThreadmend()


@client.event
async def on_message(message: discord.Message) -> None:
    if message.author.bot or message.is_system():
        return
    if message.guild and client.user not in message.mentions:
        return
    async with tm.turn("discord", message, format="openai") as turn:
        if turn.skip:
            return
        answer = await ask_gpt(turn.conversation)
        text = answer.text[:LONGEST_POST]
        await turn.add(*answer.steps)
        await turn.posted(await message.channel.send(text), text)


if __name__ == "__main__":
    client.run(os.environ["DISCORD_BOT_TOKEN"], root_logger=True)
