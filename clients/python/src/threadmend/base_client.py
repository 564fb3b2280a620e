"""What the blocking client and the async one share."""

from typing import Any

from . import platforms
from .commit import Commit
from .messages import as_json, post_turn
from .services import Services

# After a timeout, a turn first makes a cheap call, and goes offline if that takes this long.
PROBE_TIMEOUT_MS = 1000


class BaseClient:
    _services: Services

    def pass_on(self, platform: str, event: Any, *, account: str | None = None) -> None:
        """Queues an event for the daemon. It returns at once, and a failure is only logged."""
        events = self._services.events
        try:
            if params := push_params(platform, event, account):
                events.put(as_json(params))
        # Never raise: this runs before the bot's own listeners, which must still get the event.
        except Exception as error:
            events.note_loss(error)


def push_params(platform: str, event: Any, account: str | None) -> dict[str, Any] | None:
    pushable = platforms.adapter_for(platform).read_for_push(event)
    if pushable is None:
        return None
    return {"platform": platform, "event": pushable} | ({"account": account} if account else {})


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
