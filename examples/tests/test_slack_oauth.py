"""Bolt's own OAuth flow and token rotation, against a fake oauth.v2.access and the real daemon."""

import importlib
import json
import socket
import sys
import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from slack_bolt import BoltRequest
from slack_sdk import WebClient
from slack_sdk.signature import SignatureVerifier
from threadmend import Threadmend

from harness.daemon import Daemon
from harness.fake_chat import BOT
from harness.fake_slack import TEAM, USERS, FakeSlack
from harness.loopback import eventually

SIGNING_SECRET = "signing-secret-for-the-example-tests"
TWELVE_HOURS = 43_200
# Bolt refreshes a token that has less than two hours left.
ONE_HOUR = 3600


class RotatingSlack(FakeSlack):
    """Takes only the newest token that it has issued, and each refresh token once."""

    def __init__(self):
        super().__init__()
        self.env = {}
        self.issued = 0
        self.first_lifetime = TWELVE_HOURS

    def routes(self):
        return [web.post("/api/oauth.v2.access", self._access), *super().routes()]

    async def _access(self, request):
        params = await request.post()
        is_refresh = params.get("grant_type") == "refresh_token"
        if is_refresh and params["refresh_token"] != f"xoxe-{self.issued}":
            return web.json_response({"ok": False, "error": "invalid_refresh_token"})
        self.issued += 1
        self.env = {"SLACK_BOT_TOKEN": f"xoxe.xoxb-{self.issued}"}
        grant = {
            "ok": True,
            "token_type": "bot",
            "access_token": self.env["SLACK_BOT_TOKEN"],
            "refresh_token": f"xoxe-{self.issued}",
            "expires_in": TWELVE_HOURS if is_refresh else self.first_lifetime,
            "app_id": "A1MENDER",
            "bot_user_id": USERS[BOT],
            "scope": "app_mentions:read,chat:write",
            "team": {"id": TEAM, "name": "Example"},
            "authed_user": {"id": USERS["Ines"]},
        }
        return web.json_response(grant)


class Workspace:
    """What a browser and Slack send to the app."""

    def __init__(self, slack, daemon, app):
        self.slack, self.daemon, self.app = slack, daemon, app

    def install(self):
        flow = self.app.oauth_flow
        state = flow.issue_new_state(BoltRequest(body=""))
        cookie = {"cookie": f"slack-app-oauth-state={state}"}
        redirect = BoltRequest(body="", query=f"code=granted&state={state}", headers=cookie)
        assert flow.handle_callback(redirect).status == 200

    def send(self, payload, status=200):
        body, now = json.dumps(payload), str(int(time.time()))
        signature = SignatureVerifier(SIGNING_SECRET).generate_signature(timestamp=now, body=body)
        headers = {
            "content-type": "application/json",
            "x-slack-request-timestamp": now,
            "x-slack-signature": signature,
        }
        assert self.app.dispatch(BoltRequest(body=body, headers=headers)).status == status

    def ask(self):
        """Gives the answer to a mention under a root that only a fetch can tell the bot of."""
        thread = self.slack.new_thread("Kofi", "The disk is full")
        question = self.slack.store(thread, "Ines", f"{self.slack.bot_mention} what now?")
        self.send(self.slack.post_event(thread, question)["payload"])
        key = f"slack@{TEAM}:{thread.parent.id}:{thread.id}"
        eventually(lambda: len(thread.posts) == 2, "the bot has answered")
        eventually(lambda: self.daemon.call("turns.list", sessionKey=key)["total"], "it commits")
        return thread.posts[-1].text

    def accounts(self):
        rows = self.daemon.call("accounts.list")["accounts"]
        return {row["name"]: row["status"] for row in rows if row["added"]}


def repeat(conversation):
    """A model that answers with what it was given."""
    return SimpleNamespace(text=json.dumps(conversation), steps=[])


@pytest.fixture
def only_loopback(monkeypatch):
    look_up = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        assert host == "127.0.0.1", f"the tests talk only to 127.0.0.1, not to {host}"
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def workspace(tmp_path, monkeypatch, only_loopback):
    with RotatingSlack() as slack:
        monkeypatch.setenv("SLACK_CLIENT_ID", "1.2")
        monkeypatch.setenv("SLACK_CLIENT_SECRET", "client-secret")
        monkeypatch.setenv("SLACK_SIGNING_SECRET", SIGNING_SECRET)
        monkeypatch.setitem(sys.modules, "claude", SimpleNamespace(ask_claude=repeat))
        example = importlib.import_module("slack_oauth")
        # An added account takes its base_url from the config file's [[slack]] table.
        daemon = Daemon(tmp_path, slack)
        try:
            daemon.start()
            app = example.make_app(
                Threadmend(daemon.url, daemon.token),
                tmp_path / "bolt",
                WebClient(base_url=f"{slack.url}/api/"),
            )
            yield Workspace(slack, daemon, app)
        finally:
            daemon.kill()


def test_an_installation_adds_an_account_that_outlives_a_restart(workspace):
    workspace.install()
    assert workspace.accounts() == {TEAM: "ok"}
    workspace.daemon.kill()
    workspace.daemon.start()
    assert "The disk is full" in workspace.ask()


def test_a_refreshed_token_reaches_the_running_daemon(workspace):
    workspace.slack.first_lifetime = ONE_HOUR
    workspace.install()
    # Any event makes Bolt refresh, also one that has no listener.
    event = {"type": "app_home_opened", "user": USERS["Ines"]}
    workspace.send({"type": "event_callback", "team_id": TEAM, "event": event}, status=404)
    assert workspace.slack.issued == 2
    name = f"slack@{TEAM}:{workspace.slack.new_channel().id}"
    assert workspace.daemon.call("threads.sync", thread=name)["status"] == "complete"
    assert "The disk is full" in workspace.ask()


def test_an_installation_during_an_outage_arrives_with_the_next_mention(workspace):
    workspace.daemon.kill()
    workspace.install()
    workspace.daemon.start()
    assert workspace.accounts() == {}
    assert "The disk is full" in workspace.ask()


def test_uninstalling_removes_the_account(workspace):
    workspace.install()
    event = {"type": "app_uninstalled"}
    workspace.send({"type": "event_callback", "team_id": TEAM, "event": event})
    eventually(lambda: not workspace.accounts(), "the account is gone")
