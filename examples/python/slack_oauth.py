"""A Slack bot that many workspaces install. Each becomes an account of the running daemon."""

import logging
import os
from pathlib import Path
from typing import Any

from slack_bolt import App, BoltContext, Say
from slack_bolt.oauth.oauth_settings import OAuthSettings
from slack_sdk import WebClient
from slack_sdk.oauth.installation_store import Bot, FileInstallationStore
from slack_sdk.oauth.state_store import FileOAuthStateStore
from threadmend import Threadmend, ThreadmendError, Unavailable

from claude import ask_claude

BOT_SCOPES = ["app_mentions:read", "chat:write"]
THREADMEND_SCOPES = [
    "channels:history",
    "groups:history",
    "channels:read",
    "groups:read",
    "users:read",
    "files:read",
    "usergroups:read",
]

logger = logging.getLogger(__name__)


class Installations(FileInstallationStore):
    """Bolt saves the bot at each installation and each token refresh, so one hook covers both."""

    def __init__(self, tm: Threadmend, folder: Path) -> None:
        super().__init__(base_dir=str(folder))
        self.tm = tm
        self.delivered: dict[str, str] = {}

    def save_bot(self, bot: Bot) -> None:
        # Save Bolt's copy first: a refresh token works only once, so the new one must not be lost.
        super().save_bot(bot)
        self.deliver(account_name(bot.enterprise_id, bot.team_id), bot.bot_token)

    def delete_bot(self, *, enterprise_id: str | None, team_id: str | None) -> None:
        super().delete_bot(enterprise_id=enterprise_id, team_id=team_id)
        account = account_name(enterprise_id, team_id)
        self.delivered.pop(account, None)
        try:
            # With purge=True, this also erases the workspace's sessions.
            self.tm.accounts_remove(platform="slack", name=account)
        except ThreadmendError as error:
            # Slack sends both tokens_revoked and app_uninstalled, so one of them finds it gone.
            if error.code != "not_found":
                logger.error("run `threadmend accounts remove slack %s`: %s", account, error)

    def deliver(self, account: str, token: str | None) -> None:
        """Gives the daemon a token, unless it has it. An outage must not fail an installation."""
        if not token or self.delivered.get(account) == token:
            return
        try:
            self.tm.accounts_put(platform="slack", name=account, token=token)
            self.delivered[account] = token
        except Unavailable as error:
            logger.warning("threadmend gets %s's token at its next mention: %s", account, error)


def account_name(enterprise_id: str | None, team_id: str | None) -> str:
    """An installation for a whole organisation has no team."""
    return str(team_id or enterprise_id)


def make_app(tm: Threadmend, folder: Path, slack: WebClient) -> App:
    """Bolt reads SLACK_CLIENT_ID, SLACK_CLIENT_SECRET and SLACK_SIGNING_SECRET."""
    installations = Installations(tm, folder / "installations")
    settings = OAuthSettings(
        scopes=BOT_SCOPES + THREADMEND_SCOPES,
        installation_store=installations,
        installation_store_bot_only=True,
        state_store=FileOAuthStateStore(expiration_seconds=600, base_dir=str(folder / "states")),
    )
    app = App(client=slack, oauth_settings=settings, listener_executor=tm.executor)
    app.enable_token_revocation_listeners()

    @app.event("app_mention")
    def on_mention(event: dict[str, Any], say: Say, context: BoltContext) -> None:
        if "bot_id" in event:
            return  # Two bots would answer each other for ever.
        team_id = None if context.is_enterprise_install else context.team_id
        account = account_name(context.enterprise_id, team_id)
        # Makes up for a token that was saved while the daemon was away.
        installations.deliver(account, context.bot_token)
        with tm.turn("slack", event, account=account, format="anthropic") as turn:
            if turn.skip:
                return
            answer = ask_claude(turn.conversation)
            turn.add(*answer.steps)
            turn.posted(say(answer.text, **turn.where), answer.text)

    return app


if __name__ == "__main__":
    os.umask(0o077)  # Bolt's files hold tokens.
    make_app(Threadmend(), Path.home() / ".mender", WebClient()).start(3000)
