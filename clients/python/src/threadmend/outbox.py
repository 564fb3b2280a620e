"""Sends writes, and keeps those that the daemon could not take for another try."""

import atexit
import logging
import threading
import time

from .backlog import Backlog
from .commit import Commit
from .errors import ThreadmendError, Unavailable
from .outage import Outage

log = logging.getLogger("threadmend")

MAX_WAITING = 1000
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 15.0


class Outbox:
    def __init__(self, outage: Outage) -> None:
        self._outage = outage
        self._waiting: list[Backlog] = []
        self._lock = threading.Lock()
        self._is_retrying = False

    def holds(self, thread: str) -> bool:
        with self._lock:
            return any(each.thread == thread and each.commits for each in self._waiting)

    def send(self, backlog: Backlog, commit: Commit) -> None:
        """Raises if the daemon refuses it, but not if the daemon is away."""
        backlog.commits.append(commit)
        try:
            if not self._outage.is_hanging:
                backlog.deliver()
        except Unavailable as error:
            log.warning("a write in %s will be sent again: %s", backlog.thread, error)
        finally:
            if backlog.commits:
                self._keep_for_later(backlog)

    def retry(self, thread: str | None = None) -> None:
        """Tries once to send the writes that wait, oldest first: one thread's, or all."""
        with self._lock:
            backlogs = [each for each in self._waiting if thread in (None, each.thread)]
        for backlog in backlogs:
            try:
                _deliver_past_refusals(backlog)
            except Unavailable as error:
                # An internal error may concern one session only, so the others get their try.
                if error.code != "internal":
                    break
        with self._lock:
            self._waiting = [each for each in self._waiting if each.commits]

    def flush(self, wait_ms: float) -> bool:
        end = time.monotonic() + wait_ms / 1000
        self.retry()
        while self._waiting and time.monotonic() < end:
            time.sleep(FIRST_PAUSE_SECONDS)
            self.retry()
        return not self._waiting

    def close(self) -> None:
        """Waits for a daemon that may only be restarting, and gives up the rest."""
        self.flush(self._outage.seconds_left * 1000)
        with self._lock:
            for backlog in self._waiting:
                log.error("threadmend is away, so this is given up: %s", backlog.describe())
            self._waiting.clear()

    def _keep_for_later(self, backlog: Backlog) -> None:
        with self._lock:
            if backlog not in self._waiting:
                self._waiting.append(backlog)
            if len(self._waiting) > MAX_WAITING:
                oldest = self._waiting.pop(0)
                log.error("too many turns wait, so this is given up: %s", oldest.describe())
            if not self._is_retrying:
                self._is_retrying = True
                atexit.register(self.close)
                threading.Thread(target=self._drain, name="threadmend-outbox", daemon=True).start()

    def _drain(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            time.sleep(pause)
            self.retry()
            with self._lock:
                if not self._waiting:
                    self._is_retrying = False
                    atexit.unregister(self.close)
                    return
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)


def _deliver_past_refusals(backlog: Backlog) -> None:
    while backlog.commits:
        try:
            backlog.deliver()
        except Unavailable:
            raise
        except ThreadmendError as error:
            log.error("a write in %s was refused: %s", backlog.thread, error)
