"""Runs the example for many workspaces over Socket Mode, and notes what the daemons acknowledge."""

import json
import os
import time
from functools import partial
from pathlib import Path

from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk import WebClient
from slack_sdk.oauth.installation_store import Bot
from threadmend import Threadmend
from threadmend.connection import Connection

from harness.fake_chat import BOT
from harness.fake_slack import BOT_ID, USERS
from postgres_soak.workspaces import TEAMS, token_of
from slack_oauth import make_app


def note_acknowledged_writes(file):
    call = Connection.call

    def noting(connection, method, params, timeout_ms=None):
        result = call(connection, method, params, timeout_ms)
        if method in ("turn.record", "turn.commit"):
            file.write(json.dumps(params["turns"]) + "\n")
        return result

    Connection.call = noting


def install_everywhere(app):
    for team in TEAMS:
        ids = {"team_id": team, "bot_id": BOT_ID, "bot_user_id": USERS[BOT]}
        bot = Bot(**ids, bot_token=token_of(team), installed_at=time.time())
        app.installation_store.save_bot(bot)


if __name__ == "__main__":
    folder = Path(f"replica-{os.getpid()}")
    folder.mkdir()
    with (folder / "acknowledged.jsonl").open("w", buffering=1) as acknowledged:
        note_acknowledged_writes(acknowledged)
        tm = Threadmend()
        if deadline_ms := os.environ.get("DEADLINE_MS"):
            tm.turn = partial(tm.turn, deadline_ms=int(deadline_ms))
        app = make_app(tm, folder, WebClient(base_url=os.environ["SLACK_API_URL"]))
        install_everywhere(app)
        SocketModeHandler(app).start()
