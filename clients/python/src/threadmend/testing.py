"""Plays a recorded thread to the bot under test, with a scratch daemon in front of it."""

import base64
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


class Performed(TypedDict):
    """What a person did, with the event that the platform would send. A command's id is None."""

    thread: str
    messageId: Any
    event: dict[str, Any]


class File(TypedDict):
    name: str
    mediaType: str
    data: bytes


class Person:
    """Someone in one conversation of a replay. The test hands each result's event to the bot."""

    def __init__(self, url: str, thread: str, user_id: str, name: str | None) -> None:
        self._url = f"{url}/replay/person"
        self._who = {"thread": thread, "user": user_id, "name": name}

    def post(self, text: str, files: Sequence[File] = ()) -> Performed:
        """`text` is in the platform's own markup, so a mention is `<@ID>`."""
        encoded = [{**file, "data": base64.b64encode(file["data"]).decode()} for file in files]
        return self._perform("post", text=text, files=encoded)

    def edit(self, message_id: str, text: str) -> Performed:
        return self._perform("edit", messageId=message_id, text=text)

    def delete(self, message_id: str) -> Performed:
        return self._perform("delete", messageId=message_id)

    def click(self, message_id: str, button: str) -> Performed:
        """`button` is its label or its id."""
        return self._perform("click", messageId=message_id, button=button)

    def command(self, text: str) -> Performed:
        """`text` is a slash command as it is typed."""
        return self._perform("command", text=text)

    def _perform(self, action: str, **details: object) -> Performed:
        request = {**self._who, "action": action, **details}
        response = httpx.post(self._url, json=request, trust_env=False)
        if response.is_error:
            raise RuntimeError(f"the {action} was refused: {response.json()['error']['message']}")
        performed: Performed = response.json()
        return performed


def as_mention(event: dict[str, Any]) -> dict[str, Any]:
    """The `app_mention` that Slack sends beside this message's event, if it mentions the bot."""
    return event | {"event": event["event"] | {"type": "app_mention"}}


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

    def person(self, user_id: str, *, name: str | None = None, thread: str | None = None) -> Person:
        """Someone who acts in `thread`, by default the first of `threads`.

        `name` is for a person whom the recording does not name.
        """
        return Person(self.url, thread or self.threads[0], user_id, name)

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
