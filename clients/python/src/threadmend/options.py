"""A turn's options, and the turn.begin call that they make."""

import logging
import time
import uuid
from typing import Any, Literal, TypedDict

from . import platforms, types
from .connection import REPEAT_PAUSE_SECONDS
from .errors import ThreadmendError, Unavailable
from .outage import Outage, RestartWait
from .platforms.base import Trigger

log = logging.getLogger("threadmend")

DEFAULT_CLAIM_MS = 30_000
DEFAULT_WAIT_MS = 300_000


class TurnOptions(TypedDict, total=False):
    format: Literal["anthropic", "openai", "openai-responses", "ai-sdk"]
    """The model API whose messages `turn.conversation` holds and `turn.add` takes."""
    account: str
    """The daemon's account, if it has several on this platform."""
    thread: str
    """A thread to use instead of the one that the event names, such as its whole channel."""
    session_key: str
    own_posts: bool
    """True by default: the bot's posts that no turn recorded join the conversation."""
    share: bool
    """Show this turn's tool calls and results in other people's turns too, not only the asker's."""
    keep_reasoning: bool
    """Give earlier turns' reasoning back. Claude refuses it once anything before it has changed."""
    up_to_now: bool
    """True by default: the turn also answers what the asker has said since the trigger."""
    settle_ms: int
    """First wait until the asker has been quiet for this long."""
    in_thread: bool
    """On Slack and Matrix, `turn.where` opens a thread under a message that is in none."""
    max_chars: int
    max_images: int
    lead_in: int
    include_family: bool
    resend: bool
    deadline_ms: int
    """How long the daemon waits for the platform, once this turn has the claim."""
    claim_ms: int
    """How long a crashed bot holds up its thread: 30 seconds by default."""
    wait_ms: int
    """How long to wait for the thread's earlier turns: 5 minutes by default."""


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def check_options(options: TurnOptions) -> None:
    known = TurnOptions.__annotations__
    if unknown := sorted(options.keys() - known.keys()):
        raise TypeError(f"turn() has no option {unknown[0]}; it takes {', '.join(known)}")
    claim_ms = options.get("claim_ms")
    if claim_ms is not None and claim_ms <= 0:
        raise ValueError("claim_ms must be above 0; leave it out for 30 seconds")


class TurnRequest:
    """A turn that has not begun yet."""

    # Between two calls of turn.begin.
    pause_seconds = REPEAT_PAUSE_SECONDS

    def __init__(
        self, platform: str, trigger: Trigger, options: TurnOptions, outage: Outage
    ) -> None:
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        self.claim_ms: int = given.setdefault("claim_ms", DEFAULT_CLAIM_MS)
        self.wait_ms: int = given.pop("wait_ms", DEFAULT_WAIT_MS)
        self.share: bool = given.pop("share", False)
        self._started = time.monotonic()
        self._outage = outage
        self._restart = RestartWait(outage)

        self.platform = platform
        self.trigger = trigger
        adapter = platforms.adapter_for(platform)
        # An action is no message on the platform, so no thread can be opened under it.
        opens_thread = given.pop("in_thread", False) and trigger.kind != "action"
        self.new_thread = adapter.thread_under(trigger.id) if opens_thread else {}
        self.format = options.get("format")
        self.max_chars = options.get("max_chars")
        self.session_key = options.get("session_key")
        self.thread = options.get("thread") or platforms.thread_name(
            platform, options.get("account"), trigger.path
        )
        self.params = self.trigger_params() | {"ownPosts": True, "upToNow": True}
        self.params |= {_camel_case(name): value for name, value in given.items()}
        # The daemon knows a repeated call by this id, and hands it the claim of the first.
        self.params["callId"] = str(uuid.uuid4())

    @staticmethod
    def for_event(platform: str, event: Any, options: TurnOptions, outage: Outage) -> "TurnRequest":
        check_options(options)
        trigger = platforms.adapter_for(platform).read_trigger(event)
        return TurnRequest(platform, trigger, options, outage)

    def may_repeat(self, error: Unavailable) -> bool:
        """Whether to call again for a daemon that may only be restarting."""
        return self._restart.may_repeat(error)

    def must_wait(self, begun: types.Begun) -> bool:
        """Whether to call turn.begin again."""
        # The daemon has answered, so a later failure gets the whole wait for a restart again.
        self._restart = RestartWait(self._outage)
        if not self.is_blocked(begun):
            return False
        if (time.monotonic() - self._started) * 1000 < self.wait_ms:
            return True
        self.stop_waiting(begun)
        return False

    # MissedRequest overrides the methods below.

    def trigger_params(self) -> dict[str, Any]:
        return {"platform": self.platform, "event": dict(self.trigger.event)}

    def is_blocked(self, begun: types.Begun) -> bool:
        return begun.get("claim") == "busy"

    def stop_waiting(self, begun: types.Begun) -> None:
        raise ThreadmendError(
            "busy",
            f"another turn held {begun['thread']} for {self.wait_ms} ms, so "
            f"{self.trigger.id or 'the action'} is not answered; raise wait_ms, or end turns "
            "sooner",
        )

    def do_without_daemon(self, error: Unavailable) -> None:
        log.warning("the turn in %s has only its event: %s", self.thread, error)

    def was_answered_unrecorded(self, begun: types.Begun) -> bool:
        """Never for an event: it gets its answer even if the bot has posted since."""
        return False
