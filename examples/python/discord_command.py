"""A Discord slash command, /ask, that answers with the channel's conversation in view."""

import os

import discord
from threadmend import AsyncThreadmend

from gpt import ask_gpt

LONGEST_POST = 2000


class Bot(discord.Client):
    async def setup_hook(self) -> None:
        await commands.sync()


client = Bot(intents=discord.Intents.default(), allowed_mentions=discord.AllowedMentions.none())
commands = discord.app_commands.CommandTree(client)
tm = AsyncThreadmend()


@commands.command(description="Asks about this conversation")
async def ask(interaction: discord.Interaction, question: str) -> None:
    # Discord wants a response in three seconds, and the turn may have to wait for an earlier one.
    await interaction.response.defer()
    # Each command waits for a reply of its own, so one turn must not answer two.
    async with tm.turn("discord", interaction, format="openai", up_to_now=False) as turn:
        if turn.skip:
            return
        # The conversation ends with the command as it was typed, so it has the question.
        answer = await ask_gpt(turn.conversation)
        text = answer.text[:LONGEST_POST]
        await turn.add(*answer.steps)
        await turn.posted(await interaction.followup.send(text, wait=True), text)


if __name__ == "__main__":
    client.run(os.environ["DISCORD_BOT_TOKEN"], root_logger=True)
