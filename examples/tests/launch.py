"""Runs an example unchanged, with its model and discord.py's addresses pointed at the fakes."""

import json
import os
import runpy
import sys
from urllib.request import urlopen

import model

stand_in = model.complete


def complete(history, prompt):
    assert stand_in(history, prompt)
    body = json.dumps({"history": history, "prompt": prompt}).encode()
    with urlopen(os.environ["FAKE_MODEL_URL"], body) as response:
        return response.read().decode()


def point_discord_at(address):
    # Imported here, so that the Slack bot starts without them.
    import discord
    import yarl

    discord.http.Route.BASE = f"http://{address}/api/v10"
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(f"ws://{address}/gateway")


if __name__ == "__main__":
    example = sys.argv.pop(1)
    model.complete = complete
    if example == "discord_bot":
        point_discord_at(os.environ["FAKE_CHAT_ADDRESS"])
    runpy.run_module(example, run_name="__main__")
