"""The part of both clients that never waits."""

from typing import Any

from . import platforms
from .commit import Commit
from .messages import as_json, post_turn
from .services import Services

# A daemon that hung must answer a cheap call this soon before a turn waits for it again.
PROBE_TIMEOUT_MS = 1000


class BaseClient:
    _services: Services

    def pass_on(self, platform: str, event: Any, *, account: str | None = None) -> None:
        """Queues an event for the daemon. It returns at once, and a failure is only logged."""
        events = self._services.events
        try:
            if params := push_params(platform, event, account):
                events.put(as_json(params))
        # This runs in front of the bot's own listeners, which an odd event must still reach.
        except Exception as error:
            events.note_loss(error)


def push_params(platform: str, event: Any, account: str | None) -> dict[str, Any] | None:
    hint = platforms.adapter_for(platform).read_hint(event)
    if hint is None:
        return None
    return {"platform": platform, "event": hint} | ({"account": account} if account else {})


def post_commit(
    platform: str,
    sent: Any,
    text: str | None,
    account: str | None,
    thread: str | None,
    session_key: str | None,
) -> Commit:
    post = platforms.read_post(platform, sent)
    if thread is None:
        if post.path is None:
            raise ValueError(f"the post {post.id} does not say where it is; pass thread=")
        thread = platforms.thread_name(platform, account, post.path)
    turns = [post_turn(post.id, platforms.text_of(post, text))]
    return Commit(thread, session_key, turns=turns, posts=turns)
