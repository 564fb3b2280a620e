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
    """A write gets its batch and index only as it is sent, so a refused one leaves no hole."""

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
        """Raises at the first failure. A write that was refused is dropped, and any other stays."""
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
        """Calls turn.refresh after all that waits, because its new batch ends the old one."""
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
        """Says what waits, and nothing of its content."""
        commits = list(self.commits)
        posts = dict.fromkeys(post["messageId"] for commit in commits for post in commit.posts)
        return f"{len(commits)} write(s) in {self.thread} (posts: {', '.join(posts) or 'none'})"

    def _send(self, commit: Commit) -> None:
        try:
            written = self._connection.call(*commit.call(self._batch))
        except ThreadmendError as error:
            if error.code == "conflict" and self._batch:
                # The session was reset during the turn, and the new one gets only what people saw.
                self._connection.call(*commit.posts_only().call(None))
                return
            if fallback := commit.fallback(error):
                self._send(fallback)
            raise
        if self._batch:
            self._batch.recorded += len(commit.turns)
        if self._on_committed and not commit.is_interim:
            self._on_committed(written)
