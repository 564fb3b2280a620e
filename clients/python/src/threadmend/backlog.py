"""Delivers one turn's writes in the order in which they were made."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from . import types
from .commit import Batch, Commit
from .connection import Connection
from .errors import ThreadmendError, Unavailable


class Backlog:
    """A write is numbered only as it is sent, because the daemon refuses a gap in `index`."""

    def __init__(
        self,
        connection: Connection,
        thread: str,
        batch_id: str | None = None,
        on_committed: Callable[[types.Committed], None] | None = None,
    ) -> None:
        self.thread = thread
        self.commits: deque[Commit] = deque()
        self._connection = connection
        self._batch = Batch(batch_id) if batch_id else None
        self._on_committed = on_committed
        self._sending = threading.RLock()

    def deliver(self) -> None:
        """Raises at the first failure. The write stays queued, unless the daemon has refused it."""
        with self._sending:
            while self.commits:
                try:
                    self._send(self.commits[0])
                except ThreadmendError as error:
                    if not isinstance(error, Unavailable):
                        self.commits.popleft()
                    raise
                self.commits.popleft()

    def refresh(self, params: dict[str, Any], timeout_ms: int) -> types.Refreshed:
        """Sends the queued writes first, because the old batch takes none after a refresh."""
        with self._sending:
            self.deliver()
            if self._batch is None:
                return {"changed": False}
            params = params | {"thread": self.thread, "batchId": self._batch.id}
            news: types.Refreshed = self._connection.call("turn.refresh", params, timeout_ms)
            if news["changed"]:
                self._batch = Batch(news["batchId"])
            return news

    def describe(self) -> str:
        """Describes the queued writes for the log, without their text."""
        commits = list(self.commits)
        posts = dict.fromkeys(post["messageId"] for commit in commits for post in commit.posts)
        return f"{len(commits)} write(s) in {self.thread} (posts: {', '.join(posts) or 'none'})"

    def _send(self, commit: Commit) -> None:
        try:
            written = self._connection.call(*commit.call(self._batch))
        except ThreadmendError as error:
            if error.code == "conflict" and self._batch:
                # The session was reset during the turn. The new one gets only the posts.
                self._connection.call(*commit.posts_only().call(None))
                return
            if fallback := commit.fallback(error):
                self._send(fallback)
            raise
        if self._batch:
            self._batch.recorded += len(commit.turns)
        if self._on_committed and not commit.is_interim:
            self._on_committed(written)
