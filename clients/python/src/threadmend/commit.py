"""One write to the daemon, and the smaller ones that stand in for it if the daemon refuses."""

import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from .errors import ThreadmendError


@dataclass
class Batch:
    """The daemon's name for a running turn, and how many turns it has recorded under it."""

    id: str
    recorded: int = 0


@dataclass(frozen=True)
class Commit:
    thread: str
    session_key: str | None
    # The model's messages to record, which the daemon calls turns.
    turns: list[dict[str, Any]]
    # Those of them that were posted, as plain text.
    posts: list[dict[str, Any]]
    seen: list[str] = field(default_factory=list)
    format: str | None = None
    share: bool = False
    meta: dict[str, Any] | None = None
    # The bot's turn goes on after this write, so it is sent as turn.record.
    is_interim: bool = False
    # The message that this commit marks as answered.
    trigger: str | None = None
    idempotency_key: str = field(default_factory=lambda: str(uuid.uuid4()))

    def call(self, batch: Batch | None) -> tuple[str, dict[str, Any]]:
        """The method and its parameters."""
        params: dict[str, Any] = {
            "thread": self.thread,
            "sessionKey": self.session_key,
            "format": self.format,
            "turns": self.turns,
            "share": self.share,
            "seen": self.seen,
        }
        if batch and self.is_interim:
            return "turn.record", params | {"batchId": batch.id, "index": batch.recorded}
        params |= {"meta": self.meta, "idempotencyKey": self.idempotency_key}
        if batch:
            return "turn.commit", params | {"batchId": batch.id}
        return "turn.commit", params | {
            # Without a batch the daemon does not know the asker, and would show the steps to all.
            "turns": self.turns if self.share else self.posts,
            "seen": [*self.seen, self.trigger] if self.trigger else self.seen,
        }

    def posts_only(self) -> "Commit":
        return replace(self, turns=self.posts, format=None, meta=None)

    def fallback(self, refusal: ThreadmendError) -> "Commit | None":
        """The write without its steps and `meta`, so that a refusal loses no post or answer."""
        is_bad_content = refusal.code in ("invalid_params", "too_large")
        is_worth_sending = bool(self.posts) or not self.is_interim
        if is_bad_content and is_worth_sending and self != self.posts_only():
            return self.posts_only()
        return None
