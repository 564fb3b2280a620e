"""Sends commits, and keeps those that the daemon could not take for another try."""

import logging
import threading
import time

from .commit import Commit
from .connection import Connection
from .errors import ThreadmendError, Unavailable

log = logging.getLogger("threadmend")

MAX_WAITING = 1000
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 15.0


class Outbox:
    """Two threads may send one commit at once: its idempotency key makes that harmless."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._waiting: dict[str, Commit] = {}
        self._lock = threading.Lock()
        self._is_retrying = False

    def holds(self, thread: str) -> bool:
        with self._lock:
            return any(commit.thread == thread for commit in self._waiting.values())

    def send(self, commit: Commit) -> None:
        """Raises if the daemon refuses it, but not if the daemon is away."""
        try:
            self._deliver(commit)
        except Unavailable as error:
            log.warning("a commit in %s will be sent again: %s", commit.thread, error)
            self._keep(commit)

    def retry(self, thread: str | None = None) -> None:
        """Tries once more what waits, oldest first."""
        with self._lock:
            commits = [each for each in self._waiting.values() if thread in (None, each.thread)]
        for commit in commits:
            try:
                self._deliver(commit)
            except Unavailable as error:
                # An internal error may concern one session only, so the others get their try.
                if error.code == "internal":
                    continue
                return
            except ThreadmendError as error:
                log.error("a commit in %s was refused: %s", commit.thread, error)
            with self._lock:
                self._waiting.pop(commit.idempotency_key, None)

    def flush(self, wait_ms: int) -> bool:
        end = time.monotonic() + wait_ms / 1000
        self.retry()
        while self._waiting and time.monotonic() < end:
            time.sleep(FIRST_PAUSE_SECONDS)
            self.retry()
        return not self._waiting

    def discard(self) -> None:
        with self._lock:
            if self._waiting:
                log.error("%d commits are given up, as threadmend is away", len(self._waiting))
            self._waiting.clear()

    def _deliver(self, commit: Commit) -> None:
        try:
            self._connection.call("turn.commit", commit.params())
        except ThreadmendError as error:
            fallback = commit.fallback(error)
            if fallback is not None:
                self._deliver(fallback)
            # A reset is no mistake of the bot's.
            if fallback is None or error.code != "conflict":
                raise

    def _keep(self, commit: Commit) -> None:
        with self._lock:
            self._waiting[commit.idempotency_key] = commit
            if len(self._waiting) > MAX_WAITING:
                oldest = self._waiting.pop(next(iter(self._waiting)))
                log.error("too many commits wait, so one in %s is given up", oldest.thread)
            if not self._is_retrying:
                self._is_retrying = True
                threading.Thread(target=self._drain, name="threadmend-outbox", daemon=True).start()

    def _drain(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            time.sleep(pause)
            self.retry()
            with self._lock:
                if not self._waiting:
                    self._is_retrying = False
                    return
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)
