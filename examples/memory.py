"""The bot's own transcripts, as it would keep them without threadmend."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote, unquote

from model import Message


class Transcript(TypedDict):
    messages: list[Message]
    last_heard: str


class Memory:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def history(self, thread: str) -> list[Message]:
        path = self._path(thread)
        return _read(path)["messages"] if path.exists() else []

    def add(self, thread: str, message_id: str, prompt: str, answer: str) -> None:
        messages = self.history(thread)
        messages += [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
        # Renamed into place, so that a crash leaves the old transcript whole.
        draft = self._path(thread).with_suffix(".draft")
        draft.write_text(json.dumps(Transcript(messages=messages, last_heard=message_id)))
        draft.replace(self._path(thread))

    def forget(self, thread: str) -> None:
        self._path(thread).unlink(missing_ok=True)

    def threads(self) -> Iterator[tuple[str, str]]:
        """Each thread's name, and the id of the last message that the bot answered there."""
        for path in self._folder.glob("*.json"):
            yield unquote(path.stem), _read(path)["last_heard"]

    def _path(self, thread: str) -> Path:
        return self._folder / f"{quote(thread, safe='')}.json"


def _read(path: Path) -> Transcript:
    transcript: Transcript = json.loads(path.read_text())
    return transcript
