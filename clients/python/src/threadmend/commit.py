"""A turn.commit call, and the smaller ones that stand in for it if the daemon refuses."""

import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from .errors import ThreadmendError


@dataclass(frozen=True)
class Commit:
    thread: str
    session_key: str | None
    turns: list[dict[str, Any]]
    # The turns that were posted, as plain text.
    posts: list[dict[str, Any]]
    seen: list[str] = field(default_factory=list)
    format: str | None = None
    share: bool = False
    meta: dict[str, Any] | None = None
    batch_id: str | None = None
    # The message that this commit marks as answered.
    trigger: str | None = None
    idempotency_key: str = field(default_factory=lambda: str(uuid.uuid4()))

    def params(self) -> dict[str, Any]:
        # A batch acknowledges its own trigger.
        names_trigger = self.trigger and not self.batch_id
        # Only a batch names the asker. Without one, the daemon would show the steps to everyone.
        may_hold_steps = self.batch_id or self.share
        params = {
            "thread": self.thread,
            "sessionKey": self.session_key,
            "batchId": self.batch_id,
            "format": self.format,
            "turns": self.turns if may_hold_steps else self.posts,
            "share": self.share,
            "seen": [*self.seen, self.trigger] if names_trigger else self.seen,
            "meta": self.meta,
            "idempotencyKey": self.idempotency_key,
        }
        return {name: value for name, value in params.items() if value}

    def fallback(self, refusal: ThreadmendError) -> "Commit | None":
        """What to send instead, so that the posts are known and are not answered again."""
        if refusal.code == "conflict" and self.batch_id:
            # The session was reset during the turn, and the new one gets only what people saw.
            return replace(self._posts_only(), batch_id=None)
        if refusal.code in ("invalid_params", "too_large") and self != self._posts_only():
            return self._posts_only()
        return None

    def _posts_only(self) -> "Commit":
        return replace(self, turns=self.posts, format=None, meta=None)
