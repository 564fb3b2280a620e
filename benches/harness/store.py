"""A scratch data folder with its configuration, and the binary's commands on it."""

import fcntl
import json
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.fake_slack import TOKEN
from harness.measure import execute
from harness.workspace import CHANNEL

Json = dict[str, Any]
API_TOKEN = "bench-write-token-0123456789abcdef"
NO_QUOTA = "requests_per_minute = 600000"


class Store:
    def __init__(
        self, binary: Path, home: Path, slack_url: str | None, follow: bool, window: int | None
    ) -> None:
        self.home, self.port = home, _free_port()
        self.data = home / "data"
        self.sessions = self.data / "agents/main/sessions"
        self.locks = self.data / "agents/main/locks"
        self.index = self.data / "cache/recall"
        self.command = [str(binary), "--config", str(home / "config.toml")]
        self.env = {"HOME": str(home), "THREADMEND_TOKEN": API_TOKEN}
        config = [
            'data_dir = "data"',
            'openclaw_dir = "openclaw"',
            "[server]",
            f'listen = "127.0.0.1:{self.port}"',
            "[sync]",
            # Only the start-up pass polls, so that every request belongs to what is measured.
            'poll_interval = "6h"',
        ]
        if window:
            config.append(f"window = {window}")
        if slack_url:
            self.env["SLACK_BOT_TOKEN"] = TOKEN
            config += [
                "[[slack]]",
                f'base_url = "{slack_url}"',
                NO_QUOTA,
                f"channels = {json.dumps([CHANNEL] if follow else [])}",
            ]
        (home / "openclaw").mkdir()
        (home / "config.toml").write_text("\n".join(config) + "\n")

    def set_quota(self, requests_per_minute: int) -> None:
        config, quota = self.home / "config.toml", f"requests_per_minute = {requests_per_minute}"
        config.write_text(config.read_text().replace(NO_QUOTA, quota))

    def run(self, *arguments: str) -> tuple[float, Json]:
        """The seconds that the whole process took, and its result."""
        ran = execute([*self.command, *arguments, "--json"], self.env)
        return ran.seconds, json.loads(ran.output)

    def call(self, method: str, **params: object) -> tuple[float, int, Json]:
        """The seconds and peak resident bytes of a `call` process, and its result."""
        watcher = [sys.executable, "-I", "-S", str(Path(__file__).with_name("peak.py"))]
        call = [*self.command, "call", method, "--params", json.dumps(params)]
        result, _, usage = execute(watcher + call, self.env).output.rstrip().rpartition("\n")
        seconds, peak = usage.split()
        return float(seconds), int(peak), json.loads(result)

    def messages_on_disk(self, session_id: str) -> int:
        with (self.sessions / f"{session_id}.jsonl").open("rb") as transcript:
            return sum(b'"type":"message"' in entry for entry in transcript)

    def drop_index(self) -> None:
        if self.index.exists():
            shutil.rmtree(self.index)

    @contextmanager
    def without_index(self) -> Iterator[None]:
        """Sets the index aside and holds its lock, so that no search starts to build another."""
        self.index.mkdir(parents=True, exist_ok=True)
        with self.index.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            aside = self.index.rename(self.home / "index-aside")
            try:
                yield
            finally:
                aside.rename(self.index)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
