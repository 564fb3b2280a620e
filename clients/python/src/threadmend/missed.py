"""Makes turns of the mentions that threads.missed lists."""

import logging
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from typing import Any

from . import platforms, types
from .async_turn import AsyncTurn
from .errors import Unavailable
from .options import TurnOptions, TurnRequest, check_options
from .outage import Outage
from .platforms.base import Trigger
from .turn import Turn

log = logging.getLogger("threadmend")

# Between two polls. The daemon says `duplicate` at once, so the client must do the waiting.
POLL_PAUSE_SECONDS = 0.25
# A log line names this many of the conversations that were not checked.
MAX_NAMED = 5


@dataclass(frozen=True)
class MissedTurn:
    """Use it like `turn()`, in a `with`. Nothing is claimed before that."""

    mention: types.Missed
    """The row of threads.missed that is the turn's trigger."""
    _turn: AbstractContextManager[Turn]

    def __enter__(self) -> Turn:
        return self._turn.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._turn.__exit__(*exception)


@dataclass(frozen=True)
class AsyncMissedTurn:
    """Use it like `turn()`, in an `async with`. Nothing is claimed before that."""

    mention: types.Missed
    """The row of threads.missed that is the turn's trigger."""
    _turn: AbstractAsyncContextManager[AsyncTurn]

    async def __aenter__(self) -> AsyncTurn:
        return await self._turn.__aenter__()

    async def __aexit__(self, *exception: Any) -> None:
        await self._turn.__aexit__(*exception)


@dataclass(frozen=True)
class Question:
    """One asker's open mentions in one conversation, oldest first, and how to answer them."""

    mentions: list[types.Missed]
    options: TurnOptions

    @property
    def trigger(self) -> types.Missed:
        """A turn answers the mentions before its trigger, and with `up_to_now` the later ones."""
        return self.mentions[-1 if self.options.get("up_to_now") is False else 0]


class Search:
    """One run of `missed_turns`. It offers each mention once, however often that is listed."""

    def __init__(self, platform: str | None, max_age_ms: int | None, options: TurnOptions) -> None:
        check_options(options)
        if options.get("thread") or options.get("session_key"):
            raise TypeError("missed_turns() takes no thread or session_key; a mention has its own")
        if platform is not None:
            platforms.adapter_for(platform)
        self.params = {"maxAgeMs": max_age_ms, "account": options.get("account")}
        self._platform = platform
        self._options = options
        self._offered: set[tuple[str, str]] = set()

    def new_questions(self, listing: types.MissedMentions) -> list[Question]:
        by_asker: dict[tuple[str, str], list[types.Missed]] = {}
        for row in listing["missed"]:
            identity = (row["thread"], row["messageId"])
            is_open = self._is_wanted(row["thread"]) and not row["answeredUnrecorded"]
            if is_open and identity not in self._offered:
                self._offered.add(identity)
                by_asker.setdefault((row["thread"], row["author"]["id"]), []).append(row)
        return [Question(mentions, self._options) for mentions in by_asker.values()]

    def gaps_in(self, listing: types.MissedMentions) -> Iterator[str]:
        """What may still be unanswered after the last listing, as lines for the log."""
        for sentence in listing["notCovered"]:
            yield f"mentions were not looked for everywhere: {sentence}"
        if unchecked := listing["uncheckedReasons"]:
            named = [f"{row['thread']} ({row['reason']['message']})" for row in unchecked]
            count, some = f"{len(named)} conversation(s)", "; ".join(named[:MAX_NAMED])
            yield f"{count} could not be checked for mentions, among them {some}"
        for row in listing["missed"]:
            if row["answeredUnrecorded"] and self._is_wanted(row["thread"]):
                mention = f"{row['messageId']} in {row['thread']}"
                yield f"{mention} is passed over, because an unrecorded post may have answered it"

    def _is_wanted(self, thread: str) -> bool:
        return self._platform in (None, platforms.platform_of(thread))


class MissedRequest(TurnRequest):
    """A missed mention's turn. It never runs offline, because every replica finds that mention."""

    pause_seconds = POLL_PAUSE_SECONDS

    def __init__(self, question: Question, outage: Outage) -> None:
        row = question.trigger
        path = platforms.path_of(row["thread"])
        trigger = Trigger({}, path, row["messageId"], row["author"]["id"], row["text"], "missed")
        options: TurnOptions = {
            **question.options,
            "thread": row["thread"],
            "session_key": row["sessionKey"],
        }
        super().__init__(platforms.platform_of(row["thread"]), trigger, options, outage)
        self._asked_at = question.mentions[-1]["timestamp"]

    def trigger_params(self) -> dict[str, Any]:
        return {"trigger": self.trigger.id}

    def is_blocked(self, begun: types.Begun) -> bool:
        # Wait on `duplicate` too: the replica that holds the claim may have died.
        return begun.get("claim") in ("busy", "duplicate")

    def stop_waiting(self, begun: types.Begun) -> None:
        self._leave_open(f"another turn held it for {self.wait_ms} ms")

    def do_without_daemon(self, error: Unavailable) -> None:
        # An internal error may concern one session only, so the others get their turns.
        if error.code != "internal":
            raise error
        self._leave_open(error)

    def was_answered_unrecorded(self, begun: types.Begun) -> bool:
        """Whether a replica has posted and died since the mention was listed."""
        if begun.get("claim") != "granted":
            return False
        asked_at, posted_at = self._asked_at, 0
        for message in begun["messages"]:
            origin = message.get("origin")
            author = origin.get("author") if origin and origin["adopted"] else None
            if author and author["kind"] == "self":
                posted_at = max(posted_at, message["timestamp"])
            elif author and author["id"] == self.trigger.author_id:
                asked_at = max(asked_at, message["timestamp"])
        return posted_at > asked_at

    def _leave_open(self, cause: object) -> None:
        log.warning("%s in %s is left unanswered: %s", self.trigger.id, self.thread, cause)
