"""Runs a Python example unchanged, against the fake platform."""

import os
import runpy
import sys
from pathlib import Path


def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise OSError(f"the tests talk only to 127.0.0.1, not to {arguments[0]}")


def point_discord_at(address):
    # Imported here, so that the Slack bots start without them.
    import discord
    import yarl

    discord.http.Route.BASE = f"http://{address}/api/v10"
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(f"ws://{address}/gateway")


if __name__ == "__main__":
    example = Path(sys.argv[1])
    sys.path[0] = str(example.parent)
    sys.addaudithook(stay_on_loopback)
    if "DISCORD_BOT_TOKEN" in os.environ:
        point_discord_at(os.environ["FAKE_CHAT_ADDRESS"])
    runpy.run_path(str(example), run_name="__main__")
