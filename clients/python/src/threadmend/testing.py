"""Plays a recorded thread to the bot under test, with a scratch daemon in front of it."""

import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from typing import IO, Any, Literal, Self, TypedDict

import httpx

from .async_client import AsyncThreadmend
from .binary import find_binary
from .client import Threadmend
from .platforms import platform_of

START_SECONDS = 30
STOP_SECONDS = 10

FilePath = str | os.PathLike[str]


class Action(TypedDict):
    """Something that the bot did. `message` is the platform's JSON, or None after a deletion."""

    action: Literal["post", "edit", "delete"]
    thread: str
    messageId: str
    text: str
    message: Any


class Replay:
    """Runs `threadmend replay FILE --serve --daemon` until it is closed.

    `until` is the id of the last message to play. `config` names a file whose `[admission]`
    applies, and `self_ids` are the bot's ids, for a file that does not have them.
    """

    url: str
    """The fake platform."""
    slack_url: str
    """The `base_url` for slack_sdk's WebClient."""
    discord_url: str
    """The value for discord.py's `discord.http.Route.BASE`."""
    threads: list[str]
    env: dict[str, str]
    """THREADMEND_URL and THREADMEND_TOKEN, for a bot that makes its own client."""
    client: Threadmend
    async_client: AsyncThreadmend

    def __init__(
        self,
        recording: FilePath,
        *,
        until: str | None = None,
        config: FilePath = os.devnull,
        self_ids: Sequence[str] = (),
    ) -> None:
        command = [find_binary(), "replay", "--serve", "--daemon", "--json"]
        command += [f"--config={os.fspath(config)}", *(f"--self={each}" for each in self_ids)]
        command += [f"--until={until}"] if until else []
        command += ["--", os.fspath(recording)]
        # A pipe that nobody reads would fill up and stop the server.
        with tempfile.TemporaryFile() as errors:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
            )
            try:
                self._served = self._read_greeting(errors)
            except BaseException:
                self._stop()
                raise

        self.url = self._served["url"]
        self.slack_url = f"{self.url}/api/"
        self.discord_url = f"{self.url}/api/v10"
        self.threads = self._served["threads"]
        url, token = self._served["daemon"]["url"], self._served["daemon"]["token"]
        self.env = {"THREADMEND_URL": url, "THREADMEND_TOKEN": token}
        self.client = Threadmend(url, token)
        self.async_client = AsyncThreadmend(url, token)

    @property
    def platform(self) -> str:
        return platform_of(self.threads[0])

    @property
    def event(self) -> dict[str, Any]:
        """The event of the message `until`: Slack's envelope, or Discord's `{t, d}`."""
        event: dict[str, Any] | None = self._served.get("event")
        if event is None:
            raise RuntimeError("this replay has no event; pass until= with a message's id")
        return event

    def actions(self) -> list[Action]:
        """The bot's posts, edits and deletions so far, in order."""
        response = httpx.get(f"{self.url}/replay/actions", trust_env=False)
        actions: list[Action] = response.raise_for_status().json()["actions"]
        return actions

    def posts(self) -> list[str]:
        """The texts of the bot's new posts, as they stand after its edits and deletions."""
        texts: dict[str, str] = {}
        for action in self.actions():
            message_id = action["messageId"]
            if action["action"] == "delete":
                texts.pop(message_id, None)
            elif action["action"] == "post" or message_id in texts:
                texts[message_id] = action["text"]
        return list(texts.values())

    def close(self) -> None:
        self.client.close()
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read_greeting(self, errors: IO[bytes]) -> dict[str, Any]:
        assert self._process.stdout is not None
        watchdog = threading.Timer(START_SECONDS, self._process.kill)
        watchdog.start()
        try:
            line = self._process.stdout.readline()
        finally:
            watchdog.cancel()
        if line.startswith(b"{") and b'"daemon"' in line:
            greeting: dict[str, Any] = json.loads(line)
            return greeting
        if line.startswith(b'{"error"'):
            said = json.loads(line)["error"]["message"]
        else:
            self._process.kill()
            output = line + self._process.stdout.read()
            errors.seek(0)
            said = (output + errors.read()).decode(errors="replace").strip()
        raise RuntimeError(f"`threadmend replay` did not start: {said or 'it printed nothing'}")

    def _stop(self) -> None:
        # On SIGTERM it removes its scratch folder.
        self._process.terminate()
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if self._process.stdout:
            self._process.stdout.close()
