"""One answer of the bot, from the claim to the commit."""

import asyncio
import logging
from dataclasses import replace
from typing import Any, TypeVar

from . import offline, platforms, types
from .claim import Claim
from .commit import Commit
from .connection import Connection
from .draft import Draft, as_json
from .errors import ThreadmendError
from .options import TurnRequest
from .outbox import Outbox

log = logging.getLogger("threadmend")

Sent = TypeVar("Sent")


class BaseTurn:
    result: types.Begun | None
    """All that turn.begin gave, or None if the daemon was not heard."""
    thread: str
    trigger: str
    """The id of the message to answer."""
    where: dict[str, Any]
    """Keyword arguments that send a post to this turn's thread."""
    offline: bool
    """The daemon is away: the conversation holds the event alone, and nothing is claimed."""
    skip: bool
    """Do not answer: that is done, a replica is doing it, or the event is only a notice."""
    meta: dict[str, Any]
    """Up to 4 KiB of the bot's own notes on this turn, which turns.list shows."""

    def __init__(
        self,
        request: TurnRequest,
        result: types.Begun | None,
        connection: Connection,
        outbox: Outbox,
    ) -> None:
        self.result = result
        self.thread = result["thread"] if result else request.thread
        self.trigger = request.trigger.id
        self.where = result["where"] if result else offline.where_to_post(request)
        self.offline = result is None and request.trigger.kind != "notice"
        # Only the daemon can tell whether an edited message has been answered.
        self.skip = result.get("claim") != "granted" if result else request.trigger.kind != "new"
        self.meta = {}

        self._request = request
        self._outbox = outbox
        self._draft = Draft()
        self._is_abandoned = False
        self._has_ended = False
        self._claim: Claim | None = None
        if result and not self.skip:
            self._claim = Claim(connection, result, request.claim_ms)
        self._offline_conversation = offline.conversation_from(request.trigger)

    @property
    def conversation(self) -> list[Any]:
        """The session up to the trigger, to pass to the model as it is."""
        self._check_not_skipped()
        if self._request.format is None:
            raise RuntimeError("this turn has no conversation; pass format= to turn()")
        if self.result is None:
            return self._offline_conversation
        return self.result.get("conversation") or []

    @property
    def text(self) -> str:
        """What the bot has not seen, for a bot that keeps its own history."""
        self._check_not_skipped()
        return self.result["text"] if self.result else ""

    @property
    def lost(self) -> bool:
        """At the last renewal, another turn had taken over. Do not post then."""
        return self._claim is not None and self._claim.lost

    def add(self, *messages: Any) -> None:
        """Records the model's tool calls and their results, in the turn's format."""
        self._check_open()
        for message in messages:
            self._draft.add(message)

    def posted(self, sent: Sent, text: str | None = None) -> Sent:
        """Records a post, from what the library returned for it or from its id."""
        self._check_open()
        post = platforms.read_post(self._request.platform, sent)
        self._draft.post(post.id, platforms.text_of(post, text))
        return sent

    def seen(self, sent: Sent) -> Sent:
        """Names a post that is no part of the conversation, such as "Thinking..."."""
        self._check_open()
        self._draft.see(platforms.read_post(self._request.platform, sent).id)
        return sent

    def abandon(self) -> None:
        """Leaves the trigger unanswered when the turn ends, as an exception would."""
        self._is_abandoned = True

    def _check_not_skipped(self) -> None:
        if self.skip:
            raise RuntimeError("this turn must not answer; begin it with `if turn.skip: return`")

    def _check_open(self) -> None:
        self._check_not_skipped()
        if self._has_ended:
            raise RuntimeError("this turn has ended; record its posts inside the `with` block")

    def _renew(self) -> bool:
        if self._claim:
            self._claim.renew()
        return not self.lost

    def _end(self, *, has_failed: bool) -> None:
        self._has_ended = True
        if self.skip:
            return
        if self._claim:
            self._claim.stop()
        # A turn that holds the claim may choose silence. Without it, silence settles nothing.
        is_settled = bool(self._draft.posts) or not (self.offline or self.lost)
        try:
            if is_settled and not has_failed and not self._is_abandoned:
                self._outbox.send(self._whole_commit())
            else:
                self._record_posts()
        finally:
            # While a commit waits, the claim keeps replicas from answering again.
            if self._claim and not self._outbox.holds(self.thread):
                self._claim.release()

    def _record_posts(self) -> None:
        if not self._draft.posts and not self._draft.seen:
            return
        try:
            self._outbox.send(self._commit_of_posts())
        except ThreadmendError as error:
            # Raising here would hide the bot's own exception.
            log.error("a failed turn in %s was not recorded whole: %s", self.thread, error)

    def _commit_of_posts(self) -> Commit:
        return Commit(
            thread=self.thread,
            session_key=self._request.session_key,
            turns=self._draft.through_last_post(),
            posts=self._draft.posts,
            seen=self._draft.seen,
            format=self._request.format,
            share=self._request.share,
        )

    def _whole_commit(self) -> Commit:
        return replace(
            self._commit_of_posts(),
            turns=self._draft.turns,
            batch_id=self.result["batchId"] if self.result else None,
            trigger=self.trigger,
            meta=as_json(self.meta),
        )


class Turn(BaseTurn):
    def renew(self) -> bool:
        """Asks the daemon now. False means that another turn has taken over."""
        return self._renew()


class AsyncTurn(BaseTurn):
    async def renew(self) -> bool:
        """Asks the daemon now. False means that another turn has taken over."""
        return await asyncio.to_thread(self._renew)
