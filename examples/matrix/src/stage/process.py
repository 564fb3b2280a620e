"""A program that can be killed and started again, and waiting for what it does."""

import os
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import httpx

PATIENCE_SECONDS = 90
# A proxy from the environment could not reach our loopback. A restart breaks kept connections.
HTTP = httpx.Client(
    trust_env=False, timeout=PATIENCE_SECONDS, limits=httpx.Limits(max_keepalive_connections=0)
)


def wait_until(is_done: Callable[[], object], what: str, pause: float = 0.1) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(pause)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_serving(url: str) -> bool:
    try:
        return HTTP.get(url).is_success
    except httpx.TransportError:
        return False


class Process:
    def __init__(self, name: str, folder: Path, command: list[str], env: dict[str, str]) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        # Nothing else is inherited, so no real token or proxy setting reaches it.
        self.env = env | {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self._folder = folder
        self._command = command
        self._running: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    def is_ready(self) -> bool:
        raise NotImplementedError

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._running = subprocess.Popen(
                self._command, cwd=self._folder, env=self.env, stdout=log, stderr=log
            )

        def is_up() -> bool:
            self.check_alive()
            return self.is_ready()

        wait_until(is_up, f"{self.name} is ready")

    def kill(self) -> None:
        """SIGKILL, which leaves it no time to tidy up."""
        if self._running:
            self._running.kill()
            self._running.wait()
            self._running = None

    def check_alive(self) -> None:
        if self._running and self._running.poll() is not None:
            raise ChildProcessError(f"{self.name} ended by itself:\n{self.output()[-2000:]}")

    def output(self) -> str:
        """What it has printed since its last start."""
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")
